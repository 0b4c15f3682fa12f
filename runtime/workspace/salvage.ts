import { join } from "node:path";
import { realLocation } from "../../policy/paths.ts";
import { messageOf } from "../common/errors.ts";
import { namesIn } from "../common/files.ts";
import { changeIdOf } from "../store/changes.ts";
import type { Fact } from "../store/events.ts";
import { RunFolder } from "../store/folder.ts";
import { amend, type StoredRun, withEndedRun } from "../store/stored-run.ts";
import { storeChange } from "./base.ts";
import { removeFolder } from "./removal.ts";
import { Trees } from "./trees.ts";
import { removeWorkFolder } from "./work-folder.ts";
import { Worktree } from "./worktree.ts";

export { recoverLanding } from "./apply.ts";

async function unstoredWork(worktree: Worktree, { folder, state }: StoredRun): Promise<Fact[]> {
  const lease = worktree.takeOverLease();
  if (!lease || state.calls.get(lease.callId)?.status === "completed") return [];
  const tree = lease.beforeGate ?? (await worktree.capture()).tree;
  const stored = state.changes.byId.get(changeIdOf(lease.callId))?.to ?? lease.tree;
  return tree === stored || tree === lease.tree ? [] : [await storeChange(folder, lease.callId, lease.tree, tree)];
}

/** Stores what the writers of a dead run had left in their worktrees, and only then removes those. Says which it kept. */
export async function salvageWorktrees(dir: string): Promise<string[]> {
  const { workDir, changesDir } = new RunFolder(dir);
  const problems: string[] = [];
  const stored: string[] = [];
  await withEndedRun(dir, async (run) => {
    const facts: Fact[] = [];
    for (const name of namesIn(workDir)) {
      const worktree = new Worktree(join(realLocation(workDir), name), new Trees(changesDir));
      try {
        facts.push(...(await unstoredWork(worktree, run)));
        stored.push(worktree.dir);
      } catch (error) {
        problems.push(`An agent's work could not be stored, and stays in ${worktree.top}. ${messageOf(error)}`);
      }
    }
    await amend(run, facts);
    await (problems.length > 0 ? Promise.all(stored.map(removeFolder)) : removeWorkFolder(workDir));
  });
  return problems;
}
