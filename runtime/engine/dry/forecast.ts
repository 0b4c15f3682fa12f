// From the agents that a dry run has counted to what a real run may cost.

import { discountOf, TIER_PRICE } from "../../agents/discounts.ts";
import { count, someOf } from "../../common/text.ts";
import { isLook } from "../../sandbox/protocol.ts";
import type { CostForecast, CostRange } from "../../store/events.ts";
import type { CallState, RunState } from "../../store/state.ts";
import type { Environment } from "../environment.ts";
import type { Plan } from "../launch/plan.ts";
import { isStandIn, STAND_IN_PRICE } from "../launch/stand-in-models.ts";
import { type AgentSize, ASSUMED, assumedCostOf, PROMPT_ASSUMPTION } from "./assumptions.ts";
import { agentsByPhase, earlierRunsOf, learntCostOf, phaseKeyOf } from "./earlier-runs.ts";

interface CountedPhase {
  phase: string;
  agents: CallState[];
  dependsOnAnswers: boolean;
}

const rounded = (amount: number) => Math.round(amount * 1e6) / 1e6;

const totalOf = (ranges: CostRange[]): CostRange => ({
  low: rounded(ranges.reduce((sum, { low }) => sum + low, 0)),
  high: rounded(ranges.reduce((sum, { high }) => sum + high, 0)),
});

/** A count is certain if the script had made all the phase's calls before it saw an answer that is not real. */
function countPhases(state: RunState, sizes: Map<string, AgentSize>): CountedPhase[] {
  const firstUnreal = [...state.calls.values()]
    .filter(({ kind, isReplayed }) => !isReplayed && !isLook(kind))
    .reduce((first, { positions }) => Math.min(first, positions.delivered ?? first), state.eventCount);
  return [...Map.groupBy(state.phases.values(), (phase) => phaseKeyOf(state, phase))].flatMap(([phase, parts]) => {
    const calls = parts.flatMap((part) => part.calls);
    const agents = calls.filter(({ callId }) => sizes.has(callId));
    const dependsOnAnswers =
      calls.length === 0 ? firstUnreal < state.eventCount : calls.some((call) => call.positions.queued > firstUnreal);
    return calls.length > 0 && calls.every(({ kind }) => kind) ? [] : { phase, agents, dependsOnAnswers };
  });
}

/** For each phase, how many agents it would have if it kept its share in the last complete run. */
function scaledCounts(phases: CountedPhase[], earlier: RunState[]): Map<string, number> {
  const complete = earlier.find(({ status }) => status === "completed");
  if (!complete) return new Map();
  const before = agentsByPhase(complete);
  const certain = phases.filter(({ dependsOnAnswers }) => !dependsOnAnswers);
  const now = certain.reduce((sum, { agents }) => sum + agents.length, 0);
  const then = certain.reduce((sum, { phase }) => sum + (before.get(phase)?.length ?? 0), 0);
  return new Map(
    phases.flatMap(({ phase, agents, dependsOnAnswers }) => {
      const had = before.get(phase)?.length ?? 0;
      // One agent then and now is a summary, which does not grow with the job.
      const isSingle = had === 1 && agents.length === 1;
      return dependsOnAnswers && then > 0 && !isSingle ? [[phase, (had * now) / then]] : [];
    }),
  );
}

export function forecastOf(state: RunState, sizes: Map<string, AgentSize>, plan: Plan, env: Environment): CostForecast {
  const earlier = earlierRunsOf(plan.script.meta.name, env);
  const pastAgents = earlier.map(agentsByPhase);
  const phases = countPhases(state, sizes);
  const scaled = scaledCounts(phases, plan.from ? [] : earlier);
  const modelOf = (name = "") => env.allModels.exactly(name) ?? plan.defaults.model.model;
  const bases = new Set<"earlier_runs" | "prompt_sizes">();

  function costOf({ phase, agents }: CountedPhase, isEconomy = false): CostRange {
    const past = pastAgents.flatMap((byPhase) => byPhase.get(phase) ?? []);
    const each = [...Map.groupBy(agents, ({ model }) => model)].flatMap(([name, calls]) => {
      const model = modelOf(name);
      const learnt = learntCostOf(past, model);
      bases.add(learnt ? "earlier_runs" : "prompt_sizes");
      const ranges = calls.map(({ callId }) => learnt ?? assumedCostOf(sizes.get(callId) as AgentSize, model));
      const discount = isEconomy ? discountOf(model) : {};
      if (!("tier" in discount)) return ranges;
      // Agents that would cost more in batches go live.
      const most = discount.tier === "flex" ? TIER_PRICE : 1;
      return ranges.map(({ low, high }) => ({ low: low * TIER_PRICE, high: high * most }));
    });
    const { low, high } = totalOf(each);
    const likely = scaled.get(phase) ?? agents.length;
    if (agents.length === 0) return totalOf([{ low: 0, high: likely * (learntCostOf(past, undefined)?.high ?? 0) }]);
    const share = likely / agents.length;
    return totalOf([{ low: low * Math.min(1, share), high: high * Math.max(1, share) }]);
  }

  const byPhase = phases.map((counted) => ({ ...counted, agents: counted.agents.length, costUsd: costOf(counted) }));
  const names = new Set(phases.flatMap(({ agents }) => agents.map(({ model }) => model ?? "")));
  const unpriced = [...names].filter((name) => isStandIn(modelOf(name)));
  const free = [...names].filter((name) => modelOf(name).cost.input + modelOf(name).cost.output === 0);
  const assumptions = [
    bases.has("earlier_runs") &&
      `An agent is taken to cost about what those of its phase did in ${count(earlier.length, "earlier run")}.`,
    scaled.size > 0 && "Where a count depends on answers, the range also covers its share in the last complete run.",
    bases.has("prompt_sizes") && (bases.size > 1 ? `Where no run tells: ${PROMPT_ASSUMPTION}` : PROMPT_ASSUMPTION),
    unpriced.length > 0 &&
      `${someOf(unpriced)} is taken to cost $${STAND_IN_PRICE.input} for a million tokens in, and $${STAND_IN_PRICE.output} out.`,
    free.length > 0 && `pi has no price for ${someOf(free)}.`,
    plan.limits.budget.outputTokens !== undefined &&
      `Each agent took ${count(ASSUMED.outputTokens.high, "token")} of the output budget.`,
    plan.inherited.some(({ change }) => change) && "Calls that saw a writer's change are counted, but may be replayed.",
    state.status !== "completed" && "The script did not complete, so a real run may have more agents.",
  ];
  return {
    agents: sizes.size,
    byPhase,
    costUsd: totalOf(byPhase.map(({ costUsd }) => costUsd)),
    ...(plan.economy && { economyUsd: totalOf(phases.map((counted) => costOf(counted, true))) }),
    basis: bases.size > 1 ? "both" : ([...bases][0] ?? "prompt_sizes"),
    assumptions: assumptions.filter((sentence) => typeof sentence === "string"),
  };
}
