// The engine and the orders to Anthropic's SDK are real, and so is the scripted provider's side of a batch.
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { ScriptedModel } from "../../dev/scripted-model/server.ts";
import { endOfOrder } from "../../runtime/agents/host/batch-orders.ts";
import { NO_USAGE } from "../../runtime/agents/usage.ts";
import { listPriceOf } from "../../runtime/engine/budget/pricing.ts";
import { describePlan, factLines } from "../../runtime/ui/plan-text.ts";
import { never, TestEngine, testModel, until } from "../support/engine.ts";
import { inputTokensAt } from "../support/memory-batches.ts";

const HOUR = 3_600_000;
const KEY = "the-key-of-a-proxy";
const ECONOMY = { economy: {} };
const CLAUDE = testModel("anthropic/test", { api: "anthropic-messages", baseUrl: "https://api.anthropic.com" });
const GPT = testModel("openai/gpt-6", { api: "openai-responses", baseUrl: "https://api.openai.com/v1" });

const fanOut = (agents: number, options = "{}") =>
  `return parallel(Array.from({ length: ${agents} }, (_, i) => () => agent("item " + i, ${options})))`;
const answers = (agents: number) => Array.from({ length: agents }, (_, i) => `re item ${i}`);
const near = (actual: number, wanted: number) =>
  assert.ok(Math.abs(actual - wanted) < 1e-8, `${actual} is not ${wanted}`);

/** Each agent reads in all its `turns` but the last. Live, it finds all that it has sent in the cache. */
async function withBatches(t, { turns = 1, ...options } = {}) {
  const engine = new TestEngine(t, { models: [CLAUDE, GPT, testModel("other/plain")], ...options });
  const provider = await ScriptedModel.start(({ prompt, turn }) =>
    turn + 1 < turns ? { tool: "read" } : { say: `re ${prompt}` },
  );
  t.after(() => provider.close());
  const auth = { headers: { "x-api-key": KEY }, baseUrl: new URL(provider.url).origin };
  const host = { models: { getModel: () => CLAUDE, getAuth: async () => ({ auth }) } };
  engine.batchExecutor = {
    start(spec, onEvent) {
      const cancelled = new AbortController();
      void endOfOrder(spec, host, cancelled.signal).then((end) => onEvent({ type: "ended", ...end }));
      return { send: () => cancelled.abort() };
    },
  };
  engine.executor.estimateInput = (_spec, turn) => inputTokensAt(turn);
  const warm = new Set<string>();
  engine.provider = ({ prompt, turn }) => {
    const cacheRead = warm.has(prompt) ? inputTokensAt(turn - 1) : 0;
    warm.add(prompt);
    const usage = { input: 0, cacheRead, cacheWrite: inputTokensAt(turn) - cacheRead };
    return turn < turns ? { tool: true, isRead: true, usage } : { value: `re ${prompt}`, usage };
  };
  const { batches } = provider;
  return {
    ...{ engine, provider, batches },
    sizes: () => batches.all.map(({ size }) => size),
    hold: () => Object.assign(batches, { takesMs: () => Number.POSITIVE_INFINITY }),
    release() {
      batches.takesMs = () => 0;
      return Promise.all(batches.open.map((batch) => batches.end(batch)));
    },
    /** What the batches have cost, by the provider's count. */
    billed: () => provider.requests.reduce((sum, { billed }) => sum + listPriceOf(CLAUDE, billed) / 2, 0),
    journaled: (run, type: string) => until(() => engine.journalOf(run).some((event) => event.type === type), type),
  };
}

