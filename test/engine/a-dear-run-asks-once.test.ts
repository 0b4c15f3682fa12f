import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";
import { script } from "../../dev/lab/lab.ts";
import { start } from "../../runtime/engine/start.ts";
import { parseScript } from "../../runtime/script/parse.ts";
import { fullStatusOf } from "../../runtime/store/outcome.ts";
import { textOf, vitalsOf } from "../../runtime/ui/status-text.ts";
import { never, TestEngine, until } from "../support/engine.ts";

const TEN = `return pipeline([0, 1, 2, 3, 4, 5, 6, 7, 8, 9], (item) => agent("item " + item))`;
const engineOf = (t: any, isAttended: boolean, settings: object = {}) =>
  new TestEngine(t, {
    isAttended,
    settings: { maxConcurrent: 1, ...settings },
    provider: () => ({ usage: { costUsd: 3 } }),
  });
const askedOf = (engine: TestEngine) => engine.questions.filter(({ type }) => type === "ask_user");

test("a run that is heading past askAboveUsd holds new calls, also through a pause, and asks once", async (t) => {
  const engine = engineOf(t, true);
  const run = await engine.start(TEN);
  const { callId, question } = await until(() => askedOf(engine)[0]);
  assert.match(question, /has spent \$3\.00, and is heading for about \$30\.00/);
  assert.match(
    (await until(() => run.state.waiting)).reason,
    new RegExp(`/workflow answer ${run.record.runId} ${callId}$`),
  );
  assert.deepEqual(vitalsOf(run.state, 0).slice(-2).map(textOf), ["$3.00", "heading for $30.00"]);
  assert.equal(fullStatusOf(run).projectedUsd, 30);
  await run.send({ type: "pause" });
  await run.send({ type: "unpause" });
  await nextTurn();
  assert.equal(run.state.tally.queued, 9);
  await run.send({ type: "answer", callId, value: true });
  const outcome = await run.done;
  assert.equal(outcome.status, "completed");
  assert.equal(outcome.usage.costUsd, 30);
  assert.equal(askedOf(engine).length, 1);
  assert.equal(fullStatusOf(run).projectedUsd, undefined);
});

test("a no stops the run, and a resume asks again; after a yes, it does not", async (t) => {
  const engine = engineOf(t, true, { askAboveUsd: 5 });
  engine.ask = () => "no";
  const stopped = await engine.run(TEN);
  assert.equal(stopped.status, "cancelled");
  assert.deepEqual(engine.prompts, ["item 0"]);

  engine.ask = () => "yes";
  engine.provider = ({ prompt }) => (prompt === "item 3" ? { fault: { cause: "quota" } } : { usage: { costUsd: 3 } });
  const agreed = await (await engine.resume(stopped.runId)).done;
  engine.provider = () => ({ usage: { costUsd: 3 } });
  const last = await (await engine.resume(agreed.runId)).done;
  assert.equal(last.status, "completed");
  assert.equal(last.calls.replayed, 3);
  assert.equal(askedOf(engine).length, 2);
});

test("where nobody can be asked it warns, stops once that much is spent, and goes on under a cap", async (t) => {
  const engine = engineOf(t, false);
  const run = await engine.start(TEN);
  const { status, error, usage, runId } = await run.done;
  assert.deepEqual([status, usage.costUsd, error.limit], ["budget_exhausted", 21, "maxCostUsd"]);
  assert.match(error.message, /askAboveUsd.*--max-cost/);
  assert.match(run.state.logs[0].message, /heading for about \$30\.00.*it will stop there/);
  assert.equal((await (await engine.resume(runId)).done).usage.costUsd, 0);
  const finished = await (await engine.resume(runId, { caps: { maxCostUsd: 50 } })).done;
  assert.deepEqual([finished.status, finished.totalUsage.costUsd], ["completed", 30]);
});

test("agents that are all at work are held at their next request, or stopped there", async (t) => {
  for (const isAttended of [true, false]) {
    const engine = engineOf(t, isAttended, { maxConcurrent: 10 });
    engine.provider = ({ turn }) => ({ tool: turn < 20 || undefined, usage: { costUsd: 0.5 } });
    const run = await engine.start(TEN);
    await (isAttended ? until(() => run.state.waiting) : run.done);
    const { costUsd } = run.state.usage;
    assert.ok(costUsd >= 20 && costUsd < 25, `$${costUsd} was spent`);
    if (isAttended) await run.send({ type: "answer", callId: askedOf(engine)[0].callId, value: true });
    assert.equal((await run.done).calls.completed, isAttended ? 11 : 0);
  }
});

