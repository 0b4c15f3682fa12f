import { once } from "node:events";
import { type Failure, failureOf, WorkflowError } from "../../common/errors.ts";
import type { Script } from "../../script/parse.ts";
import type { Calls } from "../call/calls.ts";
import type { OpenCalls } from "../call/open-calls.ts";
import type { Environment } from "../environment.ts";
import type { ChildApproval } from "../launch/approval.ts";
import { type RunFiles, recordChild } from "../launch/create.ts";
import { type Plan, preflightChild } from "../launch/plan.ts";
import type { Waits } from "../wait/waits.ts";
import { childTargetOf, loadChild } from "./children.ts";

interface ChildScriptsParts {
  plan: Plan;
  env: Environment;
  files: RunFiles;
  calls: Calls;
  openCalls: OpenCalls;
  waits: Waits;
  approve: ChildApproval;
}

/** The children of one run: those that were approved with it, and those that it asks for on the way. */
export class ChildScripts {
  readonly #parts: ChildScriptsParts;
  /** By key: the script, or why it was refused, so that a person is asked once. */
  readonly #known: Map<string, Script | Failure>;

  constructor(parts: ChildScriptsParts) {
    this.#parts = parts;
    this.#known = new Map(parts.plan.children);
  }

  /** The script that workflow() was given, once it may run. Throws otherwise. */
  async find(given: unknown, ending: AbortSignal): Promise<Script> {
    const { plan, env, files, approve, openCalls, waits } = this.#parts;
    const target = childTargetOf(given);
    let child = this.#known.get(target.key);
    if (!child) {
      const script = loadChild(target, plan.script, env);
      preflightChild(script, plan.defaults, env);
      // A dialog that nobody answers must not hold up the run's end.
      const ended = once(ending, "abort").then((): Failure => ({ kind: "cancelled", message: "The run ended first." }));
      const asker = {
        signal: ending,
        onAsking: () => waits.setObstacle(this, { reason: `the child workflow ${script.meta.name} needs approval` }),
        askAnywhere: () => this.#askAbout(script),
      };
      child = await openCalls.whileScriptIsHeld(() =>
        Promise.race([approve(script, asker).then(() => script, failureOf), ended]),
      );
      waits.setObstacle(this, undefined);
      this.#known.set(target.key, child);
      for (const warning of script.warnings ?? []) files.recorder.warn(warning);
      if (child === script) await recordChild(files, target.key, script);
    }
    if ("kind" in child) throw new WorkflowError(child.kind, child.message);
    return child;
  }

  /** It names a copy to read, as the file may change before the person answers. */
  async #askAbout({ meta, path, source }: Script): Promise<boolean> {
    const { files, calls } = this.#parts;
    const copy = files.folder.valuePath(await files.folder.putText(source));
    const question =
      `Run the child workflow ${meta.name} (${path})? The launch's approval did not cover it. ` +
      `Its agents get the authority that this run has. The script that would run: ${copy}`;
    return (await calls.confirm(`Run the child workflow ${meta.name}?`, question)) === true;
  }
}
