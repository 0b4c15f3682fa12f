// What a process that died has left half done, and what detached runs have to tell.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { writeAtomic } from "../common/files.ts";
import { sha256 } from "../common/hash.ts";
import { lazy } from "../common/lazy.ts";
import { cost, count, headline } from "../common/text.ts";
import type { Places } from "../library/places.ts";
import { inspectSettings } from "../library/settings.ts";
import { RunFolder } from "../store/folder.ts";
import { billOf } from "../store/outcome.ts";
import { removeExpiredRuns, removeKilledLaunches } from "../store/retention.ts";
import { type RunEntry, readRawRecord, unfinishedLaunchesIn } from "../store/run-index.ts";
import { type StoredRun, watchRun } from "../store/run-reader.ts";
import { isOpen } from "../store/state.ts";
import { acknowledgeRun, openRun } from "../store/stored-run.ts";
import { removeChannel } from "./control/protocol.ts";

const loadSalvage = lazy(() => import("../workspace/salvage.ts"));

/** Completes the run's files, stores its worktrees' work, and takes back half an apply. Gives the run if its end is news. */
export async function recoverRun(dir: string, warn: (message: string) => void): Promise<StoredRun | undefined> {
  const news = await acknowledgeRun(dir);
  const folder = new RunFolder(dir);
  if (news) removeChannel(folder);
  if (existsSync(folder.workDir) && !isOpen(openRun(dir).state.status)) {
    for (const problem of await (await loadSalvage()).salvageWorktrees(dir)) warn(problem);
  }
  if (existsSync(folder.applyingPath) && (await (await loadSalvage()).recoverLanding(folder))) {
    const { runId } = folder.readRecord();
    warn(
      `An apply or undo of the run ${runId} was cut off. The checkout is back as it was before; give the command again.`,
    );
  }
  return news;
}

function describeInterrupted({ record, state }: StoredRun, others: StoredRun[]): string {
  const progress = `${state.tally.completed} of ${count(state.tally.total, "call")} done, for ${cost(billOf(state))}`;
  const more = others.length > 0 ? ` (also interrupted: ${others.map((run) => run.record.runId).join(", ")})` : "";
  return `The workflow ${record.name} was interrupted with ${progress}. To go on: /workflow resume ${record.runId}${more}`;
}

function endingOf({ record: { name, runId, notifyFailure }, state }: StoredRun): Notice {
  const failures = state.failures.length > 0 ? `, with ${count(state.failures.length, "failure")}` : "";
  const news = `The detached workflow ${name} has ended: ${state.status}${failures}, for ${cost(billOf(state))}. To see it: /workflow status ${runId}`;
  if (notifyFailure) return { text: `${news}\n${notifyFailure}` };
  return { text: news, isGood: state.status === "completed" && !failures };
}

function describeAsking({ record, state }: Pick<StoredRun, "record" | "state">): string {
  const [first, ...others] = state.questions.values();
  if (!first) return `has run its sample. To see it: /workflow status ${record.runId}`;
  const more = others.length > 0 ? ` (and ${others.length} more)` : "";
  return `asks "${headline(first?.question ?? "", 200)}"${more}. To answer: /workflow answer ${record.runId} ${first?.callId}`;
}

/** What a detached run waits for, unless a pi has told of that before. */
function unannouncedWaits(dir: string): string[] {
  if (!readRawRecord(dir).isDetached) return [];
  const { folder, record, state } = watchRun(dir);
  const pause = state.status === "paused" ? [`is paused. To go on: /workflow resume ${record.runId}`] : [];
  const asking = state.questions.size > 0 ? describeAsking({ record, state }) : undefined;
  const wait = asking ?? (state.waiting && `(${record.runId}) is waiting: ${state.waiting.reason}`);
  return [...pause, ...(wait ? [wait] : [])].flatMap((news) => {
    const marker = join(folder.announcedDir, sha256(news));
    if (existsSync(marker)) return [];
    writeAtomic(marker, "");
    return `The detached workflow ${record.name} ${news}`;
  });
}

export interface Notice {
  text: string;
  /** It tells of a run that went well, and so is no warning. */
  isGood?: boolean;
}

/** Removes the expired runs and recovers those that were cut off. Gives what the user should be told. */
export async function recoverRuns(places: Places, cutOff: RunEntry[], expired: RunEntry[]): Promise<Notice[]> {
  const { settings, problems } = inspectSettings({ ...places, isTrusted: false });
  // What could not be read in the user's file may be a longer retention, and the default would then destroy runs.
  if (problems.length === 0) await removeExpiredRuns(expired, settings.retentionDays);
  await removeKilledLaunches(unfinishedLaunchesIn(places.agentDir));
  const notices: Notice[] = [];
  const warn = (text: string) => void notices.push({ text });
  const interrupted = [];
  for (const { dir } of cutOff) {
    try {
      const run = await recoverRun(dir, warn);
      if (run?.state.status === "interrupted") interrupted.push(run);
      else if (run?.state.status === "waiting") warn(`The workflow ${run.record.name} ${describeAsking(run)}`);
      else if (run?.record.isDetached) notices.push(endingOf(run));
      else if (!run) unannouncedWaits(dir).forEach(warn);
    } catch {
      // A run that cannot be read says so when it is asked for.
    }
  }
  const [latest, ...others] = interrupted;
  return latest ? [...notices, { text: describeInterrupted(latest, others) }] : notices;
}
