// A run's changes as a reviewer needs them.
import { eventsOfCall } from "../store/call-events.ts";
import { changeList } from "../store/changes.ts";
import type { RunView } from "../store/outcome.ts";
import { about, markOf, readReview } from "../store/review.ts";
import { callOf } from "../store/state.ts";
import type { StoredRun } from "../store/stored-run.ts";
import { patchText } from "../ui/call-texts.ts";
import { MAX_TEXT } from "../ui/report/facts.ts";

export function reviewViewOf({ folder, state, events }: StoredRun) {
  const { byId, applies, wereDiscarded } = state.changes;
  const review = readReview(folder);
  const lastApply = applies.at(-1);
  return {
    wereDiscarded,
    lastApply: lastApply && { changes: lastApply.changeIds.length, branch: lastApply.branch?.name },
    comments: review.comments.filter(({ changeId }) => byId.has(changeId)),
    // The order in which they were made is another in each launch.
    changes: changeList(state.changes)
      .sort((a, b) => Number(a.changeId.slice(1)) - Number(b.changeId.slice(1)))
      .flatMap((listed) => {
        const [change, call] = [byId.get(listed.changeId), callOf(state, listed.callId)];
        if (!change) return [];
        return {
          ...listed,
          ...about(change),
          label: call?.label ?? listed.callId,
          mark: markOf(review, change),
          isByAgent: !call?.kind,
          gate: call && eventsOfCall(call, events).ended?.gate,
          failure: (call?.origin ?? call)?.failure?.message,
        };
      }),
  };
}
export type ReviewView = ReturnType<typeof reviewViewOf>;

export function patchViewOf({ folder, state }: RunView, changeId: string, maxLength = MAX_TEXT) {
  const change = state.changes.byId.get(changeId);
  return change && { ...about(change), patch: patchText(folder, changeId, maxLength) };
}
