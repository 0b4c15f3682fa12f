import { getLineInfo } from "acorn";
import { type ErrorKind, WorkflowError } from "../common/errors.ts";

export interface SourceText {
  path: string;
  /** Without a BOM, and with "\n" for every line ending. */
  text: string;
}

const SHOWN_COLUMNS = 120;

/** "audit.js:12:5". */
export function placeOf({ path, text }: SourceText, offset: number): string {
  const { line, column } = getLineInfo(text, offset);
  return `${path}:${line}:${column + 1}`;
}

/** An error with the file, line and column, the line itself, and a caret. */
export function sourceError(
  { path, text }: SourceText,
  offset: number,
  kind: ErrorKind,
  message: string,
  cause?: unknown,
) {
  const { line, column } = getLineInfo(text, offset);
  const from = Math.max(0, column - SHOWN_COLUMNS / 2);
  const start = offset - column + from;
  const [shown = ""] = text.slice(start, start + SHOWN_COLUMNS).split("\n");
  const excerpt = `  ${shown.replaceAll("\t", " ")}\n  ${" ".repeat(column - from)}^`;
  return new WorkflowError(kind, `${placeOf({ path, text }, offset)}: ${message}\n${excerpt}`, { line, cause });
}
