// BILL_SEEDS=200 tries that many random runs.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { drops } from "../../dev/scripted-model/faults.ts";
import { bill, costOfCall, kill, type Shape } from "../support/billing.ts";
import { never, TestEngine, testModel, until } from "../support/engine.ts";
import { realAgents } from "../support/real-agents.ts";

const CALL: Shape = { turns: 4, start: 2000, reads: 3000, says: 400 };
const MODELS = [testModel("test/main", { maxTokens: 64_000 })];
const SETTINGS = { maxConcurrent: 16, askAboveUsd: null };

const STEPS = `const find = (n) => agent("find " + n), verify = (n) => agent("verify " + n)
  const item = async (n) => (await find(n)) && verify(n), none = () => null`;
const SPELLINGS = {
  pipeline: `return pipeline(items, find, (_, n) => verify(n))`,
  "a pipeline of 12 at a time": `return pipeline(items, find, (_, n) => verify(n), { concurrency: 12 })`,
  parallel: `return parallel(items.map((n) => () => item(n)))`,
  "Promise.all": `return Promise.all(items.map((n) => item(n).catch(none)))`,
  "a list between the two": `return parallel(items.map((n) => async () => (await find(n), await agent.files("*"), verify(n))))`,
  "two declared phases": `const found = await phase("Find", () => parallel(items.map((n) => () => find(n))))
    return phase("Verify", () => parallel(items.map((n) => () => found[n] && verify(n))))`,
};
const scriptOf = (spelling: string, count: number) =>
  `const items = Array.from({ length: ${count} }, (_, n) => n); ${STEPS}; ${SPELLINGS[spelling]}`;
const meta = { phases: [{ title: "Find" }, { title: "Verify" }], pi: { retry: { baseDelayMs: 1, maxDelayMs: 2 } } };
const advisedBy = ({ error }) => Number(/A cap of \$([\d.]+) should finish/.exec(error.message)?.[1]);

for (const spelling of Object.keys(SPELLINGS)) {
  test(`spelled as ${spelling}, a cap worth 8 items buys 6, one worth 30 buys 27, and the advised cap the rest`, async (t) => {
    // Phases that are awaited one after the other get half each, so there the second must cost no more.
    const verify = spelling === "two declared phases" ? CALL : { ...CALL, turns: 6 };
    for (const [count, worth, least] of [
      [24, 8, 6],
      [70, 30, 27],
    ]) {
      const engine = new TestEngine(t, { models: MODELS, settings: SETTINGS });
      const total = bill(engine, { shapeOf: (prompt) => (prompt.startsWith("find") ? CALL : verify) });
      const maxCostUsd = worth * (costOfCall(CALL) + costOfCall(verify));
      const outcome = await engine.run(scriptOf(spelling, count), { meta, caps: { maxCostUsd } });
      const whole = (outcome.result as unknown[]).filter(Boolean).length;
      assert.ok(whole >= least && total.usd <= maxCostUsd, `${whole} of ${worth} items, for $${total.usd}`);
      if (count > 24) continue;
      const resumed = await (await engine.resume(outcome.runId, { caps: { maxCostUsd: advisedBy(outcome) } })).done;
      assert.equal(resumed.status, "completed", outcome.error.message);
      assert.ok(advisedBy(outcome) < 2 * total.usd, `$${advisedBy(outcome)} was advised for $${total.usd}`);
    }
  });
}

test("with no declared phases, a fan-out leaves room for the next, and the last one or a lone one leaves none", async (t) => {
  const find = `const found = await parallel(items.map((n) => () => find(n)))`;
  const verify = `return Promise.all(items.map((n) => found[n] && verify(n).catch(none)))`;
  const cases = [
    [`${find}; ${verify}`, 6],
    [`await agent.files("*"); await agent("plan"); ${find}; log("found"); ${verify}`, 6],
    [`await parallel([() => agent("plan")]); ${find}; await Promise.all([agent.files("*")]); return found`, 13],
  ] as const;
  for (const [body, least] of cases) {
    const engine = new TestEngine(t, { models: MODELS, settings: SETTINGS });
    bill(engine, { shapeOf: () => CALL });
    const caps = { maxCostUsd: 16 * costOfCall(CALL) };
    const { result } = await engine.run(`const items = [...Array(24).keys()]; ${STEPS}; ${body}`, { caps });
    assert.ok((result as unknown[]).filter(Boolean).length >= least, `${body} gave ${JSON.stringify(result)}`);
  }
});

