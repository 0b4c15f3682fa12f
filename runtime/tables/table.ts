// A CSV, TSV or JSONL file as rows. It is read through once, and only each row's id and place stay in memory.
import { hash } from "node:crypto";
import { createReadStream } from "node:fs";
import { open } from "node:fs/promises";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { CsvError, parse as parseStream } from "csv-parse";
import { parse } from "csv-parse/sync";
import { codeOf, messageOf, WorkflowError } from "../common/errors.ts";
import { isBinary, MIB } from "../common/files.ts";
import { cellsOf, isBlank, isTotal, layoutOf, textOf } from "./layout.ts";
import { jsonLinesReader, type Reader, type Row, separatedReader } from "./readers.ts";

const MAX_ROWS = 100_000;
const MAX_BYTES = 200 * MIB;
const MAX_ROW_BYTES = MIB;
const MAX_COLUMNS = 2000;
/** Enough to judge a layout by. */
const START_BYTES = 2 * MIB;

interface Parsed {
  record: string[];
  raw: string;
  info: { bytes: number; lines: number };
}

/** By its content alone, so that it outlasts an added row, another separator and another order of columns. */
const idOf = (row: Row): string =>
  hash("sha256", JSON.stringify(Object.entries(row).sort(([a], [b]) => (a < b ? -1 : 1))), "base64url").slice(0, 11);

async function readerOf(path: string): Promise<Reader> {
  const start = (await buffer(createReadStream(path, { end: START_BYTES }))).toString();
  if (isBinary(start)) throw new Error("it is binary or UTF-16. Save it as CSV in UTF-8");
  if (/\.(jsonl?|ndjson)$/i.test(path) || /^\s*(```\w*\s+)?\{\s*"/.test(start)) return jsonLinesReader();
  const layout = layoutOf(start);
  if (!layout) throw new Error("it is empty");
  if (layout.names.every((name) => /^[-+]?[\d.,]*$/.test(name)))
    throw new Error("it has no header that names its columns");
  return separatedReader(layout);
}

async function* onlyUtf8(chunks: AsyncIterable<Buffer>) {
  const decoder = new TextDecoder("utf-8", { fatal: true });
  for await (const chunk of chunks) {
    decoder.decode(chunk, { stream: true });
    yield chunk;
  }
  decoder.decode();
}

function reasonOf(error: unknown, line: number): string {
  if (codeOf(error) === "ERR_ENCODING_INVALID_ENCODED_DATA") return "it is not UTF-8 text. Save it as CSV in UTF-8";
  if (!(error instanceof CsvError)) return messageOf(error);
  const why = error.code === "CSV_MAX_RECORD_SIZE" ? `is over ${MAX_ROW_BYTES / MIB} MiB, or has` : "has";
  return `the row after line ${line} ${why} a quote that is not closed`;
}

export class Table {
  /** Each row's, in the file's order. Equal rows have equal ids. */
  readonly ids: string[] = [];
  readonly #path: string;
  readonly #reader: Reader;
  readonly #places = new Map<string, { start: number; bytes: number }>();

  private constructor(path: string, reader: Reader) {
    this.#path = path;
    this.#reader = reader;
  }

  /** Throws `invalid_file`, with the cause and its line. */
  static async open(path: string, size: number): Promise<Table> {
    const progress = { line: 0 };
    try {
      if (size > MAX_BYTES) throw new Error(`it is over ${MAX_BYTES / MIB} MiB. Split it`);
      const table = new Table(path, await readerOf(path));
      await table.#scan(progress);
      return table;
    } catch (error) {
      const message = `Cannot read the table ${path}: ${reasonOf(error, progress.line)}.`;
      throw new WorkflowError("invalid_file", message);
    }
  }

  get columns(): string[] {
    return [...this.#reader.columns];
  }

  /** The lines that are no rows: a title, units or a total. */
  get leftOut(): string[] {
    return this.#reader.leftOut;
  }

  /** As it stands in the file. 0 for an id that no row has. */
  bytesOf(id: string): number {
    return this.#places.get(id)?.bytes ?? 0;
  }

  /** Null for an id that no row has. */
  async rows(ids: readonly string[]): Promise<(Row | null)[]> {
    const file = await open(this.#path);
    try {
      const rows: (Row | null)[] = [];
      for (const id of ids) {
        const { start = 0, bytes = 0 } = this.#places.get(id) ?? {};
        const { buffer: raw } = await file.read(Buffer.alloc(bytes), 0, bytes, start);
        rows.push(this.#rowIn(raw, id));
      }
      return rows;
    } finally {
      await file.close();
    }
  }

  /** The file may have been saved anew since it was read through. */
  #rowIn(raw: Buffer, id: string): Row | null {
    try {
      const row = this.#reader.rowOf(parse(raw, this.#reader.options)[0] ?? [], raw.toString());
      return idOf(row) === id ? row : null;
    } catch {
      return null;
    }
  }

  async #scan(progress: { line: number }): Promise<void> {
    const { options, columns, rowOf } = this.#reader;
    let [start, toSkip] = [0, this.#reader.skipped];
    let last: string[] = [];
    const take = ({ record, raw, info }: Parsed) => {
      const [place, line] = [{ start, bytes: info.bytes - start }, progress.line + 1];
      start = info.bytes;
      // The parser counts a CRLF inside quotes as two lines.
      progress.line += 1 + (record.join().match(/\r\n|[\r\n]/g)?.length ?? 0);
      if (isBlank(record) || toSkip-- > 0) return null;
      let id: string;
      try {
        id = idOf(rowOf(record, raw));
      } catch (error) {
        throw new Error(`line ${line} ${messageOf(error)}`);
      }
      last = cellsOf(record);
      if (this.ids.push(id) > MAX_ROWS) throw new Error(`it has over ${MAX_ROWS} rows. Split it`);
      if (columns.size > MAX_COLUMNS) throw new Error(`it has over ${MAX_COLUMNS} columns`);
      if (!this.#places.has(id)) this.#places.set(id, place);
      return null;
    };
    const parser = parseStream({
      ...options,
      info: true,
      raw: true,
      max_record_size: MAX_ROW_BYTES,
      on_record: take as never,
    });
    await pipeline(createReadStream(this.#path), onlyUtf8, parser.resume());
    if (!isTotal(last)) return;
    this.ids.pop();
    this.leftOut.push(textOf(last));
  }
}
