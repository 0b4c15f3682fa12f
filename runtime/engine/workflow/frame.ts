import { scriptGrantOf } from "../../../policy/grant.ts";
import type { ModelCatalog } from "../../agents/models.ts";
import type { WorkflowSetup } from "../../sandbox/protocol.ts";
import type { Script } from "../../script/parse.ts";
import { stepsBeforeLastFanOut } from "../../script/steps.ts";
import { Allowance } from "../budget/allowance.ts";
import { THE_RUN } from "../budget/pricing.ts";
import type { CallDefaults, CallSpec } from "../call/call-spec.ts";
import { Names } from "../call/forks.ts";
import type { RetryRules } from "../call/retry.ts";
import type { AgentLimits } from "../call/system-prompt.ts";
import { DEFAULT_NESTING_DEPTH, DEFAULT_RETRY, lowest, type RunLimits } from "../launch/limits.ts";
import { declaresNothing } from "../launch/undeclared.ts";
import { type Lane, Scheduler } from "../wait/scheduler.ts";
import type { Stopwatch } from "../wait/stopwatch.ts";

const TURNS_UNDER_A_TOKEN_LIMIT = 8;

/** What every frame of a run falls under. */
interface RunBounds {
  limits: RunLimits;
  defaults: CallDefaults;
  models: ModelCatalog;
  lane: Lane;
  stopwatch: Stopwatch;
}

/** One script of a run, the launched one or a child, with the limits that its calls fall under. A child only narrows. */
export class Frame {
  readonly script: Script;
  readonly setup: WorkflowSetup;
  readonly retry: RetryRules;
  readonly resolvesConflicts: boolean;
  /** For a script that declares no phases, in their place. */
  readonly stepsBeforeLastFanOut: number;
  /** A call needs a slot in each, in this order. */
  readonly lanes: Lane[];
  readonly names = new Names();
  readonly #run: RunBounds;
  readonly #defaults: CallDefaults;
  readonly #allowances: Allowance[];
  readonly #agentLimits: AgentLimits;
  readonly #phases = new Map<string, Allowance>();

  constructor(run: RunBounds, script: Script, args: unknown, caller?: { frame: Frame; phase: string | undefined }) {
    const { pi, name } = script.meta;
    const { limits, defaults } = run;
    const parent = caller?.frame;
    this.script = script;
    this.#run = run;
    this.stepsBeforeLastFanOut = parent || script.meta.phases.length > 0 ? 0 : stepsBeforeLastFanOut(script.tree);
    this.resolvesConflicts = pi.onConflict ? pi.onConflict === "resolve" : parent?.resolvesConflicts === true;

    const concurrency = parent ? lowest(limits.concurrency, pi.maxConcurrency) : limits.concurrency;
    this.lanes = concurrency < limits.concurrency ? [new Scheduler().openLane(concurrency), run.lane] : [run.lane];
    this.setup = {
      args,
      freezesArgs: !declaresNothing(script),
      maxDepth: lowest(pi.maxNestingDepth ?? parent?.setup.maxDepth ?? DEFAULT_NESTING_DEPTH, parent?.setup.maxDepth),
      failFastWidth: pi.onFailure === "throw" ? concurrency : null,
    };
    const retry = { ...(parent?.retry ?? DEFAULT_RETRY), ...pi.retry };
    this.retry = {
      ...retry,
      maxAttempts: lowest(retry.maxAttempts, parent?.retry.maxAttempts),
      waitMs: limits.waitMs,
      countsEveryFailure: pi.retry?.maxAttempts !== undefined || parent?.retry.countsEveryFailure === true,
    };
    const inherited = parent ? parent.#agentLimits : undefined;
    this.#agentLimits = {
      maxTokens: lowest(pi.budgets?.agent?.maxTokens, inherited?.maxTokens),
      maxTurns: lowest(pi.budgets?.agent?.maxTurns, inherited?.maxTurns),
    };

    if (caller) {
      const own = pi.budgets?.run;
      const budget = {
        ...own,
        maxAgents: lowest(own?.maxAgents, pi.maxAgents),
        maxTimeMs: lowest(own?.maxTimeMs, pi.timeoutMs),
      };
      this.#allowances = [
        ...caller.frame.allowancesOf(caller.phase),
        new Allowance(`the child ${name}`, budget, run.stopwatch),
      ];
      this.#defaults = { ...caller.frame.defaultsOf(caller.phase), grant: scriptGrantOf(defaults.grant, script.meta) };
    } else {
      this.#allowances = [new Allowance(THE_RUN, { ...limits.budget, maxAgents: limits.maxAgents }, run.stopwatch)];
      this.#defaults = { ...defaults, grant: scriptGrantOf(defaults.grant, script.meta) };
    }
  }

  get timeoutMs(): number {
    return this.#run.limits.timeoutMs;
  }

  /** The frame of a child that this script starts in `phase`. */
  child(script: Script, args: unknown, phase: string | undefined): Frame {
    return new Frame(this.#run, script, args, { frame: this, phase });
  }

  allowancesOf(phase: string | undefined): Allowance[] {
    const budget = this.script.meta.pi.budgets?.phase;
    if (phase === undefined || !budget) return this.#allowances;
    const allowance = this.#phases.get(phase) ?? new Allowance(`the phase "${phase}"`, budget, this.#run.stopwatch);
    this.#phases.set(phase, allowance);
    return [...this.#allowances, allowance];
  }

  defaultsOf(phase: string | undefined): CallDefaults {
    const chosen = this.#defaults.phaseModels?.find((each) => each.phase === phase?.toLowerCase());
    if (chosen) return { ...this.#defaults, chosenModel: chosen };
    const model = this.script.meta.phases.find(({ title }) => title === phase)?.model;
    if (!model || model.toLowerCase() === "inherit") return this.#defaults;
    return { ...this.#defaults, model: this.#run.models.choose(model) };
  }

  agentLimitsOf({ limits }: CallSpec): AgentLimits {
    const maxTokens = lowest(limits.maxTokens, this.#agentLimits.maxTokens);
    const maxTurns = lowest(limits.maxTurns, this.#agentLimits.maxTurns);
    return { maxTokens, maxTurns: maxTurns ?? (maxTokens === undefined ? undefined : TURNS_UNDER_A_TOKEN_LIMIT) };
  }
}
