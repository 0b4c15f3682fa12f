// An approved launch as JSON, for the process that will own the run. That one reads no approved file again.
import { type Ceiling, PERMISSIONS } from "../../../policy/ceiling.ts";
import type { AgentTypes } from "../../agents/agent-types.ts";
import { modelName } from "../../agents/models.ts";
import { WorkflowError } from "../../common/errors.ts";
import { parseScript, type Script } from "../../script/parse.ts";
import type { RunView } from "../../store/outcome.ts";
import { launchNumberOf } from "../../store/state.ts";
import { openRun } from "../../store/stored-run.ts";
import type { Environment } from "../environment.ts";
import { limitsOf } from "./limits.ts";
import { type Continuation, pastOf } from "./past.ts";
import type { Plan } from "./plan.ts";

type Source = Pick<Script, "source" | "path">;

/** What the new process takes from the launching one, in place of what it would find itself. */
export interface CarriedEnvironment
  extends Pick<Environment, "project" | "sessionId" | "settings" | "contextFiles" | "model"> {
  ceiling: Omit<Ceiling, "whyNot"> & { reasons: Record<string, string> };
  installedTools: [name: string, path: string][];
  agentTypes: AgentTypes["loaded"];
  /** Those that a script may name. */
  models: string[];
  usesContextFiles: boolean;
}

export interface Handover {
  plan: Omit<Plan, "script" | "children" | "from" | "inherited">;
  script: Source;
  children: [key: string, Source][];
  from: (Omit<Continuation, "run"> & { dir: string }) | undefined;
  environment: CarriedEnvironment;
  /** Whether a child that the approval did not cover may run without remembered consent. */
  mayRunUnasked: boolean;
}

/** A process that is ready to own a run. */
export interface NewOwner {
  /** Gives the run's id once it is going. Throws its refusal. */
  take(handover: Handover): Promise<string>;
  /** Ends the process, unless it has taken a run. */
  dismiss(): void;
}

export async function newOwnerFor(spawnOwner: (() => Promise<NewOwner>) | undefined): Promise<NewOwner> {
  if (!spawnOwner) throw new WorkflowError("usage", "A run cannot be detached from here.");
  return spawnOwner();
}

const REFUSABLE = [...PERMISSIONS, "allowInPlace"] as const;

export const ceilingOf = ({ reasons, ...ceiling }: CarriedEnvironment["ceiling"]): Ceiling => ({
  ...ceiling,
  whyNot: (what) => reasons[what] as string,
});

/** A function, a Map or a Set that is added to a plan would be lost on the way. This makes it a type error. */
type Json<Value> = Value extends ReadonlyMap<unknown, unknown> | ReadonlySet<unknown> | CallableFunction
  ? never
  : Value extends string | number | boolean | null | undefined
    ? Value
    : Value extends object
      ? { [Key in keyof Value]: Json<Value[Key]> }
      : Value;

const sourceOf = ({ source, path }: Script): Source => ({ source, path });
const scriptOf = ({ source, path }: Source): Script => parseScript(source, path);

export function handoverOf(
  { script, children, from, inherited, ...plan }: Plan,
  env: Environment,
  mayRunUnasked: boolean,
): Json<Handover> {
  const { whyNot, ...ceiling } = env.ceiling;
  const stored = ({ run, ...how }: Continuation) => ({ ...how, dir: run.folder.dir });
  return {
    plan,
    script: sourceOf(script),
    children: [...children].map(([key, child]) => [key, sourceOf(child)]),
    from: from && stored(from),
    environment: {
      project: env.project,
      sessionId: env.sessionId,
      settings: env.settings,
      ceiling: { ...ceiling, reasons: Object.fromEntries(REFUSABLE.map((what) => [what, whyNot(what)])) },
      contextFiles: env.contextFiles,
      usesContextFiles: env.contextFilesBelow !== undefined,
      model: env.model,
      installedTools: [...env.installedTools],
      agentTypes: env.agentTypes.loaded,
      models: env.models.names,
    },
    mayRunUnasked,
  };
}

/** A live run moves to a process of its own by a launch that nobody needs to approve: nothing about it changes. */
export function moveOf({ folder, state }: RunView, plan: Plan, env: Environment, runsUnasked: boolean): Json<Handover> {
  const { waitMs } = limitsOf(plan.script.meta, { ...env, isAttended: true }, plan.caps);
  const again = { ...plan, keepsId: true, limits: { ...plan.limits, waitMs } };
  const launch = launchNumberOf(state);
  return {
    ...handoverOf(again, env, runsUnasked && !env.isAttended),
    from: { dir: folder.dir, kind: "resume", isMove: true, takesOver: true, launch, successors: [] },
  };
}

/** A provider that a command has registered or redirected exists only in the pi where that was typed. */
function requireModels({ plan }: Handover, { allModels }: Environment): void {
  const { model } = plan.defaults.model;
  const isRedirected = allModels.exactly(modelName(model))?.baseUrl !== model.baseUrl;
  const missing = plan.models.find((name) => !allModels.exactly(name)) ?? (isRedirected && modelName(model));
  if (!missing) return;
  throw new WorkflowError(
    "auth",
    `A new pi does not have the model ${missing} as this one has it, so the run cannot be detached. ` +
      "Its provider must be set up when pi starts.",
  );
}

export async function planOf(handover: Handover, env: Environment): Promise<Plan> {
  const { plan, script, children } = handover;
  const reopened = ({ dir, ...how }: NonNullable<Handover["from"]>) => ({ ...how, run: openRun(dir) });
  requireModels(handover, env);
  const from = handover.from && reopened(handover.from);
  return {
    ...plan,
    script: scriptOf(script),
    children: new Map(children.map(([key, child]) => [key, scriptOf(child)])),
    from,
    inherited: from ? (await pastOf(from, env)).calls : [],
  };
}
