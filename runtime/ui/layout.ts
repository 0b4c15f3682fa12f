// Fitting text into a terminal. Plain text is made printable and cut first, and coloured last.
import type { Theme } from "@earendil-works/pi-coding-agent";
import { sliceByColumn, truncateToWidth, visibleWidth, wrapTextWithAnsi } from "@earendil-works/pi-tui";
import type { RunView } from "../store/outcome.ts";
import { vitalsOf } from "./status-text.ts";
import { printable, printableLine } from "./text.ts";

const MAX_NAME_WIDTH = 300;
/** A note that has less room than this would be a stub. */
export const MIN_NOTE = 10;

/** pi's theme, which follows a change of theme, or `NO_INK`. */
export type Ink = Pick<Theme, "fg" | "bg" | "bold">;
export const NO_INK: Ink = { fg: (_color, text) => text, bg: (_color, text) => text, bold: (text) => text };

/** Anyone's text on one line of at most `width` columns. */
export function cut(text: string, width: number): string {
  // No more than this can be seen, however many of its characters have no width.
  const line = printableLine(text.slice(0, Math.max(0, width) * 16));
  if (visibleWidth(line) <= width) return line;
  return width < 1 ? "" : `${sliceByColumn(line, 0, width - 1, true)}…`;
}

/** The same for an agent's label, which keeps its end: that is where "audit:src/routes/pay.ts" differs from the next. */
export function cutName(text: string, width: number): string {
  const line = cut(text, MAX_NAME_WIDTH);
  const length = visibleWidth(line);
  // One that was taken from a long prompt has lost its end already.
  if (length <= width || width < 3 || line.endsWith("…")) return cut(line, width);
  const head = Math.floor(width * 0.4);
  const tail = width - head - 1;
  return `${sliceByColumn(line, 0, head, true)}…${sliceByColumn(line, length - tail, tail, true)}`;
}

export const pad = (line: string, width: number): string => line + " ".repeat(Math.max(0, width - visibleWidth(line)));

/** Anyone's text as lines of at most `width` columns. */
export const wrap = (text: string, width: number): string[] =>
  wrapTextWithAnsi(printable(text).replaceAll("\t", "  "), Math.max(2, width));

/** The same, but of at most `height` lines. */
export function wrapWithin(text: string, width: number, height: number): string[] {
  const lines = wrap(text.slice(0, width * (height + 1) * 4), width);
  return lines.length <= height ? lines : [...lines.slice(0, height - 1), cut(`${lines[height - 1]} …`, width)];
}

/** The last guard before pi, which a line wider than the terminal brings down. */
export const confine = (lines: string[], width: number): string[] =>
  lines.map((line) => (visibleWidth(line) > width ? truncateToWidth(line, width, "…") : line));

/** Joins the parts, and starts a new line where the next would not fit. */
export function flow(parts: string[], separator: string, width: number): string[] {
  const lines: string[] = [];
  for (const part of parts) {
    const longer = `${lines.at(-1)}${separator}${part}`;
    if (lines.length > 0 && visibleWidth(longer) <= width) lines[lines.length - 1] = longer;
    else lines.push(part);
  }
  return lines;
}

/** A run's name and totals. On a narrow screen they take more lines: the dollars are never what is cut. */
export function headlineOf({ record, state }: RunView, ink: Ink, width: number): string[] {
  const parts = [
    ink.bold(cut(record.name, Math.min(40, width))),
    ...vitalsOf(state, Date.now()).map(({ text, color }) => ink.fg(color, text)),
  ];
  return flow(parts, ink.fg("dim", " · "), width);
}
