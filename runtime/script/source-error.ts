import { getLineInfo } from "acorn";
import { type ErrorKind, WorkflowError } from "../common/errors.ts";

export interface SourceText {
  path: string;
  /** Without a BOM, and with "\n" for every line ending. */
  text: string;
}

const SHOWN_COLUMNS = 120;

/** An error with the file, line and column, the line itself, and a caret. */
export function sourceError({ path, text }: SourceText, offset: number, kind: ErrorKind, message: string) {
  const { line, column } = getLineInfo(text, offset);
  const from = Math.max(0, column - SHOWN_COLUMNS / 2);
  const start = offset - column + from;
  const [shown = ""] = text.slice(start, start + SHOWN_COLUMNS).split("\n");
  const excerpt = `  ${shown.replaceAll("\t", " ")}\n  ${" ".repeat(column - from)}^`;
  return new WorkflowError(kind, `${path}:${line}:${column + 1}: ${message}\n${excerpt}`, line);
}
