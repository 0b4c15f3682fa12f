// The looks that every start of pi takes. They validate nothing, and load the real thing only if there is work for it.
import { existsSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type ExtensionContext, getAgentDir } from "@earendil-works/pi-coding-agent";
import { readJson } from "../common/files.ts";
import { lazy } from "../common/lazy.ts";
import { DEFAULT_RETENTION_DAYS, type Places, projectSettingsPath, userSettingsPath } from "../library/places.ts";

const loadRunIndex = lazy(() => import("../store/run-index.ts"));
const loadRecovery = lazy(() => import("./recovery.ts"));

export const placesOf = (ctx: ExtensionContext): Places => ({
  project: ctx.cwd,
  isTrusted: ctx.isProjectTrusted(),
  agentDir: getAgentDir(),
});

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
  return paths.every((path) => glanceAt(path).enabled !== false);
}

/** Tells of interrupted runs and removes expired ones. With a UI it does so behind the prompt. */
export async function tidyUp(ctx: ExtensionContext): Promise<void> {
  const places = placesOf(ctx);
  const tidy = async () => {
    const { hasExpired, indexRuns, mayNeedRecovery } = await loadRunIndex();
    const entries = indexRuns(places.agentDir);
    const days = Number(glanceAt(userSettingsPath(places)).retentionDays ?? DEFAULT_RETENTION_DAYS) || 0;
    const cutOff = entries.filter(
      (entry) =>
        entry.glance.project === places.project &&
        (mayNeedRecovery(entry) || existsSync(join(entry.dir, "applying.json"))),
    );
    const expired = entries.filter((entry) => hasExpired(entry, days));
    if (cutOff.length + expired.length > 0) await (await loadRecovery()).recover(ctx, places, cutOff, expired);
  };
  // Housekeeping must never keep pi from starting. A run that cannot be read says so when it is asked for.
  const tidyQuietly = () => tidy().catch(() => {});
  if (ctx.hasUI) setTimeout(tidyQuietly, 50).unref();
  else await tidyQuietly();
}

/**
 * pi compiles TypeScript on its main thread when it first loads it, and keeps the result in the temp folder. That takes
 * seconds, so it is done once while pi starts, as for any extension, and not as a freeze in the middle of a session.
 */
export async function compileOnce(loadEverything: () => Promise<unknown>): Promise<void> {
  const { ino, mtimeMs } = statSync(new URL("../../package.json", import.meta.url));
  const marker = join(tmpdir(), `pi-workflow-runtime-${ino}-${Math.round(mtimeMs)}.compiled`);
  if (existsSync(marker)) return;
  try {
    writeFileSync(marker, "", { flag: "wx" });
  } catch {
    // Another pi is at it, or nothing can be kept here anyway.
    return;
  }
  await loadEverything();
}
