import { existsSync } from "node:fs";
import { count, someOf } from "../common/text.ts";
import { openEnded } from "../engine/open.ts";
import { changeList, hasUnappliedWork, isUnapplied } from "../store/changes.ts";
import type { RunView } from "../store/outcome.ts";
import { isOpen } from "../store/state.ts";
import { amendRun, type StoredRun } from "../store/stored-run.ts";
import { printableLine } from "../ui/text.ts";
import { removeFolder } from "../workspace/removal.ts";
import { removeWorkFolder } from "../workspace/work-folder.ts";
import type { ParsedLine } from "./line.ts";
import { findRun, hostOf, type Session } from "./session.ts";

function describeChanges({ folder, record, state }: RunView) {
  const { base, wereDiscarded } = state.changes;
  const changes = changeList(state.changes).map((change) => ({
    ...change,
    label: state.calls.get(change.callId)?.label,
    patch: wereDiscarded ? null : folder.patchPath(change.changeId),
  }));
  const data = {
    runId: record.runId,
    base: base && { commit: base.commit, branch: base.branch, dirty: base.dirty },
    changes,
  };
  if (!base || changes.length === 0) return { data, text: `The run ${record.runId} has made no changes.` };
  const origin = `${base.branch ?? "commit"} ${base.commit.slice(0, 8)}${base.dirty.length > 0 ? `, with ${count(base.dirty.length, "uncommitted file")}` : ""}`;
  const rows = changes.map(({ changeId, state, label, files }) =>
    printableLine(`  ${changeId.padEnd(5)} ${state.padEnd(8)} ${label}: ${someOf(files)}`),
  );
  const next = wereDiscarded
    ? "Their patches have been cleaned up."
    : `Patches: ${folder.changesDir}\nTo take the merged ones: /workflow apply ${record.runId}. Name others to take those.`;
  return {
    data,
    text: [`The run ${record.runId} made ${count(changes.length, "change")} on ${origin}:`, ...rows, next].join("\n"),
  };
}

export async function listChanges({ words, flags }: ParsedLine, session: Session): Promise<void> {
  const view = findRun(words[0], session);
  const { text, data } = describeChanges(
    isOpen(view.state.status) ? view : await openEnded(view.record.runId, hostOf(session)),
  );
  return session.io.answer(text, data, flags.has("json"));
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

export async function cleanUp({ words, flags }: ParsedLine, session: Session): Promise<void> {
  const run = await openEnded(words[0], hostOf(session));
  const { folder, record } = run;
  const { runId } = record;
  if (!existsSync(folder.changesDir)) return session.io.answer(`The run ${runId} has nothing to clean up.`);
  const worth = worthKeeping(run);
  if (worth && !flags.has("force"))
    return session.io.answer(`The run ${runId} keeps ${worth}. To remove that too, add --force.`);
  // Where nobody can be asked, --force is enough.
  const agrees = worth && (await session.io.confirm(`Clean up the run ${runId}?`, `This deletes ${worth} for good.`));
  if (agrees === false) return session.io.answer("Nothing was removed.");
  await amendRun(folder.dir, () => [{ type: "changes_discarded" }]);
  await Promise.all([removeWorkFolder(folder.workDir), removeFolder(folder.changesDir)]);
  const undo = run.state.changes.applies.length > 0 ? " What was applied stays, and can no longer be undone." : "";
  return session.io.answer(`Removed the worktrees, patches and snapshot of the run ${runId}.${undo}`);
}
