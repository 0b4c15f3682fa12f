import { count, duration } from "../../common/text.ts";
import { MAX_AGENTS, MAX_DURATION_MS, type Settings, WITHOUT_A_CAP } from "../../library/settings.ts";
import type { Meta, RetryPolicy } from "../../script/meta.ts";
import type { BudgetInForce } from "../../store/events.ts";
import type { Caps, RunRecord } from "../../store/record.ts";

export const DEFAULT_RETRY: RetryPolicy = { maxAttempts: 3, baseDelayMs: 500, maxDelayMs: 30_000, jitter: 0.2 };
export const DEFAULT_NESTING_DEPTH = 16;
const MIN_ITEM_LIMIT = 4096;

/** Where nobody watches, as in CI, a job that hangs for hours is worse than one that fails. */
const DEFAULT_WAIT_MINUTES = { attended: 12 * 60, unattended: 10 };

const CAUTION_AGENTS = 25;
const CAUTION_TOKENS = 1_500_000;

export interface RunLimits {
  concurrency: number;
  maxAgents: number;
  timeoutMs: number;
  /** For a provider that serves nobody. */
  waitMs: number;
  budget: BudgetInForce;
}

/** The run holds limits on agents and on time by itself. These it holds through permits. */
export const hasCap = (limits: object = {}): boolean =>
  Object.entries(limits).some(
    ([name, limit]) => limit !== undefined && ["outputTokens", "maxTokens", "maxCostUsd", "maxTurns"].includes(name),
  );

/** The lowest of the limits that are set. */
export function lowest(first: number, ...others: (number | undefined)[]): number;
export function lowest(...limits: (number | undefined)[]): number | undefined;
export function lowest(...limits: (number | undefined)[]): number | undefined {
  const set = limits.filter((limit) => limit !== undefined);
  return set.length > 0 ? Math.min(...set) : undefined;
}

/**
 * A launcher's new caps take the place of the stored ones of their kind. A person's cap stays theirs through any number
 * of resumes: a model's lower one lies beneath it, and a model's higher one, which needs their approval, moves it.
 */
export function mergeCaps(
  stored: RunRecord["caps"] | undefined,
  by: "person" | "model",
  caps: Caps,
): RunRecord["caps"] {
  const [person, model] = [{ ...stored?.person }, { ...stored?.model }];
  for (const [kind, value] of Object.entries(caps) as [keyof Caps, number | undefined][]) {
    if (value === undefined) continue;
    delete model[kind];
    const isPersons = by === "person" || value > (person[kind] ?? Number.POSITIVE_INFINITY);
    (isPersons ? person : model)[kind] = value;
  }
  return { person, model };
}

/** A sentence for each of a person's caps that a model asks to raise. */
export function liftsOf(own: Caps = {}, asked: Caps): string[] {
  const units = { outputTokens: (cap: number) => count(cap, "output token"), maxCostUsd: (cap: number) => `$${cap}` };
  return (["outputTokens", "maxCostUsd"] as const).flatMap((kind) => {
    const [from = Number.POSITIVE_INFINITY, to = 0] = [own[kind], asked[kind]];
    return to > from ? `The model raises your cap from ${units[kind](from)} to ${units[kind](to)}.` : [];
  });
}

/** A person's cap on dollars or tokens is what bounds a large job, so under one only the limits that they set hold. */
function settingsUnder(caps: Caps, { maxAgents, timeoutMinutes }: Settings) {
  const isCapped = hasCap(caps);
  const minutes = timeoutMinutes ?? (isCapped ? undefined : WITHOUT_A_CAP.timeoutMinutes);
  return {
    maxAgents: maxAgents ?? (isCapped ? MAX_AGENTS : WITHOUT_A_CAP.maxAgents),
    timeoutMs: minutes === undefined ? MAX_DURATION_MS : minutes * 60_000,
  };
}

/** A script only lowers the settings. A person's flag replaces the script's limit; a model's only lowers it. */
export function limitsOf(
  { pi }: Meta,
  { settings, isAttended }: { settings: Settings; isAttended: boolean },
  { person, model }: RunRecord["caps"],
): RunLimits {
  const waitMinutes = settings.providerWaitMinutes ?? DEFAULT_WAIT_MINUTES[isAttended ? "attended" : "unattended"];
  const run = pi.budgets?.run ?? {};
  const set = settingsUnder(person, settings);
  return {
    concurrency: person.concurrency ?? lowest(settings.maxConcurrent, pi.maxConcurrency),
    maxAgents: person.maxAgents ?? lowest(set.maxAgents, pi.maxAgents, run.maxAgents),
    timeoutMs: person.timeoutMs ?? lowest(set.timeoutMs, pi.timeoutMs, run.maxTimeMs),
    waitMs: person.waitMs ?? waitMinutes * 60_000,
    budget: {
      outputTokens: lowest(person.outputTokens, model.outputTokens),
      maxTokens: lowest(person.maxTokens ?? run.maxTokens, model.maxTokens),
      maxCostUsd: lowest(person.maxCostUsd ?? run.maxCostUsd, model.maxCostUsd),
    },
  };
}

/**
 * How long a combinator's list may be. A job that reuses gets further with each launch, so its list may be longer than
 * one launch can do. To split it would make a sample take the first part for the whole.
 */
export const maxItemsOf = ({ pi }: Meta, { maxAgents }: RunLimits, settings: Settings): number =>
  pi.reuse ? MAX_AGENTS : Math.max(MIN_ITEM_LIMIT, maxAgents, settings.maxAgents ?? 0);

/** A script that asks for three hours would otherwise be stopped after one without a word beforehand. */
export function loweredLimitWarnings({ pi }: Meta, limits: RunLimits, { person }: RunRecord["caps"]): string[] {
  const warnings: string[] = [];
  const time = lowest(pi.timeoutMs, pi.budgets?.run?.maxTimeMs) ?? 0;
  if (time > limits.timeoutMs && person.timeoutMs === undefined)
    warnings.push(
      `The script asks for ${duration(time)}, but the setting timeoutMinutes allows ${duration(limits.timeoutMs)}. ` +
        `To give it its time, pass --timeout ${Math.ceil(time / 60_000)}m.`,
    );
  const agents = Math.min(lowest(pi.maxAgents, pi.budgets?.run?.maxAgents) ?? 0, MAX_AGENTS);
  if (agents > limits.maxAgents && person.maxAgents === undefined)
    warnings.push(
      `The script asks for ${count(agents, "agent")}, but the setting maxAgents allows ${limits.maxAgents.toLocaleString("en-US")}. ` +
        `To give it its agents, pass --max-agents ${agents}.`,
    );
  return warnings;
}

/** What is large enough to be pointed out before approval. */
export function cautionsOf(
  { pi }: Meta,
  { budget, concurrency, maxAgents }: RunLimits,
  caps: RunRecord["caps"],
): string[] {
  const wide = caps.person.concurrency ?? (pi.maxConcurrency && concurrency) ?? 0;
  const agents = Math.max(lowest(pi.maxAgents, pi.budgets?.run?.maxAgents) ? maxAgents : 0, wide);
  const tokens = Math.max(budget.maxTokens ?? 0, budget.outputTokens ?? 0);
  return [
    ...(agents > CAUTION_AGENTS ? [`Large run: it may start up to ${agents.toLocaleString("en-US")} agents.`] : []),
    ...(tokens > CAUTION_TOKENS ? [`Large run: it may use up to ${tokens.toLocaleString("en-US")} tokens.`] : []),
  ];
}
