import { changeList } from "../store/changes.ts";
import type { RunView } from "../store/outcome.ts";

/** What a run's agents changed, and on what. */
export function changesViewOf({ folder, record, state }: RunView) {
  const { base, wereDiscarded } = state.changes;
  return {
    runId: record.runId,
    base: base && { commit: base.commit, branch: base.branch, dirty: base.dirty },
    changes: changeList(state.changes).map((change) => ({
      ...change,
      label: state.calls.get(change.callId)?.label,
      patch: wereDiscarded ? null : folder.patchPath(change.changeId),
    })),
  };
}
