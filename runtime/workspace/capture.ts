// From the files that an agent has in its folder to a tree.
import { existsSync } from "node:fs";
import { rmdir } from "node:fs/promises";
import { posix } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { isByProduct } from "./by-products.ts";
import { entriesOf, type GitOptions, git, inputOf, statusRows } from "./git.ts";
import { layoutBetween, noteLayout, pathsIn } from "./layout.ts";
import { indexRespelt } from "./letter-case.ts";
import { childrenOf, isFolder, isLink, type Listing, listBelow, statsOf } from "./listing.ts";
import { hasPermissions, plainPermissions, setPermissions } from "./modes.ts";
import { movedAmong } from "./moved.ts";
import { foldersOf, isWithin, onDisk } from "./names.ts";
import { despiteLocks, removeBelow } from "./removal.ts";
import type { Trees } from "./trees.ts";

type Row = ReturnType<typeof statusRows>[number];

const withoutSlash = (path: string) => path.replace(/\/$/, "");
const hasDeletions = (rows: Row[]) => rows.some(({ code }) => code[1] === "D" || code[1] === "T");

/** What differs between an index and the files. */
export async function statusOf(options: GitOptions, untracked: "all" | "normal" = "all"): Promise<Row[]> {
  const flags = ["--porcelain", "-z", "--no-renames", "--ignore-submodules", "--ignored=matching"];
  const output = await git(["status", ...flags, `--untracked-files=${untracked}`], options);
  return statusRows(output).filter(({ code }) => code[1] !== " ");
}

/** Each .git is passed over. `repositories` gets those below the top. */
export function listWorktree(top: string, provided: string[], repositories = new Set<string>()): Promise<Listing> {
  const skipped = new Set([...provided, ".git"]);
  const isSkipped = (path: string) =>
    skipped.has(path) || (posix.basename(path) === ".git" && Boolean(repositories.add(path)));
  return despiteLocks(top, () => listBelow(top, childrenOf(top, ""), isSkipped));
}

export interface Turn {
  /** The tree that the folder had when the agent came, and that the index has. */
  tree: string;
  provided: string[];
  /** What was in the folder then. Known only for an agent with commands, in a run that has not died. */
  start: Listing | undefined;
  /** What was spelt otherwise than in the tree then. Only where letter case does not count. */
  respelt: ReadonlyMap<string, string> | undefined;
}

export class Capture {
  readonly #trees: Trees;
  readonly #git: GitOptions;
  readonly #top: string;
  readonly #turn: Turn;

  /** `options` name the folder and the index. */
  constructor(trees: Trees, options: GitOptions, turn: Turn) {
    this.#trees = trees;
    this.#git = options;
    this.#top = options.cwd;
    this.#turn = turn;
  }

