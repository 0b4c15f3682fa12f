import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import * as fc from "fast-check";
import { script } from "../../dev/lab/lab.ts";
import { NO_USAGE } from "../../runtime/agents/usage.ts";
import { never, TestEngine, testModel, until } from "../support/engine.ts";
import { LIMIT_MS } from "../support/time.ts";

const calls = (count: number, options = "{}") =>
  `return parallel(Array.from({ length: ${count} }, (_, n) => () => agent("job " + n, ${options})))`;
const QUICK_RETRY = { pi: { retry: { baseDelayMs: 1, maxDelayMs: 2, maxAttempts: 10 } } };
/** Agents of that many turns, each of which costs $0.05. */
const turns =
  (count: number) =>
  ({ turn }) =>
    ({ tool: turn < count || undefined, usage: { output: 4990 } }) as any;

test("usage that an executor reports without a permit counts, and stops the call once it passes the cap", async (t) => {
  const engine = new TestEngine(t);
  engine.provider = ({ emit }) => ({
    tool: new Promise((done) =>
      setImmediate(() =>
        setImmediate(() => done(emit({ type: "reply", usage: { ...NO_USAGE, costUsd: 10 }, wasCut: false }))),
      ),
    ).then(never),
  });
  const body = `for (const prompt of ["a", "b"]) await agent(prompt).catch(() => {})`;
  const { status, warnings, calls } = await engine.run(body, { caps: { maxCostUsd: 2 } });
  assert.deepEqual(
    { status, refused: calls.budgetExhausted, attempts: engine.executor.attempts.length },
    { status: "budget_exhausted", refused: 2, attempts: 1 },
  );
  assert.match(warnings.join(), /\$2\.00, was passed/);
});

test("a request that is lost with its host does not cost the budget its whole reservation", async (t) => {
  const engine = new TestEngine(t, { models: [testModel("test/main", { maxTokens: 64_000 })] });
  const lost = { end: { failure: { kind: "host_lost" as const, message: "Killed" } } };
  engine.provider = () => (engine.requests.length === 1 ? lost : { usage: { output: 1460 } });
  const { status, usage } = await engine.run(calls(4), { caps: { outputTokens: 20_000 }, meta: QUICK_RETRY });
  assert.deepEqual({ status, output: usage.output }, { status: "completed", output: 5840 });
});

test("a cap that is far away holds no request back", async (t) => {
  const engine = new TestEngine(t, { settings: { maxConcurrent: 16 } });
  engine.provider = turns(5);
  const outcome = await engine.run(calls(32), { caps: { maxCostUsd: 100 } });
  const waits = engine.journalOf(outcome).filter(({ reason }) => reason === "budget");
  assert.deepEqual({ status: outcome.status, waits }, { status: "completed", waits: [] });
});

test("a call that waits for the budget says so, starts no other, lends its slot to other runs, and does not time out", async (t) => {
  const engine = new TestEngine(t, { settings: { maxConcurrent: 2, globalMaxConcurrent: 2 } });
  const first = Promise.withResolvers<undefined>();
  engine.provider = ({ prompt }) => (prompt === "job 0" ? first.promise : undefined);
  const run = await engine.start(calls(4, `n === 1 ? { timeoutMs: ${LIMIT_MS} } : {}`), {
    caps: { outputTokens: 8000 },
  });
  await until(() => run.state.calls.get("c2")?.note === "waiting for the budget");
  assert.equal((await engine.run(`return agent("other")`)).result, "other");
  engine.clock.skip();
  assert.deepEqual(
    engine.executor.attempts.map(({ prompt }) => prompt),
    ["job 0", "job 1", "other"],
  );
  first.resolve(undefined);
  assert.deepEqual((await run.done).result, ["job 0", "job 1", "job 2", "job 3"]);
});

test("a model that takes no cap is pointed out before a capped run starts", async (t) => {
  const engine = new TestEngine(t, {
    models: [testModel("test/main", { compat: { supportsMaxOutputTokens: false } })],
  });
  const unreached = `if (args) await agent("a")`;
  assert.deepEqual((await engine.run(unreached, { caps: { outputTokens: 100 } })).warnings, [
    "test/main takes no output cap, so few of its requests go at once, and one reply can pass a budget.",
  ]);
  assert.deepEqual((await engine.run(calls(1))).warnings, []);
});

test("under any mix of tight caps, few slots, children, throttling and lost hosts, a run ends within its cap", async (t) => {
  const trouble = fc.constantFrom(undefined, undefined, undefined, undefined, "rate_limit", "transient", "lost");
  const world = fc.record({
    maxConcurrent: fc.integer({ min: 1, max: 4 }),
    childSlots: fc.integer({ min: 1, max: 2 }),
    maxCostUsd: fc.integer({ min: 2, max: 30 }).map((dimes) => dimes / 10),
    troubles: fc.array(trouble, { maxLength: 20, size: "max" }),
  });
  const property = fc.asyncProperty(world, async ({ maxConcurrent, childSlots, maxCostUsd, troubles }) => {
    const engine = new TestEngine(t, { settings: { maxConcurrent } });
    writeFileSync(
      join(engine.project, "kid.js"),
      script(calls(4), { name: "kid", pi: { ...QUICK_RETRY.pi, maxConcurrency: childSlots } }),
    );
    engine.provider = (request) => {
      const cause = troubles[engine.requests.length - 1];
      if (cause === "lost") return { end: { failure: { kind: "host_lost", message: "Killed" } } };
      return cause ? { fault: { cause } } : request.isProbe ? undefined : turns(4)(request);
    };
    const body = `return parallel([() => workflow("./kid.js"), async () => { await agent("pause"); ${calls(6)} }])`;
    const run = await engine.start(body, { caps: { maxCostUsd }, meta: QUICK_RETRY });
    const endless = setTimeout(() => run.send({ type: "abort" }), 30_000);
    const { usage, status, calls: counts } = await run.done;
    clearTimeout(endless);
    assert.ok(["completed", "budget_exhausted"].includes(status), `the run hung, or ended as ${status}`);
    assert.ok(counts.total > 4, `only ${counts.total} calls were made`);
    assert.ok(usage.costUsd <= maxCostUsd + 1e-9, `$${usage.costUsd} was spent`);
  });
  await fc.assert(property, { seed: 1, numRuns: 12, endOnFailure: true });
});
