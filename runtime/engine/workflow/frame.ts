import { childGrantOf } from "../../../policy/grant.ts";
import type { WorkflowSetup } from "../../sandbox/protocol.ts";
import type { Script } from "../../script/parse.ts";
import { Allowance } from "../budget/allowance.ts";
import type { CallDefaults, CallSpec } from "../call/call-spec.ts";
import type { RetryRules } from "../call/retry.ts";
import type { OwnLimits } from "../call/system-prompt.ts";
import type { RunContext } from "../context.ts";
import { DEFAULT_NESTING_DEPTH, DEFAULT_RETRY, lowest } from "../launch/limits.ts";
import { type Lane, Scheduler } from "../traffic/scheduler.ts";

const TURNS_UNDER_A_TOKEN_LIMIT = 8;

/** One script of a run, the launched one or a child, with the limits that its calls fall under. A child only narrows. */
export class Frame {
  readonly script: Script;
  readonly setup: WorkflowSetup;
  readonly retry: RetryRules;
  /** A call needs a slot in each, in this order. */
  readonly lanes: Lane[];
  readonly #context: RunContext;
  readonly #defaults: CallDefaults;
  readonly #allowances: Allowance[];
  readonly #agentLimits: OwnLimits;
  readonly #phases = new Map<string, Allowance>();

  constructor(
    context: RunContext,
    script: Script,
    args: unknown,
    caller?: { frame: Frame; phase: string | undefined },
  ) {
    const { pi, name } = script.meta;
    const { limits, defaults } = context.plan;
    const parent = caller?.frame;
    this.script = script;
    this.#context = context;

    const concurrency = parent ? lowest(limits.concurrency, pi.maxConcurrency) : limits.concurrency;
    this.lanes =
      concurrency < limits.concurrency ? [new Scheduler().openLane(concurrency), context.lane] : [context.lane];
    this.setup = {
      args,
      maxDepth: lowest(pi.maxNestingDepth ?? parent?.setup.maxDepth ?? DEFAULT_NESTING_DEPTH, parent?.setup.maxDepth),
      failFastWidth: pi.onFailure === "throw" ? concurrency : null,
    };
    const retry = { ...(parent?.retry ?? DEFAULT_RETRY), ...pi.retry };
    this.retry = {
      ...retry,
      maxAttempts: lowest(retry.maxAttempts, parent?.retry.maxAttempts),
      countsEveryFailure: pi.retry?.maxAttempts !== undefined || parent?.retry.countsEveryFailure === true,
    };
    const inherited = parent ? parent.#agentLimits : undefined;
    this.#agentLimits = {
      maxTokens: lowest(pi.budgets?.agent?.maxTokens, inherited?.maxTokens),
      maxTurns: lowest(pi.budgets?.agent?.maxTurns, inherited?.maxTurns),
    };

    if (caller) {
      const run = pi.budgets?.run;
      const budget = {
        ...run,
        maxAgents: lowest(run?.maxAgents, pi.maxAgents),
        maxTimeMs: lowest(run?.maxTimeMs, pi.timeoutMs),
      };
      this.#allowances = [
        ...caller.frame.allowancesOf(caller.phase),
        new Allowance(`the child ${name}`, budget, context.clock),
      ];
      this.#defaults = { ...caller.frame.defaultsOf(caller.phase), grant: childGrantOf(defaults.grant, script.meta) };
    } else {
      this.#allowances = [new Allowance("the run", { ...limits.budget, maxAgents: limits.maxAgents }, context.clock)];
      this.#defaults = defaults;
    }
  }

  allowancesOf(phase: string | undefined): Allowance[] {
    const budget = this.script.meta.pi.budgets?.phase;
    if (phase === undefined || !budget) return this.#allowances;
    const allowance = this.#phases.get(phase) ?? new Allowance(`the phase "${phase}"`, budget, this.#context.clock);
    this.#phases.set(phase, allowance);
    return [...this.#allowances, allowance];
  }

  defaultsOf(phase: string | undefined): CallDefaults {
    const model = this.script.meta.phases.find(({ title }) => title === phase)?.model;
    if (!model || model.toLowerCase() === "inherit") return this.#defaults;
    return { ...this.#defaults, model: this.#context.env.models.choose(model) };
  }

  ownLimitsOf({ limits }: CallSpec): OwnLimits {
    const maxTokens = lowest(limits.maxTokens, this.#agentLimits.maxTokens);
    const maxTurns = lowest(limits.maxTurns, this.#agentLimits.maxTurns);
    return { maxTokens, maxTurns: maxTurns ?? (maxTokens === undefined ? undefined : TURNS_UNDER_A_TOKEN_LIMIT) };
  }
}
