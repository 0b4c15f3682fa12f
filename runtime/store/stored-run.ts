import { WorkflowError } from "../common/errors.ts";
import { writeJson } from "../common/files.ts";
import { withLock } from "../common/lock.ts";
import { didYouMean, someOf } from "../common/text.ts";
import type { EndStatus, Fact, JournalEvent } from "./events.ts";
import { RunFolder } from "./folder.ts";
import { JournalWriter, mendJournalTail, readJournal } from "./journal.ts";
import { type Outcome, outcomeOf, type RunView } from "./outcome.ts";
import { hasLiveOwner, removeDeadLock } from "./ownership.ts";
import { indexRuns, mayNeedRecovery, runDirsIn } from "./run-index.ts";
import { applyEvent, closingFacts, foldEvents, isOpen } from "./state.ts";

export interface StoredRun extends RunView {
  events: JournalEvent[];
  /** The end that a dead owner never wrote. It is part of `state`, but not yet of the journal. */
  unwritten: JournalEvent[];
}

/** The folder of the run with this id or unique prefix; `last` is the project's latest. */
export function locateRun(agentDir: string, project: string, reference: string): string {
  const wanted = reference
    .trim()
    .toLowerCase()
    .replace(/^workflow-task-/, "");
  if (wanted === "last") {
    const latest = indexRuns(agentDir).find(({ glance }) => glance.project === project);
    if (!latest) throw new WorkflowError("not_found", "No workflow has run in this project yet.");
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

/** Reads a run and changes nothing. If its owner has died, it shows as interrupted. */
export function openRun(dir: string): StoredRun {
  const folder = new RunFolder(dir);
  const record = folder.readRecord();
  // Asked before the journal is read, so that an owner who ends in between is not taken for dead.
  const isLive = isOpen(record.status) && hasLiveOwner(folder, record.owner);
  const events = readJournal(folder.path("journal.jsonl"));
  const state = foldEvents(events);
  if (isLive || !isOpen(state.status)) return { folder, record, state, events, unwritten: [] };

  // run.json has an ending of its own if it was the journal that could not be written.
  const hasOwnEnding = !isOpen(record.status) && record.error !== undefined;
  const ending = hasOwnEnding
    ? { status: record.status as EndStatus, error: record.error }
    : ({
        status: "interrupted",
        error: { kind: "interrupted", message: "pi ended while the run was going." },
      } as const);
  const unwritten = closingFacts(state, { type: "run_ended", ...ending }).map((fact) => ({
    ...fact,
    at: state.updatedAt,
  }));
  for (const event of unwritten) applyEvent(state, event);
  return { folder, record, state, events, unwritten };
}

/** Writes result.json, then the run.json that says the run is over. */
export function writeEnding({ folder, record, state }: RunView, outcome: Outcome): void {
  Object.assign(record, { status: state.status, endedAt: new Date(state.updatedAt).toISOString(), error: state.error });
  try {
    writeJson(folder.path("result.json"), outcome);
  } finally {
    folder.writeRecord(record);
  }
}

function append(run: StoredRun, events: JournalEvent[]): void {
  const path = run.folder.path("journal.jsonl");
  mendJournalTail(path);
  const journal = new JournalWriter(path);
  for (const event of events) journal.append(event);
  journal.flush();
  journal.close();
}

const withStoredRun = <T>(dir: string, work: (run: StoredRun) => T | Promise<T>) =>
  withLock(new RunFolder(dir).path("run.json"), () => work(openRun(dir)));

/** Completes the files of a run whose owner is gone, and notes that the user knows. Returns it if they did not. */
export async function acknowledgeRun(dir: string): Promise<StoredRun | undefined> {
  if (!mayNeedRecovery({ glance: new RunFolder(dir).readRecord() })) return undefined;
  return withStoredRun(dir, (run) => {
    const isSettled =
      run.record.endedAt !== undefined && (run.state.status !== "interrupted" || run.record.wasAnnounced);
    if (isOpen(run.state.status) || isSettled) return undefined;
    append(run, run.unwritten);
    run.record.wasAnnounced = true;
    writeEnding(run, outcomeOf(run));
    removeDeadLock(run.folder);
    return run;
  });
}

/** Adds what happens to an ended run's changes to its journal, and to its result.json. */
export function amendRun(dir: string, factsFor: (run: StoredRun) => Fact[] | Promise<Fact[]>): Promise<void> {
  return withStoredRun(dir, async (run) => {
    const events = (await factsFor(run)).map((fact) => ({ ...fact, at: Date.now() }));
    append(run, [...run.unwritten, ...events]);
    for (const event of events) applyEvent(run.state, event);
    writeEnding(run, outcomeOf(run));
  });
}
