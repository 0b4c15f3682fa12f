// A run's result as a file for other programs.
import { stringify } from "csv-stringify/sync";
import { WorkflowError } from "../common/errors.ts";
import type { Row } from "./readers.ts";

const isRow = (value: unknown): value is Row => typeof value === "object" && value !== null && !Array.isArray(value);
/** A failed agent leaves a null. */
const isList = (value: unknown): value is (Row | null)[] =>
  Array.isArray(value) && value.every((item) => item === null || isRow(item));

/** The result if it is a list of objects, or else the one such list that it has. */
export function tableIn(result: unknown): (Row | null)[] | undefined {
  if (isList(result)) return result;
  const lists = Object.values(isRow(result) ? result : {}).filter(isList);
  const [only, ...others] = lists.length === 1 ? lists : lists.filter((list) => list.length > 0);
  return others.length === 0 ? only : undefined;
}

function rowsOf(result: unknown): (Row | null)[] {
  const rows = tableIn(result);
  if (rows) return rows;
  throw new WorkflowError(
    "usage",
    "The run's result is not a list of objects, so it makes no table. Write it as .json or .md.",
  );
}

const NUMBER = /^[-+]?\d+([.,]\d+)?(e[-+]?\d+)?$/i;
/** Where a list is separated by ";" or a tab, a spreadsheet starts a cell after those too, quotes or not. */
const FORMULA = /^(?=\s*[-=+@＝＋－＠]|[\t\r])|(?<=[;\t\r\n])(?=[=+@]|-\S)/g;

function cellOf(value: unknown): string | number | undefined {
  if (value === null || value === undefined || typeof value === "number") return value ?? undefined;
  const text = typeof value === "string" ? value : JSON.stringify(value);
  return NUMBER.test(text) ? text : text.replace(FORMULA, "'");
}

function separated(result: unknown, delimiter: string): string {
  const rows = rowsOf(result);
  const columns = new Set<string>();
  for (const row of rows) for (const name of Object.keys(row ?? {})) columns.add(name);
  const records = rows.map((row) =>
    [...columns].map((name) => cellOf(row && Object.hasOwn(row, name) ? row[name] : null)),
  );
  // Without the BOM, Excel takes UTF-8 for its local code page.
  return stringify([[...columns].map(cellOf), ...records], {
    delimiter,
    bom: true,
    record_delimiter: "\r\n",
    quoted_match: /[;\t\r\n]/,
  });
}

export const EXPORTS: Record<string, (result: unknown) => string> = {
  ".csv": (result) => separated(result, ","),
  ".tsv": (result) => separated(result, "\t"),
  ".jsonl": (result) =>
    rowsOf(result)
      .map((row) => `${JSON.stringify(row)}\n`)
      .join(""),
  ".json": (result) => `${JSON.stringify(result, null, 2)}\n`,
};
