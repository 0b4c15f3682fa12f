import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { agreementOf } from "../../runtime/compare/agreement.ts";
import { openRun } from "../../runtime/store/stored-run.ts";
import { describeComparison } from "../../runtime/ui/comparison-text.ts";
import { comparisonOf } from "../../runtime/views/comparison.ts";
import { TestEngine } from "../support/engine.ts";
import { Findings, ORDERS } from "../support/findings.ts";

const compared = (...outcomes) => comparisonOf(openRun(outcomes[0].runDir), openRun(outcomes[1].runDir));
const isSmall = ({ spec }) => spec.model.id === "small";

describe("compare", () => {
  test("shows the findings that only one has, and not one that is reworded or off by a line", async (t) => {
    const project = new Findings(t, { "orders.js": ORDERS }).commit();
    const first = await project.report([project.on("select *"), project.on("delete from")]);
    const second = await project.report([
      project.on("count(rows)", { title: "Other words" }),
      project.on("rows[0]", { kind: "crash", title: "No row" }),
    ]);
    const view = compared(first, second);
    assert.deepEqual(
      view.runs.map(({ ownFindings }) => ownFindings.map(({ line }) => line)),
      [[13], [8]],
    );
    assert.match(describeComparison(view), new RegExp(`only ${second.runId} has\\n- high orders.js:8 No row`));
  });

  test("gives cost, failures, agreement for each field and the answers that differ", async (t) => {
    const engine = new TestEngine(t);
    engine.provider = (request) => {
      const item = request.prompt.at(-1);
      if (isSmall(request) && item === "d") return { end: { failure: { kind: "agent_limit", message: "Too long" } } };
      const kind = isSmall(request) && item === "b" ? "\u001b[31mother" : "same";
      return { value: { kind, more: { level: 1 } }, usage: { costUsd: isSmall(request) ? 0.01 : 0.1 } };
    };
    const body = `return pipeline([..."abcd"], (item) => agent("Judge " + item, { schema: { type: "object" } }))`;
    const view = compared(await engine.run(body), await engine.run(body, { model: "test/small" }));
    assert.deepEqual([view.pairs, view.equal, view.unanswered], [3, 2, 1]);
    assert.deepEqual(
      view.fields.map(({ field, equal }) => [field, equal]),
      [
        ["kind", 2],
        ["more.level", 3],
      ],
    );
    assert.deepEqual(
      view.runs.map(({ costUsd, failures }) => [costUsd, failures.length]),
      [
        [0.4, 0],
        [0.03, 1],
      ],
    );
    assert.deepEqual(
      view.differences.map(({ label, fields }) => [label, fields]),
      [["Judge b", ["kind"]]],
    );
    const text = describeComparison(view);
    assert.match(text, /Whole answers +2 of 3 +66\.7% \(20\.8% to 93\.9%\)/);
    assert.ok(!text.includes("\u001b") && !/accura/i.test(text), text);
  });

  test("shows two long answers where they begin to differ", async (t) => {
    const engine = new TestEngine(t, { provider: ({ prompt }) => `${"Same words. ".repeat(30)}So ${prompt}.` });
    const run = (word: string) => engine.run(`return agent("${word}", { label: "verdict" })`);
    const text = describeComparison(compared(await run("yes"), await run("no")));
    assert.match(text, /: ….*So yes\."\n.*: ….*So no\."$/);
  });

  test("pairs by item when the prompt is edited, and when the items are others or in another order", async (t) => {
    const engine = new TestEngine(t, { provider: ({ prompt }) => prompt.at(-1) });
    for (const options of ["{}", "{ label: item }"]) {
      const run = (verb: string, items: string) =>
        engine.run(`return pipeline([..."${items}"], (item) => agent("${verb} " + item, ${options}))`);
      const view = compared(await run("Judge", "abc"), await run("Weigh", "dcb"));
      assert.deepEqual(
        [view.pairs, view.equal, ...view.runs.map(({ unpaired }) => unpaired.map(({ label }) => label.at(-1)))],
        [2, 2, ["a"], ["d"]],
      );
    }
  });

  test("an answer for a batch counts row by row, and a replayed one at what it cost", async (t) => {
    const engine = new TestEngine(t);
    engine.provider = (request) => ({
      value: {
        rows: (isSmall(request) ? [3, 2, 1] : [1, 2, 3]).map((id) => ({
          id,
          size: isSmall(request) && id === 2 ? 0 : id,
        })),
      },
    });
    const body = `return agent("Size them", { schema: { type: "object" } })`;
    const first = await engine.run(body);
    const again = await (await engine.resume(first.runId, {}, { kind: "rerun" })).done;
    const view = compared(again, await engine.run(body, { model: "test/small" }));
    assert.deepEqual([view.pairs, view.equal, view.differences[0].id], [3, 2, 2]);
    assert.deepEqual([view.runs[0].costUsd, view.runs[0].pairedCostUsd], [0, first.usage.costUsd]);
  });

  test("the interval is Wilson's", () => {
    const bounds = (equal: number, pairs: number) => Object.values(agreementOf(equal, pairs)).slice(3);
    assert.deepEqual(
      [bounds(81, 263), bounds(0, 20), bounds(0, 0)],
      [
        [0.2553, 0.3662],
        [0, 0.1611],
        [null, null],
      ],
    );
  });
});
