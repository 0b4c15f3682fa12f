import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { answerQuestion } from "../../runtime/engine/answer.ts";
import { open } from "../../runtime/engine/open.ts";
import { readAnswer } from "../../runtime/script/answer.ts";
import { exitCodeOf } from "../../runtime/store/outcome.ts";
import { removeExpiredRuns } from "../../runtime/store/retention.ts";
import { indexRuns } from "../../runtime/store/run-index.ts";
import { never, TestEngine, until } from "../support/engine.ts";

const YES_NO = '{ schema: { type: "boolean" } }';
const APPROVAL = `const plan = await agent("plan"); return (await agent.askUser("Do " + plan + "?", ${YES_NO})) ? agent("do") : "no"`;

/** As /workflow answer does. Gives the outcome of the run that has the answer. */
async function answer(engine: TestEngine, runId: string | null, call: string, text: string) {
  const run = open(runId ?? "", engine.host.places);
  const result = await answerQuestion(run, call, text, engine.host);
  return (typeof result === "string" ? run : await engine.resume(runId, {}, result)).done;
}
const stateOf = (engine: TestEngine, runId: string | null) => open(runId ?? "", engine.host.places).state;

test("with nobody to ask, other calls finish and the run ends as waiting; an answer resumes it", async (t) => {
  const engine = new TestEngine(t);
  const first = await engine.run(
    `return Promise.all([agent.askUser("Go?", ${YES_NO}), agent.askUser("Name?"), agent("a").then(agent)])`,
  );
  assert.equal(first.status, "waiting");
  assert.equal(exitCodeOf(first), 5);
  assert.deepEqual(first.questions, [
    { callId: "c1", question: "Go?", schema: { type: "boolean" } },
    { callId: "c2", question: "Name?", schema: null },
  ]);
  assert.deepEqual(first.failures, []);
  assert.equal(first.calls.completed, 2);

  await assert.rejects(answer(engine, first.runId, "c1", "perhaps"), /must be.*c1 stays open/);
  await assert.rejects(
    answer(engine, first.runId, "c3", "yes"),
    /not waiting for an answer to c3. It waits for c1, c2/,
  );
  const second = await answer(engine, first.runId, "c1", "No");
  assert.deepEqual(
    second.questions?.map(({ question }) => question),
    ["Name?"],
  );
  await assert.rejects(answer(engine, first.runId, "c1", "Yes"), /not waiting for an answer to c1. It waits for c2/);
  const third = await answer(engine, second.runId, "c2", "true");
  assert.deepEqual(third.result, [false, "true", "a"]);
  assert.equal(engine.requests.length, 2, "an agent was paid for again");
});

test("an answer to a waiting run approves the plan that the run had, as no failed call runs again", async (t) => {
  const engine = new TestEngine(t);
  engine.provider = ({ prompt }) => (prompt === "b" ? { fault: { cause: "permanent" } } : undefined);
  const { runId } = await engine.run(`const plan = await agent(String([await agent("a"), await agent("b")]))
    return (await agent.askUser("Go on?")) + " to " + plan`);
  engine.provider = () => undefined;
  const { result, failures } = await (await engine.resume(runId, {}, { answer: { callId: "c4", value: "yes" } })).done;
  assert.equal(result, "yes to a,");
  assert.deepEqual(engine.prompts, ["a", "b", "a,"]);
  assert.equal(failures[0].callId, "c2");
});

test("an answer replays on resume, and a rerun asks again", async (t) => {
  const engine = new TestEngine(t, { isAttended: true });
  engine.ask = () => "Yes";
  const first = await engine.run(APPROVAL);
  engine.ask = () => "No";
  const resumed = await (await engine.resume(first.runId)).done;
  assert.equal(resumed.result, "do");
  assert.equal((await (await engine.resume(resumed.runId, {}, { kind: "rerun" })).done).result, "no");
  assert.equal(engine.requests.length, 2, "the plan was paid for again");
});

test("a dialog asks again after a misfit, leaves the question open when dismissed, and closes when answered elsewhere", async (t) => {
  const engine = new TestEngine(t, { isAttended: true });
  const typed = ["many", null];
  let signal: AbortSignal | undefined;
  engine.ask = (_question, given) => {
    signal = given;
    return typed.length > 0 ? typed.shift() : never();
  };
  const run = await engine.start(
    `return Promise.all(["A?", "B?"].map((q) => agent.askUser(q, { schema: { type: "integer" } })))`,
  );
  const asked = () => engine.questions.filter(({ type }) => type === "ask_user");
  await until(() => asked().length === 3);
  assert.deepEqual(
    asked().map(({ question, refused }) => `${question} ${refused?.text ?? ""}`),
    ["A? ", "A? many", "B? "],
  );
  await assert.rejects(run.send({ type: "answer", callId: "c2", value: "2" }), /must be/);
  assert.equal(signal?.aborted, false);
  await run.send({ type: "answer", callId: "c2", value: 2 });
  assert.equal(signal?.aborted, true);
  assert.deepEqual((await answer(engine, run.record.runId, "c1", "1")).result, [1, 2]);
});