describe("in batches", { concurrency: true }, () => {
  test("a turn of all agents is one batch, in which they hold no slot and no time passes", async (t) => {
    const { engine, batches, sizes, hold, release, billed } = await withBatches(t);
    hold();
    const run = await engine.start(fanOut(8, "{ timeoutMs: 100000 }"), { ...ECONOMY, caps: { concurrency: 2 } });
    await until(() => run.state.waiting);
    assert.match(run.state.waiting.reason, /^anthropic\/test has had 8 requests in 1 batch since \d/);
    assert.deepEqual(
      new Set([...run.state.calls.values()].map(({ note }) => note)),
      new Set(["waiting for its batch"]),
    );
    engine.clock.skip(20 * HOUR);
    await release();
    const outcome = await run.done;
    assert.deepEqual([outcome.result, sizes(), engine.requests], [answers(8), [8], []]);
    near(outcome.totalUsage.costUsd, billed());
    near(outcome.economySavedUsd, billed());
    near(
      [...run.state.calls.values()].reduce((sum, { usage }) => sum + usage.costUsd, 0),
      billed(),
    );
    assert.ok(batches.all[0].isDeleted);
    assert.deepEqual(readdirSync(join(outcome.runDir, "batches")), ["learnt.json"]);
  });

  test("an agent in a batch keeps none of its conversation in memory", async (t) => {
    const { engine, batches, hold } = await withBatches(t, { turns: 3 });
    batches.onCreate = () => void (batches.all.length === 2 && hold());
    const run = await engine.start(fanOut(2), ECONOMY);
    await until(() => batches.all.length === 3 && run.state.waiting);
    const conversation = new WeakRef(engine.executor.attempts.splice(0).at(-1).earlier);
    await nextTurn();
    setFlagsFromString("--expose-gc");
    runInNewContext("gc")();
    assert.equal(conversation.deref(), undefined);
  });

  test("one scout shows that agents are short, and the others stay in batches", async (t) => {
    const { engine, sizes } = await withBatches(t, { turns: 3 });
    const outcome = await engine.run(fanOut(6), ECONOMY);
    const [scout] = engine.prompts;
    assert.deepEqual([outcome.result, sizes(), engine.prompts], [answers(6), [6, 5, 5], [scout, scout]]);
  });

  test("long agents go live, and cost no more than they would have", async (t) => {
    const { engine, batches, sizes } = await withBatches(t, { turns: 40 });
    batches.hits = 0.3;
    const economy = await engine.run(fanOut(6), ECONOMY);
    const live = await (await withBatches(t, { turns: 40 })).engine.run(fanOut(6));
    assert.deepEqual([economy.result, sizes()], [answers(6), [6]]);
    assert.ok(economy.totalUsage.costUsd <= live.totalUsage.costUsd);
    const said = engine.journalOf(economy).flatMap(({ type, message }) => (type === "log" ? message : []));
    assert.match(said.join("\n"), /^An agent goes first at full price.*\nSome agents go at full price.*$/);
  });

  test("an expired request goes in the next batch, and has its last try live", async (t) => {
    const { engine, batches, sizes } = await withBatches(t);
    batches.expiries = 1;
    const outcome = await engine.run(fanOut(2), ECONOMY);
    assert.deepEqual([outcome.result, sizes(), engine.requests.length], [answers(2), [2, 2], 2]);
    const once = await engine.run(fanOut(1), { ...ECONOMY, meta: { pi: { retry: { maxAttempts: 1 } } } });
    assert.match(once.failures[0].message, /expired/);
  });

  test("a request that a batch refuses goes live, and one that met an error goes again", async (t) => {
    const { engine, provider, sizes } = await withBatches(t);
    const troubles = { "item 0": { status: 400 }, "item 1": { status: 529, times: 1 } };
    provider.respond = ({ prompt }) => ({ say: `re ${prompt}`, ...troubles[prompt] });
    const outcome = await engine.run(fanOut(3), ECONOMY);
    assert.deepEqual([outcome.result, sizes(), engine.prompts], [answers(3), [3, 1], ["item 0"]]);
  });

  test("a server that takes no batch is named, and the run goes on at full price", async (t) => {
    const { engine, batches } = await withBatches(t);
    batches.refuses = () => ({ status: 404, message: `No route for ${KEY}` });
    const outcome = await engine.run(fanOut(3), ECONOMY);
    assert.deepEqual([outcome.result, outcome.economySavedUsd], [answers(3), 0]);
    assert.match(
      outcome.warnings.join(),
      /anthropic\/test goes at full price under --economy: it takes no batch.*for \[key]/,
    );
  });

  test("a busy provider is asked again", async (t) => {
    const { engine, batches, sizes } = await withBatches(t);
    const verdicts = [429];
    batches.onCreate = () => verdicts.shift();
    const run = await engine.start(fanOut(3), ECONOMY);
    await until(() => /does not answer about its batches: 429/.test(run.state.waiting?.reason));
    engine.clock.skip(1000);
    assert.deepEqual([(await run.done).result, sizes()], [answers(3), [3]]);
  });

  test("a batch whose creation got no answer is found among others, which are left alone", async (t) => {
    const { engine, batches, provider, billed } = await withBatches(t);
    const results = ["a", "b", "c"].map((custom_id) => ({ custom_id, result: { type: "expired" } }));
    batches.onCreate = () => {
      batches.all.push({ id: "anothers", createdAt: Date.now() - 1, size: 3, waiting: [], results, status: "ended" });
      return "drop";
    };
    const outcome = await engine.run(fanOut(3), ECONOMY);
    assert.deepEqual([outcome.result, provider.traffic.served], [answers(3), 3]);
    assert.deepEqual(
      batches.all.map(({ isDeleted }) => isDeleted),
      [undefined, true],
    );
    near(outcome.totalUsage.costUsd, billed());
  });

  const scoutsTurn = listPriceOf(CLAUDE, { ...NO_USAGE, cacheWrite: inputTokensAt(2), output: 10 });
  for (const [what, launch] of [
    ["a resume", {}],
    ["a resume with other args", { args: 1 }],
  ])
    test(`${what} collects the batch of a launch that was cut off`, async (t) => {
      const { engine, sizes, hold, release, billed, journaled } = await withBatches(t, { turns: 2 });
      hold();
      const run = await engine.start(fanOut(3), ECONOMY);
      await journaled(run, "batch_created");
      await run.send({ type: "interrupt", message: "pi quit" });
      const first = await run.done;
      assert.deepEqual([first.totalUsage.costUsd, first.totalUsage.estimatedUsd], [0, 0]);
      assert.match(first.warnings.join(), /still has 1 batch/);
      const resumed = await engine.resume(first.runId, launch);
      await until(() => resumed.state.waiting);
      await release();
      const outcome = await resumed.done;
      assert.deepEqual([outcome.result, sizes(), engine.requests.length], [answers(3), [3, 2], 1]);
      near(outcome.totalUsage.costUsd, billed() + scoutsTurn);
    });

  test("an abort cancels the batch, and keeps and bills what it had finished", async (t) => {
    const { engine, batches, provider, sizes, hold, release, billed, journaled } = await withBatches(t);
    hold();
    const run = await engine.start(fanOut(5), ECONOMY);
    await journaled(run, "batch_created");
    await batches.work(batches.all[0], 2);
    await run.send({ type: "abort" });
    const aborted = await run.done;
    assert.deepEqual([aborted.status, aborted.warnings, batches.all[0].isDeleted], ["cancelled", [], true]);
    assert.ok(billed() > 0);
    near(aborted.totalUsage.costUsd, billed());
    await release();
    const outcome = await (await engine.resume(aborted.runId)).done;
    assert.deepEqual([outcome.result, sizes(), provider.traffic.served], [answers(5), [5, 3], 5]);
    near(outcome.totalUsage.costUsd, billed());
  });

  test("a batch that the provider has lost is named, and its requests go again", async (t) => {
    const { engine, batches, hold, release, journaled } = await withBatches(t);
    hold();
    const run = await engine.start(fanOut(2), ECONOMY);
    await journaled(run, "batch_created");
    batches.all[0].isDeleted = true;
    await release();
    const outcome = await run.done;
    assert.deepEqual(outcome.result, answers(2));
    assert.match(outcome.warnings.join(), /no longer has the batch msgbatch_1/);
  });

  test("as the deadline nears, what the batch has not finished goes at full price", async (t) => {
    const { engine, batches, sizes, hold, journaled } = await withBatches(t);
    hold();
    const run = await engine.start(fanOut(3), { economy: { withinMs: 8 * HOUR } });
    await journaled(run, "batch_created");
    await batches.work(batches.all[0], 1);
    engine.clock.skip(5.9 * HOUR);
    assert.equal(batches.all[0].status, "in_progress");
    engine.clock.skip(0.1 * HOUR);
    assert.deepEqual([(await run.done).result, sizes(), engine.requests.length], [answers(3), [3], 2]);
  });

  test("a resume with --economy=0 cancels the batch and finishes live", async (t) => {
    const { engine, batches, hold, journaled } = await withBatches(t);
    hold();
    const run = await engine.start(fanOut(3), ECONOMY);
    await journaled(run, "batch_created");
    await batches.work(batches.all[0], 1);
    await run.send({ type: "interrupt", message: "pi quit" });
    const outcome = await (await engine.resume(run.record.runId, { economy: { withinMs: 0 } })).done;
    assert.deepEqual([outcome.result, engine.requests.length, batches.all.length], [answers(3), 2, 1]);
  });

  test("a message for an agent in a batch follows that batch's reply, and a skipped call's reply is still billed", async (t) => {
    const { engine, provider, hold, release, billed, journaled } = await withBatches(t);
    hold();
    const run = await engine.start(fanOut(2, "{ tools: [] }"), ECONOMY);
    await journaled(run, "batch_created");
    await run.send({ type: "steer", callId: "c1", text: "be brief" });
    await run.send({ type: "skip", callId: "c2" });
    await release();
    const outcome = await run.done;
    const sent = provider.requests.map(({ prompt, turn }) => `${prompt}/${turn}`);
    assert.deepEqual(
      [outcome.result, sent.sort()],
      [
        ["re item 0", null],
        ["item 0/0", "item 0/1", "item 1/0"],
      ],
    );
    near(outcome.totalUsage.costUsd, billed());
  });

  test("a cap holds, buys whole agents, and a higher one pays only for the rest", async (t) => {
    const { engine, provider } = await withBatches(t, { turns: 2 });
    const [agents, maxCostUsd] = [24, 0.02];
    const capped = await engine.run(fanOut(agents), { ...ECONOMY, caps: { maxCostUsd } });
    const { costUsd } = capped.totalUsage;
    assert.equal(capped.status, "budget_exhausted");
    assert.ok(costUsd <= maxCostUsd && costUsd > 0.7 * maxCostUsd, `$${costUsd}`);
    assert.ok(capped.calls.completed > 0.5 * (maxCostUsd / 0.0011), `${capped.calls.completed} calls`);
    const outcome = await (await engine.resume(capped.runId, { caps: { maxCostUsd: 10 } })).done;
    assert.deepEqual([outcome.result, provider.traffic.repeats], [answers(agents), 0]);
  });

  test("a cap keeps room for a skipped call's request until its batch has ended", async (t) => {
    const { engine, provider, hold, release, journaled } = await withBatches(t);
    provider.respond = () => ({ words: 3000 });
    hold();
    const body = `await parallel([() => agent("skipped")]); return agent("live", { model: "other/plain" })`;
    engine.provider = () => ({ usage: { output: 3500 } });
    const run = await engine.start(body, { ...ECONOMY, caps: { maxCostUsd: 0.045 } });
    await journaled(run, "batch_created");
    await provider.batches.work(provider.batches.all[0]);
    await run.send({ type: "skip", callId: "c1" });
    await until(() => engine.requests.length > 0 || run.state.calls.get("c2")?.wait?.reason === "budget");
    await release();
    const { costUsd } = (await run.done).totalUsage;
    assert.ok(costUsd > 0.03 && costUsd <= 0.045, `$${costUsd}`);
  });

  test("a run with no cap does not pass askAboveUsd by a whole batch, however long the replies are", async (t) => {
    const { engine, provider } = await withBatches(t, { settings: { askAboveUsd: 0.04, maxConcurrent: 2 } });
    provider.respond = () => ({ words: 2000 });
    const outcome = await engine.run(fanOut(12), ECONOMY);
    assert.equal(outcome.status, "budget_exhausted");
    assert.ok(outcome.totalUsage.costUsd < 0.07, `$${outcome.totalUsage.costUsd}`);
  });

  test("live requests leave the room under askAboveUsd that a batch may take", async (t) => {
    const { engine, provider, batches, hold, release } = await withBatches(t, { settings: { askAboveUsd: 0.2 } });
    provider.respond = () => ({ words: 5000 });
    engine.provider = async () => {
      await until(() => batches.all.length > 0);
      return { value: "live", usage: { input: 0, output: 1000 } };
    };
    hold();
    const run = await engine.start(
      `const live = async () => { for (let i = 0; i < 30; i++) await agent("live " + i, { model: "other/plain" }) }
       return Promise.all([live().catch(() => null), ...[1, 2, 3, 4].map((i) => agent("item " + i))])`,
      ECONOMY,
    );
    const waitsFor = (what: string) => engine.journalOf(run).filter(({ reason }) => reason === what).length;
    await until(() => waitsFor("batch") === 4);
    engine.clock.skip(5 * 60_000);
    await until(() => waitsFor("budget") > 0 || engine.requests.length > 20);
    await release();
    const { status, totalUsage } = await run.done;
    assert.equal(status, "budget_exhausted");
    assert.ok(totalUsage.costUsd < 0.211, `$${totalUsage.costUsd}`);
  });

  test("a run that must halt waits for no batch, and sends none again that it cannot collect", async (t) => {
    const { engine, batches, sizes, billed } = await withBatches(t);
    batches.refuses = ({ url }) => (url.includes("/results") ? { status: 401 } : undefined);
    const halted = await engine.run(fanOut(2), ECONOMY);
    assert.deepEqual([halted.status, halted.error.kind, sizes(), engine.requests], ["failed", "auth", [2], []]);
    batches.refuses = () => undefined;
    const outcome = await (await engine.resume(halted.runId)).done;
    assert.deepEqual([outcome.result, sizes()], [answers(2), [2]]);
    near(outcome.totalUsage.costUsd, billed());
  });

  test("an agent that is writing its request as the run is detached does not wait for a batch", async (t) => {
    const { engine, sizes, hold } = await withBatches(t);
    hold();
    const started = Promise.withResolvers();
    const start = engine.executor.start.bind(engine.executor);
    engine.executor.start = (spec, onEvent) =>
      start(spec, (event) => (event.type === "batched" ? started.resolve(() => onEvent(event)) : onEvent(event)));
    const run = await engine.start(fanOut(1), ECONOMY);
    const goOn = await started.promise;
    const handedOver = run.send({ type: "hand_over", owner: run.record.owner, isMove: true });
    goOn();
    await until(() => sizes().length > 0 || run.state.calls.get("c1").status === "cancelled");
    assert.deepEqual(sizes(), []);
    await handedOver;
  });

  test("a proxy is asked for the results, wherever it says that they are, and need not delete them", async (t) => {
    const { engine, batches } = await withBatches(t);
    const behind = await ScriptedModel.start(() => undefined);
    t.after(() => behind.close());
    batches.origin = new URL(behind.url).origin;
    batches.refuses = ({ method }) => (method === "DELETE" ? { status: 403 } : undefined);
    const outcome = await engine.run(fanOut(1), ECONOMY);
    assert.deepEqual([outcome.result, engine.requests, batches.all.length], [answers(1), [], 1]);
    assert.match(outcome.warnings.join(), /^anthropic\/test did not delete the batch msgbatch_1: 403/);
  });

  test("a reply stays stored if its agent fails before it has read it", async (t) => {
    const { engine, sizes } = await withBatches(t);
    const start = engine.executor.start.bind(engine.executor);
    engine.executor.start = (spec, onEvent) => {
      const attempt = start(spec, onEvent);
      const fault = { cause: "permanent", message: "A hook has thrown" };
      const fail = () => onEvent({ type: "reply", usage: NO_USAGE, wasCut: false, fault });
      return { send: (command) => (command.batchReply ? setImmediate(fail) : attempt.send(command)) };
    };
    const failed = await engine.run(fanOut(1), ECONOMY);
    assert.match(failed.failures[0].message, /A hook has thrown/);
    engine.executor.start = start;
    assert.deepEqual([(await (await engine.resume(failed.runId)).done).result, sizes()], [answers(1), [1]]);
  });

  test("a request that cannot be written for a batch goes live", async (t) => {
    const { engine, sizes } = await withBatches(t);
    const start = engine.executor.start.bind(engine.executor);
    let tries = 0;
    engine.executor.start = (spec, onEvent) => {
      const attempt = start(spec, onEvent);
      const fail = () => {
        onEvent({ type: "reply", usage: NO_USAGE, wasCut: false, fault: { cause: "auth", message: "No API key" } });
        onEvent({ type: "request", purpose: "turn", inputTokens: 100, batching: { digest: "ab" } });
      };
      const fails = ({ tier }) => tier === "batch" && ++tries < 20;
      return { send: (command) => (fails(command) ? setImmediate(fail) : attempt.send(command)) };
    };
    assert.deepEqual([(await engine.run(fanOut(1), ECONOMY)).result, tries, sizes()], [answers(1), 1, []]);
  });

  test("a writer whose host is lost as it returns for its first reply still gets that reply", async (t) => {
    const { engine, sizes, billed } = await withBatches(t, {
      isAttended: true,
      ceiling: { permissions: { write: true }, allowInPlace: true },
    });
    const start = engine.executor.start.bind(engine.executor);
    let sessions = 0;
    engine.executor.start = (spec, onEvent) => {
      if (++sessions !== 2) return start(spec, onEvent);
      setImmediate(() => onEvent({ type: "ended", failure: { kind: "host_lost", message: "It died" } }));
      return { send() {} };
    };
    const meta = { pi: { permissions: { write: true }, retry: { baseDelayMs: 1 } } };
    const outcome = await engine.run(fanOut(1), { ...ECONOMY, meta, inPlace: true });
    assert.deepEqual([outcome.result, sizes(), outcome.totalUsage.estimatedUsd], [answers(1), [1], 0]);
    near(outcome.totalUsage.costUsd, billed());
  });
});

