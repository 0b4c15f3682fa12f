// Answers that outlive their runs, in one folder that needs nothing else. Any number of launches may use it at once:
// a file appears whole or not at all, and one that is missing or damaged is only a miss.
import { appendFileSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, utimesSync } from "node:fs";
import { lstat, readdir, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { Static, TSchema } from "typebox";
import { MIB, PRIVATE_FILE, PRIVATE_FOLDER, writeAtomic, writing } from "../common/files.ts";
import type { Format } from "../common/format.ts";
import { sha256 } from "../common/hash.ts";
import { isOlderThan, runsFolderOf } from "./run-index.ts";

/** With the version of its format. The folder that a user names may hold anything else. */
const OWN_FOLDER = "answers-1";
const MAX_BYTES = 256 * MIB;
/** What a small file takes on disk. */
const BLOCK_BYTES = 4096;
/** Each is checked before a call runs, and a user's branches and checkouts need no more. */
const MAX_VARIANTS = 16;
const NAME_LENGTH = 32;
const OWN_NAME = /^[0-9a-f]{32}-[0-9a-f]{32}(\.[\w-]+\.tmp)?$/;
/** It has a byte for each block that was written since the last pruning, so that most runs list nothing. */
const GROWTH = "growth";

export interface Entry<Value> {
  value: Value;
  /** Keeps it from being pruned, and has it tried first. */
  noteUse(): void;
}

const shortHash = (text: string) => sha256(text).slice(0, NAME_LENGTH);
const blocksOf = (bytes: number) => Math.ceil(bytes / BLOCK_BYTES);

/** Undefined if another launch has pruned the file, or anything else is wrong with it. */
function unlessBroken<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

/** Where agents cannot see it, as with the runs. */
export const defaultCacheOf = (agentDir: string): string => join(runsFolderOf(agentDir), ".cache");

/** It makes nothing. A folder that cannot be written still gives its answers, so only a file is in the way. */
export function whyNoCache(folder: string): string | undefined {
  const stats = unlessBroken(() => statSync(folder));
  if (stats) return stats.isDirectory() ? undefined : `${folder} is not a folder`;
  return dirname(folder) === folder ? undefined : whyNoCache(dirname(folder));
}

export class Cache {
  readonly #dir: string;
  readonly #maxBytes: number;

  constructor(folder: string, maxBytes = MAX_BYTES) {
    this.#dir = join(folder, OWN_FOLDER);
    this.#maxBytes = maxBytes;
  }

  /** Throws if nothing can be stored. In a checkout, neither git nor an agent's search sees the folder. */
  open(): void {
    writing(this.#dir, () => mkdirSync(this.#dir, { recursive: true, mode: PRIVATE_FOLDER }));
    writeAtomic(join(this.#dir, ".gitignore"), "*\n");
  }

  /** A key's variants, the one that was last used first. */
  *entriesOf<Schema extends TSchema>(key: string, format: Format<Schema>): Generator<Entry<Static<Schema>>> {
    for (const path of this.#pathsOf(key)) {
      const value = unlessBroken(() => {
        const stats = statSync(path);
        const text = stats.isFile() && stats.size <= this.#maxEntryBytes ? readFileSync(path, "utf8") : "";
        const [sum, json = ""] = text.split("\n");
        return sum === sha256(key + json) ? format.parse(JSON.parse(json), "invalid_file", path) : undefined;
      });
      if (value) yield { value, noteUse: () => unlessBroken(() => utimesSync(path, new Date(), new Date())) };
    }
  }

  /** It takes the place of the same variant. */
  put(key: string, variant: string, value: object): void {
    const json = JSON.stringify(value);
    const content = Buffer.from(`${sha256(key + json)}\n${json}\n`);
    if (content.length > this.#maxEntryBytes) return;
    const name = `${shortHash(key)}-${shortHash(variant)}`;
    writeAtomic(join(this.#dir, name.slice(0, 2), name), content);
    writing(this.#dir, () => {
      appendFileSync(join(this.#dir, GROWTH), ".".repeat(blocksOf(content.length)), { mode: PRIVATE_FILE });
      for (const path of this.#pathsOf(key).slice(MAX_VARIANTS)) rmSync(path, { force: true });
    });
  }

  /** Removes what has not been used for `days`, and then the least recently used until there is room to grow. */
  async prune(days: number): Promise<void> {
    const slack = this.#maxBytes / 8;
    const growth = statSync(join(this.#dir, GROWTH), { throwIfNoEntry: false });
    const pruned = statSync(join(this.#dir, "pruned"), { throwIfNoEntry: false });
    const isDue = !pruned || isOlderThan(pruned.mtimeMs, Math.min(1, days));
    if (!growth || (!isDue && growth.size * BLOCK_BYTES < slack)) return;
    for (const name of [GROWTH, "pruned"]) writeAtomic(join(this.#dir, name), "");
    const files: { path: string; size: number; mtimeMs: number }[] = [];
    for (const shard of await readdir(this.#dir, { withFileTypes: true })) {
      const names = shard.isDirectory() ? await readdir(join(this.#dir, shard.name)) : [];
      const paths = names.filter((name) => OWN_NAME.test(name)).map((name) => join(this.#dir, shard.name, name));
      const found = await Promise.all(paths.map((path) => lstat(path).catch(() => undefined)));
      for (const [nth, stats] of found.entries())
        if (stats) files.push({ path: paths[nth] as string, size: stats.size, mtimeMs: stats.mtimeMs });
    }
    let room = this.#maxBytes - slack;
    for (const { path, size, mtimeMs } of files.sort((a, b) => b.mtimeMs - a.mtimeMs)) {
      room -= blocksOf(size) * BLOCK_BYTES;
      if (room < 0 || isOlderThan(mtimeMs, days)) await rm(path, { force: true, recursive: true });
    }
  }

  get #maxEntryBytes(): number {
    return this.#maxBytes / 8;
  }

  #pathsOf(key: string): string[] {
    const start = shortHash(key);
    const shard = join(this.#dir, start.slice(0, 2));
    const names = unlessBroken(() => readdirSync(shard)) ?? [];
    return names
      .filter((name) => name.startsWith(start) && !name.endsWith(".tmp"))
      .map((name) => join(shard, name))
      .map((path) => ({ path, usedAt: unlessBroken(() => statSync(path).mtimeMs) ?? 0 }))
      .sort((a, b) => b.usedAt - a.usedAt)
      .map(({ path }) => path);
  }
}
