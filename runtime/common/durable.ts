// What survives a power cut. Every sync runs off the main thread, and those who ask for one path at once share a sync.
import { randomUUID } from "node:crypto";
import { open, readdir, rename, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { codeOf } from "./errors.ts";
import { isMissing, PRIVATE_FILE, storageError } from "./files.ts";

/** Windows cannot sync a folder, nor can some network and virtual file systems sync at all. */
const CANNOT_SYNC = ["EINVAL", "ENOTSUP", "EPERM", "EISDIR"];
/** Each holds a file descriptor. */
const MAX_AT_ONCE = 32;

const underWay = new Map<string, { current: Promise<void>; next?: Promise<void> }>();

async function flush(path: string): Promise<void> {
  try {
    const file = await open(path, process.platform === "win32" ? "r+" : "r");
    await file.sync().finally(() => file.close());
  } catch (error) {
    if (!isMissing(error) && !CANNOT_SYNC.includes(codeOf(error) ?? "")) throw error;
  }
}

/** Settles when all that was written to a file or folder before this call is on disk. One that is gone needs nothing. */
export function sync(path: string): Promise<void> {
  const running = underWay.get(path);
  if (running) {
    // The sync that is under way may have begun before the caller's write.
    running.next ??= running.current.then(() => sync(path));
    return running.next;
  }
  const current = flush(path)
    .catch((error) => Promise.reject(storageError(path, error)))
    .finally(() => underWay.delete(path));
  underWay.set(path, { current });
  return current;
}

export async function syncAll(paths: Iterable<string>): Promise<void> {
  const distinct = new Set(paths);
  const rest = distinct.values();
  const work = async () => {
    for (const path of rest) await sync(path);
  };
  await Promise.all(Array.from({ length: Math.min(MAX_AT_ONCE, distinct.size) }, work));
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
