// The one way to start a run, for every front end.

import { rm } from "node:fs/promises";
import { setImmediate as nextTurn } from "node:timers/promises";
import { Declined, failureOf, messageOf, WorkflowError } from "../common/errors.ts";
import { lazy } from "../common/lazy.ts";
import { loadSettings } from "../library/settings.ts";
import { Sandbox } from "../sandbox/sandbox.ts";
import type { Outcome } from "../store/outcome.ts";
import { serveCommands } from "./control/server.ts";
import type { Answers } from "./dry/given-answers.ts";
import { storeEnding } from "./ending.ts";
import type { Environment } from "./environment.ts";
import { requireCapabilities } from "./executor-factory.ts";
import type { FrontEnd } from "./front-end.ts";
import type { RunHandle } from "./handle.ts";
import { approveLaunch, childApprovalFor, mayRunUnasked } from "./launch/approval.ts";
import {
  type ContinuationRequest,
  environmentFor,
  findContinuation,
  goOnFrom,
  refuseDuplicate,
} from "./launch/continuation.ts";
import { createRunFiles } from "./launch/create.ts";
import { type Handover, handoverOf, newOwnerFor, planOf } from "./launch/detach.ts";
import { offeringWhatLacks } from "./launch/lacking.ts";
import { offerWhatIsMissing } from "./launch/missing.ts";
import { type LaunchRequest, type Plan, planLaunch } from "./launch/plan.ts";
import { withStandInModels } from "./launch/stand-in-models.ts";
import { takeSnapshot } from "./launch/workspace-plan.ts";
import { registerLiveRun, registerNotification } from "./live-runs.ts";
import { notifyOfEnd, notifyOfQuestions } from "./notify.ts";
import { open } from "./open.ts";
import { Run } from "./run.ts";
import type { RunParts } from "./stages.ts";

export interface StartRequest extends Omit<LaunchRequest, "from"> {
  from?: ContinuationRequest | undefined;
  /** The folder to run in, if it is not the front end's own. */
  project?: string | undefined;
  /** Remarks on how it was typed. */
  warnings?: string[];
  /** After approval the run moves to a process of its own. */
  detach?: boolean | undefined;
}

const loadDryRun = lazy(() => import("./dry/dry-run.ts"));

/** The members of `agent` start none. */
const MENTIONS_AGENTS = /\bagent\b(?!\.\w)/;

function refuseIfAborted(signal: AbortSignal | undefined): void {
  if (signal?.aborted) throw new Declined("The launch was cancelled. Nothing has run.");
}

/** The snapshot, the folder and the executor. If it throws, nothing is left of them. */
async function createParts(
  approved: Plan,
  env: Environment,
  frontEnd: FrontEnd,
  signal: AbortSignal | undefined,
): Promise<Pick<RunParts, "plan" | "files" | "base" | "workspace" | "executor">> {
  const { checkout, defaults, from } = approved;
  const { base, openWorkspace } = (checkout && (await takeSnapshot(checkout, defaults.grant, from, env))) ?? {};
  try {
    const openExecutor = await env.executorFactory.prepare(base);
    refuseIfAborted(signal);
    const { plan, files } = from
      ? await goOnFrom(from, approved, { env, frontEnd, base })
      : { plan: approved, files: await createRunFiles(approved, env, base) };
    try {
      const workspace = openWorkspace?.(files.folder, (fact) => files.recorder.commitOrThrow(fact));
      const asker = { workflow: plan.script.meta.name, env, frontEnd, baseTree: base?.fact.tree };
      const executor = openExecutor(workspace, files.folder, (inner) => offeringWhatLacks(inner, asker));
      return { plan, files, base, workspace, executor };
    } catch (error) {
      await storeEnding(files, { status: "failed", error: failureOf(error) }, undefined);
      throw error;
    }
  } catch (error) {
    if (base && !base.isStored) await rm(base.dir, { recursive: true, force: true });
    throw error;
  }
}

/** The run that a request goes on from, and the environment that it is planned in. */
async function situate(asked: StartRequest, frontEnd: FrontEnd) {
  if (!loadSettings(frontEnd.places).settings.enabled)
    throw new WorkflowError("policy_denied", 'Workflows are off: workflows.json has "enabled": false.');
  const from = asked.from && (await findContinuation(asked.from, frontEnd));
  const here = await (from
    ? environmentFor(from, frontEnd)
    : frontEnd.environmentIn(asked.project ?? frontEnd.places.project));
  here.warnings.push(...(asked.warnings ?? []));
  return { from, here };
}

