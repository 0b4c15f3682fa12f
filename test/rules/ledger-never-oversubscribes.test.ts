import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { Account, type Ask, type Decision, type Holder, Ledger, MEASURES } from "../../runtime/engine/budget/ledger.ts";
import { describeAmount } from "../../runtime/engine/budget/pricing.ts";

const askFor = (input: number, maxOutput: number, price = 1, wantsAll = false): Ask => ({
  input: { output: 0, tokens: input, cost: input },
  perOutputToken: { output: 1, tokens: 1, cost: price },
  ...{ maxOutput, minOutput: 1, wantsAll },
});
const costOf = ({ input, perOutputToken }: Ask, output: number) => ({
  output,
  tokens: input.tokens + output,
  cost: input.cost + output * perOutputToken.cost,
});

const limit = fc.integer({ min: 1, max: 120_000 });
const limits = fc.record({ output: limit, tokens: limit, cost: limit }, { requiredKeys: [] });
const step = fc.record({
  who: fc.nat(7),
  closes: fc.nat(9).map((chance) => chance === 0),
  ask: fc.tuple(fc.nat(5000), fc.integer({ min: 1, max: 30_000 }), fc.nat(5), fc.boolean()),
  share: fc.nat(100),
});
const world = fc.tuple(
  fc.array(limits, { minLength: 4, maxLength: 4 }),
  fc.integer({ min: 1, max: 32 }),
  fc.array(step, { maxLength: 120, size: "max" }),
);

test("reservations never oversubscribe a scope, never deadlock, and charge each request once", async () => {
  const seen = { waits: 0, refusals: 0, losses: 0 };
  const property = fc.property(world, ([allLimits, concurrency, steps]) => {
    const accounts = allLimits.map((some, index) => new Account(`scope ${index}`, some));
    const [run, phase, otherPhase, child] = accounts;
    const scopes = [[run], [run, phase], [run, otherPhase], [run, phase, child]];
    const ledger = new Ledger(concurrency);
    const owed = new Map(accounts.map((account) => [account, { output: 0, tokens: 0, cost: 0 }]));
    type Attempt = { holder: Holder; ask?: Ask; cap?: number };
    const attempts = new Map<number, Attempt>();

    function owe(attempt: Attempt, output: number) {
      const used = costOf(attempt.ask as Ask, output);
      for (const account of attempt.holder.accounts)
        for (const measure of account.measures) (owed.get(account) as any)[measure] += used[measure];
      attempt.ask = attempt.cap = undefined;
      return used;
    }
    function request(attempt: Attempt, ask: Ask) {
      attempt.ask = ask;
      ledger.request(attempt.holder, ask, (decision) => {
        assert.ok(attempt.ask === ask && attempt.cap === undefined, "one answer for each request");
        if ("cap" in decision) {
          assert.ok(decision.cap >= 1 && decision.cap <= ask.maxOutput);
          attempt.cap = decision.cap;
          return;
        }
        seen.refusals++;
        assert.ok(decision.account.left(decision.measure) < costOf(ask, 1)[decision.measure], "refused with room left");
        attempt.ask = undefined;
      });
    }
    function check() {
      const open = [...attempts.values()];
      for (const account of accounts) {
        const flying = open.filter(({ holder, cap }) => cap !== undefined && holder.accounts.includes(account));
        for (const measure of account.measures) {
          const atRisk = flying.reduce((sum, { ask, cap }) => sum + costOf(ask as Ask, cap as number)[measure], 0);
          assert.equal(account.spent[measure], owed.get(account)?.[measure]);
          assert.ok(atRisk <= account.reserved[measure] && account.reserved[measure] <= account.left(measure));
        }
      }
      if (!open.some(({ ask, cap }) => ask && cap === undefined)) return;
      seen.waits++;
      assert.ok(
        open.some(({ cap }) => cap !== undefined),
        "a request waits while none is in flight",
      );
    }
    function close(who: number, attempt: Attempt) {
      if (attempt.cap !== undefined) {
        seen.losses++;
        owe(attempt, attempt.cap);
      }
      attempts.delete(who);
      ledger.close(attempt.holder);
    }

    for (const { who, closes, ask, share } of steps) {
      const attempt = attempts.get(who);
      if (!attempt) {
        const holder = ledger.open(scopes[who % 4]);
        if ("age" in holder) attempts.set(who, { holder });
      } else if (closes) close(who, attempt);
      else if (attempt.cap) ledger.settle(attempt.holder, owe(attempt, Math.floor((attempt.cap * share) / 100)));
      else if (!attempt.ask) request(attempt, askFor(...ask));
      check();
    }
    for (const [who, attempt] of attempts) close(who, attempt);
    check();
    for (const account of accounts) for (const measure of MEASURES) assert.equal(account.reserved[measure], 0);
  });
  await fc.assert(property, { seed: 1, numRuns: 400 });
  assert.ok(Math.min(...Object.values(seen)) > 50, JSON.stringify(seen));
});

function opened(ledger: Ledger, accounts: Account[]) {
  const holder = ledger.open(accounts) as Holder;
  const answers: Decision[] = [];
  return {
    holder,
    ask: () => ledger.request(holder, askFor(0, 16_384), (decision) => answers.push(decision)),
    caps: () => answers.map((decision) => ("cap" in decision ? decision.cap : "refused")),
  };
}

test("an attempt reserves a quantum, or less if less is left or its own limit is lower", () => {
  const reservedBy = (limit: number, concurrency: number, own = {}) => {
    const account = new Account("run", { tokens: limit });
    new Ledger(concurrency).open([account], own);
    return account.reserved.tokens;
  };
  assert.deepEqual(
    [reservedBy(1000, 16), reservedBy(1000, 1), reservedBy(3, 16), reservedBy(1000, 2, { tokens: 9 })],
    [62, 500, 1, 9],
  );
});

test("the oldest attempt goes first, and a cap is lowered only when nothing else is in flight", () => {
  const [ledger, run] = [new Ledger(16), new Account("run", { output: 10_000 })];
  const [first, second, third] = [1, 2, 3].map(() => opened(ledger, [run]));
  for (const attempt of [first, third, second]) attempt.ask();
  assert.deepEqual([first.caps(), second.caps(), third.caps()], [[8192], [], []]);
  ledger.settle(first.holder, { output: 4000, tokens: 0, cost: 0 });
  assert.deepEqual([second.caps(), third.caps()], [[6000], []]);
  ledger.settle(second.holder, { output: 6000, tokens: 0, cost: 0 });
  assert.deepEqual(third.caps(), ["refused"]);
});

test("a tight phase neither waits for the rest of its run nor holds it up", () => {
  const [ledger, run] = [new Ledger(16), new Account("run", { output: 1_000_000 })];
  const phase = new Account("phase", { output: 5000 });
  const attempts = [[run], [run, phase], [run, phase], [run]].map((accounts) => opened(ledger, accounts));
  for (const attempt of attempts) attempt.ask();
  assert.deepEqual(
    attempts.map(({ caps }) => caps()),
    [[16_384], [5000], [], [16_384]],
  );
});

test("a dollar limit is named with its cents, and with as many more digits as it has", () => {
  const named = [1e8, 2e9, 25e6, 1].map((amount) => describeAmount("cost", amount));
  assert.deepEqual(named, ["$0.10", "$2.00", "$0.025", "$0.000000001"]);
});
