// The snapshot that a run starts from.
import { randomUUID } from "node:crypto";
import { cp } from "node:fs/promises";
import { join } from "node:path";
import { syncWithFolders } from "../common/durable.ts";
import { writeAtomic } from "../common/files.ts";
import { appliedSteps, changeIdOf } from "../store/changes.ts";
import type { FactOf } from "../store/events.ts";
import type { RunFolder } from "../store/folder.ts";
import type { RunView } from "../store/outcome.ts";
import { runsFolderOf } from "../store/run-index.ts";
import { type Checkout, listFiles, surveyCheckout } from "./checkout.ts";
import { look } from "./git.ts";
import { statsOf } from "./listing.ts";
import { shownName } from "./names.ts";
import { removeFolder } from "./removal.ts";
import { borrowObjects, createRepositories, homeDirIn, objectsDirOf, treesDirIn } from "./repositories.ts";
import { Trees } from "./trees.ts";

export const MAX_DIRTY_LISTED = 1000;

export interface Base {
  checkout: Checkout;
  /** Becomes the run's changes/ folder. */
  stagingDir: string;
  fact: FactOf<"workspace_opened">;
  copies: string[];
}

/** With `resumed`, the base is that run's, whatever has happened to the checkout since. */
export async function prepareBase(
  checkout: Checkout,
  agentDir: string,
  copied: string[],
  resumed?: RunView,
): Promise<Base> {
  const stagingDir = join(runsFolderOf(agentDir), ".staging", `.${randomUUID()}`);
  try {
    const { dirty, copies } = await surveyCheckout(checkout, copied);
    const stored = resumed?.state.changes.base;
    if (resumed && stored) {
      for (const dirIn of [treesDirIn, homeDirIn])
        await cp(dirIn(resumed.folder.changesDir), dirIn(stagingDir), { recursive: true });
      borrowObjects(stagingDir, objectsDirOf(checkout));
      await new Trees(stagingDir).changesBetween(stored.commit, stored.tree);
      const applied = appliedSteps(resumed.state.changes);
      return { checkout, stagingDir, copies, fact: { ...stored, applied: applied.length > 0 ? applied : undefined } };
    }
    await createRepositories(stagingDir, checkout, dirty);
    const trees = new Trees(stagingDir);
    const files = await listFiles(checkout, agentDir, copied);
    const [tree, stats, fileMode] = await Promise.all([
      trees.snapshot(checkout.top, files),
      statsOf(checkout.top, files),
      look(["config", "--type=bool", "core.fileMode"], checkout.top, [1]),
    ]);
    trees.modes.noteBase(stats, fileMode !== "false");
    const { commit, branch, prefix } = checkout;
    return {
      checkout,
      stagingDir,
      copies,
      fact: {
        type: "workspace_opened",
        commit,
        branch,
        prefix,
        tree,
        dirty: dirty.slice(0, MAX_DIRTY_LISTED).map(shownName),
      },
    };
  } catch (error) {
    await removeFolder(stagingDir);
    throw error;
  }
}

/** Has the patch and the tree on disk, and gives the fact that says so. */
export async function storeChange(
  folder: RunFolder,
  callId: string,
  from: string,
  to: string,
  trees = new Trees(folder.changesDir),
): Promise<FactOf<"change_stored">> {
  const changeId = changeIdOf(callId);
  const [patch, changes] = await Promise.all([
    trees.patch(from, to),
    trees.changesBetween(from, to),
    trees.sync(from, to),
  ]);
  writeAtomic(folder.patchPath(changeId), patch);
  await syncWithFolders([folder.patchPath(changeId)], folder.changesDir);
  return { type: "change_stored", changeId, callId, from, to, files: changes.map(({ path }) => shownName(path)) };
}