test("a run with a cap, under the setting, or with the setting off is not asked about", async (t) => {
  const cases = {
    cap: [{}, { maxCostUsd: 100 }],
    under: [{ askAboveUsd: 30 }, {}],
    off: [{ askAboveUsd: null }, {}],
  };
  for (const [name, [settings, caps]] of Object.entries(cases)) {
    const engine = engineOf(t, true, settings);
    engine.ask = () => "no";
    assert.equal((await engine.run(TEN, { caps })).status, "completed", name);
  }
});

test("the model's own cap does not take a run past the setting", async (t) => {
  const engine = engineOf(t, false);
  const frontEnd = { ...engine.host, approvesWorkflows: true };
  const budgeted = (run: object) => ({ pi: { budgets: { run } } });
  const ways = [
    { caps: { maxCostUsd: 100 } },
    { caps: { outputTokens: 1e9 } },
    { meta: budgeted({ maxCostUsd: 100 }) },
    { meta: budgeted({ maxTokens: 1e9 }) },
  ];
  for (const { caps = {}, meta } of ways) {
    const request = { by: "model", script: parseScript(script(TEN, meta), "test.js"), caps } as const;
    const { status, error, totalUsage } = await (await start(request, frontEnd)).done;
    assert.deepEqual([status, totalUsage.costUsd], ["budget_exhausted", 21]);
    assert.match(error.message, /no cap but the model's.*askAboveUsd/);
  }
  const byPerson = await engine.run(TEN, { meta: budgeted({ maxCostUsd: 100 }) });
  assert.equal(byPerson.status, "completed");
});

test("a yes holds through any number of resumes, but not for another model", async (t) => {
  const engine = engineOf(t, true, { askAboveUsd: 5 });
  engine.ask = () => "yes";
  const stopAt = (item: number) => {
    engine.provider = ({ prompt }) =>
      prompt === `item ${item}` ? { fault: { cause: "quota" } } : { usage: { costUsd: 3 } };
  };
  stopAt(2);
  let { runId } = await engine.run(TEN);
  for (const item of [4, 6, 8]) {
    stopAt(item);
    ({ runId } = await (await engine.resume(runId)).done);
    assert.equal(askedOf(engine).length, 1, `asked again before item ${item}`);
  }
  await (await engine.resume(runId, { model: "small" })).done;
  assert.equal(askedOf(engine).length, 2);
});

test("nobody is asked when only free calls are left", async (t) => {
  const engine = engineOf(t, true, { askAboveUsd: 2 });
  engine.ask = never;
  const { status, failures } = await engine.run(`await agent("dear"); return agent.files("*")`);
  assert.deepEqual({ status, failures, asked: askedOf(engine) }, { status: "completed", failures: [], asked: [] });
});

test("a quick agent does not hide what the slow ones of its phase have cost", async (t) => {
  const engine = engineOf(t, true, { maxConcurrent: 3 });
  const slowOnes = Promise.withResolvers<undefined>();
  const inLastTurn = () => engine.requests.filter(({ turn }) => turn === 5).length;
  engine.provider = async ({ prompt, turn }) => {
    if (prompt === "item 0") return until(() => inLastTurn() === 2).then(() => ({ usage: { costUsd: 0.1 } }));
    return turn < 5 ? { tool: true, usage: { costUsd: 1 } } : slowOnes.promise;
  };
  const run = await engine.start(TEN);
  await until(() => askedOf(engine)[0] ?? engine.prompts.includes("item 3"));
  assert.match(askedOf(engine)[0]?.question ?? "nothing", /has spent \$8\.10, and is heading for about \$27\.00/);
  slowOnes.resolve(undefined);
  await until(() => run.state.tally.completed === 3);
  await run.send({ type: "answer", callId: askedOf(engine)[0].callId, value: false });
  assert.equal((await run.done).calls.completed, 4, "three agents and the question");
});

test("an agent that goes on after a kill counts with all its turns", async (t) => {
  const engine = engineOf(t, true);
  engine.provider = ({ turn }) => (turn < 3 ? { tool: true, usage: { costUsd: 1 } } : never());
  const run = await engine.start(TEN);
  await until(() => engine.requests.length === 3);
  await run.send({ type: "interrupt", message: "Quit." });
  engine.provider = ({ turn }) => ({ tool: turn < 3 || undefined, usage: { costUsd: 1 } });
  engine.ask = () => "no";
  const { usage } = await (await engine.resume(run.record.runId)).done;
  assert.equal(usage.costUsd, 1);
  assert.match(askedOf(engine)[0].question, /has spent \$3\.00, and is heading for about \$30\.00/);
});