test("no clock runs while only questions remain", async (t) => {
  const engine = new TestEngine(t, { isAttended: true });
  const { promise: slow, resolve: finish } = Promise.withResolvers<string>();
  engine.provider = () => slow;
  const run = await engine.start(`return Promise.all([agent.askUser("Go?"), agent("slow")])`);
  await until(() => engine.requests.length === 1);
  assert.equal(run.state.waiting, undefined, "the clock stood still while an agent worked");
  finish("done");
  await until(() => run.state.waiting !== undefined);
  const { activeMs } = run.state;
  await sleep(50);
  await run.send({ type: "answer", callId: "c1", value: "go" });
  const resumedAt = engine.journalOf(run).find(({ type }) => type === "wait_ended").at;
  const { elapsedMs } = await run.done;
  assert.equal(elapsedMs, activeMs + run.state.updatedAt - resumedAt);
});

test("a default is used when the time passes, or at once where nobody can be asked, and the outcome says so", async (t) => {
  const attended = await new TestEngine(t, { isAttended: true }).run(
    `return Promise.all([
       agent.askUser("A?", { schema: { type: "boolean" }, default: false, timeoutMs: 5 }),
       agent.askUser("B?", { timeoutMs: 5 }).catch(({ kind }) => kind),
     ])`,
  );
  assert.deepEqual(attended.result, [false, "timeout"]);
  assert.match(attended.warnings.join(), /nobody answered c1, "A\?", so its default was used/);
  const alone = await new TestEngine(t).run(`return [await agent.askUser("A?", { default: null, timeoutMs: 1e9 })]`);
  assert.deepEqual(alone.result, [null]);
  assert.match(alone.warnings.join(), /default was used/);
});

const fulfilled = (results: PromiseSettledResult<unknown>[]) => results.map(({ status }) => status === "fulfilled");

for (const isAttended of [true, false]) {
  const kind = isAttended ? "a live run" : "an ended run";
  async function asking(engine: TestEngine) {
    const run = await engine.start(APPROVAL);
    await (isAttended ? until(() => run.state.questions.size === 1) : run.done);
    return run.record.runId;
  }

  test(`of two answers to ${kind} at the same moment, one wins`, async (t) => {
    const engine = new TestEngine(t, { isAttended });
    const runId = await asking(engine);
    const results = await Promise.allSettled(["yes", "no"].map((text) => answer(engine, runId, "c2", text)));
    const [yes, no] = fulfilled(results);
    assert.notEqual(yes, no);
    assert.equal((results[yes ? 0 : 1] as any).value.result, yes ? "do" : "no");
    assert.equal(indexRuns(engine.agentDir).length, 1);
  });

  test(`an answer that comes with the abort of ${kind} is refused, and starts nothing`, async (t) => {
    const engine = new TestEngine(t, { isAttended });
    const runId = await asking(engine);
    const abort = open(runId, engine.host.places).send({ type: "abort" });
    assert.deepEqual(fulfilled(await Promise.allSettled([abort, answer(engine, runId, "c2", "yes")])), [true, false]);
    assert.equal(stateOf(engine, runId).status, "cancelled");
    assert.equal(stateOf(engine, runId).questions.size, 0);
    assert.equal(engine.requests.length, 1);
  });
}

test("an abort that has lost to the answer says how the run has ended", async (t) => {
  const engine = new TestEngine(t);
  const { runId } = await engine.run(APPROVAL);
  const stale = open(runId ?? "", engine.host.places);
  await answer(engine, runId, "c2", "yes");
  await assert.rejects(stale.send({ type: "abort" }), /already ended: completed/);
});

test("a waiting run outlasts retention until its question is answered", async (t) => {
  const engine = new TestEngine(t);
  const { runId, runDir } = await engine.run(APPROVAL);
  await removeExpiredRuns(indexRuns(engine.agentDir), -1);
  await answer(engine, runId, "c2", "no");
  await removeExpiredRuns(indexRuns(engine.agentDir), -1);
  assert.ok(!existsSync(runDir ?? ""));
});

test("typed text is read as the schema needs it", () => {
  const cases: [schema: any, text: string, value: unknown][] = [
    [undefined, '"quoted" 1', '"quoted" 1'],
    [undefined, "1", "1"],
    [{ type: "string" }, "true", "true"],
    [{ type: "boolean" }, " Y ", true],
    [{ type: "boolean" }, "FALSE", false],
    [{ enum: ["Ship", "ship", "hold"] }, "ship", "ship"],
    [{ enum: ["ship", "Hold"] }, "hold ", "Hold"],
    [{ enum: ["yes", true] }, "yes", "yes"],
    [{ enum: [1, "1"] }, '"1"', "1"],
    [{ enum: [null, "a"] }, "null", null],
    [{ type: "number" }, "2.5", 2.5],
    [{ type: "object" }, '{"a": [1]}', { a: [1] }],
  ];
  for (const [schema, text, value] of cases)
    assert.deepEqual(readAnswer(text, schema), value, `${text} for ${JSON.stringify(schema)}`);
});
