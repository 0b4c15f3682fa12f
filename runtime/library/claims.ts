// How a due schedule launches once: whatever other pi processes do, and wherever this one dies.
// An entry is claimed before its launch and moves on only after it. A dead pi's claim is settled by looking for its run.
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { PRIVATE_FOLDER, writing } from "../common/files.ts";
import { sha256 } from "../common/hash.ts";
import { RunFolder } from "../store/folder.ts";
import { hasLiveOwner, isGoing, removeDeadLock, takeOwnership, thisProcess } from "../store/ownership.ts";
import { indexRuns, type RunEntry } from "../store/run-index.ts";
import { keyOf } from "./discovery.ts";
import { dueTimeOf, isDue, type Schedule, Schedules } from "./schedules.ts";
import { nextTime } from "./when.ts";

export interface Claim {
  schedule: Schedule;
  /** Aborts if another pi has taken this one for dead. */
  lost: AbortSignal;
  /** With a run, the entry moves on. With none, it stays due. */
  settle(runId?: string): Promise<void>;
}

/** Why a due entry is not for this pi to launch. */
export type Pass =
  { reason: "taken" } | { reason: "still_running"; runId: string } | { reason: "already_launched"; runId: string };

function moveOn(schedule: Schedule, runId: string, now: Date): void {
  const next = nextTime(schedule, dueTimeOf(schedule), now);
  Object.assign(schedule, next ? { nextRunAt: next.toISOString() } : { enabled: false });
  Object.assign(schedule, { lastRunAt: now.toISOString(), lastRunId: runId, claim: undefined });
}

function runUnderClaim({ claim, workflowName }: Schedule, runs: RunEntry[]): RunEntry | undefined {
  return runs.findLast(
    ({ rawRecord: { owner, name, createdAt } }) =>
      claim &&
      owner?.pid === claim.pid &&
      owner.host === claim.host &&
      keyOf(String(name)) === keyOf(workflowName) &&
      Date.parse(String(createdAt)) >= Date.parse(claim.at),
  );
}

function hold(schedule: Schedule, lock: RunFolder, agentDir: string): Claim {
  const lost = new AbortController();
  writing(lock.dir, () => mkdirSync(lock.dir, { recursive: true, mode: PRIVATE_FOLDER }));
  removeDeadLock(lock, thisProcess());
  const { owner, release, lost: isLost } = takeOwnership(lock);
  void isLost.then(() => lost.abort());
  const claim = { pid: owner.pid, host: owner.host, at: new Date().toISOString() };
  schedule.claim = claim;
  const settle = (runId?: string) =>
    Schedules.change(agentDir, (schedules) => {
      const current = schedules.get(schedule.scheduleId);
      // It may have been removed or replaced meanwhile.
      if (current?.claim?.at !== claim.at) return;
      if (runId) moveOn(current, runId, new Date());
      else current.claim = undefined;
    }).finally(release);
  return { schedule, lost: lost.signal, settle };
}

/** A claim is held as a live run is, by a lock that shows at once when its owner has died. */
export function claimIfDue(id: string, agentDir: string): Promise<Claim | Pass> {
  const lock = new RunFolder(join(agentDir, "workflow-schedule-locks", sha256(keyOf(id)).slice(0, 16)));
  return Schedules.change(agentDir, (schedules): Claim | Pass => {
    const schedule = schedules.get(id);
    if (!schedule || !isDue(schedule)) return { reason: "taken" };
    if (schedule.claim && hasLiveOwner(lock, schedule.claim)) return { reason: "taken" };
    const runs = indexRuns(agentDir);
    const orphan = runUnderClaim(schedule, runs);
    if (orphan) {
      moveOn(schedule, orphan.runId, new Date(String(orphan.rawRecord.createdAt)));
      return { reason: "already_launched", runId: orphan.runId };
    }
    const last = runs.find(({ runId }) => runId === schedule.lastRunId);
    return last && isGoing(last) ? { reason: "still_running", runId: last.runId } : hold(schedule, lock, agentDir);
  });
}
