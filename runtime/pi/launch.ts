// The one way to start a run, for commands and tools alike.
import { existsSync } from "node:fs";
import { setImmediate as yieldToPi } from "node:timers/promises";
import { getAgentDir } from "@earendil-works/pi-coding-agent";
import { WorkflowError } from "../common/errors.ts";
import type { Environment } from "../engine/environment.ts";
import type { Continuation } from "../engine/launch/past.ts";
import { type LaunchRequest, planLaunch, withLatestPast } from "../engine/launch/plan.ts";
import { takeSnapshot } from "../engine/launch/workspace-plan.ts";
import { Run } from "../engine/run.ts";
import { Sandbox } from "../sandbox/sandbox.ts";
import { exitCodeOf, type Outcome } from "../store/outcome.ts";
import { indexRuns } from "../store/run-index.ts";
import { isOpen } from "../store/state.ts";
import { openRun } from "../store/stored-run.ts";
import { followProgress } from "../ui/progress.ts";
import { approve, childApprovalFor } from "./approval.ts";
import type { Session } from "./desk.ts";
import { environmentOf } from "./environment.ts";
import { ownedElsewhere, whereIs } from "./runs.ts";
import { settleRun } from "./settle.ts";
import { isEnabled } from "./startup.ts";

export interface LaunchIntent extends Omit<LaunchRequest, "from"> {
  from?: (Omit<Continuation, "run" | "successor"> & { reference: string }) | undefined;
  /** The folder to run in, if it is not pi's own. */
  project?: string | undefined;
  /** Remarks on how it was typed. */
  warnings?: string[];
}

/** A run that is still going has to end before another can take over its journal. */
async function continuationOf(
  { reference, ...how }: NonNullable<LaunchIntent["from"]>,
  session: Session,
): Promise<Continuation> {
  const { dir, live } = whereIs(reference, session);
  if (live) {
    const question = "End it and start over from its journal? Finished calls are kept; those under way start again.";
    const isWanted = await session.ctx.ui.confirm(`The run ${live.record.runId} is still going`, question);
    if (!isWanted) throw new WorkflowError("not_approved", `The run ${live.record.runId} goes on unchanged.`);
  }
  const run = openRun(dir);
  if (!live && isOpen(run.state.status)) throw ownedElsewhere(run);
  const successor = indexRuns(getAgentDir()).find(({ glance }) => glance.resumedFrom === run.record.runId)?.runId;
  return { ...how, run, successor };
}

/** A continued run stays in its own project, unless that has gone. */
function environmentFor(from: Continuation, session: Session): Environment {
  const home = from.run.record.project;
  if (home === session.ctx.cwd) return environmentOf(session);
  const env = environmentOf(session, existsSync(home) ? home : undefined);
  env.warnings.push(
    env.project === home
      ? `The run goes on in its own project, ${home}.`
      : `The run's project, ${home}, is gone. It goes on in ${env.project}.`,
  );
  return env;
}

async function startRun(intent: LaunchIntent, session: Session, sandbox: Sandbox, signal?: AbortSignal): Promise<Run> {
  const { ctx, desk } = session;
  if (!isEnabled(ctx))
    throw new WorkflowError("policy_denied", 'Workflows are off: workflows.json has "enabled": false.');
  const from = intent.from && (await continuationOf(intent.from, session));
  const env = from ? environmentFor(from, session) : environmentOf(session, intent.project);
  env.warnings.push(...(intent.warnings ?? []));
  const request = { ...intent, from };
  // The host boots while the script is checked and the person decides. A replay may need none.
  if (!from && !env.settings.cluster && intent.script?.text.includes("agent")) env.executor.warm();
  await yieldToPi();
  const plan = await approve(await planLaunch(request, env), request, env, session, signal);

  const predecessor = from && desk.liveRun(from.run.record.runId);
  if (predecessor) await desk.supersede(predecessor);
  // It went on while the person was deciding, and what it finished meanwhile must not be paid for again.
  const current = plan.from && isOpen(plan.from.run.state.status) ? await withLatestPast(plan, plan.from, env) : plan;
  if (from) await settleRun(from.run.folder.dir, ctx).catch(() => {});

  const snapshot = current.checkout && (await takeSnapshot(current.checkout, current.from, env));
  const run = new Run(current, env, sandbox, childApprovalFor(current, request, env, session), snapshot);
  desk.adopt(run, ctx.hasUI ? intent.by : "launcher");
  return run;
}

/** Throws the refusal, if there is one. Until it returns, nothing has been spent. */
export async function launch(intent: LaunchIntent, session: Session, signal?: AbortSignal): Promise<Run> {
  // Its thread boots while this one checks the launch.
  const sandbox = new Sandbox();
  try {
    return await startRun(intent, session, sandbox, signal);
  } catch (error) {
    sandbox.stop();
    throw error;
  }
}

/** With no UI the launcher waits, and the outcome is pi's exit code. */
export async function waitFor(run: Run, signal?: AbortSignal): Promise<Outcome> {
  const abort = () => void run.abort();
  followProgress(run, process.stderr);
  // A second Ctrl+C finds no listener, and ends pi at once.
  process.once("SIGINT", abort);
  signal?.addEventListener("abort", abort);
  const outcome = await run.done;
  process.off("SIGINT", abort);
  signal?.removeEventListener("abort", abort);
  process.exitCode = exitCodeOf(outcome);
  return outcome;
}