describe("on flex", () => {
  const onFlex = (t, provider, options = {}) => new TestEngine(t, { models: [GPT], provider, ...options });
  const tiersOf = ({ requests }) => requests.map(({ tier }) => tier);

  test("a queue of 15 minutes is no stall, and counts against no time limit", async (t) => {
    const served = Promise.withResolvers();
    const engine = onFlex(t, () => served.promise);
    const run = await engine.start(fanOut(1, "{ timeoutMs: 100000 }"), { ...ECONOMY, caps: { timeoutMs: 100_000 } });
    await until(() => engine.requests.length > 0);
    engine.clock.skip(10_000);
    await until(() => run.state.waiting);
    assert.match(run.state.waiting.reason, /has had a request in its flex queue since \d/);
    engine.clock.skip(15 * 60_000);
    served.resolve({ value: "late", isDiscounted: true });
    const outcome = await run.done;
    assert.deepEqual([outcome.result, tiersOf(engine), outcome.economySavedUsd], [["late"], ["flex"], 0.0001]);
  });

  test("a request that is silent for far longer is sent again", async (t) => {
    const engine = onFlex(t, ({ tries }) => (tries === 1 ? never() : { isDiscounted: true }));
    const run = await engine.start(fanOut(1), ECONOMY);
    await until(() => engine.requests.length > 0);
    await until(() => engine.clock.skip(5 * 60_000) ?? engine.requests.length > 1);
    assert.deepEqual((await run.done).result, ["item 0"]);
  });

  test("a lack of capacity costs no try and narrows nothing, and in the end the request goes at full price", async (t) => {
    const engine = onFlex(t, ({ tier }) =>
      tier ? { fault: { cause: "rate_limit", status: 429, noFlex: "now" } } : "paid",
    );
    const run = await engine.start(fanOut(2), ECONOMY);
    await until(() => /no capacity in its flex tier since/.test(run.state.waiting?.reason));
    await until(() => (run.state.waiting && engine.clock.skip(30 * 60_000)) ?? run.state.status !== "running");
    const outcome = await run.done;
    assert.deepEqual(outcome.result, ["paid", "paid"]);
    assert.ok(engine.requests.length > 10 && !engine.requests.some(({ isProbe }) => isProbe));
    assert.match(outcome.warnings.join(), /no capacity for 6h/);
  });

  test("a run that must halt does not wait for capacity", async (t) => {
    const engine = onFlex(
      t,
      ({ prompt }) => ({
        fault: prompt === "item 0" ? { cause: "rate_limit", status: 429, noFlex: "now" } : { cause: "auth" },
      }),
      { models: [GPT, testModel("other/plain")] },
    );
    const body = `return Promise.all([agent("item 0"), agent("locked out", { model: "other/plain" })])`;
    const run = await engine.start(body, { ...ECONOMY, meta: { pi: { retry: { baseDelayMs: 5, maxDelayMs: 5 } } } });
    await until(() => run.state.status === "failed" || engine.requests.length > 50);
    assert.equal(run.state.status, "failed");
  });

  test("as the deadline nears, a request leaves the queue", async (t) => {
    const engine = onFlex(t, ({ tier }) => (tier ? never() : "paid"));
    const run = await engine.start(fanOut(1), { economy: { withinMs: 240_000 } });
    await until(() => engine.requests.length > 0);
    engine.clock.skip(180_000);
    assert.deepEqual([(await run.done).result, tiersOf(engine)], [["paid"], ["flex", undefined]]);
  });

  test("a model that turns out to have no such tier is named", async (t) => {
    const engine = onFlex(t, ({ tier }) => (tier ? { fault: { cause: "permanent", noFlex: "ever" } } : "paid"));
    const outcome = await engine.run(fanOut(3), { ...ECONOMY, caps: { concurrency: 1 } });
    assert.deepEqual(tiersOf(engine), ["flex", undefined, undefined, undefined]);
    assert.match(outcome.warnings.join(), /it has no flex tier/);
  });

  test("a cap buys twice as much, and holds if a proxy ignores the tier", async (t) => {
    const completedWith = async (isDiscounted: boolean) => {
      const engine = onFlex(t, () => ({ isDiscounted }));
      const outcome = await engine.run(fanOut(30), { ...ECONOMY, caps: { maxCostUsd: 0.002 } });
      assert.ok(outcome.totalUsage.costUsd <= 0.002);
      assert.equal(/has replied at full price/.test(outcome.warnings.join()), !isDiscounted);
      return outcome.calls.completed;
    };
    assert.ok((await completedWith(true)) >= 19 && (await completedWith(false)) >= 9);
  });
});

