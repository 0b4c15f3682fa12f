import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { never, TestEngine, until } from "../support/engine.ts";
import { LIMIT_MS } from "../support/time.ts";

const HOUR = 3_600_000;
const QUICK = { pi: { retry: { baseDelayMs: 2 } } };
const DOWN = { fault: { cause: "transient", status: 500, message: "500 down" } } as const;
const limitedFor = (retryAfterMs: number) =>
  ({ fault: { cause: "rate_limit", message: "429", retryAfterMs } }) as const;
const many = (count: number, options = {}) =>
  `return parallel(Array.from({ length: ${count} }, (_, i) => () => agent("job " + i, ${JSON.stringify(options)})))`;

test("the clocks of the run, a phase and a call all stand still while the provider serves nobody", async (t) => {
  const engine = new TestEngine(t);
  let isDown = true;
  engine.provider = () => (isDown ? DOWN : "fine");
  const meta = { pi: { ...QUICK.pi, budgets: { phase: { maxTimeMs: LIMIT_MS } } } };
  const run = await engine.start(`phase("p"); ${many(4, { timeoutMs: LIMIT_MS })}`, { meta });
  // By the first probe, every call has had its reply, and waits.
  await until(() => run.state.waiting && engine.requests.some(({ isProbe }) => isProbe));
  const { activeMs } = run.state;
  engine.clock.skip();
  const sent = engine.requests.length;
  await until(() => engine.requests.length > sent);
  assert.equal(run.state.activeMs, activeMs);
  isDown = false;
  const { status, failures } = await run.done;
  assert.deepEqual({ status, failures }, { status: "completed", failures: [] });
});

for (const [who, options, caps, hours] of [
  ["with a UI", { isAttended: true }, {}, 12],
  ["with no UI", {}, {}, 1 / 6],
  ["by the setting", { isAttended: true, settings: { providerWaitMinutes: 90 } }, {}, 1.5],
  ["by --wait", { settings: { providerWaitMinutes: 90 } }, { waitMs: 3 * HOUR }, 3],
] as const) {
  test(`a run waits ${hours * 60} minutes ${who}`, async (t) => {
    const engine = new TestEngine(t, { ...options, provider: () => DOWN });
    const run = await engine.start(many(4), { meta: QUICK, caps });
    await until(() => run.state.waiting);
    const { until: deadline, at } = await until(() =>
      engine.journalOf(run).find(({ type }) => type === "wait_started"),
    );
    assert.equal(Math.round((deadline - at) / 60_000), hours * 60);
  });
}

test("when the wait runs out the run fails with the provider's words, and a resume pays only for the rest", async (t) => {
  const engine = new TestEngine(t, { provider: ({ prompt, isProbe }) => (prompt === "a" && !isProbe ? "A" : DOWN) });
  const body = `return [await agent("a"), await agent("b")]`;
  const { runId, status, error } = await engine.run(body, { meta: QUICK, caps: { waitMs: 30 } });
  assert.deepEqual(
    { status, kind: error?.kind, resetsAt: error?.resetsAt },
    { status: "failed", kind: "provider", resetsAt: undefined },
  );
  assert.match(error?.message ?? "", /^test\/main served nobody for 30ms .*500 down$/);
  engine.provider = () => "B";
  assert.deepEqual((await (await engine.resume(runId)).done).result, ["A", "B"]);
});

test("a reset beyond the wait ends the run at once, and an answer that is under way is kept", async (t) => {
  const { promise: slow, resolve: answer } = Promise.withResolvers<string>();
  const engine = new TestEngine(t, { provider: ({ prompt }) => (prompt === "job 0" ? slow : limitedFor(4 * HOUR)) });
  const run = await engine.start(many(6), { caps: { concurrency: 2 } });
  await until(() => run.state.failures.length === 5);
  answer("kept");
  const { status, error, calls } = await run.done;
  const hoursLeft = Math.round((Date.parse(error?.resetsAt ?? "") - Date.now()) / HOUR);
  assert.deepEqual(
    { status, kind: error?.kind, hoursLeft, completed: calls.completed, requests: engine.requests.length },
    { status: "failed", kind: "quota", hoursLeft: 4, completed: 1, requests: 3 },
  );
});

