// How a launch comes to go on from a stored run, so that no two launches pay for the same unfinished work.
import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { basename } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { modelName } from "../../agents/models.ts";
import { Declined, messageOf, WorkflowError } from "../../common/errors.ts";
import { changeList } from "../../store/changes.ts";
import { isGoing, takeOwnership } from "../../store/ownership.ts";
import type { Owner, RunRecord } from "../../store/record.ts";
import { indexRuns, type RunEntry, readRawRecord } from "../../store/run-index.ts";
import { elapsedMs, isOpen, launchNumberOf } from "../../store/state.ts";
import {
  amend,
  openRun,
  reopenRun,
  requireWaiting,
  type StoredRun,
  stillGoing,
  withRecordLock,
} from "../../store/stored-run.ts";
import type { Base } from "../../workspace/base.ts";
import type { Environment } from "../environment.ts";
import type { FrontEnd } from "../front-end.ts";
import { handleOf, locate } from "../open.ts";
import { recoverRun } from "../recovery.ts";
import { continueRunFiles, createRunFiles, type RunFiles } from "./create.ts";
import { type Continuation, pastOf } from "./past.ts";
import { type Plan, storedChildrenOf } from "./plan.ts";

/** An owner writes result.json and run.json after the journal's end. */
const LAST_WRITES = { tries: 200, everyMs: 25 };

/** `reference` is a run's id, the start of one, or "last". */
export type ContinuationRequest = Pick<
  Continuation,
  "kind" | "replay" | "retry" | "followUps" | "resolves" | "answer" | "keepsFinished"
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

const justContinued = (runId: string, as = runId) =>
  new WorkflowError(
    "wrong_state",
    `The run ${runId} has just been continued${as === runId ? "" : ` as ${as}`}, and a second time would pay for ` +
      `the same calls. Nothing has run. To see it: /workflow status ${as}`,
  );

/** A launch that is still going has to end before another can go on from its journal, so a person must agree to that. */
export async function findContinuation(
  { reference, ...how }: ContinuationRequest,
  frontEnd: FrontEnd,
): Promise<Continuation> {
  const { dir, live } = locate(reference, frontEnd.places);
  const runId = basename(dir);
  const successors = successorsOf(runId, frontEnd.places.agentDir).map((entry) => entry.runId);
  const run = openRun(dir);
  const changes = changeList(run.state.changes);
  // A run that was cut off has not met all its conflicts yet.
  const mayConflict = run.state.status !== "completed" && changes.length > 0;
  if (how.resolves && !mayConflict && !changes.some(({ isResolvable }) => isResolvable))
    throw new WorkflowError(
      "wrong_state",
      `The run ${runId} has no conflict that an agent can resolve. To see its changes: /workflow worktrees ${runId}`,
    );
  if (how.answer) requireWaiting(run, how.answer.callId);
  const takesOver = isOpen(run.state.status);
  if (takesOver) {
    const agrees = await frontEnd.ask({ type: "take_over", runId });
    if (agrees === undefined && !live) throw stillGoing(run);
    const unchanged = `The run ${runId} goes on unchanged.`;
    if (!agrees) throw agrees === false ? new Declined(unchanged) : new WorkflowError("not_approved", unchanged);
  }
  return { ...how, run, successors, takesOver, launch: launchNumberOf(run.state) };
}

/** A continued run stays in its own project, unless that has gone. */
export async function environmentFor({ run }: Continuation, frontEnd: FrontEnd): Promise<Environment> {
  const home = run.record.project;
  if (home === frontEnd.places.project) return frontEnd.environmentIn(home);
  const env = await frontEnd.environmentIn(existsSync(home) ? home : frontEnd.places.project);
  env.warnings.push(
    env.project === home
      ? `The run goes on in its own project, ${home}.`
      : `The run's project, ${home}, is gone. It goes on in ${env.project}.`,
  );
  return env;
}

const hasSameWork = ({ args, defaults }: Plan, record: Partial<RunRecord>) =>
  record.model === modelName(defaults.model.model) && isDeepStrictEqual(record.args, args);

/**
 * Throws if another run has the same work in hand: one that is going, or that began after this launch did.
 * One that had ended by then was in the warning, and to go on in spite of it is the user's choice.
 */
