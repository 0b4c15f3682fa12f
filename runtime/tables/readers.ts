// The two kinds of table: how a record of each becomes a row.
import type { Options } from "csv-parse";
import { parse } from "csv-parse/sync";
import { cellsOf, csvOptionsFor, type Layout } from "./layout.ts";

export type Row = Record<string, unknown>;

export interface Reader extends Pick<Layout, "skipped" | "leftOut"> {
  options: Options;
  /** Those that have a name or a value so far. */
  columns: Set<string>;
  /** Throws what is wrong with the record, as the rest of a sentence about its line. */
  rowOf(record: string[], raw: string): Row;
}

/** A column with no name is named by its place, and a second of one name by its number. */
function distinct(names: string[]): string[] {
  const taken = new Set<string>();
  return names.map((given, place) => {
    const name = given.replace(/\s+/g, " ") || `column ${place + 1}`;
    let free = name;
    for (let nth = 2; taken.has(free); nth++) free = `${name} ${nth}`;
    taken.add(free);
    return free;
  });
}

export function separatedReader({ separator, names: given, skipped, leftOut }: Layout): Reader {
  const options = csvOptionsFor(separator);
  const names = distinct(given);
  const columns = new Set(names.filter((_name, place) => given[place]));
  return {
    options,
    skipped,
    leftOut,
    columns,
    rowOf(record, raw) {
      const cells = cellsOf(record);
      if (cells.length > names.length)
        throw new Error(
          `has ${cells.length} cells, and the header has ${names.length}. Put text with "${separator}" in quotes`,
        );
      if (record.some((cell) => /[\r\n]/.test(cell)) && !isStrictlyQuoted(raw, options))
        throw new Error("has a quote that is not closed, which would take in the rows after it");
      // An empty column with no name is only a margin.
      const entries = names.flatMap((name, place) =>
        given[place] || cells[place] ? [[name, cells[place] ?? ""]] : [],
      );
      for (const [name] of entries) columns.add(name as string);
      return Object.fromEntries(entries);
    },
  };
}

function isStrictlyQuoted(raw: string, options: Options): boolean {
  try {
    parse(raw, { ...options, relax_quotes: false, rtrim: options.ltrim });
    return true;
  } catch {
    return false;
  }
}

/** An id of 19 digits would be rounded as a number. */
const keepingDigits = (_key: string, value: unknown, context?: { source?: string }) =>
  Number.isInteger(value) && !Number.isSafeInteger(value) ? (context?.source ?? value) : value;

export function jsonLinesReader(): Reader {
  const columns = new Set<string>();
  return {
    options: { ...csvOptionsFor("\0"), quote: false },
    skipped: 0,
    leftOut: [],
    columns,
    rowOf([line = ""]) {
      let row: unknown;
      try {
        row = JSON.parse(line, /\d{16}/.test(line) ? keepingDigits : undefined);
      } catch {
        // The parser's words would quote the line.
      }
      if (typeof row !== "object" || row === null || Array.isArray(row))
        throw new Error("is not a JSON object. JSONL has one whole object on each line");
      for (const name of Object.keys(row)) columns.add(name);
      return row as Row;
    },
  };
}
