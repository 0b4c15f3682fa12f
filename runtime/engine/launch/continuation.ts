// How a launch comes to go on from a stored run, so that no two runs pay for the same unfinished work.
import { existsSync } from "node:fs";
import { basename } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { modelName } from "../../agents/models.ts";
import { Declined, messageOf, WorkflowError } from "../../common/errors.ts";
import { changeList } from "../../store/changes.ts";
import { isGoing } from "../../store/ownership.ts";
import { indexRuns, type RunEntry } from "../../store/run-index.ts";
import { isOpen } from "../../store/state.ts";
import { openRun } from "../../store/stored-run.ts";
import type { Environment } from "../environment.ts";
import type { Host } from "../host.ts";
import { locate, open, stillGoing } from "../open.ts";
import { recoverRun } from "../recovery.ts";
import { requireWaiting, stopWaiting, withSuccessorLock } from "../waiting.ts";
import type { RunFiles } from "./create.ts";
import { type Continuation, inheritedCalls } from "./past.ts";
import type { Plan } from "./plan.ts";

/** `reference` is a run's id, the start of one, or "last". */
export type ContinuationRequest = Pick<
  Continuation,
  "kind" | "replay" | "retry" | "followUp" | "resolves" | "answer" | "keepsFinished"
> & {
  reference: string;
};

/** From the fields of a model's tool. Models fill fields that they do not mean with "", or with the default. */
export function continuationAskedBy(
  runId: string | undefined,
  replay: Continuation["replay"] | "rerun" = "content",
): ContinuationRequest | undefined {
  const reference = runId?.trim();
  if (reference) return replay === "rerun" ? { kind: "rerun", reference } : { kind: "resume", reference, replay };
  if (replay === "content") return undefined;
  throw new WorkflowError("usage", `replay "${replay}" needs resumeFromRunId. For a new run, leave replay out.`);
}

/** The newest first. */
const successorsOf = (runId: string, agentDir: string): RunEntry[] =>
  indexRuns(agentDir).filter(({ rawRecord }) => rawRecord.resumedFrom === runId);

/** A run that is still going has to end before another can take over its journal, so a person must agree to that. */
export async function findContinuation({ reference, ...how }: ContinuationRequest, host: Host): Promise<Continuation> {
  const { dir, live } = locate(reference, host.places);
  const runId = basename(dir);
  const successors = successorsOf(runId, host.places.agentDir).map((entry) => entry.runId);
  const run = openRun(dir);
  const changes = changeList(run.state.changes);
  // A run that was cut off has not met all its conflicts yet.
  const mayConflict = run.state.status !== "completed" && changes.length > 0;
  if (how.resolves && !mayConflict && !changes.some(({ isResolvable }) => isResolvable))
    throw new WorkflowError(
      "wrong_state",
      `The run ${runId} has no conflict that an agent can resolve. To see its changes: /workflow worktrees ${runId}`,
    );
  if (isOpen(run.state.status)) {
    const agrees = await host.ask({ type: "take_over", runId });
    if (agrees === undefined && !live) throw stillGoing(run);
    const unchanged = `The run ${runId} goes on unchanged.`;
    if (!agrees) throw agrees === false ? new Declined(unchanged) : new WorkflowError("not_approved", unchanged);
  }
  return { ...how, run, successors };
}

/** A continued run stays in its own project, unless that has gone. */
export async function environmentFor({ run }: Continuation, host: Host): Promise<Environment> {
  const home = run.record.project;
  if (home === host.places.project) return host.environmentIn(home);
  const env = await host.environmentIn(existsSync(home) ? home : host.places.project);
  env.warnings.push(
    env.project === home
      ? `The run goes on in its own project, ${home}.`
      : `The run's project, ${home}, is gone. It goes on in ${env.project}.`,
  );
  return env;
}

/**
 * Throws if another run has the same work in hand: one that is going, or that began after this launch did.
 * One that had ended by then was in the warning, and to go on in spite of it is the user's choice.
 */
export function refuseDuplicate({ from, args, defaults }: Plan, agentDir: string): void {
  if (!from) return;
  const { runId } = from.run.record;
  const hasSameWork = ({ rawRecord }: RunEntry) =>
    rawRecord.model === modelName(defaults.model.model) && isDeepStrictEqual(rawRecord.args, args);
  const other = successorsOf(runId, agentDir).find(
    (entry) => hasSameWork(entry) && (isGoing(entry) || !from.successors.includes(entry.runId)),
  );
  if (!other) return;
  throw new WorkflowError(
    "wrong_state",
    `The run ${runId} has just been continued as ${other.runId}, and a second time would pay for the same calls. ` +
      `Nothing has run. To see that run: /workflow status ${other.runId}`,
  );
}

/** Ends the run that the plan continues, if it is going. Gives the plan with all that it finished until then. */
export async function takeOver(plan: Plan, env: Environment, host: Host): Promise<Plan> {
  const { from } = plan;
  if (!from) return plan;
  const { folder, record, state } = from.run;
  const old = isOpen(state.status) ? open(record.runId, host.places) : undefined;
  await old?.send({ type: "abort", isSuperseded: true }).catch((error) => {
    if (isOpen(old.state.status)) throw error;
  });
  // It went on while the person was deciding, and what it finished meanwhile must not be paid for again.
  const latest = isOpen(state.status) ? { ...from, run: openRun(folder.dir) } : undefined;
  const current = latest ? { ...plan, from: latest, inherited: await inheritedCalls(latest, env) } : plan;
  await recoverRun(folder.dir, host.warn).catch(() => {});
  return current;
}

/** Of the launches that continue one run at the same moment, in whatever processes, only the first gets to `create`. */
export async function createOnce(plan: Plan, agentDir: string, create: () => Promise<RunFiles>): Promise<RunFiles> {
  if (!plan.from) return create();
  const { run, answer } = plan.from;
  const { dir } = run.folder;
  return withSuccessorLock(dir, async () => {
    if (answer) requireWaiting(dir);
    refuseDuplicate(plan, agentDir);
    const files = await create();
    const warn = (error: unknown) => files.recorder.warn(messageOf(error));
    if (run.state.status === "waiting")
      await stopWaiting(dir, `It was continued as ${files.record.runId}.`).catch(warn);
    return files;
  });
}
