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
  /** The ids of those in the result, in the order in which they joined it. */
  merged: string[];
  /** Those that have not been undone, the latest last. */
  applies: FactOf<"changes_applied">[];
  wereDiscarded: boolean;
}

export const noChanges = (): Changes => ({ byId: new Map(), merged: [], applies: [], wereDiscarded: false });

type Step = Pick<Change, "from" | "to">;

/** A replayed change has a new id, and the same trees. */
export const keyOf = ({ from, to }: Step) => `${from} ${to}`;

/** The changes that are applied: by this run, or by those that it goes on from. */
export function appliedSteps({ base, byId, applies }: Changes, inherited: Step[] = base?.applied ?? []): Step[] {
  const own = applies.flatMap(({ changeIds }) => changeIds).flatMap((changeId) => byId.get(changeId) ?? []);
  return [...inherited, ...own.map(({ from, to }) => ({ from, to }))];
}

/** `inherited` is what the earlier runs have applied, where that is better known than when this one began. */
export function changeList({ base, byId, applies }: Changes, inherited: Step[] = base?.applied ?? []) {
  const [own, earlier] = [new Set(applies.flatMap(({ changeIds }) => changeIds)), new Set(inherited.map(keyOf))];
  return [...byId.values()].map((change) => {
    const { changeId, callId, files, placement, isResolvable } = change;
    const isApplied = own.has(changeId) || earlier.has(keyOf(change));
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

/** Returns whether the event was about changes. */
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
      changes.applies.push(event);
      return true;
    case "apply_undone":
      changes.applies.pop();
      return true;
    case "changes_discarded":
      changes.wereDiscarded = true;
      return true;
    default:
      return false;
  }
}

/** A call makes at most one change: that of c7 is d7. */
export const changeIdOf = (callId: string): string => callId.replace("c", "d");
