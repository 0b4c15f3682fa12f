// The one way to start a run, for every front end.
import { rm } from "node:fs/promises";
import { setImmediate as nextTurn } from "node:timers/promises";
import { WorkflowError } from "../common/errors.ts";
import { loadSettings } from "../library/settings.ts";
import { Sandbox } from "../sandbox/sandbox.ts";
import type { Environment } from "./environment.ts";
import type { RunHandle } from "./handle.ts";
import type { Host } from "./host.ts";
import { approveLaunch, childApprovalFor } from "./launch/approval.ts";
import {
  type ContinuationRequest,
  createOnce,
  environmentFor,
  findContinuation,
  refuseDuplicate,
  takeOver,
} from "./launch/continuation.ts";
import { createRunFiles } from "./launch/create.ts";
import { type LaunchRequest, type Plan, planLaunch } from "./launch/plan.ts";
import { takeSnapshot } from "./launch/workspace-plan.ts";
import { registerLiveRun } from "./live-runs.ts";
import { Run } from "./run.ts";
import type { RunParts } from "./stages.ts";

export interface StartRequest extends Omit<LaunchRequest, "from"> {
  from?: ContinuationRequest | undefined;
  /** The folder to run in, if it is not the host's own. */
  project?: string | undefined;
  /** Remarks on how it was typed. */
  warnings?: string[];
}

/** The snapshot, the folder and the executor. If it throws, nothing is left of them. */
async function createParts(plan: Plan, env: Environment): Promise<Pick<RunParts, "files" | "workspace" | "executor">> {
  const { checkout, defaults, from } = plan;
  const { base, openWorkspace } = (checkout && (await takeSnapshot(checkout, defaults.grant, from, env))) ?? {};
  try {
    const openExecutor = await env.executorFactory.prepare(base);
    const files = await createOnce(plan, env.agentDir, () => createRunFiles(plan, env, base));
    const workspace = openWorkspace?.(files.folder, (fact) => files.recorder.commitOrThrow(fact));
    return { files, workspace, executor: openExecutor(workspace, files.folder) };
  } catch (error) {
    if (base) await rm(base.stagingDir, { recursive: true, force: true });
    throw error;
  }
}

async function prepareRun(asked: StartRequest, host: Host, sandbox: Sandbox, signal?: AbortSignal): Promise<Run> {
  if (!loadSettings(host.places).settings.enabled)
    throw new WorkflowError("policy_denied", 'Workflows are off: workflows.json has "enabled": false.');
  const from = asked.from && (await findContinuation(asked.from, host));
  const env = from ? environmentFor(from, host) : host.environmentIn(asked.project ?? host.places.project);
  env.warnings.push(...(asked.warnings ?? []));
  // The executor boots while the script is checked and the person decides. A replay may need none.
  if (!from && asked.script?.text.includes("agent")) env.executorFactory.warm();
  await nextTurn();

  const request = { ...asked, from };
  const proposed = await planLaunch(request, env);
  refuseDuplicate(proposed, env.agentDir);
  const plan = await takeOver(await approveLaunch(proposed, request, env, host, signal), env, host);
  const approveChild = childApprovalFor(plan, request, env, host);
  return new Run({ plan, env, sandbox, approveChild, ...(await createParts(plan, env)) });
}

/** Throws the refusal, if there is one. Until it settles, nothing has been spent. `signal` closes its questions. */
export async function start(request: StartRequest, host: Host, signal?: AbortSignal): Promise<RunHandle> {
  // Its thread boots while this one checks the launch.
  const sandbox = new Sandbox();
  const run = await prepareRun(request, host, sandbox, signal).catch((error) => {
    sandbox.stop();
    throw error;
  });
  registerLiveRun(run);
  run.begin();
  return run;
}
