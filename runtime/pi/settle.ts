import { existsSync } from "node:fs";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { lazy } from "../common/lazy.ts";
import { RunFolder } from "../store/folder.ts";
import { isOpen } from "../store/state.ts";
import { acknowledgeRun, openRun, type StoredRun } from "../store/stored-run.ts";
import { warn } from "./output.ts";

const loadSalvage = lazy(() => import("../workspace/salvage.ts"));

/** Finishes whatever a dead pi left half done in a run. Gives the run if its end is news to the user. */
export async function settleRun(dir: string, ctx: ExtensionContext): Promise<StoredRun | undefined> {
  const news = await acknowledgeRun(dir);
  const folder = new RunFolder(dir);
  if (existsSync(folder.workDir) && !isOpen(openRun(dir).state.status)) {
    const { salvageWorktrees } = await loadSalvage();
    for (const problem of await salvageWorktrees(dir)) warn(ctx, problem);
  }
  if (existsSync(folder.applyingPath) && (await (await loadSalvage()).recoverLanding(folder))) {
    const { runId } = folder.readRecord();
    warn(
      ctx,
      `An apply or undo of the run ${runId} was cut off. The checkout is back as it was before; give the command again.`,
    );
  }
  return news;
}
