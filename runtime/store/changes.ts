// The part of the fold that follows a run's changes to the code. It goes on after the run's end, for apply and undo.
import { someOf } from "../common/text.ts";
import type { FactOf, JournalEvent } from "./events.ts";

export interface Change {
  changeId: string;
  callId: string;
  /** Relative to the repository's root. */
  files: string[];
  /** The trees before and after it. */
  from: string;
  to: string;
  /** "merged" once it is part of the run's result. */
  placement: "merged" | "apart" | "conflict" | "replaced";
  /** Of a conflict: an agent can be asked to resolve it. */
  isResolvable?: boolean | undefined;
  /** The resolution that has its work. */
  replacedBy?: string;
}

export interface Changes {
  /** Absent if the run had no workspace. */
  base?: FactOf<"workspace_opened">;
  /** The base with every merged change. */
  resultTree?: string;
  byId: Map<string, Change>;
  /** Those of earlier launches whose calls the latest has neither replayed nor begun again. */
  earlier: Map<string, Change & { isUnwanted?: boolean }>;
  /** The ids of those in the result, in the order in which they joined it. */
  merged: string[];
  /** Those that have not been undone, the latest last. */
  applies: (FactOf<"changes_applied"> & { changes: Change[] })[];
  wereDiscarded: boolean;
}

export const noChanges = (): Changes => ({
  byId: new Map(),
  earlier: new Map(),
  merged: [],
  applies: [],
  wereDiscarded: false,
});

type Step = Pick<Change, "from" | "to">;

/** In a run that goes on from another, a replayed change may have a new id, but has the same trees. */
export const keyOf = ({ from, to }: Step) => `${from} ${to}`;

/** The changes that are applied: by this run, or by those that it goes on from. */
export function appliedSteps({ base, applies }: Changes, inherited: Step[] = base?.applied ?? []): Step[] {
  const own = applies.flatMap(({ changes }) => changes);
  return [...inherited, ...own.map(({ from, to }) => ({ from, to }))];
}

/** `inherited` is what the earlier runs have applied, where that is better known than when this one began. */
export function changeList({ base, byId, applies }: Changes, inherited: Step[] = base?.applied ?? []) {
  // A call that runs again makes another change under the same id.
  const ownKeyOf = (change: Change) => `${change.changeId} ${keyOf(change)}`;
  const own = new Set(applies.flatMap(({ changes }) => changes.map(ownKeyOf)));
  const earlier = new Set(inherited.map(keyOf));
  return [...byId.values()].map((change) => {
    const { changeId, callId, files, placement, isResolvable } = change;
    const isApplied = own.has(ownKeyOf(change)) || earlier.has(keyOf(change));
    const state = isApplied ? ("applied" as const) : placement;
    return { changeId, callId, files, state, ...(isResolvable && { isResolvable }) };
  });
}

/** By `keyOf`, the places at which changes joined the result, as far as the last resolution depends on them. */
export function placesBeforeResolutions({ byId, merged }: Changes): Map<string, number> {
  const replaced = Map.groupBy(byId.values(), ({ replacedBy }) => replacedBy);
  const withReplaced = (change: Change): Change[] => [
    change,
    ...(replaced.get(change.changeId) ?? []).flatMap(withReplaced),
  ];
  const fixed = merged.slice(0, merged.findLastIndex((changeId) => replaced.has(changeId)) + 1);
  const changes = fixed.flatMap((changeId) => byId.get(changeId) ?? []).flatMap(withReplaced);
  return new Map(changes.map((change, place) => [keyOf(change), place]));
}

/** Its work is neither in the checkout nor in another change. */
export const isUnapplied = ({ state }: { state: string }): boolean => state !== "applied" && state !== "replaced";

export const hasUnappliedWork = (changes: Changes): boolean =>
  !changes.wereDiscarded && changeList(changes).some(isUnapplied);

export const conflictMessage = ({ changeIds, files }: FactOf<"changes_conflicted">): string =>
  `It conflicts with other work in ${someOf(files)}, and is kept apart as ${someOf(changeIds)}.`;

function bringBack({ byId, earlier }: Changes, changeId: string): void {
  const change = earlier.get(changeId);
  if (!change) return;
  const { callId, files, from, to } = change;
  byId.set(changeId, { changeId, callId, files, from, to, placement: "apart" });
  earlier.delete(changeId);
}

/** Each launch merges the changes anew, as its script comes to their calls. */
function followLaunch(changes: Changes, event: JournalEvent): void {
  if (event.type === "run_continued") {
    const earlier = new Map([...changes.earlier, ...changes.byId]);
    Object.assign(changes, { earlier, byId: new Map(), merged: [], resultTree: changes.base?.tree });
  } else if (event.type === "call_replayed") bringBack(changes, changeIdOf(event.callId));
  else if (event.type === "attempt_started") changes.earlier.delete(changeIdOf(event.callId));
  else if (event.type === "run_ended") {
    // A launch that stopped short has not shown that the script no longer wants them.
    for (const [changeId, change] of changes.earlier) {
      if (event.status === "completed") change.isUnwanted = true;
      else if (!change.isUnwanted) bringBack(changes, changeId);
    }
  }
}

/** Returns whether the event was about changes alone. */
export function applyChangeEvent(changes: Changes, event: JournalEvent): boolean {
  const place = (changeIds: string[], placed: Pick<Change, "placement" | "isResolvable" | "replacedBy">) => {
    for (const changeId of changeIds) Object.assign(changes.byId.get(changeId) ?? {}, placed);
  };
  switch (event.type) {
    case "workspace_opened":
      Object.assign(changes, { base: event, resultTree: event.tree });
      return true;
    case "change_stored": {
      const { changeId, callId, files, from, to } = event;
      changes.earlier.delete(changeId);
      // A later attempt has taken back all that an earlier one left.
      if (from === to) changes.byId.delete(changeId);
      else changes.byId.set(changeId, { changeId, callId, files, from, to, placement: "apart" });
      return true;
    }
    case "changes_merged":
      changes.resultTree = event.tree;
      for (const changeId of event.changeIds) changes.merged.push(changeId);
      place(event.changeIds, { placement: "merged" });
      return true;
    case "changes_conflicted":
      place(event.changeIds, { placement: "conflict", isResolvable: event.isResolvable });
      return true;
    case "changes_replaced":
      place(event.changeIds, { placement: "replaced", replacedBy: event.by });
      return true;
    case "changes_applied":
      changes.applies.push({ ...event, changes: event.changeIds.flatMap((id) => changes.byId.get(id) ?? []) });
      return true;
    case "apply_undone":
      changes.applies.pop();
      return true;
    case "changes_discarded":
      changes.wereDiscarded = true;
      return true;
    default:
      followLaunch(changes, event);
      return false;
  }
}

/** A call makes at most one change: that of c7 is d7. */
export const changeIdOf = (callId: string): string => callId.replace("c", "d");
