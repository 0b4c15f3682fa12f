// Rows with a cursor. The cursor keeps to its row as the list is sorted anew around it.
import { visibleWidth } from "@earendil-works/pi-tui";
import { cut, cutName, type Ink, MIN_NOTE, pad } from "../layout.ts";
import type { Look, Row } from "./page.ts";

const MAX_INDENT = 4;

const indentOf = ({ depth = 0 }: Look) => Math.min(depth, MAX_INDENT) * 2;
const leadOf = (look: Look) => indentOf(look) + (look.mark ? 2 : 0);
export const labelWidthOf = (look: Look): number => leadOf(look) + visibleWidth(cut(look.label, 200));

const widest = (looks: Look[], widthOf: (look: Look) => number) => Math.max(0, ...looks.map(widthOf));

/** The widths of the label and of the figures, and the `room` that the label shares with the note. */
function columnsFor(looks: Look[], width: number) {
  const aside = widest(looks, (look) => (look.aside ? look.aside.length + 1 : 0));
  const cost = widest(looks, (look) => (look.cost ? look.cost.length + 1 : 0));
  const room = width - aside - cost;
  const label = Math.min(widest(looks, labelWidthOf), Math.max(Math.floor(room * 0.55), 24));
  return { aside, cost, room, label };
}

function drawRow(look: Look, columns: ReturnType<typeof columnsFor>, ink: Ink): string {
  const { mark, label, note = "", aside = "", cost = "" } = look;
  const { room } = columns;
  const isFailure = mark?.[1] === "error";
  // Why something failed matters more than a straight column. Any other note is left out where it would be a stub.
  const needsRoom = isFailure && note.length > room - columns.label - 2;
  const shared = needsRoom ? Math.min(columns.label, labelWidthOf(look)) : columns.label;
  const labelWidth = note && room - shared - 2 >= MIN_NOTE ? shared : room;
  const lead = " ".repeat(indentOf(look)) + (mark ? `${ink.fg(mark[1], mark[0])} ` : "");
  const name = pad(
    lead + ink.fg("text", (look.keepsEnd ? cutName : cut)(label, labelWidth - leadOf(look))),
    labelWidth,
  );
  const remark =
    labelWidth < room ? `  ${ink.fg(isFailure ? "error" : "muted", cut(note, room - labelWidth - 2))}` : "";
  return pad(name + remark, room) + ink.fg("dim", aside.padStart(columns.aside) + cost.padStart(columns.cost));
}

export class RowList<Item extends Row = Row> {
  #rows: Item[] = [];
  #index = 0;
  #top = 0;
  #height = 0;
  /** Unset until the user takes the cursor in hand. */
  #key: string | undefined;

  get selected(): Item | undefined {
    return this.#rows[this.#index];
  }

  /** "12/60", or nothing if every row is in view. */
  get position(): string {
    return this.#rows.length > this.#height ? `${this.#index + 1} of ${this.#rows.length}` : "";
  }

  /** Until the cursor is held, it is at `restingAt`. */
  update(rows: Item[], restingAt = 0): void {
    const found = this.#key === undefined ? restingAt : rows.findIndex(({ key }) => key === this.#key);
    this.#rows = rows;
    this.#index = Math.max(0, Math.min(rows.length - 1, found < 0 ? this.#index : found));
  }

  hold(): void {
    this.#key = this.selected?.key;
  }

  move(step: number): void {
    this.#index = Math.max(0, Math.min(this.#rows.length - 1, this.#index + step));
    this.hold();
  }

  render(ink: Ink, width: number, height: number, isFocused: boolean): string[] {
    const top = Math.min(Math.max(this.#top, this.#index - height + 1), this.#index, this.#rows.length - height);
    [this.#top, this.#height] = [Math.max(0, top), height];
    const looks = this.#rows.slice(this.#top, this.#top + height).map((row) => row.look());
    const columns = columnsFor(looks, width - 3);
    return looks.map((look, offset) => {
      const line = drawRow(look, columns, ink);
      if (this.#top + offset !== this.#index) return `  ${line}`;
      const marked = `${ink.fg(isFocused ? "accent" : "dim", "›")} ${line}`;
      return isFocused ? ink.bg("selectedBg", pad(marked, width)) : marked;
    });
  }
}
