// A result that is a list of objects.
import { Fragment } from "preact";
import { useMemo, useState } from "preact/hooks";
import { EXPORTS, tableIn } from "../../tables/export.ts";
import type { RunSummary } from "../../views/run.ts";
import { count, number, searchFor, textOf } from "./format.ts";
import { Dialog } from "./forms.tsx";
import { Empty, Pending, Search, Select, Text } from "./parts.tsx";
import { useWindow } from "./rows.tsx";
import { useRunView } from "./views.ts";

const ROW_HEIGHT = 34;
/** Rows that share no keys would otherwise make a column each. A row's dialog and a download have them all. */
const MAX_COLUMNS = 60;
const MAX_CELL_LENGTH = 300;
const SAMPLED_ROWS = 200;

type Row = Record<string, unknown> | null;
const cellOf = (row: Row | undefined, name: string) => (row && Object.hasOwn(row, name) ? (row[name] ?? "") : "");

function columnsOf(rows: Row[]) {
  const names = new Set<string>();
  for (const row of rows) for (const name of Object.keys(row ?? {})) names.add(name);
  const shown = [...names].slice(0, MAX_COLUMNS).map((name) => {
    const cells = rows.slice(0, SAMPLED_ROWS).map((row) => cellOf(row, name));
    const length = Math.max(name.length + 2, ...cells.map((cell) => textOf(cell).length));
    return {
      name,
      width: Math.min(56, length + 5),
      isNumeric: cells.every((cell) => typeof cell === "number" || cell === ""),
    };
  });
  return { columns: shown, hidden: names.size - shown.length };
}

const collator = new Intl.Collator(undefined, { numeric: true });
/** A table that was read from a file has its numbers as text. */
const amountOf = (cell: unknown) =>
  typeof cell === "number" || (typeof cell === "string" && cell.trim()) ? Number(cell) : Number.NaN;

/** Numbers come before words, and empty cells last in either direction. */
function sorted(places: number[], rows: Row[], name: string, sign: number): number[] {
  const keyed = places.map((place) => {
    const cell = cellOf(rows[place], name);
    const amount = amountOf(cell);
    return { place, amount, text: textOf(cell), rank: cell === "" ? 2 : Number(Number.isNaN(amount)) };
  });
  keyed.sort(
    (a, b) => a.rank - b.rank || sign * (a.rank === 0 ? a.amount - b.amount : collator.compare(a.text, b.text)),
  );
  return keyed.map(({ place }) => place);
}

function download(name: string, text: string): void {
  const link = Object.assign(document.createElement("a"), {
    href: URL.createObjectURL(new Blob([text])),
    download: name,
  });
  link.click();
  URL.revokeObjectURL(link.href);
}