test("the approval has both prices, who has no discount and what the provider keeps", async (t) => {
  const { engine } = await withBatches(t, { isAttended: true });
  engine.approve = ({ dryRun }) => (dryRun ? "cancel" : "forecast");
  const body = `await agent("a"); await agent("b", { model: "openai/gpt-6" }); await agent("c", { model: "other/plain" })`;
  await assert.rejects(engine.start(body, { economy: { withinMs: 8 * HOUR } }), /did not approve/);
  const { plan, dryRun } = engine.questions.at(-1);
  const shown = factLines(describePlan(plan, engine.project)).join("\n");
  assert.match(
    shown,
    /Economy: +anthropic\/test in batches: \$0.50 and \$5.00 for a million tokens in and out, not \$1.00 and \$10.00/,
  );
  assert.match(shown, /gpt-6 on flex[\s\S]*Due by [\s\S]*29 days[\s\S]*Warning: +other\/plain goes at full price/);
  const { costUsd, economyUsd } = dryRun.forecast;
  assert.ok(Math.abs(economyUsd.low / costUsd.low - 2 / 3) < 0.01 && economyUsd.high < costUsd.high);
});

test("a launch that could save nothing is refused", async (t) => {
  const lacking = {
    "a subscription": { ...CLAUDE, isSubscription: true },
    "an extension": { ...CLAUDE, needsPi: true },
    "no flex tier": { ...GPT, id: "gpt-4.1" },
    "no price": { ...GPT, cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 } },
    "only the APIs": testModel("groq/fast", { isUsersOwn: true, baseUrl: "https://api.groq.com/openai/v1" }),
  };
  for (const [why, model] of Object.entries(lacking))
    await assert.rejects(
      new TestEngine(t, { models: [model] }).start(fanOut(1), ECONOMY),
      RegExp(`could save nothing.*${why}`),
    );
});
