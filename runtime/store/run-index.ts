// A quick look over the stored runs. It is read at every start of pi, so it loads no validator and trusts no field.
import { existsSync, readFileSync, statSync, utimesSync } from "node:fs";
import { dirname, join } from "node:path";
import { namesIn } from "../common/files.ts";
import { newerVersionOf, WRITTEN_BY_NEWER } from "./format-version.ts";
import type { RunRecord } from "./record.ts";

export interface RunEntry {
  runId: string;
  dir: string;
  /** run.json, unchecked; empty if it cannot be read. */
  rawRecord: Partial<RunRecord>;
}

export const runsFolderOf = (agentDir: string): string => join(agentDir, "workflow-runs");

/** For a run's folder. A page then learns of a change to any of thousands of runs from the time of the one above them all. */
export function announceChange(dir: string): void {
  const root = dirname(dirname(dir));
  try {
    if (root === runsFolderOf(dirname(root))) utimesSync(root, new Date(), new Date());
  } catch {
    // A page also looks at every run now and then.
  }
}

/** One folder that cannot be listed must not hide the runs in the others. */
function runsOfSession(folder: string): string[] {
  try {
    return namesIn(folder);
  } catch {
    return [];
  }
}

export function runDirsIn(agentDir: string): Omit<RunEntry, "rawRecord">[] {
  const root = runsFolderOf(agentDir);
  const sessions = namesIn(root).filter((name) => !name.startsWith("."));
  return sessions.flatMap((session) =>
    runsOfSession(join(root, session))
      .filter((name) => !name.startsWith("."))
      .map((runId) => ({ runId, dir: join(root, session, runId) })),
  );
}

export function readRawRecord(dir: string): Partial<RunRecord> {
  try {
    return { ...JSON.parse(new TextDecoder().decode(readFileSync(join(dir, "run.json")))) };
  } catch {
    return {};
  }
}

/** Names the process that is making a folder, until the folder is a run or part of one. */
export const launchMarkIn = (dir: string): string => join(dir, "launching.json");

const isLaunching = (dir: string) => existsSync(launchMarkIn(dir)) && !existsSync(join(dir, "run.json"));

/** For what a launch makes before its run has a folder. Each name in it begins with a dot. */
export const stagingFolderOf = (agentDir: string): string => join(runsFolderOf(agentDir), ".staging");

/** What launches are making, or have left behind when they were killed. */
export const unfinishedLaunchesIn = (agentDir: string): string[] => [
  ...runsOfSession(stagingFolderOf(agentDir)).map((name) => join(stagingFolderOf(agentDir), name)),
  ...runDirsIn(agentDir).flatMap(({ dir }) => (isLaunching(dir) ? dir : [])),
];

/** Where run.json is damaged, the time of the run's last event stands in. */
function launchTimeOf(dir: string, { continuedAt, createdAt }: Partial<RunRecord>): number {
  try {
    return Date.parse(String(continuedAt ?? createdAt)) || statSync(join(dir, "journal.jsonl")).mtimeMs;
  } catch {
    return 0;
  }
}

/** Every stored run, the one that was launched last first. */
export function indexRuns(agentDir: string): RunEntry[] {
  return runDirsIn(agentDir)
    .map((entry) => ({ ...entry, rawRecord: readRawRecord(entry.dir) }))
    .filter(({ dir, rawRecord }) => rawRecord.runId !== undefined || !isLaunching(dir))
    .map((entry) => ({ entry, time: launchTimeOf(entry.dir, entry.rawRecord) }))
    .sort((a, b) => b.time - a.time)
    .map(({ entry }) => entry);
}

/** What a list says of a run that it has not opened. */
export const listedStatusOf = ({ rawRecord }: RunEntry): string =>
  newerVersionOf(rawRecord) ? WRITTEN_BY_NEWER : String(rawRecord.status ?? "unreadable");

/** Whether the run may have been cut off, or have ended detached or waiting, without the user having heard of it. */
export const mayNeedRecovery = ({ rawRecord }: Pick<RunEntry, "rawRecord">): boolean =>
  rawRecord.status !== undefined &&
  (rawRecord.endedAt === undefined ||
    ((["interrupted", "waiting"].includes(rawRecord.status) || rawRecord.isDetached === true) &&
      !rawRecord.wasAnnounced));

const DAY_MS = 86_400_000;

export const isOlderThan = (time: number, days: number): boolean => time < Date.now() - days * DAY_MS;

export const hasExpired = ({ rawRecord }: Pick<RunEntry, "rawRecord">, retentionDays: number): boolean =>
  rawRecord.status !== "waiting" &&
  isOlderThan(
    Date.parse(String(rawRecord.sparedAt ?? rawRecord.endedAt ?? rawRecord.continuedAt ?? rawRecord.createdAt)),
    retentionDays,
  );