function LoadedTable({ rows, fileName }: { rows: Row[]; fileName: string }) {
  const { columns, hidden } = useMemo(() => columnsOf(rows), [rows]);
  const [query, setQuery] = useState("");
  const [searched, setSearched] = useState("");
  const [order, setOrder] = useState<{ name: string; sign: 1 | -1 }>();
  const [opened, setOpened] = useState<number>();
  const ordered = useMemo(
    () => (order ? sorted([...rows.keys()], rows, order.name, order.sign) : [...rows.keys()]),
    [rows, order],
  );
  const places = useMemo(() => {
    const matches = searchFor(query);
    const textAt = (row: Row | undefined) =>
      (searched ? [cellOf(row, searched)] : Object.values(row ?? {})).map((cell) => textOf(cell ?? "")).join("\n");
    return query.trim() ? ordered.filter((place) => matches(textAt(rows[place]))) : ordered;
  }, [rows, ordered, query, searched]);
  const { scroller, onScroll, indexes } = useWindow(places.length, ROW_HEIGHT);
  const [above = 0] = indexes;
  const gap = (size: number) => size > 0 && <tr style={{ height: `${size * ROW_HEIGHT}px` }} />;
  const sortBy = (name: string) =>
    setOrder(order?.name !== name ? { name, sign: 1 } : order.sign === 1 ? { name, sign: -1 } : undefined);

  return (
    <>
      <div class="toolbar">
        <Search label="Filter rows" value={query} onChange={setQuery} />
        <Select
          label="Column to filter by"
          all="In any column"
          options={columns.map(({ name }) => [name, `In ${name}`])}
          value={searched}
          onChange={setSearched}
        />
        <span class="quiet" role="status">
          {places.length < rows.length && `${number(places.length)} of `}
          {count(rows.length, "row")}
          {hidden > 0 && `, with ${count(hidden, "more column")} in a download`}
        </span>
        <div class="buttons">
          {[".csv", ".json"].map((extension) => (
            <button
              key={extension}
              type="button"
              onClick={() =>
                download(fileName + extension, EXPORTS[extension]?.(places.map((place) => rows[place])) ?? "")
              }
            >
              Download {extension.slice(1).toUpperCase()}
            </button>
          ))}
        </div>
      </div>
      <div class="list sheet">
        {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls */}
        <div class="rows" ref={scroller} onScroll={onScroll} tabIndex={0}>
          <table
            aria-rowcount={places.length + 1}
            style={{ width: `${columns.reduce((sum, { width }) => sum + width, 9)}ch` }}
          >
            <thead>
              <tr>
                <th class="figure" style={{ width: "9ch" }}>
                  Row
                </th>
                {columns.map(({ name, width, isNumeric }) => (
                  <th
                    key={name}
                    class={isNumeric ? "figure" : undefined}
                    style={{ width: `${width}ch` }}
                    aria-sort={order?.name === name ? (order.sign === 1 ? "ascending" : "descending") : undefined}
                  >
                    <button type="button" onClick={() => sortBy(name)}>
                      {name || '""'}
                    </button>
                  </th>
                ))}
                {/* It takes the width that is left. */}
                <td />
              </tr>
            </thead>
            <tbody>
              {gap(above)}
              {indexes.map((index) => {
                const place = places[index] as number;
                return (
                  <tr key={place} aria-rowindex={index + 2} style={{ height: `${ROW_HEIGHT}px` }}>
                    <td class="figure">
                      <button
                        type="button"
                        class="link"
                        aria-label={`Open row ${place + 1}`}
                        onClick={() => setOpened(place)}
                      >
                        {place + 1}
                      </button>
                    </td>
                    {rows[place] ? (
                      columns.map(({ name, isNumeric }) => (
                        <td key={name} class={isNumeric ? "figure" : undefined}>
                          {textOf(cellOf(rows[place], name)).slice(0, MAX_CELL_LENGTH)}
                        </td>
                      ))
                    ) : (
                      <td class="bad" colSpan={columns.length}>
                        No answer
                      </td>
                    )}
                  </tr>
                );
              })}
              {gap(places.length - above - indexes.length)}
            </tbody>
          </table>
        </div>
        {places.length === 0 && <Empty title="No row matches" />}
      </div>
      {opened !== undefined && (
        <Dialog title={`Row ${opened + 1}`} isWide onClose={() => setOpened(undefined)}>
          <dl class="facts">
            {Object.entries(rows[opened] ?? {}).map(([name, value]) => (
              <Fragment key={name}>
                <dt>{name}</dt>
                <dd>
                  <Text text={textOf(value, 2)} isCode={typeof value === "object"} />
                </dd>
              </Fragment>
            ))}
          </dl>
        </Dialog>
      )}
    </>
  );
}

export function Table({ run: { runId, name, resultId } }: { run: RunSummary }) {
  const loaded = useRunView(runId, "result", { stamp: resultId });
  const rows = useMemo(() => tableIn(loaded.view?.value), [loaded.view]);
  return rows ? <LoadedTable rows={rows} fileName={`${name}-${runId}`} /> : <Pending of={loaded} />;
}
