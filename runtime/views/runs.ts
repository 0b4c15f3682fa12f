import { failureOf } from "../common/errors.ts";
import { inRepositoryOf } from "../common/paths.ts";
import type { Places } from "../library/places.ts";
import { RunFolder } from "../store/folder.ts";
import { indexRuns, type RunEntry } from "../store/run-index.ts";
import { watchRun } from "../store/run-reader.ts";
import { isOpen } from "../store/state.ts";

/** A run that cannot be read has only its id, the status "unreadable" and `error`. */
export interface RunRow {
  runId: string;
  status: string;
  name?: string;
  project?: string;
  createdAt?: string;
  error?: string;
}

function rowOf({ runId, dir }: RunEntry): RunRow {
  try {
    const { name, status, project, createdAt } = new RunFolder(dir).readRecord();
    return { runId, name, project, createdAt, status: isOpen(status) ? watchRun(dir).state.status : status };
  } catch (error) {
    return { runId, status: "unreadable", error: failureOf(error).message };
  }
}

/** The runs of the project's repository, the newest first. */
export function runRowsOf({ agentDir, project }: Places, limit?: number): RunRow[] {
  const isOurs = inRepositoryOf(project);
  return indexRuns(agentDir)
    .filter(({ rawRecord }) => isOurs(rawRecord.project ?? project))
    .slice(0, limit)
    .map(rowOf);
}
