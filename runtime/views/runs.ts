import { failureOf } from "../common/errors.ts";
import { inRepositoryOf } from "../common/paths.ts";
import { headline } from "../common/text.ts";
import type { Places } from "../library/places.ts";
import { RunFolder } from "../store/folder.ts";
import { roundDollars, totalsOf } from "../store/outcome.ts";
import type { RunRecord, Totals } from "../store/record.ts";
import { indexRuns, type RunEntry } from "../store/run-index.ts";
import { watchRun } from "../store/run-reader.ts";
import { isOpen, type RunState } from "../store/state.ts";

/** A run that cannot be read has only its id, the status "unreadable" and `error`. */
export interface RunRow {
  runId: string;
  /** A live run that can do nothing until it has an answer is "waiting" too. */
  status: string;
  name?: string;
  project?: string;
  createdAt?: string;
  /** Of all its launches. */
  costUsd?: number;
  estimatedUsd?: number;
  calls?: Totals["calls"];
  /** The start of each that is open. */
  questions?: { callId: string; question: string }[];
  error?: string;
}

/** It reads the journal only of a run that is going or waiting, or that an earlier version has ended. Throws if it cannot. */
export function glanceAtRun(dir: string): { record: RunRecord; totals: Totals; state?: RunState } {
  const record = new RunFolder(dir).readRecord();
  if (record.totals && !isOpen(record.status) && record.status !== "waiting") return { record, totals: record.totals };
  const { state } = watchRun(dir);
  return { record, totals: totalsOf(state), state };
}

export function dollarsOf(spent: Totals["spent"]): { costUsd: number; estimatedUsd: number } {
  const sumOf = (key: "costUsd" | "estimatedUsd") => roundDollars(spent.reduce((sum, part) => sum + part[key], 0));
  return { costUsd: sumOf("costUsd"), estimatedUsd: sumOf("estimatedUsd") };
}

function rowOf({ runId, dir }: Pick<RunEntry, "runId" | "dir">): RunRow {
  try {
    const { record, totals, state } = glanceAtRun(dir);
    const { name, project, createdAt } = record;
    const questions = [...(state?.questions.values() ?? [])].map(({ callId, question }) => ({
      callId,
      question: headline(question, 200),
    }));
    const isBlocked = state?.status === "running" && state.waiting !== undefined && questions.length > 0;
    const status = isBlocked ? "waiting" : (state ?? record).status;
    return { runId, name, project, createdAt, status, ...dollarsOf(totals.spent), calls: totals.calls, questions };
  } catch (error) {
    return { runId, status: "unreadable", error: failureOf(error).message };
  }
}

/** A run whose owner has died stays open in run.json until its project's next pi. */
const mayBeUnfinished = ({ rawRecord: { status } }: RunEntry) =>
  status !== undefined && (isOpen(status) || status === "waiting");

export const isUnfinished = ({ status }: RunRow): boolean => ["running", "paused", "waiting"].includes(status);

/** The latest first: every run that is going or waiting, and the others among the last `limit`. */
function rowsOf(entries: RunEntry[], limit = entries.length): RunRow[] {
  const older = entries.slice(limit).filter(mayBeUnfinished).map(rowOf);
  return [...entries.slice(0, limit).map(rowOf), ...older.filter(isUnfinished)];
}

/** The runs of the project's repository. */
export function runRowsOf({ agentDir, project }: Places, limit?: number): RunRow[] {
  const isOurs = inRepositoryOf(project);
  return rowsOf(
    indexRuns(agentDir).filter(({ rawRecord }) => isOurs(rawRecord.project ?? project)),
    limit,
  );
}

export const allRunRowsOf = (agentDir: string, limit?: number): RunRow[] => rowsOf(indexRuns(agentDir), limit);
