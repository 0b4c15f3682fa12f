import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { Account } from "../../runtime/engine/budget/account.ts";
import { costOf, MEASURES, nothing, type Quote, sum } from "../../runtime/engine/budget/amounts.ts";
import { Forecast } from "../../runtime/engine/budget/forecast.ts";
import { type Decision, Ledger, type Spender } from "../../runtime/engine/budget/ledger.ts";
import { describeAmount } from "../../runtime/engine/budget/pricing.ts";

const quoteFor = (input: number, maxOutput: number, price = 1, wantsAll = false): Quote => ({
  input: { output: 0, tokens: input, cost: input },
  perOutputToken: { output: 1, tokens: 1, cost: price },
  minOutput: 1,
  maxOutput,
  thinkingTokens: 0,
  wantsAll,
});

const spenderOf = (ledger: Ledger, accounts: Account[]): Spender => ({
  accounts,
  forecast: new Forecast(ledger.likeCalls("")),
  outputHeadroom: 0,
});

const limit = fc.integer({ min: 1, max: 120_000 });
const limits = fc.record({ output: limit, tokens: limit, cost: limit }, { requiredKeys: [] });
const step = fc.record({
  who: fc.nat(7),
  closes: fc.nat(9).map((chance) => chance === 0),
  quote: fc.tuple(fc.nat(5000), fc.integer({ min: 1, max: 30_000 }), fc.nat(5), fc.boolean()),
  share: fc.nat(100),
});
const world = fc.tuple(
  fc.array(limits, { minLength: 4, maxLength: 4 }),
  fc.integer({ min: 1, max: 32 }),
  fc.array(step, { maxLength: 120, size: "max" }),
);

test("reservations never oversubscribe a scope, the oldest attempt is never stuck, and each request is charged once", async () => {
  const seen = { waits: 0, refusals: 0, losses: 0 };
  const property = fc.property(world, ([allLimits, concurrency, steps]) => {
    const accounts = allLimits.map((some, index) => new Account(`scope ${index}`, some));
    const [run, phase, otherPhase, child] = accounts;
    const scopes = [[run], [run, phase], [run, otherPhase], [run, phase, child]];
    const ledger = new Ledger(concurrency);
    const owed = new Map(accounts.map((account) => [account, nothing()]));
    type Attempt = { spender: Spender; quote?: Quote; cap?: number };
    const attempts = new Map<number, Attempt>();
    const byFirstRequest = new Set<Attempt>();
    const isWaiting = (attempt?: Attempt) => attempt?.quote !== undefined && attempt.cap === undefined;

    function owe(attempt: Attempt, output: number) {
      const used = costOf(attempt.quote, output);
      for (const account of attempt.spender.accounts) owed.set(account, sum(owed.get(account), used));
      attempt.spender.forecast.noteReply(attempt.quote, used);
      attempt.quote = attempt.cap = undefined;
      return used;
    }
    function request(attempt: Attempt, quote: Quote) {
      attempt.quote = quote;
      byFirstRequest.add(attempt);
      ledger.request(attempt.spender, quote, (decision) => {
        assert.ok(attempt.quote === quote && attempt.cap === undefined, "one answer for each request");
        if ("cap" in decision) {
          assert.ok(decision.cap >= 1 && decision.cap <= quote.maxOutput, `a cap of ${decision.cap}`);
          attempt.cap = decision.cap;
          return;
        }
        seen.refusals++;
        const { account, measure } = decision;
        assert.ok(account.left(measure) < costOf(quote, 1)[measure], "refused with room left");
        attempt.quote = undefined;
      });
    }
    function check() {
      const flying = [...attempts.values()].filter(({ cap }) => cap !== undefined);
      for (const account of accounts) {
        const own = flying.filter(({ spender }) => spender.accounts.includes(account));
        const atRisk = own.map(({ quote, cap }) => costOf(quote, cap)).reduce(sum, nothing());
        assert.deepEqual({ spent: account.spent, atRisk: account.reserved }, { spent: owed.get(account), atRisk });
        for (const measure of MEASURES) assert.ok(atRisk[measure] <= account.left(measure), "oversubscribed");
      }
      if (!isWaiting([...byFirstRequest][0])) return;
      seen.waits++;
      assert.ok(flying.length > 0, "the oldest attempt waits while no request is in flight");
    }
    function close(who: number, attempt: Attempt) {
      const { forecast } = attempt.spender;
      if (attempt.cap !== undefined) seen.losses++;
      else if (!attempt.quote) forecast.like.noteFinished(forecast.spent);
      attempts.delete(who);
      byFirstRequest.delete(attempt);
      ledger.close(attempt.spender, attempt.cap === undefined ? nothing() : owe(attempt, attempt.cap));
    }

    for (const { who, closes, quote, share } of steps) {
      const attempt = attempts.get(who);
      if (!attempt) {
        const spender = spenderOf(ledger, scopes[who % 4]);
        if (!ledger.open(spender)) attempts.set(who, { spender });
      } else if (closes) close(who, attempt);
      else if (attempt.cap) ledger.settle(attempt.spender, owe(attempt, Math.floor((attempt.cap * share) / 100)));
      else if (!attempt.quote) request(attempt, quoteFor(...quote));
      check();
    }
    for (const [who, attempt] of attempts) close(who, attempt);
    check();
  });
  await fc.assert(property, { seed: 1, numRuns: 400 });
  assert.ok(Math.min(...Object.values(seen)) > 20, JSON.stringify(seen));
});

test("a tight phase neither waits for the rest of its run nor holds it up", () => {
  const [ledger, run] = [new Ledger(16), new Account("run", { output: 60_000 })];
  const phase = new Account("phase", { output: 5000 });
  const scopes = { first: [run], phase: [run, phase], held: [run, phase], heldToo: [run, phase], last: [run] };
  const caps: Record<string, Decision | number> = {};
  for (const [name, accounts] of Object.entries(scopes)) {
    const spender = spenderOf(ledger, accounts);
    ledger.open(spender);
    ledger.request(spender, quoteFor(0, 16_384), (decision) => {
      caps[name] = "cap" in decision ? decision.cap : decision;
    });
  }
  assert.deepEqual(caps, { first: 16_384, phase: 5000, last: 16_384 });
});

test("a dollar limit is named with its cents, and with as many more digits as it has", () => {
  const named = [1e8, 2e9, 25e6, 1].map((amount) => describeAmount("cost", amount));
  assert.deepEqual(named, ["$0.10", "$2.00", "$0.025", "$0.000000001"]);
});

test("thousands of requests in batches are judged in linear time, and little more than the budget finishes is begun", () => {
  const ledger = new Ledger(16);
  const account = new Account("the run", { cost: 4000 * 200 });
  let [judged, admitted] = [0, 0];
  for (let nth = 0; nth === admitted; nth++) {
    const spender = spenderOf(ledger, [account]);
    spender.forecast.rest = () => ({ ...nothing(), cost: ++judged && 200 });
    ledger.open(spender);
    ledger.request(spender, quoteFor(50, 50), () => admitted++);
  }
  assert.ok(admitted >= 3999 && admitted <= 4000 * 1.04, `${admitted} were admitted`);
  assert.ok(judged < 70 * admitted, `${judged} were judged`);
});
