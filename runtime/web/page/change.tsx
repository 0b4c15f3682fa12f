// One change: its gate, its diff, and the comments on it.
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Comment, Mark, Place } from "../../store/review.ts";
import type { ReviewView } from "../../views/review.ts";
import { isReport } from "./connection.ts";
import { Diff } from "./diff.tsx";
import { count, joinFacts } from "./format.ts";
import { Composer, draftsUnder } from "./forms.tsx";
import { useKeys } from "./keys.ts";
import { editReview } from "./outbox.ts";
import { Badge, Callout, Pending, Text } from "./parts.tsx";
import { linkTo } from "./route.ts";
import { useRunView } from "./views.ts";

export type Reviewed = ReviewView["changes"][number];

export function StateBadge({ change: { state, mark, failure } }: { change: Reviewed }) {
  if (state === "applied") return <Badge tone="good">applied</Badge>;
  if (state === "replaced") return <Badge>replaced</Badge>;
  if (mark) return mark === "take" ? <Badge tone="good">taken</Badge> : <Badge>left</Badge>;
  if (state === "conflict") return <Badge tone="bad">conflict</Badge>;
  return failure ? (
    <Badge tone="bad">unfinished</Badge>
  ) : state === "apart" ? (
    <Badge tone="warn">kept apart</Badge>
  ) : null;
}

const WHOLE = "whole";
const keyOf = (place: Place | undefined) =>
  place ? `${place.isRemoved ? "-" : "+"}${place.line} ${place.file}` : WHOLE;

function Gate({ gate: { command, passed, output, earlierFailures } }: { gate: NonNullable<Reviewed["gate"]> }) {
  return (
    <Callout tone={passed ? "good" : "bad"}>
      <details open={!passed}>
        <summary>
          <strong>The gate {passed ? "passed" : "failed"}</strong>
          {earlierFailures > 0 && (passed ? ` on try ${earlierFailures + 1}` : ` ${earlierFailures + 1} times`)}:{" "}
          <code>{command}</code>
        </summary>
        <Text text={output || "It printed nothing."} isCode />
      </details>
    </Callout>
  );
}

interface ChangeProps {
  runId: string;
  change: Reviewed;
  comments: Comment[];
  /** Absent if there is nothing to decide. */
  onMark: ((mark: Mark | undefined) => void) | undefined;
}

export function Change({ runId, change, comments, onMark }: ChangeProps) {
  const { changeId, callId, trees, mark, gate, failure } = change;
  const loaded = useRunView(runId, "patch", { item: changeId, stamp: trees });
  const canComment = onMark !== undefined && change.isByAgent;
  const draftName = `${runId} ${changeId} ${trees} `;
  /** The places that have a field open, and the comments that are being rewritten. */
  const [open, setOpen] = useState(() => (canComment ? draftsUnder(draftName) : []));
  const begin = (key: string) => setOpen([...open, key]);
  const end = (key: string) => setOpen((keys) => keys.filter((other) => other !== key));
  useKeys({ c: canComment && ["Comment on the whole change", () => begin(WHOLE)] });
  const section = useRef<HTMLElement>(null);
  useLayoutEffect(() => {
    if ((section.current?.getBoundingClientRect().top ?? 0) < 0) section.current?.scrollIntoView();
  }, []);

  function composer(key: string, place: Place | undefined, earlier?: Comment) {
    function save(text: string): boolean {
      editReview(runId, { changeId, trees, place, id: crypto.randomUUID(), ...earlier, type: "comment", text });
      end(key);
      return true;
    }
    return (
      <Composer
        key={key}
        name={draftName + key}
        label="What should the agent change?"
        verb="Save the comment"
        initial={earlier?.text}
        onSend={save}
        onCancel={() => end(key)}
      />
    );
  }

  function drawComment(comment: Comment) {
    const { id, place, text, isSent } = comment;
    if (open.includes(id)) return composer(id, place, comment);
    const isOutdated = comment.trees !== trees;
    return (
      <div key={id} class="comment">
        <div>
          <small>
            {joinFacts([
              isSent ? "Sent" : "Not sent yet",
              isOutdated && "on an earlier version",
              isOutdated && place && `${place.file}:${place.line}`,
            ])}
          </small>
          {!isReport && !isSent && (
            <>
              <button type="button" class="link" onClick={() => begin(id)}>
                Edit
              </button>
              <button type="button" class="link" onClick={() => editReview(runId, { type: "uncomment", id })}>
                Delete
              </button>
            </>
          )}
        </div>
        {isOutdated && place && <code>{place.quote}</code>}
        <p class="lines">{text}</p>
      </div>
    );
  }

  const byPlace = Map.groupBy(comments, (comment) => (comment.trees === trees ? keyOf(comment.place) : WHOLE));
  function thread(place?: Place) {
    const key = keyOf(place);
    if (!byPlace.has(key) && !open.includes(key)) return null;
    return (
      <div class="thread">
        {byPlace.get(key)?.map(drawComment)}
        {open.includes(key) && composer(key, place)}
      </div>
    );
  }

  const markButton = (value: Mark, text: string, key: string) => (
    <button
      type="button"
      class={value}
      aria-pressed={mark === value}
      aria-keyshortcuts={key}
      onClick={() => onMark?.(mark === value ? undefined : value)}
    >
      {text}
    </button>
  );
  return (
    <section class="detail" aria-label="The change" ref={section}>
      <a class="back" href={linkTo("runs", runId, "changes")}>
        ← All changes
      </a>
      <header>
        <h2>
          {change.label} <StateBadge change={change} />
        </h2>
        <div class="buttons">
          {canComment && (
            <button type="button" aria-keyshortcuts="c" onClick={() => begin(WHOLE)}>
              Comment
            </button>
          )}
          {onMark && markButton("leave", "Leave", "n")}
          {onMark && markButton("take", "Take", "y")}
        </div>
      </header>
      <p class="quiet">
        {changeId} · {count(change.files.length, "file")} ·{" "}
        <a href={linkTo("runs", runId, "calls", callId)}>its conversation</a>
      </p>
      {gate && <Gate gate={gate} />}
      {failure && gate?.passed !== false && (
        <Callout tone="bad" title="This is unfinished work">
          <Text text={failure} />
        </Callout>
      )}
      {change.state === "conflict" && (
        <Callout tone="bad" title="It conflicts with other work, and is not part of the run's result." />
      )}
      {thread()}
      {loaded.view?.trees === trees ? (
        <Diff
          patch={loaded.view.patch}
          onPick={canComment ? (place) => begin(keyOf(place)) : undefined}
          below={thread}
        />
      ) : (
        <Pending of={loaded} />
      )}
    </section>
  );
}
