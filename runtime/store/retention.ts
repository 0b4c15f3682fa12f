// What is removed at the start of pi: runs that have expired, and what killed launches have left.
import { existsSync, statSync } from "node:fs";
import { rm, rmdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { readJson } from "../common/files.ts";
import { Format } from "../common/format.ts";
import { hasUnappliedWork, keyOf } from "./changes.ts";
import { totalsOf } from "./outcome.ts";
import { hasDied } from "./ownership.ts";
import { OwnerSchema } from "./record.ts";
import { hasExpired, indexRuns, isOlderThan, launchMarkIn, type RunEntry } from "./run-index.ts";
import { keepBill } from "./spending.ts";
import { isOpen } from "./state.ts";
import { openRun, type StoredRun, withEndedRun } from "./stored-run.ts";

const ownerFormat = new Format(OwnerSchema);
const agentDirOf = (runDir: string) => join(runDir, "..", "..", "..");

/** Whether `later`, which goes on from `run`, has all its work: the very changes, or what became of the same job. */
function hasWorkOf(later: StoredRun, { record, state }: StoredRun): boolean {
  const held = new Set(later.state.changes.byId.values().map(keyOf));
  // Up to version 2, each resume and follow-up was a run of its own.
  const isSameJob =
    record.formatVersion < 3 &&
    later.state.status === "completed" &&
    later.state.changes.base?.tree === state.changes.base?.tree &&
    later.record.sourceHash === record.sourceHash &&
    later.record.model === record.model &&
    isDeepStrictEqual(later.record.args, record.args);
  return isSameJob || state.changes.byId.values().every((change) => held.has(keyOf(change)));
}

/** Its changes have neither been applied or given up, nor passed to a later run, which then answers for them. */
function holdsUnappliedWork(run: StoredRun, all: readonly RunEntry[]): boolean {
  if (!hasUnappliedWork(run.state.changes)) return false;
  const successors = all.filter(({ rawRecord }) => rawRecord.resumedFrom === run.record.runId);
  return !successors.some(({ dir }) => hasWorkOf(openRun(dir), run));
}

async function removeUnlessNeeded(run: StoredRun, all: readonly RunEntry[], retentionDays: number): Promise<void> {
  const { state, record, folder } = run;
  if (isOpen(state.status) || !hasExpired({ rawRecord: record }, retentionDays)) return;
  if (record.endedAt === undefined && !isOlderThan(state.updatedAt, retentionDays)) return;
  if (existsSync(folder.workDir) || existsSync(folder.applyingPath) || state.questions.size > 0) return;
  // Noted, so that not every start of pi reads its journal.
  if (holdsUnappliedWork(run, all)) return folder.writeRecord({ ...record, sparedAt: new Date().toISOString() });
  const { spent } = totalsOf(state);
  const { runId, project, name: workflow } = record;
  if (spent.length > 0) await keepBill(agentDirOf(folder.dir), { runId, project, workflow, spent });
  await rm(folder.dir, { recursive: true, force: true });
}

/** No run needs another, as one that goes on from another carries all that it inherited. One that cannot be read is kept. */
export async function removeExpiredRuns(entries: readonly RunEntry[], retentionDays: number): Promise<void> {
  const expired = entries.filter((entry) => hasExpired(entry, retentionDays));
  const all = expired[0] ? indexRuns(agentDirOf(expired[0].dir)) : [];
  // The oldest first, while the runs that go on from it are still there to tell.
  for (const { dir } of expired.toReversed()) {
    if (!existsSync(dir)) continue;
    try {
      await withEndedRun(dir, (run) => removeUnlessNeeded(run, all, retentionDays));
      await rmdir(dirname(dir));
    } catch {
      // It is unreadable or going, or its session's folder still has runs.
    }
  }
}

/** No launch takes a day. That covers what has no mark, such as the log of a detached pi that never started. */
function isAbandoned(path: string): boolean {
  if (isOlderThan(statSync(path).mtimeMs, 1)) return true;
  const mark = readJson(launchMarkIn(path));
  return mark !== undefined && hasDied(ownerFormat.parse(mark, "invalid_file", path));
}

export async function removeKilledLaunches(paths: readonly string[]): Promise<void> {
  const remove = async (path: string) => {
    // Asked last, as the launch may have finished since it was seen.
    if (isAbandoned(path) && !existsSync(join(path, "run.json"))) await rm(path, { recursive: true, force: true });
  };
  await Promise.allSettled(paths.map(remove));
}
