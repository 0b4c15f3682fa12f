// Trees fork and join as the script's scopes do.
import type { Fact } from "../store/events.ts";
import type { Trees } from "./trees.ts";

interface Branch {
  tree: string;
  /** The tree that it was forked from. */
  base: string;
  parent: Branch | undefined;
  /** The changes that it holds and its parent does not. */
  changeIds: string[];
  isJoined: boolean;
}

export interface Fork {
  parent: number;
  first: number;
  count: number;
}

export interface Conflict {
  changeIds: string[];
  files: string[];
  /** The tree that they were to join, and that tree with them and git's markers in it. */
  ours: string;
  marked: string;
}

export interface Resolution {
  isResolvable: boolean;
  /** It leads from `ours` to both sides' work, and takes the place of the conflicting changes. */
  change?: { changeId: string; to: string } | undefined;
}

/** Its methods are called one at a time, in the script's own order, so that a replay makes the same trees. */
export class Branches {
  onConflict: (conflict: Conflict) => Promise<Resolution> = async () => ({ isResolvable: false });
  /** Items join in the order of their first changes' places, and those with none afterwards. */
  placeOf: (changeId: string) => number | undefined = () => undefined;
  readonly #trees: Trees;
  readonly #record: (fact: Fact) => void;
  readonly #root: Branch;
  readonly #byId = new Map<number, Branch>();

  constructor(trees: Trees, base: string, record: (fact: Fact) => void) {
    this.#trees = trees;
    this.#record = record;
    this.#root = { tree: base, base, parent: undefined, changeIds: [], isJoined: false };
  }

  treeOf(id: number): string {
    return this.#open(this.#byId.get(id)).tree;
  }

  fork({ parent: id, first, count }: Fork): void {
    const parent = this.#open(this.#byId.get(id));
    for (let index = 0; index < count; index++) {
      this.#byId.set(first + index, { tree: parent.tree, base: parent.tree, parent, changeIds: [], isJoined: false });
    }
  }

  async join({ first, count }: Omit<Fork, "parent">): Promise<void> {
    const items = Array.from({ length: count }, (_, index) => this.#byId.get(first + index) ?? []).flat();
    const placeOf = ({ changeIds: [changeId = ""] }: Branch) => this.placeOf(changeId) ?? Number.MAX_SAFE_INTEGER;
    for (const item of items.sort((a, b) => placeOf(a) - placeOf(b))) {
      if (item.isJoined) continue;
      item.isJoined = true;
      if (item.changeIds.length > 0)
        await this.#merge(this.#open(item.parent), item.base, item.tree, item.changeIds.splice(0));
    }
  }

  deliver(id: number, { changeId, from, to }: { changeId: string; from: string; to: string }): Promise<void> {
    return this.#merge(this.#open(this.#byId.get(id)), from, to, [changeId]);
  }

  /** What outlives its item, such as a call that was not awaited, belongs to the scope that the item joined. */
  #open(branch: Branch | undefined): Branch {
    return !branch ? this.#root : branch.isJoined ? this.#open(branch.parent) : branch;
  }

  async #merge(into: Branch, from: string, to: string, changeIds: string[]): Promise<void> {
    const merge = await this.#trees.merge(from, into.tree, to);
    if ("tree" in merge) {
      if (merge.tree !== to) await this.#trees.sync(to, merge.tree);
      return this.#advance(into, merge.tree, changeIds);
    }
    const { conflicts: files, marked } = merge;
    const { change, isResolvable } = await this.onConflict({ changeIds, files, ours: into.tree, marked });
    if (!change) return this.#record({ type: "changes_conflicted", changeIds, files, isResolvable });
    this.#record({ type: "changes_replaced", changeIds, by: change.changeId });
    this.#advance(into, change.to, [change.changeId]);
  }

  #advance(into: Branch, tree: string, changeIds: string[]): void {
    into.tree = tree;
    if (into === this.#root) this.#record({ type: "changes_merged", changeIds, tree });
    else for (const changeId of changeIds) into.changeIds.push(changeId);
  }
}
