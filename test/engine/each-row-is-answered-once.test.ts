import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { PACKAGE_ROOT } from "../../dev/paths.ts";
import { readScript } from "../../runtime/script/parse.ts";
import { put } from "../support/checkout.ts";
import { TestEngine } from "../support/engine.ts";
import { TOKEN } from "../support/secrets.ts";

const script = readScript(join(PACKAGE_ROOT, "workflows/extract.js"));
const FAILURE = { end: { failure: { kind: "agent_limit" as const, message: "Too long" } } };
const rowsIn = (prompt: string) =>
  [...prompt.matchAll(/^(?:(\d+): )?(\{.*\})$/gm)].map(([, id, row]) => ({ id: Number(id), ...JSON.parse(row) }));
const sizeOf = ({ text }) => (text.length > 3 ? "long" : "short");

function labelling({ prompt, spec }) {
  const rows = rowsIn(prompt);
  return {
    value: spec.schema.properties.rows
      ? { rows: rows.map((row) => ({ id: row.id, size: sizeOf(row) })).reverse() }
      : { size: sizeOf(rows[0]) },
  };
}

function project(t, texts: string[]) {
  const engine = new TestEngine(t, { provider: labelling });
  const save = (some: string[]) =>
    put(engine.project, "t.csv", `text;key\n${some.map((text) => `${text};k${text.slice(0, 9)}\n`).join("")}`);
  save(texts);
  const extract = (launch = {}, args = {}): Promise<any> =>
    engine.run("", {
      script,
      args: { file: "t.csv", task: "Size it", columns: { size: ["short", "long"] }, rowsPerAgent: 3, ...args },
      ...launch,
    });
  const sent = () =>
    engine.requests.splice(0).map(({ prompt }) =>
      rowsIn(prompt)
        .map(({ text }) => text)
        .join(),
    );
  return { engine, save, extract, sent };
}

describe("extract", () => {
  test("can be sampled with no cap, however many batches the table has", async (t) => {
    const { extract } = project(
      t,
      Array.from({ length: 4200 }, (_, nth) => `row ${nth}`),
    );
    const { status, sample, forecast } = await extract({ sample: 2 }, { rowsPerAgent: 1 });
    assert.deepEqual([status, sample.of, forecast.agents], ["waiting", 4200, 4198]);
  });

  test("answers each row by its id, in the file's order, with no tools, and equal rows once", async (t) => {
    const { engine, extract, sent } = project(t, ["a", "bbbb", "c", "a", "dddd"]);
    const { result, failures } = await extract();
    assert.deepEqual(result.slice(1, 4), [
      { row: 2, text: "bbbb", key: "kbbbb", size: "long" },
      { row: 3, text: "c", key: "kc", size: "short" },
      { row: 4, text: "a", key: "ka", size: "short" },
    ]);
    assert.deepEqual([engine.requests.flatMap(({ spec }) => spec.tools), failures], [[], []]);
    assert.deepEqual(sent().sort(), ["a,bbbb,c", "dddd"]);
  });

  test("rows that are added anywhere cost only themselves", async (t) => {
    const { save, extract, sent } = project(t, [..."abcdefgh"]);
    await extract();
    sent();
    save(["first", ..."abcd", "middle", ..."efgh", "last", "very last"]);
    const { result } = await extract();
    assert.deepEqual(sent().sort(), ["first,middle,last", "very last"]);
    assert.equal(result.map(({ size }) => size[0]).join(""), "lsssslssssll");
  });

  test("a row that its batch skips or answers twice is asked alone, and one that fails even then is listed", async (t) => {
    const { engine, extract, sent } = project(t, [..."abcdef"]);
    engine.provider = (request) => {
      const texts = rowsIn(request.prompt)
        .map(({ text }) => text)
        .join("");
      if (texts === "abc") return { value: { rows: [1, 2, 2].map((id) => ({ id, size: "short" })) } };
      return texts.includes("e") ? FAILURE : labelling(request);
    };
    const { result, failures } = await extract();
    assert.deepEqual(
      result.map(({ size, error }) => size ?? error),
      ["short", "short", "short", "short", "its agent failed", "short"],
    );
    assert.deepEqual(sent().sort(), ["a,b,c", "b", "c", "d", "d,e,f", "e", "f"]);
    assert.match(failures.at(-1).label, /^row 5 /);
  });

  test("a task that no row can meet is not tried row by row for long", async (t) => {
    const { engine, extract } = project(
      t,
      Array.from({ length: 90 }, (_, nth) => `r${nth}`),
    );
    engine.provider = () => FAILURE;
    const { result } = await extract();
    assert.equal(result.filter(({ error }) => error).length, 90);
    assert.ok(engine.requests.length <= 30 + 3 * 3, `${engine.requests.length} requests`);
  });

  test("a cap keeps the rows that it has paid for, and a resume does the rest", async (t) => {
    const { engine, extract, sent } = project(t, [..."abcdefghi"]);
    const cut = await extract({ caps: { maxAgents: 2 } });
    // Which batch is left depends on which rows were read last.
    const left = cut.result.filter(({ error }) => error === "the budget ran out").map(({ text }) => text);
    assert.deepEqual([left.length, sent().length], [3, 2]);
    const { result }: any = await (await engine.resume(cut.runId, { caps: { maxAgents: 9 } })).done;
    assert.deepEqual([sent(), result.filter(({ size }) => size).length], [[left.join()], 9]);
  });

  test("in a large file, a row with a credential reaches no agent, and the result keeps only the key", async (t) => {
    const filler = Array.from({ length: 90 }, (_, nth) => String(nth).padEnd(95_000, " x"));
    const { engine, extract } = project(t, [`sent ${TOKEN("canary42")}`, ...filler]);
    const { result, runDir } = await extract();
    assert.match(result[0].error, /holds a secret/);
    assert.deepEqual(Object.keys(result[1]), ["row", "key", "size"]);
    assert.doesNotMatch(engine.prompts.join() + readFileSync(join(runDir, "journal.jsonl")), /canary42/);
  });

  test("a script reads a small table whole, and a bad one says why before any agent", async (t) => {
    const { engine, extract } = project(t, ["a"]);
    assert.deepEqual((await engine.run(`return agent.table("t.csv")`)).result, {
      columns: ["text", "key"],
      rows: [{ text: "a", key: "ka" }],
    });
    put(engine.project, "t.csv", "a,b\n1,2\n3,4\n5,6,7\n");
    assert.match((await extract()).error.message, /line 4 has 3 cells/);
    assert.match((await extract({}, { file: "../t.csv" })).error.message, /outside the project/);
    assert.deepEqual(engine.prompts, []);
  });
});