test("a cap that covers the job keeps nothing back for a later phase, and one far above it holds no item", async (t) => {
  const body = `await phase("Find", () => parallel([...Array(24).keys()].map((n) => () => agent("find " + n))))
    return phase("Verify", () => agent("report"))`;
  for (const factor of [1.3, 15]) {
    const engine = new TestEngine(t, { models: MODELS, settings: SETTINGS });
    bill(engine, { shapeOf: () => CALL });
    const outcome = await engine.run(body, { meta, caps: { maxCostUsd: factor * 25 * costOfCall(CALL) } });
    const hasWaited = engine.journalOf(outcome).some(({ reason }) => reason === "budget");
    assert.deepEqual([outcome.status, hasWaited], ["completed", factor < 2]);
  }
});

test("a cap holds on a model with 2.5 characters to a token, which one reply teaches all agents", async (t) => {
  const engine = new TestEngine(t, { models: [testModel("test/main", { maxTokens: 200 })], settings: SETTINGS });
  const total = bill(engine, { shapeOf: () => ({ turns: 1, start: 100_000, reads: 0, says: 100 }), ratio: 1.6 });
  const body = `return parallel([...Array(16).keys()].map((n) => () => agent("job " + n)))`;
  const { calls, warnings } = await engine.run(body, { caps: { maxCostUsd: 1.15 } });
  assert.deepEqual([calls.completed, warnings, total.usd <= 1.15], [7, [], true]);
});

test("forks that cannot reserve their source get a cap that finishes them, told once", async (t) => {
  const engine = new TestEngine(t, { models: MODELS, settings: SETTINGS });
  engine.executor.estimateInput = () => 300_000;
  engine.provider = ({ before }) => ({
    usage: before.length > 0 ? { input: 0, cacheRead: 300_000 } : { input: 300_000 },
  });
  const body = `await agent("study", { as: "s" })
    return parallel([...Array(8).keys()].map((n) => () => agent("fork " + n, { from: "s" })))`;
  const outcome = await engine.run(body, { caps: { maxCostUsd: 0.61 } });
  assert.deepEqual([outcome.calls.completed, JSON.stringify(outcome).match(/A cap of/g).length], [1, 1]);
  const resumed = await (await engine.resume(outcome.runId, { caps: { maxCostUsd: advisedBy(outcome) } })).done;
  assert.deepEqual([resumed.status, advisedBy(outcome) < 2.5], ["completed", true], outcome.error.message);
});

test("with no usage in replies, a resume does not spend the cap again", async (t) => {
  const engine = new TestEngine(t, { models: MODELS, settings: SETTINGS });
  const total = bill(engine, { shapeOf: () => CALL, troubleOf: () => "unreported" });
  const { runId } = await engine.run(scriptOf("pipeline", 24), { caps: { maxCostUsd: 1 } });
  const { totalUsage } = await (await engine.resume(runId)).done;
  assert.ok(total.usd > 0.7 && total.usd <= 1, `$${total.usd} was billed`);
  assert.deepEqual([totalUsage.costUsd, totalUsage.estimatedUsd.toFixed(2)], [0, total.usd.toFixed(2)]);
});

test("requests that are lost before any reply has shown a model's short tokens take no run past its cap", async (t) => {
  const body = `return parallel([...Array(16).keys()].map((n) => () => agent("job " + n)))`;
  for (const trouble of ["killed", "cut"] as const) {
    const engine = new TestEngine(t, { models: [testModel("test/main", { maxTokens: 200 })], settings: SETTINGS });
    const shapeOf = () => ({ turns: 1, start: 100_000, reads: 0, says: 100 });
    const total = bill(engine, {
      shapeOf,
      ratio: 1.6,
      troubleOf: () => (engine.requests.length <= 7 ? "cut" : undefined),
    });
    const { provider } = engine.executor;
    if (trouble === "killed") engine.provider = (request) => Promise.resolve(provider(request)).then(never);
    let run = await engine.start(body, { meta, caps: { maxCostUsd: 1.55 } });
    if (trouble === "killed") {
      await until(() => engine.journalOf(run).filter(({ type }) => type === "request_sent").length >= 6);
      await kill(run, total);
      engine.provider = provider;
      run = await engine.resume(run.record.runId);
    }
    await run.done;
    assert.ok(total.usd > 1 && total.usd <= 1.55, `${trouble}: $${total.usd} was billed`);
  }
});

