// agent.table(): a whole table, its batches, or some of its rows.
import { statSync } from "node:fs";
import { Type } from "typebox";
import { WorkflowError } from "../common/errors.ts";
import { MIB } from "../common/files.ts";
import { Format } from "../common/format.ts";
import { headline } from "../common/text.ts";
import type { Cache } from "../store/cache.ts";
import { batchesOf } from "./batches.ts";
import type { Row } from "./readers.ts";
import { Table } from "./table.ts";

/** What one call gives must fit the script's heap several times over. */
const MAX_GIVEN_BYTES = 8 * MIB;
const MAX_OPEN_TABLES = 8;

const batchesFormat = new Format(Type.Object({ batches: Type.Array(Type.Array(Type.String())) }));

export interface TableRead {
  path: string;
  batchSize?: number | undefined;
  ids?: string[] | undefined;
}

/** Throws for a text that holds a credential. */
type Check = ((text: string) => Promise<void>) | undefined;

export class TableReads {
  readonly #cache: Pick<Cache, "entriesOf" | "put">;
  readonly #warn: (message: string) => void;
  readonly #tables = new Map<string, Promise<Table>>();

  constructor(cache: Pick<Cache, "entriesOf" | "put">, warn: (message: string) => void) {
    this.#cache = cache;
    this.#warn = warn;
  }

  /** `file` is where the call's `path` is, and has passed the guard. */
  async read({ path, batchSize, ids }: TableRead, file: string, check: Check): Promise<unknown> {
    const stats = statSync(file, { throwIfNoEntry: false });
    if (!stats?.isFile()) throw new WorkflowError("not_found", `There is no file ${path}.`);
    const key = [file, stats.ino, stats.size, stats.ctimeMs].join();
    if (this.#tables.size >= MAX_OPEN_TABLES && !this.#tables.has(key)) this.#tables.clear();
    if (!this.#tables.has(key)) this.#tables.set(key, Table.open(file, stats.size));
    const table = await (this.#tables.get(key) as Promise<Table>);
    if (ids) return this.#rowsOf(table, ids, path, check);
    const { columns, leftOut } = table;
    await check?.([...leftOut, ...columns].join("\n"));
    if (leftOut.length > 0)
      this.#warn(
        `${path}: a title, units or a total is no row, so this is left out: ${headline(leftOut.join(" / "), 200)}`,
      );
    if (batchSize)
      return { columns, bytes: stats.size, ids: table.ids, batches: this.#batchesOf(table, path, batchSize) };
    return { columns, rows: await this.#rowsOf(table, table.ids, path, check) };
  }

  async #rowsOf(table: Table, ids: string[], path: string, check: Check): Promise<(Row | null)[]> {
    if (ids.reduce((sum, id) => sum + table.bytesOf(id), 0) > MAX_GIVEN_BYTES) {
      const message = `These rows of ${path} are over ${MAX_GIVEN_BYTES / MIB} MiB. Read them in batches, with batchSize and ids.`;
      throw new WorkflowError("output_limit", message);
    }
    const rows = await table.rows(ids);
    const isClean = (some: (Row | null)[]) =>
      check?.(
        some
          .flatMap((row) =>
            Object.values(row ?? {}).map((cell) => (typeof cell === "string" ? cell : JSON.stringify(cell))),
          )
          .join("\n"),
      ).then(
        () => true,
        () => false,
      ) ?? true;
    if (await isClean(rows)) return rows;
    this.#warn(`Rows of ${path} that hold a credential were left out. The user can allow them with files.allow.`);
    return Promise.all(rows.map(async (row) => ((await isClean([row])) ? row : null)));
  }

  #batchesOf(table: Table, path: string, size: number): string[][] {
    // Not by its path: today's export has another name than yesterday's.
    const key = JSON.stringify(["batches", size, table.columns.toSorted()]);
    const earlier = [...this.#cache.entriesOf(key, batchesFormat)].flatMap(({ value }) => value.batches);
    const batches = batchesOf(table, size, earlier);
    this.#cache.put(key, path, { batches });
    return batches;
  }
}
