import { hash, randomUUID } from "node:crypto";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { deflateSync } from "node:zlib";
import { syncWithFolders } from "../common/durable.ts";
import { writeAtomic } from "../common/files.ts";
import { entriesOf, type GitOptions, git, gitBytes, inputOf, OUR_GIT } from "./git.ts";
import { ModeStore } from "./modes.ts";
import { decodeNames, shownName } from "./names.ts";
import { treesDirIn } from "./repositories.ts";

const SHA1_LENGTH = 40;
export const EXECUTABLE = "100755";
export const SYMLINK = "120000";

/** A difference between two trees. */
export interface Step {
  from: string;
  to: string;
}

export interface FileChange {
  path: string;
  /** Undefined where the file does not exist. */
  before: TreeEntry | undefined;
  after: TreeEntry | undefined;
}

export interface TreeEntry {
  mode: string;
  id: string;
}

/** `marked` is the merged tree with git's markers in it. */
export type Merge = { tree: string } | { conflicts: string[]; marked: string };

/** A run's trees, and all that can be done with them without a working folder. */
export class Trees {
  /** The folder that holds the run's repositories. */
  readonly dir: string;
  readonly modes: ModeStore;
  readonly #synced = new Set<string>();

  constructor(dir: string) {
    this.dir = dir;
    this.modes = new ModeStore(dir);
  }

  /** The hash function that gave this id. */
  hashOf(id: string): string {
    return id.length === SHA1_LENGTH ? "sha1" : "sha256";
  }

  options(env: Record<string, string> = {}, cwd = this.dir): GitOptions {
    return { cwd, env: { ...OUR_GIT, GIT_DIR: treesDirIn(this.dir), ...env } };
  }

  /** Options for a command on the files in `folder`. It reads no .git there: an agent could have written that. */
  over(folder: string, index: string): GitOptions {
    return this.options({ GIT_WORK_TREE: folder, GIT_INDEX_FILE: index }, folder);
  }

  async withIndex<T>(folder: string, work: (options: GitOptions) => Promise<T>): Promise<T> {
    const index = join(treesDirIn(this.dir), `${randomUUID()}.index`);
    try {
      return await work(this.over(folder, index));
    } finally {
      rmSync(index, { force: true });
    }
  }

  /** Every file is hashed afresh: the user's index may hold other bytes than the disk, as with CRLF or LFS. */
  snapshot(folder: string, files: readonly string[]): Promise<string> {
    return this.withIndex(folder, async (options) => {
      await git(["update-index", "--add", "--remove", "-z", "--stdin"], {
        ...options,
        input: inputOf(files),
      });
      return git(["write-tree"], options);
    });
  }

  /** The tree with these files put in, or, for undefined, taken out. */
  async withEntries(tree: string, entries: Map<string, TreeEntry | undefined>): Promise<string> {
    if (entries.size === 0) return tree;
    const absent = { mode: "0", id: "0".repeat(tree.length) };
    const input = inputOf([...entries].map(([path, { mode, id } = absent]) => `${mode} ${id}\t${path}`));
    return this.withIndex(this.dir, async (options) => {
      await git(["read-tree", tree], options);
      await git(["update-index", "-z", "--index-info"], { ...options, input });
      return git(["write-tree"], options);
    });
  }

  /** Writes the files as they are after the changes into an empty folder. */
  writeFiles(folder: string, changes: FileChange[]): Promise<void> {
    const input = inputOf(changes.flatMap(({ path, after }) => (after ? `${after.mode} ${after.id}\t${path}` : [])));
    return this.withIndex(folder, async (options) => {
      await git(["update-index", "-z", "--index-info"], { ...options, input });
      await git(["-c", "core.symlinks=true", "checkout-index", "--all"], options);
    });
  }

  async renames(from: string, to: string): Promise<[source: string, target: string][]> {
    const flags = ["-r", "-z", "-M", "--name-status", "--diff-filter=R"];
    const fields = entriesOf(await git(["diff-tree", ...flags, from, to], this.options()));
    return Array.from({ length: fields.length / 3 }, (_, nth) => [
      fields[nth * 3 + 1] ?? "",
      fields[nth * 3 + 2] ?? "",
    ]);
  }

