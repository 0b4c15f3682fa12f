// The looks that every start takes. They validate nothing, and load the real thing only if there is work for it.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { readJson } from "../common/files.ts";
import { lazy } from "../common/lazy.ts";
import { inRepositoryOf } from "../common/paths.ts";
import type { Notice } from "../engine/recovery.ts";
import { DEFAULT_RETENTION_DAYS, type Places, projectSettingsPath, userSettingsPath } from "../library/places.ts";
import { hasExpired, indexRuns, mayNeedRecovery, type RunEntry, unfinishedLaunchesIn } from "../store/run-index.ts";

const loadRecovery = lazy(() => import("../engine/recovery.ts"));

/** A damaged file is reported at the next launch. */
function glanceAt(path: string): Record<string, unknown> {
  try {
    return { ...(readJson(path) as object) };
  } catch {
    return {};
  }
}

export function isEnabledIn(places: Places): boolean {
  const paths = [userSettingsPath(places), ...(places.isTrusted ? [projectSettingsPath(places)] : [])];
  return paths.every((path) => String(glanceAt(path).enabled).toLowerCase() !== "false");
}

async function tidy(places: Places, isCutOff: (entry: RunEntry) => boolean): Promise<Notice[]> {
  try {
    const entries = indexRuns(places.agentDir);
    const days = Number(glanceAt(userSettingsPath(places)).retentionDays ?? DEFAULT_RETENTION_DAYS) || 0;
    const [cutOff, expired] = [entries.filter(isCutOff), entries.filter((entry) => hasExpired(entry, days))];
    const hasWork = cutOff.length + expired.length + unfinishedLaunchesIn(places.agentDir).length > 0;
    return hasWork ? await (await loadRecovery()).recoverRuns(places, cutOff, expired) : [];
  } catch {
    // Housekeeping must never keep anything from starting. A run that cannot be read says so when it is asked for.
    return [];
  }
}

/** Recovers interrupted runs and removes expired ones. Gives what the user should be told. */
export function recoverAtStart(places: Places): Promise<Notice[]> {
  const isOurs = inRepositoryOf(places.project);
  return tidy(
    places,
    (entry) =>
      (mayNeedRecovery(entry) || existsSync(join(entry.dir, "applying.json"))) && isOurs(entry.rawRecord.project),
  );
}

/** For a front end with no reader. News is told once, so it is kept for a person. */
export const removeExpired = (places: Places): Promise<unknown> => tidy(places, () => false);
