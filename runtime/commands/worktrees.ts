import { existsSync } from "node:fs";
import { count, someOf } from "../common/text.ts";
import { openEnded } from "../engine/open.ts";
import { changeList, hasUnappliedWork, isUnapplied } from "../store/changes.ts";
import type { RunView } from "../store/outcome.ts";
import { isOpen } from "../store/state.ts";
import { amendRun, type StoredRun } from "../store/stored-run.ts";
import { printableLine } from "../ui/text.ts";
import { changesViewOf } from "../views/changes.ts";
import { removeFolder } from "../workspace/removal.ts";
import { removeWorkFolder } from "../workspace/work-folder.ts";
import type { Reply } from "./io.ts";
import type { ParsedLine } from "./line.ts";
import { findRun, type Session } from "./session.ts";

function describeChanges(run: RunView): Reply {
  const { folder, record } = run;
  const { wereDiscarded } = run.state.changes;
  const view = changesViewOf(run);
  const { base, changes } = view;
  if (!base || changes.length === 0) return { view, text: `The run ${record.runId} has made no changes.` };
  const origin = `${base.branch ?? "commit"} ${base.commit.slice(0, 8)}${base.dirty.length > 0 ? `, with ${count(base.dirty.length, "uncommitted file")}` : ""}`;
  const rows = changes.map(({ changeId, state, label, files }) =>
    printableLine(`  ${changeId.padEnd(5)} ${state.padEnd(8)} ${label}: ${someOf(files)}`),
  );
  const next = wereDiscarded
    ? "Their patches have been cleaned up."
    : `Patches: ${folder.changesDir}\nTo take the merged ones: /workflow apply ${record.runId}. Name others to take those.`;
  return {
    view,
    text: [`The run ${record.runId} made ${count(changes.length, "change")} on ${origin}:`, ...rows, next].join("\n"),
  };
}

export async function listChanges({ words }: ParsedLine, session: Session): Promise<Reply> {
  const run = findRun(words[0], session);
  return describeChanges(isOpen(run.state.status) ? run : await openEnded(run.record.runId, session));
}

function worthKeeping({ folder, state }: StoredRun): string | undefined {
  const unapplied = changeList(state.changes).filter(isUnapplied);
  const losses = [
    hasUnappliedWork(state.changes) && `unapplied changes (${someOf(unapplied.map(({ changeId }) => changeId))})`,
    existsSync(folder.workDir) && "work that could not be stored",
  ].filter(Boolean);
  if (losses.length > 0) return losses.join(" and ");
  const isUnfinished = state.status !== "completed" || state.tally.completed < state.tally.total;
  return isUnfinished ? "the snapshot that a resume needs" : undefined;
}

export async function cleanUp({ words, flags }: ParsedLine, session: Session): Promise<Reply> {
  const run = await openEnded(words[0], session);
  const { folder, record } = run;
  const { runId } = record;
  if (!existsSync(folder.changesDir)) return { text: `The run ${runId} has nothing to clean up.` };
  const worth = worthKeeping(run);
  if (worth && !flags.has("force"))
    return { text: `The run ${runId} keeps ${worth}. To remove that too, add --force.` };
  // Where nobody can be asked, --force is enough.
  const agrees = worth && (await session.io.confirm(`Clean up the run ${runId}?`, `This deletes ${worth} for good.`));
  if (agrees === false) return { text: "Nothing was removed." };
  await amendRun(folder.dir, () => [{ type: "changes_discarded" }]);
  await Promise.all([removeWorkFolder(folder.workDir), removeFolder(folder.changesDir)]);
  const undo = run.state.changes.applies.length > 0 ? " What was applied stays, and can no longer be undone." : "";
  return { text: `Removed the worktrees, patches and snapshot of the run ${runId}.${undo}` };
}