  async changesBetween(from: string, to: string): Promise<FileChange[]> {
    const fields = entriesOf(await git(["diff-tree", "-r", "-z", "--no-renames", from, to], this.options()));
    const entry = (mode = "", id = "") => (mode === "000000" ? undefined : { mode, id });
    return Array.from({ length: fields.length / 2 }, (_, index) => {
      const [oldMode, newMode, oldId, newId] = (fields[index * 2] as string).slice(1).split(" ");
      return { path: fields[index * 2 + 1] as string, before: entry(oldMode, oldId), after: entry(newMode, newId) };
    });
  }

  /** Has what `to` adds to `from` survive a power cut. git syncs no loose object by default, and never a folder. */
  async sync(from: string, to: string): Promise<void> {
    if (this.#synced.has(to)) return;
    const fields = entriesOf(await git(["diff-tree", "-r", "-t", "-z", "--no-renames", from, to], this.options()));
    const ids = [to, ...fields.flatMap((field, index) => (index % 2 === 0 && field.split(" ")[3]) || [])];
    const objects = join(treesDirIn(this.dir), "objects");
    await syncWithFolders(
      ids.map((id) => join(objects, id.slice(0, 2), id.slice(2))),
      objects,
    );
    this.#synced.add(to);
  }

  /** One that `git apply` takes, binary files included; or, without `isBinary`, one for reading. */
  async patch(from: string, to: string, { isBinary = true } = {}): Promise<Buffer> {
    const flags = isBinary ? ["--binary", "--full-index"] : [];
    return (
      await gitBytes(["-c", "core.quotePath=false", "diff-tree", "-r", "-p", "-M", ...flags, from, to], this.options())
    ).bytes;
  }

  /** Three-way, with no folder. */
  async merge(base: string, ours: string, theirs: string): Promise<Merge> {
    if (ours === base || ours === theirs) return { tree: theirs };
    if (theirs === base) return { tree: ours };
    // merge-tree takes commits, and finds their base itself.
    const parent = this.#commit(base);
    const sides = [ours, theirs].map((tree) => this.#commit(tree, parent));
    const { bytes, exitCode } = await gitBytes(
      ["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", ...sides],
      { ...this.options(), accept: [1] },
    );
    const [tree = "", ...conflicts] = entriesOf(decodeNames(bytes));
    // A conflict with no markers can give one side's own tree, whose modes must stay.
    if (exitCode === 0 || (tree !== ours && tree !== theirs)) this.modes.merge(tree, base, ours, theirs);
    if (exitCode === 0) return { tree };
    // Where a file meets a folder, git names the file after its side's commit.
    return { conflicts: conflicts.map((path) => shownName(path.replace(/~[0-9a-f]{40,64}$/, ""))), marked: tree };
  }

  /** How many files have gained or lost a marker of `merge`, which names its sides by their commits. */
  async countMarked(from: string, to: string): Promise<number> {
    const flags = ["-r", "-z", "--name-only", "--no-renames", "-G^(<{7,}|>{7,}) [0-9a-f]{40}"];
    return entriesOf(await git(["diff-tree", ...flags, from, to], this.options())).length;
  }

  /** How many lines of these files match. */
  async countLines(tree: string, paths: string[], pattern: string): Promise<number> {
    const args = ["--literal-pathspecs", "grep", "-I", "-h", "-E", pattern, tree, "--", ...paths];
    return (await git(args, { ...this.options(), accept: [1] })).split("\n").filter(Boolean).length;
  }

  /** Written as a loose object. A join merges its items in turn, and `git commit-tree` would add three processes to each. */
  #commit(tree: string, parent?: string): string {
    const people = ["author", "committer"].map((role) => `${role} pi workflow <workflow@localhost> 0 +0000`);
    const body = [`tree ${tree}`, ...(parent ? [`parent ${parent}`] : []), ...people, "", "workflow\n"].join("\n");
    const object = `commit ${body.length}\0${body}`;
    const id = hash(this.hashOf(tree), object);
    writeAtomic(join(treesDirIn(this.dir), "objects", id.slice(0, 2), id.slice(2)), deflateSync(object));
    return id;
  }
}
