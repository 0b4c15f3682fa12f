import { once } from "node:events";
import { type Failure, failureOf, WorkflowError } from "../../common/errors.ts";
import type { Script } from "../../script/parse.ts";
import type { Environment } from "../environment.ts";
import type { ChildApproval } from "../launch/approval.ts";
import { type RunFiles, recordChild } from "../launch/create.ts";
import { type Plan, preflightChild } from "../launch/plan.ts";
import { childTargetOf, loadChild } from "./children.ts";

/** Holds the run for a reason, or with none lets it go on. */
type Hold = (reason: string | undefined) => void;

/** The children of one run: those that were approved with it, and those that it asks for on the way. */
export class ChildScripts {
  readonly #plan: Plan;
  readonly #env: Environment;
  readonly #files: RunFiles;
  readonly #approve: ChildApproval;
  readonly #hold: Hold;
  /** By key: the script, or why it was refused, so that a person is asked once. */
  readonly #known: Map<string, Script | Failure>;

  constructor(plan: Plan, env: Environment, files: RunFiles, approve: ChildApproval, hold: Hold) {
    this.#plan = plan;
    this.#env = env;
    this.#files = files;
    this.#approve = approve;
    this.#hold = hold;
    this.#known = new Map(plan.children);
  }

  /** The script that workflow() was given, once it may run. Throws otherwise. */
  async find(given: unknown, ending: AbortSignal): Promise<Script> {
    const target = childTargetOf(given);
    let child = this.#known.get(target.key);
    if (!child) {
      const script = loadChild(target, this.#plan.script, this.#env);
      preflightChild(script, this.#plan.defaults, this.#env);
      // A dialog that nobody answers must not hold up the run's end.
      const ended = once(ending, "abort").then((): Failure => ({ kind: "cancelled", message: "The run ended first." }));
      const onAsking = () => this.#hold(`the child workflow ${script.meta.name} needs approval`);
      child = await Promise.race([this.#approve(script, ending, onAsking).then(() => script, failureOf), ended]);
      this.#hold(undefined);
      this.#known.set(target.key, child);
      for (const warning of script.warnings ?? []) this.#files.recorder.warn(warning);
      if (child === script) await recordChild(this.#files, target.key, script);
    }
    if ("kind" in child) throw new WorkflowError(child.kind, child.message);
    return child;
  }
}
