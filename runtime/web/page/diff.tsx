import { type ComponentChildren, Fragment } from "preact";
import { useMemo, useState } from "preact/hooks";
import type { Place } from "../../store/review.ts";
import { count } from "./format.ts";
import { highlighted } from "./highlight.tsx";
import { Badge } from "./parts.tsx";
import { type DiffFile, type DiffLine, parsePatch } from "./patch.ts";

const LINES_AT_ONCE = 1500;
const MAX_QUOTE = 300;
const SIGNS = { added: "+", removed: "−", same: "", note: "" };

interface Commenting {
  onPick?: ((place: Place) => void) | undefined;
  /** What stands under a line. */
  below?(place: Place): ComponentChildren;
}

/** Each side of a hunk is coloured as one text, so that a comment or a string may span lines. */
function coloured(lines: DiffLine[], path: string): Map<DiffLine, ComponentChildren> {
  const sides = [lines.filter(({ before }) => before), lines.filter(({ after }) => after)];
  return new Map(
    sides.flatMap((side) => {
      const drawn = highlighted(
        side.map(({ text }) => text),
        path,
      );
      return side.map((line, nth) => [line, drawn[nth]] as const);
    }),
  );
}

function moveBetweenLines(event: KeyboardEvent): void {
  const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  const button = event.currentTarget as HTMLElement;
  const all = [...(button.closest(".diff")?.querySelectorAll<HTMLElement>("button.gutter") ?? [])];
  if (!step) return;
  event.preventDefault();
  all[all.indexOf(button) + step]?.focus();
}

function Hunk({
  path,
  hunk,
  room,
  isFirst,
  onPick,
  below,
}: Commenting & { path: string; hunk: DiffFile["hunks"][number]; room: number; isFirst: boolean }) {
  const lines = useMemo(() => hunk.lines.slice(0, room), [hunk, room]);
  const colours = useMemo(() => coloured(lines, path), [lines, path]);
  return (
    <>
      <div class="line heading">{hunk.heading}</div>
      {lines.map((line, nth) => {
        const { kind, text, before, after } = line;
        if (kind === "note")
          return (
            <div key={nth} class="line heading">
              {text}
            </div>
          );
        const place = {
          file: path,
          line: after ?? before ?? 1,
          isRemoved: kind === "removed",
          quote: text.slice(0, MAX_QUOTE),
        };
        const numbers = (
          <>
            <span>{before}</span>
            <span>{after}</span>
          </>
        );
        return (
          <Fragment key={nth}>
            <div class={`line ${kind}`}>
              {onPick ? (
                <button
                  type="button"
                  class="gutter"
                  aria-label={`Comment on ${place.isRemoved ? "removed " : ""}line ${place.line} of ${path}`}
                  tabIndex={isFirst && nth === 0 ? 0 : -1}
                  onClick={() => onPick(place)}
                  onKeyDown={moveBetweenLines}
                >
                  {numbers}
                </button>
              ) : (
                <span class="gutter">{numbers}</span>
              )}
              <span class="sign">{SIGNS[kind]}</span>
              <code>{colours.get(line)}</code>
            </div>
            {below?.(place)}
          </Fragment>
        );
      })}
    </>
  );
}

const linesOf = ({ hunks }: DiffFile) => hunks.flatMap(({ lines }) => lines);

export function Diff({ patch, ...commenting }: Commenting & { patch: string }) {
  const files = useMemo(() => parsePatch(patch), [patch]);
  const [limit, setLimit] = useState(LINES_AT_ONCE);
  let drawn = 0;
  const sections = files.map((file, nth) => {
    const lines = linesOf(file);
    const roomAt = (start: number) => limit - start;
    let start = drawn;
    drawn += lines.length + 1;
    return (
      roomAt(start) > 0 && (
        <div key={nth} class="file">
          <div class="name">
            <span class="mono">{file.path}</span>
            {file.notes.map((note) => (
              <Badge key={note}>{note}</Badge>
            ))}
            {lines.length > 0 && (
              <span class="sizes">
                <b class="good">+{lines.filter(({ kind }) => kind === "added").length}</b>{" "}
                <b class="bad">−{lines.filter(({ kind }) => kind === "removed").length}</b>
              </span>
            )}
          </div>
          {file.hunks.map((hunk, at) => {
            const room = Math.min(roomAt(start), hunk.lines.length);
            start += hunk.lines.length;
            return (
              room > 0 && <Hunk key={at} path={file.path} hunk={hunk} room={room} isFirst={at === 0} {...commenting} />
            );
          })}
        </div>
      )
    );
  });
  return (
    <div class="diff">
      {sections}
      {drawn - 1 > limit && (
        <button type="button" onClick={() => setLimit(limit * 3)}>
          Show more of {count(drawn - 1 - limit, "further line")}
        </button>
      )}
    </div>
  );
}