export function refuseDuplicate(plan: Plan, agentDir: string): void {
  const { from } = plan;
  if (!from || from.isMove) return;
  const { runId } = from.run.record;
  const other = successorsOf(runId, agentDir).find(
    (entry) => hasSameWork(plan, entry.rawRecord) && (isGoing(entry) || !from.successors.includes(entry.runId)),
  );
  if (other) throw justContinued(runId, other.runId);
}

/** Ends the launch that is going, in whatever process has it by now. The run passes to `owner`, or else ends. */
async function endLaunch({ run, isMove }: Continuation, owner: Owner | undefined): Promise<void> {
  const going = handleOf(run.folder.dir);
  if (!isOpen(going.state.status)) return;
  await going
    .send(owner ? { type: "hand_over", owner, isMove: isMove === true } : { type: "abort", isSuperseded: true })
    .catch((error) => {
      if (isMove || isOpen(going.state.status)) throw error;
    });
}

/** Under the run's lock. Gives the run as it is now, unless somebody else has gone on with it. */
async function claim(from: Continuation, plan: Plan, owner: Owner | undefined): Promise<StoredRun> {
  const { dir } = from.run.folder;
  let run = reopenRun(from.run);
  if (owner && run.record.owner.lockId === owner.lockId) return run;
  for (let tries = 0; !isOpen(run.state.status) && isGoing({ dir, rawRecord: readRawRecord(dir) }); tries++) {
    if (tries === LAST_WRITES.tries) throw stillGoing(run);
    await sleep(LAST_WRITES.everyMs);
  }
  run = reopenRun(run);
  const { record, state } = run;
  if (from.isMove)
    throw new WorkflowError("wrong_state", state.error?.message ?? `The run ${record.runId} has ended meanwhile.`);
  if (from.answer) requireWaiting(run, from.answer.callId);
  const wasContinued = isOpen(state.status) || (!from.takesOver && launchNumberOf(state) !== from.launch);
  if (wasContinued && hasSameWork(plan, record)) throw justContinued(record.runId);
  return run;
}

/** The run may have gone on while the person was deciding, and what it finished then must not be paid for again. */
async function updated(plan: Plan, from: Continuation, run: StoredRun, env: Environment): Promise<Plan> {
  const latest = { ...from, run };
  const hasGrown = run.state.eventCount !== from.run.state.eventCount;
  const current = { ...plan, from: latest, inherited: hasGrown ? (await pastOf(latest, env)).calls : plan.inherited };
  if (!from.isMove) return current;
  const timeoutMs = Math.max(1, plan.limits.timeoutMs - elapsedMs(run.state, run.state.updatedAt));
  return { ...current, children: storedChildrenOf(run), limits: { ...plan.limits, timeoutMs } };
}

/**
 * Comes after all else that can refuse a launch, as it is the first to disturb the run. Of the launches that go on from
 * one run at the same moment, in whatever processes, only the first gets through.
 */
export async function goOnFrom(
  from: Continuation,
  approved: Plan,
  { env, frontEnd, base }: { env: Environment; frontEnd: FrontEnd; base: Base | undefined },
): Promise<{ plan: Plan; files: RunFiles }> {
  const { folder } = from.run;
  const ownership = approved.keepsId ? takeOwnership(folder, randomUUID()) : undefined;
  try {
    refuseDuplicate(approved, env.agentDir);
    if (from.takesOver) await endLaunch(from, ownership?.owner);
    await recoverRun(folder.dir, frontEnd.warn).catch((error) => frontEnd.warn(messageOf(error)));
    return await withRecordLock(folder.dir, async () => {
      const run = await claim(from, approved, ownership?.owner);
      refuseDuplicate(approved, env.agentDir);
      const plan = await updated(approved, from, run, env);
      if (ownership) return { plan, files: await continueRunFiles(plan, run, ownership, env, base) };
      const files = await createRunFiles(plan, env, base);
      if (run.state.status === "waiting") {
        const closed = { type: "questions_closed", message: `It was continued as ${files.record.runId}.` } as const;
        await amend(run, [closed]).catch((error) => files.recorder.warn(messageOf(error)));
      }
      return { plan, files };
    });
  } catch (error) {
    ownership?.release();
    throw error;
  }
}
