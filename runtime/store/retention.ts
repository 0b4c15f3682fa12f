import { existsSync } from "node:fs";
import { rm, rmdir } from "node:fs/promises";
import { dirname } from "node:path";
import { hasUnappliedWork } from "./changes.ts";
import { hasExpired, isOlderThan, type RunEntry } from "./run-index.ts";
import { isOpen } from "./state.ts";
import { openRun } from "./stored-run.ts";

/** No run needs another, as a resumed one carries all that it inherited. A run that cannot be read is kept. */
export async function removeExpiredRuns(entries: readonly RunEntry[], retentionDays: number): Promise<void> {
  for (const { dir } of entries.filter((entry) => hasExpired(entry, retentionDays))) {
    try {
      const { state, record, folder } = openRun(dir);
      if (hasUnappliedWork(state.changes) || existsSync(folder.workDir) || existsSync(folder.applyingPath)) continue;
      if (state.questions.size > 0) continue;
      if (isOpen(state.status) || (record.endedAt === undefined && !isOlderThan(state.updatedAt, retentionDays)))
        continue;
      await rm(dir, { recursive: true, force: true });
      await rmdir(dirname(dir));
    } catch {
      // Unreadable, or its session's folder still has other runs.
    }
  }
}