  /** While the agent is still at work, so it touches no file. */
  async peek(): Promise<{ tree: string; ignored: string[] }> {
    const from = this.#turn.tree;
    let rows = await statusOf(this.#git);
    // git looks inside a repository that the agent made only if the index has an entry there. `add` drops it again.
    for (let nested = this.#nestedIn(rows); nested.length > 0; nested = this.#nestedIn(rows)) {
      const input = inputOf(nested.map((path) => `100644 ${from}\t${path}-placeholder`));
      await git(["update-index", "-z", "--index-info"], { ...this.#git, input });
      const known = rows;
      rows = await statusOf(this.#git);
      if (isDeepStrictEqual(rows, known)) throw new Error("git does not look inside a repository that the agent made.");
    }
    // A build's output is not walked at every turn.
    const { tree, ignored } = await this.#store(rows, hasDeletions(rows));
    const changes = this.#turn.start && tree !== from ? await this.#trees.changesBetween(from, tree) : [];
    const paths = changes.map(({ path }) => path);
    this.#trees.modes.amend(tree, from, await statsOf(this.#top, paths));
    return { tree, ignored: this.#withoutByProducts(ignored) };
  }

  /**
   * Clears away what the tree does not hold: `ignored` and `unstored` are what that loses. `origin` is the tree that
   * the change starts from, which is an earlier one if the agent has gone on after a crash.
   */
  async finish(origin: string): Promise<{ tree: string; ignored: string[]; unstored: string[] }> {
    const { start, provided, tree: from } = this.#turn;
    const repositories = new Set<string>();
    const end = start && (await listWorktree(this.#top, provided, repositories));
    if (end) setPermissions(this.#top, structuredClone(end), (_path, mode) => plainPermissions(mode));
    let rows = await statusOf(this.#git);
    // git would store a repository that the agent made as a bare pointer, or not at all.
    for (let nested = this.#nestedIn(rows); nested.length > 0; nested = this.#nestedIn(rows)) {
      await this.#remove(nested);
      for (const path of nested) repositories.add(path);
      rows = await statusOf(this.#git);
    }
    const { tree, ignored: unwanted } = await despiteLocks(this.#top, () => this.#store(rows, true));
    const ignored = this.#withoutByProducts(unwanted);
    await this.#remove([...unwanted, ...repositories]);
    if (!start || !end) {
      for (const folder of unwanted.flatMap((path) => foldersOf(withoutSlash(path)).reverse()))
        await rmdir(onDisk(this.#top, folder)).catch(() => {});
      this.#trees.modes.amend(tree, from, []);
      return { tree, ignored, unstored: [] };
    }
    if (origin !== from) await this.#rewind(start, origin);
    const gone = new Set(unwanted.map(withoutSlash));
    const present = new Map([...end].filter(([path]) => !isWithin(gone, path)));
    const unstored = await this.#noteLayout(origin, tree, start, present, [...ignored, ...repositories]);
    await this.#partHardLinks(tree, present);
    return { tree, ignored, unstored };
  }

  /** Or the next agent's edit of one file would change another. */
  async #partHardLinks(tree: string, present: Listing): Promise<void> {
    const linked = [...present].filter(([, { mode, links }]) => !isFolder(mode) && links > 1).map(([path]) => path);
    if (linked.length === 0) return;
    await this.#remove(linked);
    await git(["read-tree", "-u", "--reset", tree], this.#git);
  }

  #withoutByProducts(ignored: string[]): string[] {
    return ignored.filter((path) => !isByProduct(this.#top, path));
  }

  /** Takes out of the listing what the agent had done before this turn, as that is part of its change too. */
  async #rewind(start: Listing, origin: string): Promise<void> {
    for (const { path } of await this.#trees.changesBetween(origin, this.#turn.tree))
      for (const made of [path, ...foldersOf(path)]) start.delete(made);
    const original = this.#trees.modes.permissionsIn(origin);
    for (const [path, entry] of start) entry.mode = (entry.mode & ~0o777) | original(path, entry.mode);
  }

  async #store(found: Row[], looksForMoves: boolean) {
    const { tree: from, provided, start, respelt } = this.#turn;
    const isRespelt = respelt !== undefined && (await indexRespelt(this.#git, respelt));
    let [rows, tree] = [found, from];
    if (isRespelt || rows.some(({ code, path }) => code !== "!!" && !this.#isProvided(path))) {
      // An agent may have removed the rule that ignored a provided path.
      const spared = provided.filter((path) =>
        rows.some((row) => row.code === "??" && `${row.path}/`.startsWith(`${path}/`)),
      );
      await git(["add", "--all", "--", ".", ...spared.map((path) => `:(exclude,literal)${path}`)], this.#git);
      tree = await git(["write-tree"], this.#git);
      // What lies where a tracked file was is not listed until that file has left the index.
      if (hasDeletions(rows)) rows = await statusOf(this.#git);
    }
    const ignored = looksForMoves ? this.#ignoredIn(rows).map(withoutSlash) : [];
    const moved = await movedAmong(ignored, this.#trees, this.#top, { from, to: tree }, start);
    if (moved.length > 0) {
      await git(["update-index", "--add", "-z", "--stdin"], { ...this.#git, input: inputOf(moved) });
      tree = await git(["write-tree"], this.#git);
      rows = await statusOf(this.#git);
    }
    return { tree, ignored: this.#ignoredIn(rows) };
  }

  /** Leaves only the tree for the next agent. Gives what will not be applied, besides `removed`. */
  async #noteLayout(from: string, to: string, start: Listing, end: Listing, removed: string[]): Promise<string[]> {
    const present = [...end];
    const special = present.filter(([, { mode }]) => !hasPermissions(mode) && !isLink(mode)).map(([path]) => path);
    const kept = new Map(present.filter(([, { mode }]) => hasPermissions(mode) || isLink(mode)));
    // git may see no change in a name that the file system takes for the same.
    const stored = new Set(entriesOf(await git(["ls-files", "-z"], this.#git)));
    const unseen = [...kept].filter(([path, { mode }]) => !isFolder(mode) && !stored.has(path)).map(([path]) => path);
    const layout = layoutBetween(start, kept, this.#turn.provided);
    const vacated = [...start]
      .filter(([path, { mode, identity }]) => isFolder(mode) && kept.get(path)?.identity !== identity)
      .map(([path]) => path);
    noteLayout(this.#trees, { from, to }, { layout, leftOut: [...removed, ...special, ...unseen], vacated });
    if (from !== to) this.#trees.modes.note(to, kept);
    await this.#remove(special);
    const filled = new Set([...stored].flatMap(foldersOf));
    for (const [path, { mode }] of [...kept].reverse())
      if (isFolder(mode) && !filled.has(path)) await rmdir(onDisk(this.#top, path)).catch(() => {});
    return [...new Set([...special, ...unseen, ...(from === to ? pathsIn(layout) : [])])];
  }

  async #remove(paths: string[]): Promise<void> {
    await Promise.all(paths.map((path) => removeBelow(this.#top, path)));
  }

  #isProvided(path: string): boolean {
    return this.#turn.provided.some((provided) => `${path}/`.startsWith(`${provided}/`));
  }

  #ignoredIn(rows: Row[]): string[] {
    return rows.filter(({ code, path }) => code === "!!" && !this.#isProvided(path)).map(({ path }) => path);
  }

  #nestedIn(rows: Row[]): string[] {
    const folders = rows.filter(({ code, path }) => code === "??" && path.endsWith("/") && !this.#isProvided(path));
    return folders.map(({ path }) => `${path}.git`).filter((path) => existsSync(onDisk(this.#top, path)));
  }
}
