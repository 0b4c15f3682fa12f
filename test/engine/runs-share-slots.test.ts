import assert from "node:assert/strict";
import { test } from "node:test";
import { numbered } from "../../dev/lab/runs.ts";
import { never, TestEngine, until } from "../support/engine.ts";
import { LIMIT_MS } from "../support/time.ts";

const fanOut = (prompts: string[]) => `return parallel(${JSON.stringify(prompts)}.map((p) => () => agent(p)))`;
const SERVER_ERROR = { fault: { cause: "transient", status: 500 } } as const;
const eventsOf = (engine: TestEngine, run: any, type: string) =>
  engine.journalOf(run).filter((event) => event.type === type);

test("only failures in a row count", async (t) => {
  const engine = new TestEngine(t);
  engine.provider = ({ turn, tries, isProbe }) =>
    isProbe ? undefined : tries <= 2 ? SERVER_ERROR : turn < 3 ? { tool: true } : "done";
  const { result } = await engine.run(`return agent("a")`, { meta: { pi: { retry: { baseDelayMs: 1 } } } });
  assert.deepEqual({ result, requests: engine.prompts.length }, { result: "done", requests: 9 });
});

test("a run that a 429 has slowed leaves its slots to other runs", async (t) => {
  const engine = new TestEngine(t, { settings: { globalMaxConcurrent: 1 } });
  engine.provider = ({ prompt }) =>
    prompt === "a" ? { fault: { cause: "rate_limit", retryAfterMs: 120_000 } } : prompt;
  const slowed = await engine.start(fanOut(["a", "b"]));
  await until(() => eventsOf(engine, slowed, "call_retrying").length > 0);
  assert.deepEqual((await engine.run(fanOut(["c"]), { model: "test/small" })).result, ["c"]);
  assert.deepEqual(engine.prompts, ["a", "c"]);
  assert.equal(eventsOf(engine, slowed, "attempt_started").length, 1);
});

test("a call that backs off holds no slot, and abort ends its wait", async (t) => {
  const engine = new TestEngine(t, {
    provider: ({ prompt, isProbe }) => (prompt === "a" && !isProbe ? SERVER_ERROR : prompt),
  });
  const pi = { maxConcurrency: 1, retry: { baseDelayMs: 600_000, maxDelayMs: 600_000 } };
  const run = await engine.start(fanOut(["a", "b"]), { meta: { pi } });
  await until(() => run.state.tally.completed === 1);
  await run.send({ type: "abort" });
  const { completed, cancelled } = (await run.done).calls;
  assert.deepEqual({ completed, cancelled }, { completed: 1, cancelled: 1 });
});

test("a paused run's clock stands still", async (t) => {
  const engine = new TestEngine(t, { provider: never });
  const run = await engine.start(fanOut(["a"]), { caps: { timeoutMs: LIMIT_MS } });
  await run.send({ type: "pause" });
  const { activeMs } = run.state;
  engine.clock.skip();
  await until(() => run.state.calls.size === 1);
  assert.deepEqual({ status: run.state.status, activeMs: run.state.activeMs }, { status: "paused", activeMs });
  await run.send({ type: "unpause" });
  await until(() => engine.requests.length === 1);
  engine.clock.skip();
  assert.equal((await run.done).status, "budget_exhausted");
});

test("runs share globalMaxConcurrent evenly, however many calls the first has waiting", async (t) => {
  const engine = new TestEngine(t, { settings: { globalMaxConcurrent: 4 } });
  const held = new Map<string, () => void>();
  engine.provider = ({ prompt }) => new Promise((send) => held.set(prompt, () => send(prompt)));
  await engine.start(fanOut(numbered(12, "first")));
  await until(() => held.size === 4);
  const second = await engine.start(fanOut(numbered(4, "second")));
  await until(() => eventsOf(engine, second, "call_queued").length === 4);
  for (const prompt of numbered(4, "first")) {
    held.get(prompt)();
    held.delete(prompt);
    await until(() => held.size === 4);
  }
  assert.deepEqual([...held.keys()].sort(), ["first 5", "first 6", "second 1", "second 2"]);
  assert.equal(engine.executor.peakInFlight, 4);
});

test("a parent holds no slot while its child works", async (t) => {
  const engine = new TestEngine(t);
  engine.save("child.js", fanOut(["a", "b"]));
  const body = `return parallel([() => workflow("child.js"), () => agent("c")])`;
  const { result } = await engine.run(body, { caps: { concurrency: 1 } });
  assert.deepEqual({ result, peak: engine.executor.peakInFlight }, { result: [["a", "b"], "c"], peak: 1 });
});
