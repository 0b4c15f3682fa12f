// Trees as git packs, and the checks that one must pass when it comes from another machine.
import { mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { WorkflowError } from "../common/errors.ts";
import { MIB } from "../common/files.ts";
import { entriesOf, type GitOptions, git, gitBytes } from "../workspace/git.ts";
import { removeFolder } from "../workspace/removal.ts";
import { treesDirIn } from "../workspace/repositories.ts";
import type { Trees } from "../workspace/trees.ts";

/** For the files of a tree, and for a pack that goes to a worker. */
export const MAX_TREE_BYTES = 256 * MIB;
/** For the pack of one call's change. */
export const MAX_CHANGE_BYTES = 32 * MIB;
/** A few small objects can list one folder billions of times. */
const MAX_LISTING_BYTES = 64 * MIB;

const refusal = (message: string) => new WorkflowError("workspace", message);

export function checkSize(what: string, bytes: number, limit: number): void {
  if (bytes > limit) throw refusal(`${what} is larger than ${limit / MIB} MiB, the limit on a cluster.`);
}

export async function packOf(trees: Trees, objects: string[], flags: string[] = []): Promise<Buffer> {
  const input = objects.map((line) => `${line}\n`).join("");
  return (await gitBytes(["pack-objects", "-q", "--stdout", ...flags], { ...trees.options(), input })).bytes;
}

/** What `to` has and `from` lacks. */
export const packBetween = (trees: Trees, from: string, to: string): Promise<Buffer> =>
  packOf(trees, [to, `^${from}`], ["--revs"]);

/** Throws unless the tree is whole and within the limit, and none of `folders` is reached through a link in it. */
export async function checkTree(tree: string, { cwd, env }: GitOptions, folders: string[] = []): Promise<void> {
  const [type, listing] = await Promise.all([
    git(["cat-file", "-t", tree], { cwd, env }),
    execa("git", ["ls-tree", "-r", "-t", "-l", "-z", tree], {
      cwd,
      env: { PATH: process.env.PATH, ...env },
      extendEnv: false,
      stdin: "ignore",
      maxBuffer: MAX_LISTING_BYTES,
      reject: false,
    }),
  ]);
  if (listing.isMaxBuffer) checkSize("The list of the tree's files", Number.POSITIVE_INFINITY, MAX_LISTING_BYTES);
  if (type !== "tree" || listing.failed) throw refusal(`${tree} is not a whole tree.`);
  // As macOS and Windows compare names.
  const folded = (path: string) => `${path}/`.normalize().toLowerCase();
  let total = 0;
  for (const row of entriesOf(listing.stdout)) {
    const [mode, kind, , size] = row.slice(0, row.indexOf("\t")).split(/ +/);
    const path = row.slice(row.indexOf("\t") + 1);
    if (kind === "tree") continue;
    if (kind !== "blob" || !(Number(size) >= 0)) throw refusal(`${path} in the tree is not a file.`);
    if (mode === "120000" && folders.some((folder) => folded(folder).startsWith(folded(path))))
      throw refusal(`${path} must be a folder, but in the tree it is a symlink.`);
    total += Number(size);
  }
  checkSize("The tree of the project's files", total, MAX_TREE_BYTES);
}

/** --strict is git's fsck: it refuses a broken link, and an entry such as ".git" or "..", however it is spelt. */
export async function indexPack(pack: Buffer, options: GitOptions): Promise<void> {
  await git(["index-pack", "--strict", "--stdin"], { ...options, input: pack });
}

/** Adds the objects of a small pack, but only once they and the tree have passed in a folder apart. */
export async function admitTree(trees: Trees, tree: string, pack: Buffer, folders: string[] = []): Promise<void> {
  const objects = join(treesDirIn(trees.dir), "objects");
  const quarantine = mkdtempSync(join(objects, "incoming-"));
  try {
    mkdirSync(join(quarantine, "info"));
    writeFileSync(join(quarantine, "info", "alternates"), `${objects}\n`);
    const apart = trees.options({ GIT_OBJECT_DIRECTORY: quarantine });
    await indexPack(pack, apart);
    await checkTree(tree, apart, folders);
    await git(["unpack-objects", "-q"], { ...trees.options(), input: pack });
  } finally {
    await removeFolder(quarantine);
  }
}