test("an agent that a halt has spared does not wait for a provider that then closes", async (t) => {
  const { promise: tool, resolve: finishTool } = Promise.withResolvers<void>();
  const engine = new TestEngine(t, { isAttended: true });
  engine.provider = async ({ prompt, turn }) => {
    if (prompt === "spared") return turn === 1 ? { tool } : limitedFor(HOUR);
    await until(() => engine.requests.length >= 2);
    return { fault: { cause: "auth" } };
  };
  const run = await engine.start(
    `return parallel([() => agent("spared"), () => agent("x", { model: "other/main2" })])`,
  );
  await until(() => run.state.failures.length > 0);
  finishTool();
  assert.equal((await run.done).error?.kind, "auth");
});

test("calls to another model go on, with every slot, while one model's calls wait", async (t) => {
  const engine = new TestEngine(t, { isAttended: true });
  engine.provider = ({ spec }) => (spec.model.id === "main" ? limitedFor(HOUR) : "fine");
  const body = `return parallel([..."abcdef"].map((p, i) => () => agent(p, i < 4 ? {} : { model: "test/small" })))`;
  const run = await engine.start(body, { caps: { concurrency: 2 } });
  await until(() => run.state.tally.completed === 2);
  assert.deepEqual(
    engine.executor.attempts.map(({ prompt }) => prompt),
    ["a", "b", "e", "f"],
  );
  await run.send({ type: "abort" });
  assert.deepEqual(new Set((await run.done).failures.map(({ message }) => message)), new Set(["The run was aborted."]));
});

test("the run's time passes while one model's calls wait and another's work, and stands still only when none can", async (t) => {
  for (const [isOtherDone, expected] of [
    [false, "budget_exhausted"],
    [true, "running"],
  ]) {
    const engine = new TestEngine(t, { isAttended: true });
    engine.provider = ({ spec }) => (spec.model.id === "main" ? limitedFor(HOUR) : isOtherDone ? "fine" : never());
    const body = `return parallel([() => agent("a"), () => agent("b", { model: "test/small" })])`;
    const run = await engine.start(body, { caps: { timeoutMs: LIMIT_MS } });
    await until(() => engine.requests.length === 3 && engine.executor.inFlight === Number(!isOtherDone));
    await until(() => run.state.calls.get("c1").wait?.reason === "provider" && (!isOtherDone || run.state.waiting));
    engine.clock.skip();
    assert.equal((isOtherDone ? run.state : await run.done).status, expected);
  }
});

test("a second run honours the first one's stated wait, and each keeps its own limit on waiting", async (t) => {
  const engine = new TestEngine(t, { isAttended: true, provider: () => limitedFor(HOUR) });
  const patient = await engine.start(many(1));
  await until(() => patient.state.waiting);
  const hasty = await engine.run(many(2), { caps: { waitMs: 60_000 } });
  assert.deepEqual(
    { hasty: hasty.error?.kind, patient: patient.state.status, requests: engine.requests.length },
    { hasty: "quota", patient: "running", requests: 2 },
  );
});

test("a run goes on probing when the run that was probing is aborted", async (t) => {
  const engine = new TestEngine(t, { provider: () => DOWN });
  const first = await engine.start(many(4), { meta: QUICK });
  await until(() => first.state.waiting);
  const second = await engine.start(many(2), { meta: QUICK });
  await until(() => second.state.waiting);
  engine.provider = ({ spec }) => (engine.executor.attempts.indexOf(spec) < 4 ? never() : "fine");
  await first.send({ type: "abort" });
  assert.deepEqual((await second.done).result, ["fine", "fine"]);
});

