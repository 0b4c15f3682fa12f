// What survives a power cut. Every sync runs off the main thread, and those who ask for one path at once share a sync.
import { randomUUID } from "node:crypto";
import { closeSync, fsync, openSync } from "node:fs";
import { readdir, rename, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { promisify } from "node:util";
import pMap from "p-map";
import { codeOf } from "./errors.ts";
import { isMissing, PRIVATE_FILE, storageError } from "./files.ts";

/** Windows cannot sync a folder, nor can some network and virtual file systems sync at all. */
const CANNOT_SYNC = ["EINVAL", "ENOTSUP", "EPERM", "EISDIR"];
/** Each holds a file descriptor. */
const MAX_AT_ONCE = 32;

interface Sync {
  hasBegun: boolean;
  done: Promise<void>;
}

/** For each path, the last sync that was asked for, until it is done. */
const latest = new Map<string, Sync>();

/** Only the sync waits for the disk. To open and close the file on another thread would cost more than doing it. */
async function flush(path: string): Promise<void> {
  try {
    const descriptor = openSync(path, process.platform === "win32" ? "r+" : "r");
    await promisify(fsync)(descriptor).finally(() => closeSync(descriptor));
  } catch (error) {
    if (!isMissing(error) && !CANNOT_SYNC.includes(codeOf(error) ?? "")) throw error;
  }
}

/** Settles when all that was written to a file or folder before this call is on disk. One that is gone needs nothing. */
export function sync(path: string): Promise<void> {
  const before = latest.get(path);
  // One that has begun may have done so before the caller's write.
  if (before && !before.hasBegun) return before.done;
  async function take(): Promise<void> {
    await before?.done;
    await nextTurn();
    own.hasBegun = true;
    await flush(path).catch((error) => Promise.reject(storageError(path, error)));
  }
  const own: Sync = { hasBegun: false, done: take().finally(() => latest.get(path) === own && latest.delete(path)) };
  latest.set(path, own);
  return own.done;
}

export async function syncAll(paths: Iterable<string>): Promise<void> {
  await pMap(new Set(paths), (path) => sync(path), { concurrency: MAX_AT_ONCE });
}

/** For new files, which are found only through the folders between them and `top`. */
export function syncWithFolders(paths: string[], top: string): Promise<void> {
  const chainOf = (path: string): string[] => (path.length > top.length ? [path, ...chainOf(dirname(path))] : [top]);
  return syncAll(paths.flatMap(chainOf));
}

/** Everything in a folder, at any depth. */
export async function pathsIn(folder: string): Promise<string[]> {
  return (await readdir(folder, { recursive: true })).map((name) => join(folder, name));
}

/** After a power cut too, a reader sees the old content or the new. */
export async function replaceJson(path: string, value: unknown): Promise<void> {
  const draft = `${path}.${randomUUID()}.tmp`;
  try {
    await writeFile(draft, `${JSON.stringify(value, null, 2)}\n`, { mode: PRIVATE_FILE });
    await flush(draft);
    await rename(draft, path);
  } catch (error) {
    await rm(draft, { force: true }).catch(() => {});
    throw storageError(path, error);
  }
  await sync(dirname(path));
}
