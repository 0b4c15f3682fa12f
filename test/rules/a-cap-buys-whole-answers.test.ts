import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";
import * as fc from "fast-check";
import { NO_USAGE } from "../../runtime/agents/usage.ts";
import { systemClock } from "../../runtime/common/clock.ts";
import { Ledger } from "../../runtime/engine/budget/ledger.ts";
import { Meter } from "../../runtime/engine/budget/meter.ts";
import { RETURNING, Scheduler } from "../../runtime/engine/wait/scheduler.ts";
import { Slots } from "../../runtime/engine/wait/slots.ts";
import { type Job, likeCalls, MODEL, simulate } from "../support/budget-sim.ts";

const SHAPES = {
  "30 turns that read 24 KB each": likeCalls(32, 30, { reads: 6000, thinks: 300, says: 100, seconds: 10 }, 0.4),
  "20 turns that read 20 KB each": likeCalls(32, 20, { reads: 5000, thinks: 500, says: 100, seconds: 15 }, 0.4),
  "6 small turns": likeCalls(32, 6, { reads: 800, thinks: 150, says: 50, seconds: 5 }, 0.4),
  "one long reply": likeCalls(32, 1, { reads: 0, thinks: 9000, says: 9000, seconds: 100 }, 0.4),
};

function forEachJob(check: (job: Job, uncapped: ReturnType<typeof simulate>, name: string) => void, count = 32) {
  for (const [shape, calls] of Object.entries(SHAPES)) {
    for (const thinkingBudget of [0, 16_384]) {
      const job = { calls: calls.slice(0, count), concurrency: 16, thinkingBudget };
      check(job, simulate(job), `${count} calls of ${shape}, thinking up to ${thinkingBudget}`);
    }
  }
}

test("of 32 like calls, a cap worth 6 finishes at least 4, and one worth 12 at least 9", () => {
  forEachJob((job, uncapped, name) => {
    for (const { worth, least } of [
      { worth: 6, least: 4 },
      { worth: 12, least: 9 },
    ]) {
      const { finished } = simulate({ ...job, cap: (uncapped.dollars * worth) / 32 });
      assert.ok(finished >= least, `${name}: a cap worth ${worth} finished ${finished}`);
    }
  });
});

test("a cap of 1.3 times a job finishes it, cuts no reply, and costs at most 1.15 times as much", () => {
  for (const count of [4, 8, 32]) {
    forEachJob((job, uncapped, name) => {
      const { finished, cuts, dollars } = simulate({ ...job, cap: uncapped.dollars * 1.3 });
      assert.deepEqual({ finished, cuts }, { finished: count, cuts: 0 }, name);
      assert.ok(dollars <= uncapped.dollars * 1.15, `${name}: $${dollars} against $${uncapped.dollars}`);
    }, count);
  }
});

test("a cap of 1.3 times a job cuts none of its few long replies, though short ones finish first", () => {
  const calls = Array.from({ length: 16 }, (_, index) => (index % 6 === 5 ? 6000 : 150)).flatMap((says) =>
    likeCalls(1, 1, { reads: 0, thinks: 0, says, seconds: says / 60 }),
  );
  const job = { calls, concurrency: 16, thinkingBudget: 0 };
  const { finished, cuts } = simulate({ ...job, cap: simulate(job).dollars * 1.3 });
  assert.deepEqual({ finished, cuts }, { finished: 16, cuts: 0 });
});

