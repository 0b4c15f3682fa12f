// Calls of many turns against the real Meter and Ledger, in virtual time, with a provider that caches for five minutes.
import assert from "node:assert/strict";
import { systemClock } from "../../runtime/common/clock.ts";
import { Account } from "../../runtime/engine/budget/account.ts";
import { Ledger } from "../../runtime/engine/budget/ledger.ts";
import { Meter } from "../../runtime/engine/budget/meter.ts";

const COST = { input: 3, output: 15, cacheRead: 0.3, cacheWrite: 3.75 };
export const MODEL: any = { provider: "sim", id: "sim", api: "anthropic-messages", maxTokens: 64_000, cost: COST };
const CACHE_SECONDS = 300;
const SYSTEM_TOKENS = 1500;

export interface Turn {
  /** Tokens that the turn adds to the input. */
  reads: number;
  thinks: number;
  says: number;
  seconds: number;
  /** The provider's limiter is closed when the request is first admitted, and for this long. */
  limiterSeconds?: number;
  /** The attempt is lost with this request in flight. */
  isLost?: boolean;
}

export interface Job {
  calls: { turns: Turn[]; kind?: string; phase?: number }[];
  concurrency: number;
  thinkingBudget: number;
  /** In dollars: the run's cap, and each phase's. */
  cap?: number;
  phaseCap?: number;
}

const accountsFor = (name: string, dollars?: number) =>
  dollars === undefined ? [] : [new Account(name, { cost: Math.round(dollars * 1e9) })];

/** Throws if a cap is passed, an attempt's thinking changes, or a call never ends. */
export function simulate({ calls, concurrency, thinkingBudget, cap, phaseCap }: Job) {
  const ledger = new Ledger(concurrency);
  const run = accountsFor("the run", cap);
  const phases = [0, 1].map((phase) => accountsFor(`phase ${phase}`, phaseCap));
  const result = { finished: 0, refused: 0, lost: 0, cuts: 0, dollars: 0, seconds: 0, warnings: new Set<string>() };
  const agenda: { at: number; act(): void }[] = [];
  const after = (seconds: number, act: () => void) => void agenda.push({ at: result.seconds + seconds, act });
  const unstarted = [...calls];

  function start() {
    const call = unstarted.shift();
    if (!call) return;
    const accounts = [...run, ...(call.phase === undefined ? [] : phases[call.phase])];
    const own = { maxTokens: undefined, maxTurns: undefined };
    const warn = (message: string) => void result.warnings.add(message);
    const meter = new Meter({ clock: systemClock, ledger, accounts, model: MODEL, own, kind: call.kind ?? "", warn });
    const thinking = thinkingBudget ? { tokens: thinkingBudget, isBudget: true } : undefined;
    let cache = { tokens: 0, at: 0 };
    let firstBudget: number | undefined;
    function end(how: "finished" | "refused" | "lost") {
      result[how]++;
      meter.close({ hasAnswer: how === "finished" });
      after(0, start);
    }
    function send(index: number, inputTokens: number, turn: Turn, { cap, maxThinking = thinkingBudget }: any) {
      const budget = maxThinking && Math.min(maxThinking, (cap ?? MODEL.maxTokens) - 1024);
      firstBudget ??= budget;
      assert.equal(budget, firstBudget, "an attempt's thinking budget changed");
      if (turn.isLost) return end("lost");
      const wanted = Math.min(turn.thinks, budget) + turn.says;
      const cacheRead = result.seconds - cache.at < CACHE_SECONDS ? cache.tokens : 0;
      const tokens = {
        input: 0,
        output: Math.min(wanted, cap ?? wanted),
        cacheRead,
        cacheWrite: inputTokens - cacheRead,
      };
      const costUsd = Object.entries(tokens).reduce((sum, [kind, count]) => sum + (count * COST[kind]) / 1e6, 0);
      const wasCut = tokens.output < wanted;
      cache = { tokens: inputTokens, at: result.seconds };
      after(turn.seconds, () => {
        result.dollars += costUsd;
        result.cuts += Number(wasCut);
        meter.settle({ type: "reply", usage: { ...tokens, costUsd }, wasCut });
        if (wasCut) after(0, () => ask(index, inputTokens));
        else if (index + 1 === call.turns.length) end("finished");
        else after(0.1, () => ask(index + 1, inputTokens + tokens.output + turn.reads));
      });
    }
    function ask(index: number, inputTokens: number, isLimiterOpen = false) {
      const turn = call.turns[index];
      meter.admit({ type: "request", purpose: "turn", inputTokens, thinking }, (verdict) => {
        if ("kind" in verdict) return after(0, () => end("refused"));
        if (isLimiterOpen || !turn.limiterSeconds) return send(index, inputTokens, turn, verdict);
        meter.refund();
        after(turn.limiterSeconds, () => ask(index, inputTokens, true));
      });
    }
    if (meter.open()) end("refused");
    else after(0, () => ask(0, SYSTEM_TOKENS));
  }

  for (let slot = 0; slot < concurrency; slot++) start();
  while (agenda.length > 0) {
    const next = agenda.sort((a, b) => a.at - b.at).shift();
    result.seconds = next.at;
    next.act();
    for (const account of [...run, ...phases.flat()])
      assert.ok(account.reserved.cost <= account.left("cost"), `${account.name} has promised more than it has`);
  }
  assert.equal(result.finished + result.refused + result.lost, calls.length, "some calls wait for ever");
  for (const account of [...run, ...phases.flat()]) assert.equal(account.reserved.cost, 0, "a reservation was kept");
  return result;
}

/** Calls that differ by up to `spread` either way in how much they read, think and take. The same every time. */
export function likeCalls(count: number, turns: number, turn: Turn, spread = 0): Job["calls"] {
  const vary = (amount: number, seed: number) => Math.round(amount * (1 + spread * Math.sin(seed * 2.4)));
  return Array.from({ length: count }, (_, call) => ({
    turns: Array.from({ length: turns }, (_, index) => ({
      ...turn,
      reads: vary(turn.reads, call),
      thinks: vary(turn.thinks, call * 31 + index),
      seconds: vary(turn.seconds, call * 17 + index),
    })),
  }));
}