/** From the request to the plan that was approved. */
async function approve(asked: StartRequest, frontEnd: FrontEnd, signal?: AbortSignal) {
  refuseIfAborted(signal);
  const { from, here } = await situate(asked, frontEnd);
  const request = { ...asked, from };
  const launching = asked.detach ? { ...here, isAttended: true } : here;
  await here.executorFactory.checkReady?.();
  requireCapabilities(here.executorFactory, { detaching: asked.detach });
  // The executor boots while the script is checked and the person decides. A replay may need none.
  if (!from && !asked.detach && MENTIONS_AGENTS.test(asked.script?.text ?? "")) here.executorFactory.warm();
  await nextTurn();

  const env = here.isAttended ? await offerWhatIsMissing(request, launching, frontEnd, signal) : launching;
  const proposed = await planLaunch(request, env);
  refuseDuplicate(proposed, env.agentDir);
  const runDry = async (shown: Plan) => (await loadDryRun()).runDry(shown, env, {}, signal);
  const plan = await approveLaunch(proposed, request, env, frontEnd, runDry, signal);
  // What a person would have been asked about does not become free because the run has left them.
  return { plan, env, runsUnasked: mayRunUnasked(request, frontEnd) && !(asked.detach && here.isAttended) };
}

type Approved = Awaited<ReturnType<typeof approve>>;

async function runHere(
  approving: () => Promise<Approved>,
  frontEnd: FrontEnd,
  signal?: AbortSignal,
): Promise<RunHandle> {
  // Its thread boots while this one checks the launch.
  const sandbox = new Sandbox();
  try {
    const { plan, env, runsUnasked } = await approving();
    const approveChild = childApprovalFor(plan, runsUnasked, env, frontEnd);
    const parts = {
      env,
      sandbox,
      approveChild,
      runsUnasked,
      ask: frontEnd.ask,
      spawnOwner: frontEnd.spawnOwner,
      ...(await createParts(plan, env, frontEnd, signal)),
    };
    const run = new Run(parts);
    registerLiveRun(run);
    serveCommands(run).catch((error) =>
      parts.files.recorder.warn(`No other process can control this run: ${messageOf(error)}`),
    );
    const { notify } = env.settings;
    if (notify) {
      const warn = (message: string) => (run.isLiveHere ? parts.files.recorder.warn(message) : frontEnd.warn(message));
      // Where nobody can be asked, the outcome has the questions.
      if (env.isAttended) registerNotification(notifyOfQuestions(notify, run, warn));
      registerNotification(notifyOfEnd(notify, run, frontEnd.warn));
    }
    const { from } = parts.plan;
    if (from?.isMove && from.run.state.status === "paused")
      await run.send({ type: "pause" }).catch((error) => parts.files.recorder.warn(messageOf(error)));
    run.begin();
    return run;
  } catch (error) {
    sandbox.stop();
    throw error;
  }
}

async function runDetached(
  { plan, env, runsUnasked }: Approved,
  frontEnd: FrontEnd,
  signal?: AbortSignal,
): Promise<RunHandle> {
  const owner = await newOwnerFor(frontEnd.spawnOwner);
  try {
    refuseIfAborted(signal);
    return open(await owner.take(handoverOf(plan, env, runsUnasked)), frontEnd.places);
  } finally {
    owner.dismiss();
  }
}

/** Throws the refusal, if there is one. Until it settles, nothing has been spent, and `signal` cancels the launch. */
export async function start(request: StartRequest, frontEnd: FrontEnd, signal?: AbortSignal): Promise<RunHandle> {
  if (request.detach) return runDetached(await approve(request, frontEnd, signal), frontEnd, signal);
  return runHere(() => approve(request, frontEnd, signal), frontEnd, signal);
}

/** For a person's command, which is all the approval that it needs. Throws the refusal. */
export async function dryRun(
  asked: StartRequest & { by: "person" },
  frontEnd: FrontEnd,
  answers?: Answers,
  signal?: AbortSignal,
): Promise<Outcome> {
  // Its one question is whether to take over a run that is going, and a dry run only reads that run's journal.
  const { from, here } = await situate(asked, { ...frontEnd, ask: (async () => true) as FrontEnd["ask"] });
  const env = withStandInModels(here);
  const plan = await planLaunch({ ...asked, from, isDry: true }, env);
  return (await loadDryRun()).runDry(plan, env, answers, signal);
}

/** Starts, in the process that `spawnOwner` made, the run that another has approved. */
export async function adopt(handover: Handover, here: Environment, frontEnd: FrontEnd): Promise<RunHandle> {
  const env: Environment = { ...here, isAttended: true, isDetached: true };
  env.agentTypes.restore(handover.environment.agentTypes);
  return runHere(
    async () => ({ plan: await planOf(handover, env), env, runsUnasked: handover.mayRunUnasked }),
    frontEnd,
  );
}
