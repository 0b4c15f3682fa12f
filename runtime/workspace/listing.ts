// What is on disk below a folder. Nothing here follows a symlink.

import { constants, lstatSync, readdirSync, type Stats } from "node:fs";
import { lstat } from "node:fs/promises";
import { posix } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import pMap from "p-map";
import { decodeNames, onDisk } from "./names.ts";

export const STATS_AT_ONCE = 256;

export interface Entry {
  /** With the bits that give its type. */
  mode: number;
  size: number;
  identity: string;
  changedAt: number;
  links: number;
}

/** By path. A folder comes before what it holds. */
export type Listing = Map<string, Entry>;

/** A move keeps it. An inode alone is given out again as soon as it is free. */
export const identityOf = ({ ino, birthtimeMs }: Stats): string => `${ino} ${birthtimeMs}`;
export const typeOf = (mode: number): number => mode & constants.S_IFMT;
export const isFolder = (mode = 0): boolean => typeOf(mode) === constants.S_IFDIR;
export const isFile = (mode = 0): boolean => typeOf(mode) === constants.S_IFREG;
export const isLink = (mode = 0): boolean => typeOf(mode) === constants.S_IFLNK;

export const childrenOf = (top: string, folder: string): string[] =>
  readdirSync(onDisk(top, folder), "buffer").map((name) => (folder && `${folder}/`) + decodeNames(name));

/** The paths, and all that is in those that are folders. */
export async function listBelow(top: string, paths: string[], isSkipped = (_path: string) => false): Promise<Listing> {
  const listing: Listing = new Map();
  const queue = [...paths];
  for (const path of queue) {
    const stats = isSkipped(path) ? undefined : lstatSync(onDisk(top, path), { throwIfNoEntry: false });
    if (!stats) continue;
    const { mode, size, ctimeMs: changedAt, nlink: links } = stats;
    listing.set(path, { mode, size, identity: identityOf(stats), changedAt, links });
    if (stats.isDirectory()) for (const child of childrenOf(top, path)) queue.push(child);
    // The promised calls take several times the CPU, so these give way instead.
    if (listing.size % STATS_AT_ONCE === 0) await nextTurn();
  }
  return listing;
}

/** Those of the paths that exist and are not reached through a symlink, and the folders that they lie in. */
export async function statsOf(top: string, paths: readonly string[]): Promise<Map<string, Stats>> {
  const asked = new Map<string, Promise<Stats | undefined>>();
  const found = new Map<string, Stats>();
  async function look(path: string): Promise<Stats | undefined> {
    const folder = posix.dirname(path);
    if (folder !== "." && !(await lookOnce(folder))?.isDirectory()) return undefined;
    const stats = await lstat(onDisk(top, path)).catch(() => undefined);
    if (stats) found.set(path, stats);
    return stats;
  }
  const lookOnce = (path: string) => asked.get(path) ?? asked.set(path, look(path)).get(path);
  await pMap(paths, lookOnce, { concurrency: STATS_AT_ONCE });
  return found;
}

/** Those of the paths that are a file or a symlink. */
export async function existingFiles(top: string, paths: readonly string[], { withSymlinks = true } = {}) {
  const stats = await statsOf(top, paths);
  return paths.filter((path) => stats.get(path)?.isFile() || (withSymlinks && stats.get(path)?.isSymbolicLink()));
}
