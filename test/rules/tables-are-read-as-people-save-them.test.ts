import assert from "node:assert/strict";
import { mkdtempSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { parse } from "csv-parse/sync";
import { stringify } from "csv-stringify/sync";
import * as fc from "fast-check";
import { batchesOf } from "../../runtime/tables/batches.ts";
import { EXPORTS } from "../../runtime/tables/export.ts";
import { Table } from "../../runtime/tables/table.ts";

describe("tables", () => {
  const folder = mkdtempSync(join(tmpdir(), "tables-"));
  after(() => rmSync(folder, { recursive: true }));

  function open(content: string | Buffer, name = "table.csv") {
    const path = join(folder, name);
    writeFileSync(path, content);
    return Table.open(path, statSync(path).size);
  }
  const rowsOf = (content: string | Buffer, name?: string) =>
    open(content, name).then((table) => table.rows(table.ids));

  test("any separator, line end, title, padding and empty row gives the same rows and ids", () => {
    const cell = fc
      .string({ unit: fc.constantFrom(..."ab1é😀 ,;|\t\n\"'"), minLength: 1, maxLength: 8 })
      .map((text) => `x${text}y`);
    const tables = fc
      .integer({ min: 2, max: 5 })
      .chain((width) =>
        fc.array(fc.array(cell, { minLength: width, maxLength: width }), { minLength: 3, maxLength: 9 }),
      );
    const ways = fc.record({
      delimiter: fc.constantFrom(",", ";", "\t", "|"),
      record_delimiter: fc.constantFrom("\n", "\r\n", "\r"),
      ...{ bom: fc.boolean(), quoted: fc.boolean(), eof: fc.boolean() },
      ...{ hasTitle: fc.boolean(), isPadded: fc.boolean(), hasGaps: fc.boolean() },
    });
    return fc.assert(
      fc.asyncProperty(tables, ways, async (rows, { hasTitle, isPadded, hasGaps, ...options }) => {
        const names = rows[0].map((_, place) => `name ${place}`);
        const pad = (cells: string[]) => (isPadded ? [...names, ""].map((_, place) => cells[place] ?? "") : cells);
        const body = rows.flatMap((row) => (hasGaps ? [row, [""]] : [row]));
        const records = [...(hasTitle ? [["Tickets of May"], [""]] : []), names, ...body].map(pad);
        const table = await open(stringify(records, { ...options, quoted_match: /\n/ }));
        const expected = rows.map((row) => Object.fromEntries(row.map((text, place) => [names[place], text])));
        assert.deepEqual([table.columns, await table.rows(table.ids)], [names, expected]);
        assert.deepEqual(table.leftOut, hasTitle ? ["Tickets of May"] : []);
        assert.deepEqual(
          (await open(expected.map((row) => JSON.stringify(row)).join("\r\n\r\n"), "t.jsonl")).ids,
          table.ids,
        );
      }),
      { seed: 28, numRuns: 60 },
    );
  });

  test("as spreadsheets, pandas and people write them", async () => {
    const cases: [string, object[]][] = [
      ["sep=;\na;b\n1,5;2,5\n", [{ a: "1,5", b: "2,5" }]],
      [
        "item;price\ntea;1,5\njam;2,5\n",
        [
          { item: "tea", price: "1,5" },
          { item: "jam", price: "2,5" },
        ],
      ],
      [
        ",text\n0,hi\n1,ho\n",
        [
          { "column 1": "0", text: "hi" },
          { "column 1": "1", text: "ho" },
        ],
      ],
      [
        'a, b\n5" disk, "x, y"\nshort\n',
        [
          { a: '5" disk', b: "x, y" },
          { a: "short", b: "" },
        ],
      ],
      ["text\nno, thanks\nyes\nmaybe\n", [{ text: "no, thanks" }, { text: "yes" }, { text: "maybe" }]],
      [
        "Exported,2026-05-01\na,a,c\n1,2,3\n4,5,6\n",
        [
          { a: "1", "a 2": "2", c: "3" },
          { a: "4", "a 2": "5", c: "6" },
        ],
      ],
      ['\uFEFF{"id": 1234567890123456789, "tags": [1]}\n', [{ id: "1234567890123456789", tags: [1] }]],
      [
        "```csv\na,b\n,kg\nx,1\ny,2\nTotal,3\n```\n",
        [
          { a: "x", b: "1" },
          { a: "y", b: "2" },
        ],
      ],
      [
        "a,b\nx,n/a\ny,2\nTotal,recall\n",
        [
          { a: "x", b: "n/a" },
          { a: "y", b: "2" },
          { a: "Total", b: "recall" },
        ],
      ],
      ["a,b\n", []],
    ];
    for (const [text, rows] of cases) assert.deepEqual(await rowsOf(text), rows, text);
  });

  test("one that could be misread is refused, with its cause and line", async () => {
    const cases: [string | Buffer, RegExp, string?][] = [
      ['a,b\r\n"x\r\ny",2\r\n1,no, thanks\r\n3,4\r\n', /line 4 has 3 cells, and the header has 2/],
      ['a,b\n1,2\n3,"open\n5,6\n', /after line 2 has a quote that is not closed/],
      ['a,b\n1,"open\n2,a 5" disk\n3,4\n', /line 2 has a quote that is not closed/],
      [Buffer.from("a,b\ncafé,1\n", "latin1"), /not UTF-8/],
      [Buffer.from("\uFEFFa\tb\n1\t2\n", "utf16le"), /UTF-16/],
      ["1,2\n3,4\n", /no header/],
      ["\n\n", /is empty/],
      ['{"a": 1}\n{"a": "canary\n', /line 2 is not a JSON object\. JSONL has one whole object on each line\.$/],
      ['[\n  {"a": 1}\n]', /line 1 is not a JSON object/, "list.json"],
      [`a,b\n${"x,y\n".repeat(100_001)}`, /over 100000 rows/],
    ];
    for (const [content, message, name] of cases) await assert.rejects(open(content, name), message);
  });

  test("a row that has changed since the table was read is not given as the old one", async () => {
    const table = await open("a,b\n1,2\n3,4\n");
    await open("a,b\n1,2\n3,5\n");
    assert.deepEqual(await table.rows(table.ids), [{ a: "1", b: "2" }, null]);
  });

  test("each row is in one batch, and rows that are added anywhere leave the others' batches as they were", async () => {
    const ids = fc.array(fc.nat(60).map(String));
    const of = (some: string[]) => ({ ids: some, bytesOf: (id: string) => Number(id) * 1000 });
    await fc.assert(
      fc.property(ids, ids, fc.integer({ min: 1, max: 7 }), (old, more, size) => {
        const before = batchesOf(of(old), size);
        const all = [...more, ...old].sort();
        const now = batchesOf(of(all), size, before);
        assert.deepEqual(now.flat().sort(), [...new Set(all)]);
        assert.deepEqual(now.slice(0, before.length), before);
        for (const batch of now)
          assert.ok(batch.length <= size && batch.reduce((sum, id) => sum + Number(id), 0) <= 100);
      }),
      { seed: 28 },
    );
  });

  test("in an export, no cell can become a formula, however a spreadsheet splits the lines", async () => {
    const text = fc.string({ unit: fc.constantFrom(...'=+-@ \t\r\n;,"A1(＝'), maxLength: 6 });
    await fc.assert(
      fc.property(text, text, (name, value) => {
        const csv = EXPORTS[".csv"]([{ [name]: value, [`${name} 2`]: [value] }]);
        const properly = parse(csv, { bom: true }).flat();
        for (const cell of [
          ...properly,
          ...properly.flatMap((each) =>
            each
              .split(/[;\t\r\n]/)
              .slice(1)
              .filter((part) => !/^(\s|-$|- |＝)/.test(part)),
          ),
        ])
          assert.ok(!/^\s*[-=+@＝]/.test(cell) || /^[-+]\d+(,\d+)?$/.test(cell), JSON.stringify(cell));
      }),
      { seed: 28, numRuns: 500 },
    );
    const rows = [{ a: -5, b: "-5", c: "=1+1" }, null, { d: { e: true } }];
    assert.equal(EXPORTS[".csv"](rows), `\uFEFFa,b,c,d\r\n-5,-5,'=1+1,\r\n,,,\r\n,,,"{""e"":true}"\r\n`);
    assert.equal(EXPORTS[".jsonl"]({ count: 1, findings: [{ a: 1 }], gaps: [] }), '{"a":1}\n');
    assert.throws(() => EXPORTS[".csv"]("text"), /not a list of objects/);
  });
});
