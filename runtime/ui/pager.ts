// A long text in a short window.
import { highlightCode, type ThemeColor } from "@earendil-works/pi-coding-agent";
import { type KeybindingsManager, matchesKey, parseKey, wrapTextWithAnsi } from "@earendil-works/pi-tui";
import { type Ink, wrap } from "./layout.ts";
import { diffKindOf, printable } from "./text.ts";

const MAX_HIGHLIGHTED = 100_000;

export interface Block {
  /** Anyone's text. It is made printable here. */
  text: string;
  form?: "heading" | "script" | "diff";
  color?: ThemeColor;
  /** Ours. It stands before the first line, and the others are indented as far. */
  lead?: string;
}

export const GAP: Block = { text: "" };
export const heading = (text: string): Block => ({ text, form: "heading" });

const BOUND_KEYS = {
  up: "up",
  down: "down",
  pageUp: "pageUp",
  pageDown: "pageDown",
  confirm: "enter",
  cancel: "escape",
};

/** The key's name, with the user's own bindings for lists taken as the keys that they stand for. */
export function keyOf(data: string, keybindings: Pick<KeybindingsManager, "matches">): string {
  const bound = Object.entries(BOUND_KEYS).find(([id]) => keybindings.matches(data, `tui.select.${id as "up"}`));
  // parseKey does not know these two as tmux and screen send them.
  const edge = (["home", "end"] as const).find((key) => matchesKey(data, key));
  return (
    bound?.[1] ?? edge ?? (parseKey(data) ?? "").replace(/^shift\+([a-z])$/, (_all, letter) => letter.toUpperCase())
  );
}

/** How many lines a key moves by, if it is one that moves. */
export function stepOf(key: string, height: number): number | undefined {
  const page = Math.max(1, height - 1);
  const far = Number.MAX_SAFE_INTEGER;
  return new Map(Object.entries({ up: -1, down: 1, pageUp: -page, pageDown: page, home: -far, end: far })).get(key);
}

const DIFF_COLORS = {
  file: "muted",
  hunk: "accent",
  added: "toolDiffAdded",
  removed: "toolDiffRemoved",
  context: "toolDiffContext",
} as const;

function scriptLines(source: string, ink: Ink, width: number): string[] {
  const text = printable(source).replaceAll("\t", "  ").trimEnd();
  const lines = text.length > MAX_HIGHLIGHTED ? text.split("\n") : highlightCode(text, "javascript");
  const digits = String(lines.length).length;
  return lines.flatMap((line, index) =>
    wrapTextWithAnsi(line, Math.max(2, width - digits - 1)).map(
      (part, nth) => `${ink.fg("dim", (nth === 0 ? String(index + 1) : "").padStart(digits))} ${part}`,
    ),
  );
}

function linesOf({ text, form, color = "text", lead = "" }: Block, ink: Ink, width: number): string[] {
  if (form === "script") return scriptLines(text, ink, width);
  if (form === "heading") return wrap(text, width).map((line) => ink.bold(ink.fg("accent", line)));
  const painted = (part: string, tint: ThemeColor) =>
    wrap(part, width - lead.length).map((line, nth) =>
      ink.fg(tint, (nth === 0 ? lead : " ".repeat(lead.length)) + line),
    );
  if (form !== "diff") return painted(text, color);
  return text.split(/\r?\n/).flatMap((line) => painted(line, DIFF_COLORS[diffKindOf(line)]));
}

export class Pager {
  /** It stays at the end as the text grows. */
  follows = false;
  #top = 0;
  #total = 0;
  #height = 0;
  #width = 0;
  #drawn: { block: Block; lines: string[] }[] = [];

  /** "21–40 of 95", or nothing if all of it is in view. */
  get position(): string {
    const last = Math.min(this.#total, this.#top + this.#height);
    return this.#total > this.#height ? `${this.#top + 1}–${last} of ${this.#total}` : "";
  }

  move(step: number): void {
    const end = Math.max(0, this.#total - this.#height);
    this.#top = Math.max(0, Math.min(end, this.#top + step));
    this.follows = step > 0 && this.#top === end;
  }

  invalidate(): void {
    this.#drawn = [];
  }

  /** Only the blocks that have changed are wrapped again. */
  render(blocks: Block[], ink: Ink, width: number, height: number): string[] {
    const before = width === this.#width ? this.#drawn : [];
    this.#drawn = blocks.map((block, index) => {
      const old = before[index];
      const isSame = old && (["text", "form", "color", "lead"] as const).every((key) => old.block[key] === block[key]);
      return isSame ? old : { block, lines: linesOf(block, ink, width) };
    });
    this.#width = width;
    return this.window(
      this.#drawn.flatMap(({ lines }) => lines),
      height,
    );
  }

  window(lines: string[], height: number): string[] {
    [this.#total, this.#height] = [lines.length, height];
    const end = Math.max(0, lines.length - height);
    this.#top = this.follows ? end : Math.min(this.#top, end);
    return lines.slice(this.#top, this.#top + height);
  }
}
