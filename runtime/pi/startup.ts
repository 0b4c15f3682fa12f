// The looks that every start of pi takes. They validate nothing, and load the real thing only if there is work for it.

import { existsSync } from "node:fs";
import { join } from "node:path";
import { type ExtensionContext, getAgentDir, hasTrustRequiringProjectResources } from "@earendil-works/pi-coding-agent";
import { readJson } from "../common/files.ts";
import { lazy } from "../common/lazy.ts";
import { inRepositoryOf } from "../common/paths.ts";
import type { Notice } from "../engine/recovery.ts";
import { DEFAULT_RETENTION_DAYS, type Places, projectSettingsPath, userSettingsPath } from "../library/places.ts";
import { hasExpired, indexRuns, mayNeedRecovery } from "../store/run-index.ts";
import { commandLine, trust } from "./workarounds.ts";

const loadRecovery = lazy(() => import("../engine/recovery.ts"));

export const placesOf = (ctx: ExtensionContext): Places => ({
  project: ctx.cwd,
  isTrusted: ctx.isProjectTrusted(),
  wasTrustGiven: trust.wasGiven,
  trustFlag: commandLine().projectTrustOverride,
  agentDir: getAgentDir(),
});

export function noteTrust(ctx: ExtensionContext): void {
  const wasDecided = commandLine().projectTrustOverride ?? hasTrustRequiringProjectResources(ctx.cwd);
  trust.wasGiven = ctx.isProjectTrusted() && wasDecided;
}

/** A damaged file is reported at the next launch. */
function glanceAt(path: string): Record<string, unknown> {
  try {
    return { ...(readJson(path) as object) };
  } catch {
    return {};
  }
}

export function isEnabled(ctx: ExtensionContext): boolean {
  const places = placesOf(ctx);
  const paths = [userSettingsPath(places), ...(places.isTrusted ? [projectSettingsPath(places)] : [])];
  return paths.every((path) => String(glanceAt(path).enabled).toLowerCase() !== "false");
}

/** Recovers interrupted runs and removes expired ones. Gives what the user should be told. */
export async function recoverAtStart(places: Places): Promise<Notice[]> {
  const entries = indexRuns(places.agentDir);
  const days = Number(glanceAt(userSettingsPath(places)).retentionDays ?? DEFAULT_RETENTION_DAYS) || 0;
  const isOurs = inRepositoryOf(places.project);
  const cutOff = entries.filter(
    (entry) =>
      isOurs(entry.rawRecord.project) && (mayNeedRecovery(entry) || existsSync(join(entry.dir, "applying.json"))),
  );
  const expired = entries.filter((entry) => hasExpired(entry, days));
  return cutOff.length + expired.length > 0 ? (await loadRecovery()).recoverRuns(places, cutOff, expired) : [];
}