test("an agent near its maxTokens thinks less, and still gets to answer", () => {
  const thinking = { tokens: 16_384, isBudget: true };
  for (const left of [9000, 3000, 1500, 200]) {
    const own = { maxTokens: 100_000, maxTurns: undefined };
    const meter = new Meter({
      clock: systemClock,
      ledger: new Ledger(1),
      accounts: [],
      model: MODEL,
      own,
      kind: "",
      warn() {},
    });
    const verdicts: any[] = [];
    const ask = (inputTokens: number) =>
      meter.admit({ type: "request", purpose: "turn", inputTokens, thinking }, (verdict) => verdicts.push(verdict));
    meter.open();
    ask(40_000);
    meter.settle({ type: "reply", usage: { ...NO_USAGE, input: 40_000, output: 1000 }, wasCut: false });
    ask(59_000 - left);
    const [first, last] = verdicts;
    assert.equal(first.maxThinking, undefined, "the first turn has all its thinking");
    assert.equal(last.cap, left, `with ${left} tokens left: ${last.message}`);
    assert.ok(last.maxThinking <= Math.max(0, left - 1024), `with ${left} left it may think ${last.maxThinking}`);
  }
});

test("a cap that is far away changes nothing", () => {
  forEachJob((job, uncapped, name) =>
    assert.deepEqual(simulate({ ...job, cap: 15 * uncapped.dollars }), uncapped, name),
  );
});

test("cheap calls that finished first do not let dear ones of their kind all start and none finish", () => {
  const dear = SHAPES["20 turns that read 20 KB each"];
  const job = { calls: dear, concurrency: 16, thinkingBudget: 0 };
  const cheap = likeCalls(4, 1, { reads: 0, thinks: 0, says: 50, seconds: 1 });
  const { finished } = simulate({ ...job, calls: [...cheap, ...dear], cap: (simulate(job).dollars * 6) / 32 });
  assert.ok(finished - cheap.length >= 4, `${finished - cheap.length} dear calls finished`);
});

const rarely = <Value>(arbitrary: fc.Arbitrary<Value>, once: number) =>
  fc.oneof({ weight: once, arbitrary: fc.constant(undefined) }, { weight: 1, arbitrary });
const turn = fc.record({
  reads: fc.nat(8000),
  thinks: fc.nat(20_000),
  says: fc.integer({ min: 1, max: 40_000 }),
  seconds: fc.nat(400),
  limiterSeconds: rarely(fc.nat(12 * 3600), 4),
  isLost: rarely(fc.constant(true), 20),
});
const call = fc.record({
  turns: fc.array(turn, { minLength: 1, maxLength: 8 }),
  kind: fc.constantFrom("a", "b"),
  phase: fc.constantFrom(undefined, 0, 1),
});
const dollars = fc.option(
  fc.integer({ min: 1, max: 2000 }).map((cents) => cents / 100),
  { nil: undefined },
);
const anyJob = fc.record({
  calls: fc.array(call, { minLength: 1, maxLength: 20, size: "max" }),
  concurrency: fc.integer({ min: 1, max: 16 }),
  thinkingBudget: fc.constantFrom(0, 1024, 16_384),
  cap: dollars,
  phaseCap: dollars,
});

test("whatever waits at a limiter or is lost, every call ends, no cap is passed, and no attempt's thinking changes", async () => {
  const seen = { finished: 0, refused: 0, lost: 0, cuts: 0 };
  const property = fc.property(anyJob, (job) => {
    const result = simulate(job);
    assert.ok(result.dollars <= (job.cap ?? Infinity) + 1e-9, `$${result.dollars} was spent`);
    for (const key of Object.keys(seen)) seen[key] += result[key];
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
  assert.ok(Math.min(...Object.values(seen)) > 20, JSON.stringify(seen));
});

test("the call that others wait for gets its slots back, though a new call of its child wants them", async () => {
  const run = new Scheduler().openLane(2);
  const child = new Scheduler().openLane(1);
  const [oldest, sibling] = [0, 1].map(() => new Slots([child, run], { sharesBudget: true }));
  await oldest.take(0);
  oldest.vacate();
  for (const younger of [new Slots([run]), new Slots([run])]) {
    await younger.take(0);
    younger.park();
  }
  void sibling.take(0);
  await nextTurn();
  assert.equal(await Promise.race([oldest.take(RETURNING).then(() => "back"), nextTurn("stuck")]), "back");
});
