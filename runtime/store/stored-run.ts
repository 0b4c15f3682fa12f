import { statSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import { replaceJson, sync } from "../common/durable.ts";
import { WorkflowError } from "../common/errors.ts";
import { withLock } from "../common/lock.ts";
import { inRepositoryOf } from "../common/paths.ts";
import { didYouMean, someOf } from "../common/text.ts";
import type { Fact, JournalEvent } from "./events.ts";
import { applyEvent } from "./fold.ts";
import { RunFolder } from "./folder.ts";
import { JournalWriter, repairLastLine } from "./journal.ts";
import { type Outcome, outcomeOf, type RunView, totalsOf } from "./outcome.ts";
import { isGoing, removeDeadLock } from "./ownership.ts";
import { indexRuns, mayNeedRecovery, type RunEntry, runDirsIn } from "./run-index.ts";
import { RunReader, type StoredRun } from "./run-reader.ts";
import { isOpen } from "./state.ts";

export type { StoredRun };

/** The folder of the run with this id or unique prefix; `last` is the latest of the project's repository. */
export function locateRun(agentDir: string, project: string, reference: string): string {
  const wanted = reference
    .trim()
    .toLowerCase()
    .replace(/^workflow-task-/, "");
  if (wanted === "last") {
    const isOurs = inRepositoryOf(project);
    const isDamaged = ({ rawRecord }: RunEntry) => typeof rawRecord.project !== "string";
    const latest = indexRuns(agentDir).find((entry) => isDamaged(entry) || isOurs(entry.rawRecord.project));
    if (!latest) throw new WorkflowError("not_found", "No workflow has run in this project yet.");
    if (isDamaged(latest))
      throw new WorkflowError(
        "invalid_file",
        `The latest run, ${latest.runId}, may be this project's, but ${new RunFolder(latest.dir).path("run.json")} ` +
          "is damaged. Name the run that you mean, or remove that folder.",
      );
    return latest.dir;
  }
  const all = runDirsIn(agentDir);
  const matches = all.filter(({ runId }) => wanted && runId.startsWith(wanted));
  const match = matches.find(({ runId }) => runId === wanted) ?? (matches.length === 1 ? matches[0] : undefined);
  if (match) return match.dir;
  const ids = (matches.length > 0 ? matches : all).map(({ runId }) => runId);
  if (matches.length > 0)
    throw new WorkflowError("usage", `"${reference}" could be any of ${someOf(ids)}. Type more of it.`);
  throw new WorkflowError("not_found", `There is no run "${reference}".${didYouMean(wanted, ids)}`);
}

/** Reads a run once, with all its events. To follow one, keep a RunReader. */
export const openRun = (dir: string): StoredRun => new RunReader(dir).read();

/** The run as it is now. A large journal is not read again unless it has grown. */
export function reopenRun(run: StoredRun): StoredRun {
  const { folder, record, state, journalBytes } = run;
  const isSame =
    !isOpen(state.status) &&
    statSync(folder.path("journal.jsonl"), { throwIfNoEntry: false })?.size === journalBytes &&
    isDeepStrictEqual(folder.readRecord(), record);
  return isSame ? run : openRun(folder.dir);
}

/** Has the journal and result.json on disk, then the run.json that says the run is over. */
export async function writeEnding({ folder, record, state }: RunView, outcome: Outcome): Promise<void> {
  Object.assign(record, {
    status: state.status,
    endedAt: new Date(state.updatedAt).toISOString(),
    error: state.error,
    totals: totalsOf(state),
    sparedAt: undefined,
  });
  try {
    await Promise.all([sync(folder.path("journal.jsonl")), replaceJson(folder.path("result.json"), outcome)]);
  } finally {
    await folder.writeRecord(record);
  }
}

export function append({ folder }: RunView, events: JournalEvent[]): void {
  const path = folder.path("journal.jsonl");
  repairLastLine(path);
  const journal = new JournalWriter(path);
  for (const event of events) journal.append(event);
  journal.flush();
  journal.close();
}

/** Held by whoever writes to a run that they do not own. */
export const withRecordLock = <T>(dir: string, work: () => T | Promise<T>): Promise<T> =>
  withLock(new RunFolder(dir).path("run.json"), work);

export const stillGoing = ({ record }: RunView) =>
  new WorkflowError("wrong_state", `The run ${record.runId} is still going. Wait for it, or abort it.`);

/** Completes the files of a run whose owner is gone, and notes that the user knows. Returns it if they did not. */
export async function acknowledgeRun(dir: string): Promise<StoredRun | undefined> {
  if (!mayNeedRecovery({ rawRecord: new RunFolder(dir).readRecord() })) return undefined;
  return withRecordLock(dir, async () => {
    const run = openRun(dir);
    const entry = { dir, rawRecord: run.record };
    if (isOpen(run.state.status) || isGoing(entry) || !mayNeedRecovery(entry)) return undefined;
    append(run, run.unwritten);
    run.record.wasAnnounced = true;
    await writeEnding(run, outcomeOf(run));
    removeDeadLock(run.folder, run.record.owner);
    return run;
  });
}

/** Throws unless the run has ended with its questions open: this one, if one is named. */
export function requireWaiting({ record, state }: RunView, callId?: string): void {
  if (state.status === "waiting" && (callId === undefined || state.questions.has(callId))) return;
  const why = state.error?.message ?? "It has been continued.";
  throw new WorkflowError(
    "wrong_state",
    `The run ${record.runId} is no longer waiting${callId ? ` for ${callId}` : ""}. ${why}`,
  );
}

/** Under the lock. Adds to the journal of a run that has ended, and to its result.json. */
export async function amend(run: StoredRun, facts: Fact[]): Promise<void> {
  const events = facts.map((fact) => ({ ...fact, at: Date.now() }));
  append(run, [...run.unwritten, ...events]);
  for (const event of events) applyEvent(run.state, event);
  await writeEnding(run, outcomeOf(run));
}

/** Nobody continues the run meanwhile. Throws if somebody has. */
export const withEndedRun = <T>(dir: string, work: (run: StoredRun) => Promise<T>): Promise<T> =>
  withRecordLock(dir, () => {
    const run = openRun(dir);
    if (isOpen(run.state.status)) throw stillGoing(run);
    return work(run);
  });

export const amendRun = (dir: string, factsFor: (run: StoredRun) => Fact[] | Promise<Fact[]>): Promise<void> =>
  withEndedRun(dir, async (run) => amend(run, await factsFor(run)));
