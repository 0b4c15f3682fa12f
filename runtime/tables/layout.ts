// How a CSV or TSV file is laid out, judged from its start: the separator, and which line is the header.
import { type Options, parse } from "csv-parse/sync";

const SEPARATORS = [",", ";", "\t", "|"];
const RECORDS_JUDGED = 200;
/** Excel's own way to name it. */
const STATED_SEPARATOR = /^\uFEFF?"?sep=(.)"?\s*$/im;

export interface Layout {
  separator: string;
  /** A name for each position. It is empty where the header has none. */
  names: string[];
  /** How many records that are not blank come before the first row. */
  skipped: number;
  /** Their text, but for the header's. */
  leftOut: string[];
}

export const csvOptionsFor = (delimiter: string): Options => ({
  delimiter,
  bom: true,
  record_delimiter: ["\r\n", "\n", "\r"],
  // As in 5" disk.
  relax_quotes: true,
  relax_column_count: true,
  // As in a, "b, c". It would take a tab for a space.
  ltrim: delimiter !== "\t",
});

/** Trimmed, and without the empty ones at the end, with which a spreadsheet pads its rows. */
export function cellsOf(record: string[]): string[] {
  const cells = record.map((cell) => cell.trim().replace(/\r\n?/g, "\n"));
  return cells.slice(0, cells.findLastIndex(Boolean) + 1);
}

/** A table that was pasted from a chat has a fence around it. */
export const isBlank = (record: string[]): boolean => /^(```\w*)?$/.test(record.join("").trim());

export const textOf = (cells: unknown[]): string => cells.filter(Boolean).join(" ");

const hasDigit = (cell = "") => /\d/.test(cell);

/** As "kg" under the header, above a column of numbers. */
const isUnits = (cells: string[] = [], rows: string[][]) =>
  rows.length > 1 &&
  cells.length > 0 &&
  cells.every(
    (cell, place) =>
      !cell ||
      (/^\D{1,8}$/.test(cell) &&
        rows.every((row) => !row[place] || /^[-+\d.,\s]+$/.test(row[place])) &&
        rows.some((row) => hasDigit(row[place]))),
  );

/** As a spreadsheet's last row: the word, and then only numbers. */
export const isTotal = ([first, ...rest]: string[]): boolean =>
  /^(grand )?(total|sum)s?:?$/i.test(first ?? "") &&
  rest.some(hasDigit) &&
  rest.every((cell) => !cell || hasDigit(cell));

function recordsIn(start: string, separator: string): string[][] {
  const records: string[][] = [];
  const keep = (record: string[]) => void (isBlank(record) || records.push(record));
  try {
    parse(start, { ...csvOptionsFor(separator), on_record: keep as never, to: RECORDS_JUDGED });
  } catch {
    // The start may end inside a quote. A real fault is met again, with its line, when the whole is read.
  }
  return records.slice(0, RECORDS_JUDGED);
}

/** The number of cells that most records have, and how many have it. */
function usualWidth(records: string[][]): { width: number; count: number } {
  const counts = Map.groupBy(records, ({ length }) => length);
  const [usual] = [...counts].sort(([a, ofA], [b, ofB]) => ofB.length - ofA.length || b - a);
  return { width: usual?.[0] ?? 1, count: usual?.[1].length ?? 0 };
}

/** Undefined if the text has no record. A table of one column has the separator "\0". */
export function layoutOf(start: string): Layout | undefined {
  const stated = STATED_SEPARATOR.exec(start.slice(0, 12))?.[1];
  const readings = (stated ? [stated] : SEPARATORS).map((separator) => {
    const records = recordsIn(start, separator);
    return { separator, records, ...usualWidth(records) };
  });
  // The most even one wins: a decimal comma splits every row, but not the header.
  const [best] = readings
    .filter(({ width, count, records }) => width > 1 && count * 2 >= records.length)
    .sort((a, b) => b.count / b.records.length - a.count / a.records.length || b.width - a.width);
  const separator = best?.separator ?? "\0";
  const records = (best?.records ?? recordsIn(start, separator)).map(cellsOf);
  const filled = records.map((cells) => cells.filter(Boolean).length);
  const fullest = Math.max(...filled);
  // A header reaches as far as most rows do, and fills half of that. A title does not.
  const { width } = usualWidth(records);
  const headerAt = records.findIndex(
    ({ length }, nth) => length >= Math.max(width, Math.min(2, fullest)) && (filled[nth] ?? 0) * 2 >= fullest,
  );
  const names = records[headerAt];
  if (!names) return undefined;
  const skipped = headerAt + (isUnits(records[headerAt + 1], records.slice(headerAt + 2)) ? 2 : 1);
  const others = records.slice(0, skipped).filter((cells) => cells !== names);
  return { separator, names, skipped, leftOut: others.map(textOf).filter((line) => !/^sep=?.?$/i.test(line)) };
}
