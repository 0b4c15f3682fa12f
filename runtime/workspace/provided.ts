// What was copied into a worktree or made by its set-up. To copy it for each agent would take seconds, so it is compared
// with how it was, and only what differs is put back.
import { lstatSync, type Stats } from "node:fs";
import { setImmediate as nextTurn } from "node:timers/promises";
import { copyIgnored } from "./copies.ts";
import { childrenOf, STATS_AT_ONCE, statsOf } from "./listing.ts";
import { foldersOf, isWithin, onDisk } from "./names.ts";
import { removeBelow } from "./removal.ts";

/** Each path takes a process to put back, so past this many the whole is quicker. */
const MAX_SINGLY_RESTORED = 100;

/** No program can set the time of the last change. A folder's moves with its entries, which are judged themselves. */
const stampOf = (stats: Stats): string =>
  stats.isDirectory() ? `${stats.ino} ${stats.mode}` : `${stats.ino} ${stats.ctimeMs} ${stats.mtimeMs} ${stats.size}`;

export class Provided {
  readonly #paths: string[];
  readonly #top: string;
  readonly #source: string;
  readonly #stamps = new Map<string, string>();

  private constructor(top: string, paths: string[], source: string) {
    this.#paths = paths;
    this.#top = top;
    this.#source = source;
  }

  /** `source` is a folder that has the same at these paths, and that no agent writes. */
  static async note(top: string, paths: string[], source: string): Promise<Provided> {
    const provided = new Provided(top, paths, source);
    await provided.#stamp(paths);
    return provided;
  }

  /** What was added, changed or removed, without what lies in it. */
  async differences(): Promise<string[]> {
    const [intact, added] = [new Set<string>(), [] as string[]];
    await this.#walk(this.#paths, (path, stamp) => {
      if (!this.#stamps.has(path)) added.push(path);
      else if (this.#stamps.get(path) === stamp) intact.add(path);
      return intact.has(path);
    });
    if (intact.size === this.#stamps.size) return added;
    const isOutermost = (path: string) => this.#paths.includes(path) || intact.has(foldersOf(path).at(-1) ?? "");
    return [...added, ...[...this.#stamps.keys()].filter((path) => !intact.has(path) && isOutermost(path))];
  }

  /** No folder above one of the paths may be a link, or this would write where that leads. */
  async restore(differences: string[], signal?: AbortSignal): Promise<void> {
    for (const path of differences) if (!this.#stamps.has(path)) await removeBelow(this.#top, path);
    const damaged = differences.filter((path) => this.#stamps.has(path));
    if (damaged.length === 0) return;
    const isFew = damaged.length <= MAX_SINGLY_RESTORED && damaged.every((path) => path.isWellFormed());
    const paths = isFew ? damaged : this.#paths.filter((root) => damaged.some((path) => isAtOrBelow(root, path)));
    for (const path of paths) {
      await removeBelow(this.#top, path);
      await copyIgnored(path, this.#source, this.#top, { signal, keepsLink: !this.#paths.includes(path) });
    }
    const restored = new Set(paths);
    for (const path of this.#stamps.keys()) if (isWithin(restored, path)) this.#stamps.delete(path);
    await this.#stamp(paths);
  }

  #stamp(paths: string[]): Promise<void> {
    return this.#walk(paths, (path, stamp) => Boolean(this.#stamps.set(path, stamp)));
  }

  /** `visit` says whether to enter a folder. Nothing is reached through a link. */
  async #walk(paths: string[], visit: (path: string, stamp: string) => boolean): Promise<void> {
    const reachable = await statsOf(this.#top, paths);
    const queue = paths.filter((path) => reachable.has(path));
    for (const [nth, path] of queue.entries()) {
      const stats = lstatSync(onDisk(this.#top, path));
      if (visit(path, stampOf(stats)) && stats.isDirectory())
        for (const child of childrenOf(this.#top, path)) queue.push(child);
      if (nth % STATS_AT_ONCE === 0) await nextTurn();
    }
  }
}

const isAtOrBelow = (folder: string, path: string) =>
  path.startsWith(folder) && (path.length === folder.length || path[folder.length] === "/");
