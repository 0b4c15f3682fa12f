// What a gate writes is not the agent's work. It is undone at once, so the files that land are those that it was given.
// Only what git ignores stays until the agent has finished, as a build's cache or as a report to read.
import { mkdirSync } from "node:fs";
import { listWorktree, statusOf } from "./capture.ts";
import { type GitOptions, git } from "./git.ts";
import { type Entry, isFolder, type Listing, statsOf } from "./listing.ts";
import { permissionsOf, setPermissions } from "./modes.ts";
import { foldersOf, isWithin, onDisk } from "./names.ts";
import { despiteLocks, removeBelow } from "./removal.ts";

/** The worktree as a gate finds it. */
export interface BeforeGate {
  tree: string;
  /** With an index that has the tree. */
  options: GitOptions;
  listing: Listing;
}

const isSame = (one: Entry, other: Entry | undefined) =>
  one.mode === other?.mode && (isFolder(one.mode) || one.changedAt === other.changedAt);

/** Of one agent's turn in a worktree. */
export class GateWrites {
  readonly #top: string;
  readonly #provided: string[];
  readonly #made: Listing = new Map();

  constructor(top: string, provided: string[]) {
    this.#top = top;
    this.#provided = provided;
  }

  has(path: string): boolean {
    return this.#made.has(path.replace(/\/$/, ""));
  }

  /** It `touched` what it wrote again or removed. `changed` and `created` are what it did to the tree. */
  async undo({ tree, options, listing: before }: BeforeGate) {
    const after = await listWorktree(this.#top, this.#provided);
    const touched = [...before].filter(([path, entry]) => !isSame(entry, after.get(path))).map(([path]) => path);
    const isNew = (path: string, entry: Entry) =>
      !before.has(path) || (this.has(path) && !isSame(entry, before.get(path)));
    const made = [...after].filter(([path, entry]) => isNew(path, entry));
    if (touched.length + made.length === 0) return { touched, changed: [], created: [] };
    for (const [path, entry] of made) this.#made.set(path, entry);
    const changed = (await statusOf(options)).filter(({ code }) => !/[?!]/.test(code)).map(({ path }) => path);
    if (changed.length > 0) await despiteLocks(this.#top, () => git(["read-tree", "-u", "--reset", tree], options));
    const provided = new Set(this.#provided);
    const created = (await statusOf(options))
      .filter(({ code, path }) => code === "??" && !isWithin(provided, path))
      .map(({ path }) => path);
    for (const path of created) await removeBelow(this.#top, path);
    await this.#restoreLayout(touched, before);
    return { touched, changed, created };
  }

  /** Removes what gates have made, unless the agent has written to it since. */
  async clear(): Promise<void> {
    if (this.#made.size === 0) return;
    const listing = await listWorktree(this.#top, this.#provided);
    const agents = [...listing].filter(([path, entry]) => !isSame(entry, this.#made.get(path)));
    const kept = new Set(agents.flatMap(([path]) => [path, ...foldersOf(path)]));
    const outermost = [...listing.keys()].filter(
      (path) => !kept.has(path) && foldersOf(path).every((folder) => kept.has(folder)),
    );
    for (const path of outermost) await removeBelow(this.#top, path);
  }

  async #restoreLayout(touched: string[], before: Listing): Promise<void> {
    for (const path of touched.filter((path) => isFolder(before.get(path)?.mode))) {
      const present = await statsOf(this.#top, [path]);
      if (!present.has(path) && foldersOf(path).every((folder) => present.get(folder)?.isDirectory()))
        mkdirSync(onDisk(this.#top, path));
    }
    const present = await statsOf(this.#top, touched);
    setPermissions(this.#top, present, (path, mode) => permissionsOf(before.get(path)?.mode ?? mode));
  }
}