test("a call that waits for the budget behind one that waits at a limiter leaves it the only slot", async (t) => {
  const engine = new TestEngine(t);
  engine.provider = ({ spec, tries }) => (spec.model.id === "main" && tries === 1 ? limitedFor(100) : "fine");
  const body = `return parallel([() => agent("a"), () => agent("b", { model: "test/small" })])`;
  assert.deepEqual((await engine.run(body, { caps: { outputTokens: 500, concurrency: 1 } })).result, ["fine", "fine"]);
});

test("throttling and a tight budget together lose no call", async (t) => {
  const engine = new TestEngine(t);
  engine.provider = async ({ turn }) => {
    if (engine.executor.inFlight > 2) return { fault: { cause: "rate_limit" } };
    await sleep(1);
    return { tool: turn < 3 || undefined };
  };
  const { status, calls, usage } = await engine.run(many(24), { meta: QUICK, caps: { outputTokens: 30_000 } });
  assert.deepEqual(
    { status, completed: calls.completed, output: usage.output },
    { status: "completed", completed: 24, output: 720 },
  );
});

test("--timeout replaces the limits of the script and the settings, and a limit that the settings cut is warned of", async (t) => {
  const engine = new TestEngine(t);
  const meta = { pi: { timeoutMs: 3 * HOUR } };
  const cut = await engine.run("return 1", { meta });
  assert.match(cut.warnings.join(), /asks for 3h, but the setting timeoutMinutes allows 1h.*--timeout 180m/);
  engine.provider = never;
  const { warnings, error } = await engine.run(many(1), { meta, caps: { timeoutMs: 50 } });
  assert.deepEqual({ warnings, error: error?.message }, { warnings: [], error: "The run's time, 50ms, is up." });
});

test("while a run asks about a child, its clock stands still and its finished calls hold no slot", async (t) => {
  const engine = new TestEngine(t, { isAttended: true, settings: { globalMaxConcurrent: 2 } });
  const { promise: answered, resolve: answer } = Promise.withResolvers<string>();
  engine.ask = () => answered;
  engine.provider = async ({ prompt }) =>
    void (prompt === "slow" && (await until(() => engine.questions.length === 2)));
  writeFileSync(`${engine.project}/child.js`, `export const meta = { name: "child", description: "d" }; return 1`);
  const run = await engine.start(
    `const slow = agent("slow"); return [await workflow(await agent("child.js")), await slow]`,
  );
  await until(() => run.state.waiting);
  assert.equal(run.state.tally.completed, 2, "the clock stood still while an agent worked");
  const { activeMs, waiting } = run.state;
  assert.match(waiting?.reason ?? "", /the child workflow child needs approval/);

  engine.provider = async () => void (await until(() => engine.executor.peakInFlight === 2));
  engine.executor.peakInFlight = 0;
  assert.equal((await engine.run(many(2))).calls.completed, 2);
  answer("once");
  await until(() => !run.state.waiting);
  const waitEnd = await until(() => engine.journalOf(run).find(({ type }) => type === "wait_ended"));
  const { result, elapsedMs } = await run.done;
  assert.deepEqual(result, [1, "slow"]);
  assert.equal(elapsedMs, activeMs + run.state.updatedAt - waitEnd.at);
});

test("a call that waits on the only worker is not stuck behind calls that wait for that worker", async (t) => {
  for (const trouble of [DOWN, limitedFor(20)]) {
    const engine = new TestEngine(t, { settings: { maxConcurrent: 2 } });
    engine.executor.workers = 1;
    engine.provider = () => (engine.requests.length === 1 ? trouble : undefined);
    const run = await engine.start(many(4), { meta: QUICK });
    await until(() => run.state.status !== "running");
    assert.deepEqual((await run.done).result, ["job 0", "job 1", "job 2", "job 3"], trouble.fault.message);
  }
});
