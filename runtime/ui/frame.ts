import { visibleWidth } from "@earendil-works/pi-tui";
import { cut, type Ink, pad } from "./layout.ts";

export interface Pane {
  title: string;
  /** Each of at most `width` columns. */
  lines: string[];
  width: number;
  /** Set into the lower border. */
  note?: string;
  isFocused?: boolean;
}

/** The rows that pi keeps for its footer, a status line and a glimpse of the transcript. */
const PI_ROWS = 6;
export const screenHeight = (terminalRows: number): number => Math.max(8, terminalRows - PI_ROWS);

/** Panes side by side in one border, which takes a column for each and one more. */
export function frame(panes: Pane[], height: number, ink: Ink): string[] {
  const border = (text: string) => ink.fg("borderMuted", text);
  const rule = (length: number) => border("─".repeat(Math.max(0, length)));
  const tops = panes.map(({ title, width, isFocused = true }) => {
    const text = ` ${cut(title, width - 3)} `;
    return (isFocused ? ink.bold(ink.fg("accent", text)) : ink.fg("muted", text)) + rule(width - visibleWidth(text));
  });
  const bottoms = panes.map(({ note, width }) => {
    const text = note ? ` ${cut(note, width - 3)} ` : "";
    return rule(width - visibleWidth(text) - 1) + ink.fg("dim", text) + rule(1);
  });
  const side = border("│");
  const row = (index: number) =>
    side + panes.map(({ lines, width }) => pad(lines[index] ?? "", width)).join(side) + side;
  return [
    border("╭") + tops.join(border("┬")) + border("╮"),
    ...Array.from({ length: height }, (_, index) => row(index)),
    border("╰") + bottoms.join(border("┴")) + border("╯"),
  ];
}

export type Hint = [key: string, label: string];

/** As many hints as fit on one line. The last is always among them. */
export function hintLine(hints: Hint[], ink: Ink, width: number): string {
  const shown = [...hints];
  const length = () => shown.reduce((sum, [key, label]) => sum + key.length + label.length + 3, -2);
  while (shown.length > 1 && length() > width) shown.splice(-2, 1);
  return shown.map(([key, label]) => `${ink.fg("accent", key)} ${ink.fg("muted", label)}`).join("  ");
}
