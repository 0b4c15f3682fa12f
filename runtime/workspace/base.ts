// The snapshot that a run starts from.
import { randomUUID } from "node:crypto";
import { join, resolve } from "node:path";
import type { Ceiling } from "../../policy/ceiling.ts";
import { syncWithFolders } from "../common/durable.ts";
import { writeAtomic } from "../common/files.ts";
import { changeIdOf } from "../store/changes.ts";
import type { FactOf } from "../store/events.ts";
import type { RunFolder } from "../store/folder.ts";
import type { RunView } from "../store/outcome.ts";
import { markLaunching } from "../store/ownership.ts";
import { stagingFolderOf } from "../store/run-index.ts";
import { type Checkout, listFiles, surveyCheckout } from "./checkout.ts";
import { look } from "./git.ts";
import { statsOf } from "./listing.ts";
import { shownName } from "./names.ts";
import { removeFolder } from "./removal.ts";
import { borrowObjects, createRepositories, objectsDirOf } from "./repositories.ts";
import { Trees } from "./trees.ts";
import { describeWithheld, type FileBounds, withheldAmong } from "./withheld.ts";

export const MAX_DIRTY_LISTED = 1000;

export interface Base {
  checkout: Checkout;
  /** Has its repositories until the launch has begun. It then moves into the run's folder, unless it is stored. */
  dir: string;
  /** It is that of the run which the launch goes on from, and `dir` is in that run's folder. */
  isStored?: true;
  fact: FactOf<"workspace_opened">;
  copies: string[];
  bounds: FileBounds;
  /** Names the checkout's files that it lacks. */
  warning?: string | undefined;
}

/** With `resumed`, the base is that run's, whatever has happened to the checkout since. */
export async function prepareBase(
  checkout: Checkout,
  agentDir: string,
  { worktree: { copy: copied }, files: rules }: Pick<Ceiling, "worktree" | "files">,
  resumed?: RunView,
): Promise<Base> {
  const bounds = { root: resolve(checkout.top, checkout.prefix), files: rules };
  const { dirty, copies } = await surveyCheckout(checkout, copied);
  const stored = resumed?.state.changes.base;
  if (resumed && stored) {
    const dir = resumed.folder.changesDir;
    borrowObjects(dir, objectsDirOf(checkout));
    await new Trees(dir).changesBetween(stored.commit, stored.tree);
    return { checkout, dir, isStored: true, copies, bounds, fact: stored };
  }
  const dir = join(stagingFolderOf(agentDir), `.${randomUUID()}`);
  try {
    markLaunching(dir);
    const listed = await listFiles(checkout, agentDir, copied);
    const withheld = new Set(await withheldAmong(checkout.top, listed, bounds));
    const files = listed.filter((path) => !withheld.has(path));
    await createRepositories(dir, checkout, dirty, withheld);
    const trees = new Trees(dir);
    const [tree, stats, fileMode] = await Promise.all([
      trees.snapshot(checkout.top, files),
      statsOf(checkout.top, files),
      look(["config", "--type=bool", "core.fileMode"], checkout.top, [1]),
    ]);
    trees.modes.noteBase(stats, fileMode !== "false");
    const { commit, branch, prefix } = checkout;
    return {
      checkout,
      dir,
      copies,
      bounds,
      warning: withheld.size > 0 ? describeWithheld([...withheld]) : undefined,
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
    await removeFolder(dir);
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
