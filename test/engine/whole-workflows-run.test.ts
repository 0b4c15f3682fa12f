import assert from "node:assert/strict";
import { test } from "node:test";
import { never, TestEngine, until } from "../support/engine.ts";

const THREE = `return parallel(["a", "b", "c"].map((item) => () => agent(item)))`;

test("a workflow's calls take many turns, and their usage adds up", async (t) => {
  const engine = new TestEngine(t);
  engine.provider = ({ prompt, turn }) => (turn < 3 ? { tool: true } : `${prompt}!`);
  const outcome = await engine.run(THREE);
  assert.deepEqual(outcome.result, ["a!", "b!", "c!"]);
  assert.equal(outcome.usage.output, 90, "nine replies of 10 output tokens");
});

test("a resume pays only for the call that had not finished", async (t) => {
  const engine = new TestEngine(t, { provider: ({ prompt }) => (prompt === "b" ? never() : prompt) });
  const first = await engine.start(THREE);
  await until(() => first.state.tally.completed === 2);
  await first.send({ type: "abort" });
  engine.provider = () => "late";
  const outcome = await (await engine.resume(first.record.runId)).done;
  assert.deepEqual(outcome.result, ["a", "late", "c"]);
  assert.equal(engine.requests.length, 4, "three requests, and one in the resume");
});

test("a budget stops a run before it is passed", async (t) => {
  const engine = new TestEngine(t, { provider: () => ({ usage: { output: 400 } }) });
  const outcome = await engine.run(`for (;;) await agent("more")`, { caps: { outputTokens: 1000 } });
  assert.equal(outcome.status, "budget_exhausted");
  assert.equal(outcome.calls.completed, 2);
  assert.ok(outcome.usage.output <= 1000, `${outcome.usage.output} output tokens were spent`);
});

test("a request that fails is sent again within its attempt", async (t) => {
  const engine = new TestEngine(t);
  engine.provider = ({ tries }) => (tries === 1 ? { fault: { cause: "transient", isSlip: true } } : "fine");
  const outcome = await engine.run(`return agent("a")`, { meta: { pi: { retry: { baseDelayMs: 1 } } } });
  assert.equal(outcome.result, "fine");
  assert.equal(engine.executor.attempts.length, 1);
});

test("steering reaches an agent after the reply that is under way", async (t) => {
  const { promise: reply, resolve } = Promise.withResolvers<string>();
  const engine = new TestEngine(t, { provider: ({ steering }) => steering[0] ?? reply });
  const run = await engine.start(`return agent("a")`);
  await until(() => engine.requests.length === 1);
  await run.send({ type: "steer", callId: "c1", text: "turn left" });
  resolve("straight on");
  assert.equal((await run.done).result, "turn left");
});
