import { replaceJson, sync } from "../common/durable.ts";
import { WorkflowError } from "../common/errors.ts";
import { withLock } from "../common/lock.ts";
import { inRepositoryOf } from "../common/paths.ts";
import { didYouMean, someOf } from "../common/text.ts";
import type { Fact, JournalEvent } from "./events.ts";
import { applyEvent } from "./fold.ts";
import { RunFolder } from "./folder.ts";
import { FORMAT_VERSION, fitsEveryVersion } from "./format-version.ts";
import { JournalWriter, repairLastLine } from "./journal.ts";
import { type Outcome, outcomeOf, type RunView } from "./outcome.ts";
import { removeDeadLock } from "./ownership.ts";
import { indexRuns, mayNeedRecovery, runDirsIn } from "./run-index.ts";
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
    const latest = indexRuns(agentDir).find(({ rawRecord }) => isOurs(rawRecord.project));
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

/** Reads a run once, with all its events. To follow one, keep a RunReader. */
export const openRun = (dir: string): StoredRun => new RunReader(dir).read();

/** Has the journal and result.json on disk, then the run.json that says the run is over. */
export async function writeEnding({ folder, record, state }: RunView, outcome: Outcome): Promise<void> {
  Object.assign(record, { status: state.status, endedAt: new Date(state.updatedAt).toISOString(), error: state.error });
  try {
    await Promise.all([sync(folder.path("journal.jsonl")), replaceJson(folder.path("result.json"), outcome)]);
  } finally {
    await folder.writeRecord(record);
  }
}

/** An older run keeps its version if it can, so that the code which wrote it still opens it. */
async function fitVersion({ folder, record }: StoredRun, event: JournalEvent): Promise<JournalEvent> {
  if (record.formatVersion === FORMAT_VERSION || fitsEveryVersion(event)) return event;
  // run.json first, as version 1 looks nowhere else.
  record.formatVersion = FORMAT_VERSION;
  await folder.writeRecord(record);
  return { ...event, formatVersion: FORMAT_VERSION };
}

async function append(run: StoredRun, events: JournalEvent[]): Promise<void> {
  const path = run.folder.path("journal.jsonl");
  repairLastLine(path);
  const lines = await Promise.all(events.map((event) => fitVersion(run, event)));
  const journal = new JournalWriter(path);
  for (const line of lines) journal.append(line);
  journal.flush();
  journal.close();
}

const withStoredRun = <T>(dir: string, work: (run: StoredRun) => T | Promise<T>) =>
  withLock(new RunFolder(dir).path("run.json"), () => work(openRun(dir)));

/** Completes the files of a run whose owner is gone, and notes that the user knows. Returns it if they did not. */
export async function acknowledgeRun(dir: string): Promise<StoredRun | undefined> {
  if (!mayNeedRecovery({ rawRecord: new RunFolder(dir).readRecord() })) return undefined;
  return withStoredRun(dir, async (run) => {
    if (isOpen(run.state.status) || !mayNeedRecovery({ rawRecord: run.record })) return undefined;
    await append(run, run.unwritten);
    run.record.wasAnnounced = true;
    await writeEnding(run, outcomeOf(run));
    removeDeadLock(run.folder);
    return run;
  });
}

/** Adds what happens to an ended run's changes to its journal, and to its result.json. */
export function amendRun(dir: string, factsFor: (run: StoredRun) => Fact[] | Promise<Fact[]>): Promise<void> {
  return withStoredRun(dir, async (run) => {
    const events = (await factsFor(run)).map((fact) => ({ ...fact, at: Date.now() }));
    await append(run, [...run.unwritten, ...events]);
    for (const event of events) applyEvent(run.state, event);
    await writeEnding(run, outcomeOf(run));
  });
}
