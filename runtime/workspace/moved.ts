// An ignored file is left out of a change, unless the agent moved it there: apply would delete it and write it nowhere.
import { createHash } from "node:crypto";
import { lstatSync } from "node:fs";
import { readFile, readlink } from "node:fs/promises";
import { join, posix } from "node:path";
import { entriesOf, git } from "./git.ts";
import { identityOf, isFile, isLink, type Listing, listBelow, statsOf } from "./listing.ts";
import { onDisk } from "./names.ts";
import type { Step, Trees } from "./trees.ts";

/** By the file's own identity, or by that of a folder around it: `sed -i` after a move makes a new file. */
function movedSince(start: Listing, identities: Map<string, string>): (path: string) => boolean {
  const pathOf = new Map([...start].map(([path, { identity }]) => [identity, path]));
  function originOf(path: string): string | undefined {
    if (path === ".") return undefined;
    const own = pathOf.get(identities.get(path) ?? "");
    const folder = own ? undefined : originOf(posix.dirname(path));
    return own ?? (folder && `${folder}/${posix.basename(path)}`);
  }
  return (path) => start.has(originOf(path) ?? "");
}

/** What the agent's own git tracks, as after `git mv` or `git add -f`. Only the index is read, and by our git. */
async function stagedIn(trees: Trees, top: string): Promise<Set<string>> {
  const index = join(top, ".git", "index");
  try {
    return new Set(lstatSync(index).isFile() ? entriesOf(await git(["ls-files", "-z"], trees.over(top, index))) : []);
  } catch {
    // The agent may have done anything to it.
    return new Set();
  }
}

/** Those that have the very content of a file which is gone from the tree. */
async function lastCopiesAmong(trees: Trees, top: string, ignored: Listing, { from, to }: Step): Promise<Set<string>> {
  const changes = await trees.changesBetween(from, to);
  const kept = new Set(changes.map(({ after }) => after?.id));
  const gone = new Set(
    changes.flatMap(({ before, after }) => (before && !after && !kept.has(before.id) ? before.id : [])),
  );
  const copies = new Set<string>();
  if (gone.size === 0) return copies;
  const input = [...gone].map((id) => `${id}\n`).join("");
  const sizes = new Set(
    (await git(["cat-file", "--batch-check=%(objectsize)"], { ...trees.options(), input })).split("\n"),
  );
  for (const [path, { mode, size }] of ignored) {
    // All empty files are alike.
    if (size === 0 || !sizes.has(String(size)) || !(isFile(mode) || isLink(mode))) continue;
    const bytes = await (isLink(mode) ? readlink(onDisk(top, path), "buffer") : readFile(onDisk(top, path)));
    const hash = createHash(trees.hashOf(from)).update(`blob ${bytes.length}\0`).update(bytes);
    if (gone.has(hash.digest("hex"))) copies.add(path);
  }
  return copies;
}

/** The files at or below the ignored paths that came by a move. `start` is the folder as the agent found it. */
export async function movedAmong(paths: string[], trees: Trees, top: string, step: Step, start: Listing | undefined) {
  const ignored = await listBelow(top, paths, (path) => path.endsWith("/.git"));
  const files = [...ignored].filter(([, { mode }]) => isFile(mode) || isLink(mode)).map(([path]) => path);
  if (files.length === 0) return [];
  const [staged, copies, folders] = await Promise.all([
    stagedIn(trees, top),
    lastCopiesAmong(trees, top, ignored, step),
    statsOf(top, paths),
  ]);
  const identities = new Map([...folders].map(([path, stats]) => [path, identityOf(stats)]));
  for (const [path, { identity }] of ignored) identities.set(path, identity);
  const wasMoved = start && movedSince(start, identities);
  return files.filter((path) => staged.has(path) || copies.has(path) || wasMoved?.(path));
}
