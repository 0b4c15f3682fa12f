import { join } from "node:path";
import { namesIn } from "../../policy/support/files.ts";
import type { Fact } from "../store/events.ts";
import { RunFolder } from "../store/folder.ts";
import { amendRun, type StoredRun } from "../store/stored-run.ts";
import { storeChange } from "./base.ts";
import { Trees } from "./trees.ts";
import { removeFolder, Worktree } from "./worktree.ts";

export { recoverLanding } from "./apply.ts";

async function unstoredWork({ folder, state }: StoredRun): Promise<Fact[]> {
  const facts: Fact[] = [];
  const stored = new Set([...state.changes.byId.values()].map(({ callId }) => callId));
  for (const name of namesIn(folder.workDir)) {
    const worktree = new Worktree(join(folder.workDir, name), new Trees(folder.changesDir));
    const lease = worktree.takeOverLease();
    if (!lease || stored.has(lease.callId)) continue;
    const { tree } = await worktree.capture();
    if (tree !== lease.tree) facts.push(await storeChange(folder, lease.callId, lease.tree, tree));
  }
  return facts;
}

/** Stores what the writers of a dead run had left in their worktrees, and only then removes those. */
export async function salvageWorktrees(dir: string): Promise<void> {
  await amendRun(dir, unstoredWork);
  await removeFolder(new RunFolder(dir).workDir);
}
