// What a person is told before a run spends anything.

import { cost, count, duration, headline, someOf } from "../common/text.ts";
import type { Approval } from "../engine/front-end.ts";
import { resolvesConflicts } from "../engine/launch/past.ts";
import { choiceName, storedFormOf } from "../engine/launch/phase-models.ts";
import type { Plan } from "../engine/launch/plan.ts";
import { forecastReplays } from "../engine/launch/replay-forecast.ts";
import { MAX_AGENTS, MAX_DURATION_MS } from "../library/settings.ts";
import type { Budget } from "../script/meta.ts";
import type { Script } from "../script/parse.ts";
import type { Outcome } from "../store/outcome.ts";
import { billOf } from "../store/outcome.ts";
import { describeForecast } from "./forecast-text.ts";
import { dollars, joinFacts, printableLine } from "./text.ts";

/** A fact with no label goes on from the one before it. */
export type Fact = [label: string, text: string];

export interface ApprovalDialog {
  title: string;
  facts: Fact[];
  scripts: Script[];
  canAdjust: boolean;
  toolSwitch?: Plan["toolSwitch"];
  /** Nobody expects it, so keys that were meant for the editor must not answer it. */
  isMidRun?: boolean;
}

export type Decision = Approval | "adjust" | "switch_tools" | "forecast";
export type ApprovalChoice = [label: string, choice: Decision | "view"];

export const CHOICES: ApprovalChoice[] = [
  ["Run once", "once"],
  ["Always for this exact script", "always"],
  ["View script", "view"],
  ["Change tools or budget", "adjust"],
  ["Cancel", "cancel"],
];

function describeBudget({
  outputTokens,
  maxTokens,
  maxCostUsd,
  maxTimeMs,
  maxAgents,
  maxTurns,
}: Budget & { outputTokens?: number; maxTurns?: number }) {
  return [
    maxCostUsd && dollars(maxCostUsd),
    outputTokens && count(outputTokens, "output token"),
    maxTokens && count(maxTokens, "token"),
    maxTurns && count(maxTurns, "turn"),
    maxAgents && count(maxAgents, "agent"),
    maxTimeMs && duration(maxTimeMs),
  ]
    .filter(Boolean)
    .join(", ");
}

function describeLimits({ concurrency, maxAgents, timeoutMs }: Plan["limits"]): string {
  const agents = maxAgents < MAX_AGENTS ? count(maxAgents, "agent") : "any number of agents";
  return `${concurrency} at once, ${agents}, ${timeoutMs < MAX_DURATION_MS ? duration(timeoutMs) : "no time limit"}`;
}

function describePast(plan: Plan): Fact[] {
  const { from, inherited, kept } = plan;
  if (!from) return [];
  const { calls, doubt } = forecastReplays(plan, from);
  const share = `${calls} of its ${count(inherited.length, "call")} can be replayed`;
  const text = `${from.run.record.runId}: ${doubt ? `up to ${share}; ${doubt}` : share}`;
  const counted = plan.limits.budget.maxCostUsd === undefined ? "" : ", which counts against its cap";
  const keptModels = [...new Set(kept.map(({ model }) => model))].join(", ");
  return [
    [from.kind === "rerun" ? "Reruns" : "Resumes", text],
    [
      "",
      plan.keepsId
        ? `It has cost ${cost(billOf(from.run.state))} so far${counted}`
        : "As a new run, with a bill of its own",
    ],
    ...(from.followUps ?? []).map(
      ({ call, text }, nth): Fact => [nth === 0 ? "Follow-up" : "", `${call}: ${headline(text, 200)}`],
    ),
    ["", resolvesConflicts(from) ? "Each conflict goes back to its agent" : ""],
    ["", keptModels && `What was finished on ${keptModels} is kept`],
  ];
}

export function describeChild({ path, meta }: Script): Fact[] {
  return [
    ["Script", path],
    ["Does", headline(meta.description, 300)],
    ["Phases", headline(meta.phases.map(({ title }) => title).join(" → "), 300)],
  ];
}

export function describeDryRun(outcome: Outcome | undefined): Fact[] {
  if (!outcome?.forecast) return [];
  const problem = outcome.error ?? outcome.failures[0];
  return [
    ...describeForecast(outcome.forecast).map((line, index): Fact => [index === 0 ? "Forecast" : "", line]),
    ["Warning", problem ? `In the dry run: ${headline(problem.message, 300)}` : ""],
  ];
}

export function describePlan(plan: Plan, project: string): Fact[] {
  const { script, args, limits } = plan;
  const { phase, agent } = script.meta.pi.budgets ?? {};
  const budgets = [
    describeBudget(limits.budget) || "no cap",
    phase && `each phase ${describeBudget(phase)}`,
    agent && `each agent ${describeBudget(agent)}`,
  ];
  const facts: Fact[] = [
    ...describeChild(script),
    ["Args", args === undefined ? "" : headline(JSON.stringify(args), 300)],
    ...describePast(plan),
    ["Project", plan.from ? project : ""],
    ["Children", someOf([...plan.children.values()].map(({ path }) => path))],
    [
      "Agents",
      someOf(
        plan.agentTypes.map(({ name }) => name),
        10,
      ),
    ],
    ["Skills", someOf(plan.skills.map(({ path }) => path))],
    ["Model", plan.models.join(", ")],
    [
      "",
      storedFormOf(plan.defaults.phaseModels)
        ?.map(({ phase, model }) => `${phase}: ${model}`)
        .join(", ") ?? "",
    ],
    ["", plan.defaults.escalateTo ? `A call that fails escalates to ${choiceName(plan.defaults.escalateTo)}` : ""],
    ["Sample", plan.sample?.isAgreed === false ? `${count(plan.sample.size, "item")}, and then it asks` : ""],
    ...plan.economyTerms.map((line, index): Fact => [index === 0 ? "Economy" : "", line]),
    ...plan.authority.map((line, index): Fact => [index === 0 ? "Authority" : "", line]),
    ["Limits", describeLimits(limits)],
    ["Budget", joinFacts(budgets)],
    ...[...plan.cautions, ...plan.warnings].map((warning): Fact => ["Warning", warning]),
  ];
  return facts;
}

/** Each fact stays on its own line, so that no text in a script can pose as another. */
export const factLines = (facts: Fact[]): string[] =>
  facts.filter(([, text]) => text).map(([label, text]) => `${(label && `${label}:`).padEnd(11)}${printableLine(text)}`);