test("a provider that takes no output limit passes a cap by one reply at most", async (t) => {
  const models = [testModel("test/main", { maxTokens: 64_000, compat: { supportsMaxOutputTokens: false } })];
  const engine = new TestEngine(t, { models, settings: SETTINGS });
  const shapeOf = (prompt: string) => ({ ...CALL, turns: 1, says: prompt === "first" ? 10 : 60_000 });
  const total = bill(engine, { shapeOf, ignoresCaps: true });
  const body = `await agent("first"); return parallel([...Array(16).keys()].map((n) => () => agent("job " + n)))`;
  await engine.run(body, { caps: { maxCostUsd: 2 } });
  assert.ok(total.usd <= 2 + total.dearestReply, `$${total.usd} was billed`);
  assert.equal(engine.executor.peakInFlight, 3);
});

test("whatever the script, cap, faults and kills, the run's total is the provider's bill, and within its cap", async (t) => {
  const between = (min: number, max: number) => fc.noBias(fc.integer({ min, max }));
  const shape = fc.record({
    turns: between(1, 4),
    start: between(500, 20_000),
    reads: between(0, 8000),
    says: between(20, 2000),
  });
  const trouble = fc.constantFrom("throttled", "unreported", "cut", "lost");
  const world = fc.record({
    spelling: fc.constantFrom(...Object.keys(SPELLINGS)),
    count: between(6, 14),
    shapes: fc.tuple(shape, shape),
    ratio: fc.constantFrom(0.9, 1, 1.6),
    concurrency: between(1, 16),
    capPercent: fc.option(between(20, 200), { nil: undefined }),
    troubles: fc.oneof(fc.constant([]), fc.array(fc.tuple(between(2, 60), trouble), { minLength: 1, maxLength: 10 })),
    kills: fc.array(between(3, 20), { maxLength: 2 }),
  });
  const seen = { exact: 0, estimated: 0, killed: 0, capped: 0 };
  const property = fc.asyncProperty(world, async ({ spelling, count, shapes, ratio, concurrency, ...given }) => {
    const engine = new TestEngine(t, { models: MODELS, settings: SETTINGS });
    const troubles = new Map(given.troubles);
    const shapeOf = (prompt: string) => shapes[Number(prompt.startsWith("verify"))];
    const total = bill(engine, { shapeOf, ratio, troubleOf: () => troubles.get(engine.requests.length) });
    const jobUsd = count * (costOfCall(shapes[0], ratio) + costOfCall(shapes[1], ratio));
    const maxCostUsd = given.capPercent && (jobUsd * given.capPercent) / 100;

    let run = await engine.start(scriptOf(spelling, count), { meta, caps: { maxCostUsd, concurrency } });
    for (const after of given.kills) {
      let sent = 0;
      for await (const { type } of run.events()) if (type === "request_sent" && ++sent === after) break;
      await new Promise(setImmediate);
      if (sent === after && run.state.running.size > 0) seen.killed += await kill(run, total).then(() => 1);
      else await run.done;
      run = await engine.resume(run.record.runId);
    }
    const { status, totalUsage } = await run.done;
    const { costUsd, estimatedUsd } = totalUsage;
    const facts = JSON.stringify({ status, costUsd, estimatedUsd, total, maxCostUsd });
    assert.ok(status === "completed" || status === "budget_exhausted", facts);
    assert.ok(total.usd <= (maxCostUsd ?? Infinity) + 1e-9, facts);
    assert.ok(Math.abs(costUsd - total.reportedUsd) < 0.005 || given.kills.length > 0, facts);
    assert.ok(Math.abs(costUsd + estimatedUsd - total.usd) <= (estimatedUsd > 0 ? 0.2 * total.usd : 1e-6), facts);
    seen[estimatedUsd > 0 ? "estimated" : "exact"]++;
    seen.capped += Number(status === "budget_exhausted");
  });
  await fc.assert(property, { seed: 25, numRuns: Number(process.env.BILL_SEEDS ?? 12), endOnFailure: true });
  assert.ok(Math.min(...Object.values(seen)) > 0, JSON.stringify(seen));
});

test("streams that are cut are estimated to within a fifth of the scripted model's own bill", async (t) => {
  const { lab, engine } = await realAgents(t);
  lab.model.respond = () => ({ words: 3000, deltas: 8 });
  lab.model.faults.add(drops({ share: 0.5, at: "mid-stream" }));
  const body = `return parallel([...Array(12).keys()].map((n) => () => agent("job " + n)))`;
  const { calls, totalUsage } = await engine.run(body, { meta: { pi: meta.pi } });
  const unreported = lab.model.traffic.dollars - totalUsage.costUsd;
  assert.equal(calls.completed, 12);
  assert.ok(unreported > 0.05, `only $${unreported} went unreported`);
  assert.ok(Math.abs(totalUsage.estimatedUsd / unreported - 1) < 0.2, `$${totalUsage.estimatedUsd} for $${unreported}`);
});
