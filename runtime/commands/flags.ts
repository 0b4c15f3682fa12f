import { splitRules } from "../../policy/tool-rules.ts";
import { parseDuration } from "../common/duration.ts";
import { WorkflowError } from "../common/errors.ts";
import type { LaunchRequest } from "../engine/launch/plan.ts";
import { SEVERITIES, type Severity } from "../findings/finding.ts";
import { MAX_AGENTS, MAX_CONCURRENCY, MAX_DURATION_MS } from "../library/settings.ts";
import type { FlagSet, Flags } from "./line.ts";

export const ARGS_FLAG: FlagSet = { "args-file": "<path|->" };

/** Those that the approval dialog can change too. */
export const ADJUSTABLE_FLAGS: FlagSet = {
  budget: "<output tokens>",
  "max-cost": "<usd>",
  "max-tokens": "<n>",
  "max-agents": "<n>",
  concurrency: "<n>",
  timeout: "<duration>",
  wait: "<duration>",
  model: "<model>",
  "escalate-to": "<model>",
  economy: "[=<deadline>]",
  "phase-model": "<phase=model>…",
  tools: "<a,b|all>",
  "in-place": null,
  reuse: null,
  fresh: null,
  cache: "<folder>",
};

export const FAIL_ON_FLAG: FlagSet = { "fail-on": "<high|medium|low>" };

export const LAUNCH_FLAGS: FlagSet = {
  ...FAIL_ON_FLAG,
  ...ADJUSTABLE_FLAGS,
  json: null,
  sample: "<n>",
  detach: null,
  yes: null,
  "dry-run": null,
  answers: "<file>",
};

const SCALES: Record<string, number> = { "": 1, k: 1e3, m: 1e6 };

/** 20000, 20,000, 20_000 and 20k are the same. "1.500" is refused, as it may mean 1,500 or 1.5. */
function wholeNumber(flags: Flags, name: string, maximum = Number.MAX_SAFE_INTEGER): number | undefined {
  const typed = flags.get(name);
  if (typed === undefined) return undefined;
  const [, digits, scale = ""] =
    /^(\d+|\d{1,3}(?:[,_]\d{3})+|\d+\.\d+(?=[km]))([km])?$/.exec(typed.toLowerCase()) ?? [];
  const value = Math.round(Number(digits?.replace(/[,_]/g, "")) * (SCALES[scale] as number));
  if (value >= 1 && value <= maximum) return value;
  const range = maximum === Number.MAX_SAFE_INTEGER ? "above 0, such as 50000 or 50k" : `from 1 to ${maximum}`;
  throw new WorkflowError("usage", `--${name} must be a whole number ${range}, but is "${typed}".`);
}

function dollars(flags: Flags, name: string): number | undefined {
  const typed = flags.get(name);
  if (typed === undefined) return undefined;
  const value = Number(/^\$?(\d+\.?\d*|\.\d+)$/.exec(typed)?.[1]);
  if (value > 0 && Number.isFinite(value)) return value;
  throw new WorkflowError("usage", `--${name} must be dollars above 0, such as 2.50, but is "${typed}".`);
}

function milliseconds(flags: Flags, name: string, minimum: 0 | 1): number | undefined {
  const typed = flags.get(name);
  if (typed === undefined) return undefined;
  const value = typed.trim() === "0" ? 0 : parseDuration(typed);
  if (value !== undefined && value >= minimum && value <= MAX_DURATION_MS) return value;
  const range = `${minimum ? "above 0 and " : ""}of a year at most, with its unit`;
  throw new WorkflowError("usage", `--${name} must be a time ${range}, such as 90s, 10m or 1h30m, but is "${typed}".`);
}

/** Whoever names a cache means to use it. */
function reuseOf(flags: Flags): boolean | undefined {
  if (flags.has("reuse") && flags.has("fresh"))
    throw new WorkflowError("usage", "--reuse and --fresh say the opposite. Give one.");
  return flags.has("fresh") ? false : flags.has("reuse") || flags.has("cache") || undefined;
}

export function economyOf(flags: Flags): LaunchRequest["economy"] {
  if (!flags.has("economy")) return undefined;
  return { withinMs: flags.get("economy") ? milliseconds(flags, "economy", 0) : undefined };
}

export function failOnOf(flags: Flags): Severity | undefined {
  const typed = flags.get("fail-on");
  const severity = SEVERITIES.find((each) => each === typed?.toLowerCase());
  if (typed === undefined || severity) return severity;
  throw new WorkflowError("usage", `--fail-on must be high, medium or low, but is "${typed}".`);
}

type LaunchOptions = Pick<
  LaunchRequest,
  "caps" | "model" | "phaseModels" | "escalateTo" | "sample" | "economy" | "tools" | "inPlace" | "reuse" | "cache"
>;

export function launchOptionsOf(flags: Flags): LaunchOptions {
  const caps = {
    outputTokens: wholeNumber(flags, "budget"),
    maxTokens: wholeNumber(flags, "max-tokens"),
    maxCostUsd: dollars(flags, "max-cost"),
    maxAgents: wholeNumber(flags, "max-agents", MAX_AGENTS),
    concurrency: wholeNumber(flags, "concurrency", MAX_CONCURRENCY),
    timeoutMs: milliseconds(flags, "timeout", 1),
    waitMs: milliseconds(flags, "wait", 0),
  };
  const tools = flags.get("tools");
  return {
    caps: Object.fromEntries(Object.entries(caps).filter(([, value]) => value !== undefined)),
    model: flags.get("model"),
    phaseModels: flags.get("phase-model")?.split("\n"),
    escalateTo: flags.get("escalate-to"),
    sample: wholeNumber(flags, "sample"),
    economy: economyOf(flags),
    inPlace: flags.has("in-place") || undefined,
    reuse: reuseOf(flags),
    cache: flags.get("cache"),
    tools: tools === undefined ? undefined : [...new Set(splitRules(tools))],
  };
}
