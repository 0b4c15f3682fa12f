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
}

export interface Changes {
  /** Absent if the run had no workspace. */
  base?: FactOf<"workspace_opened">;
  /** The base with every merged change. */
  resultTree?: string;
  byId: Map<string, Change>;
  /** Those that have not been undone, the latest last. */
  applies: FactOf<"changes_applied">[];
  wereDiscarded: boolean;
}

export const noChanges = (): Changes => ({ byId: new Map(), applies: [], wereDiscarded: false });

type Step = Pick<Change, "from" | "to">;

/** A replayed change has a new id, and the same trees. */
const keyOf = ({ from, to }: Step) => `${from} ${to}`;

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

/** Its work is neither in the checkout nor in another change. */
export const isUnapplied = ({ state }: { state: string }): boolean => state !== "applied" && state !== "replaced";

export const hasUnappliedWork = (changes: Changes): boolean =>
  !changes.wereDiscarded && changeList(changes).some(isUnapplied);

export const conflictMessage = ({ changeIds, files }: FactOf<"changes_conflicted">): string =>
  `It conflicts with other work in ${someOf(files)}, and is kept apart as ${someOf(changeIds)}.`;

/** Returns whether the event was about changes. */
export function applyChangeEvent(changes: Changes, event: JournalEvent): boolean {
  const place = (changeIds: string[], placement: Change["placement"], isResolvable?: boolean) => {
    for (const changeId of changeIds) Object.assign(changes.byId.get(changeId) ?? {}, { placement, isResolvable });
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
      place(event.changeIds, "merged");
      return true;
    case "changes_conflicted":
      place(event.changeIds, "conflict", event.isResolvable);
      return true;
    case "changes_replaced":
      place(event.changeIds, "replaced");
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
