import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { cp, rm } from "node:fs/promises";
import { join, relative } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { execa } from "execa";
import { type Static, Type } from "typebox";
import { writeJson } from "../common/files.ts";
import { Format } from "../common/format.ts";
import { type GitOptions, git, statusRows } from "./git.ts";
import { homeDirIn } from "./repositories.ts";
import type { Trees } from "./trees.ts";

const LeaseSchema = Type.Object({
  callId: Type.String({ pattern: "^c[0-9]+$" }),
  tree: Type.String({ pattern: "^[0-9a-f]+$" }),
  provided: Type.Array(Type.String()),
});
const leaseFormat = new Format(LeaseSchema);

/** A command may leave files that their owner cannot read or folders that cannot be changed, as Go's module cache is. */
async function despiteLocks<T>(folder: string, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch {
    await execa("chmod", ["-R", "u+rwX", folder], { reject: false });
    return work();
  }
}

export const removeFolder = (path: string): Promise<void> =>
  despiteLocks(path, () => rm(path, { recursive: true, force: true, maxRetries: 3 }));

/** One folder that agents take turns in. Beside the files lie our own index of them, and a note of who is writing. */
export class Worktree {
  readonly dir: string;
  readonly top: string;
  /** The tree that its files match. */
  tree: string | undefined;
  /** The paths that were copied in or made by set-up. They stay from turn to turn, and never enter a change. */
  provided: string[] | undefined;
  readonly #trees: Trees;
  readonly #git: GitOptions;

  constructor(dir: string, trees: Trees) {
    this.dir = dir;
    this.top = join(dir, "tree");
    this.#trees = trees;
    this.#git = trees.over(this.top, join(dir, "index"));
  }

  async moveTo(tree: string): Promise<void> {
    if (tree === this.tree) return;
    mkdirSync(this.top, { recursive: true });
    this.tree = undefined;
    await despiteLocks(this.top, () => git(["read-tree", "-u", "--reset", tree], this.#git));
    this.tree = tree;
  }

  /** A new .git for each agent, so that nothing but the tree passes from one to the next. */
  async renewRepository(): Promise<void> {
    await removeFolder(join(this.top, ".git"));
    cpSync(homeDirIn(this.#trees.dir), join(this.top, ".git"), { recursive: true });
  }

  /** An empty .git keeps grep and find from obeying the ignore rules of a repository around the agent directory. */
  async blankRepository(): Promise<void> {
    await removeFolder(join(this.top, ".git"));
    mkdirSync(join(this.top, ".git"));
  }

  /** Takes whatever is here and is not in the tree as provided, and undoes any edit to the tree's own files. */
  async adoptProvided(): Promise<void> {
    const rows = await this.#status("normal");
    this.provided = rows
      .filter(({ code }) => code === "??" || code === "!!")
      .map(({ path }) => path.replace(/\/$/, ""));
    await git(["read-tree", "-u", "--reset", this.tree as string], this.#git);
  }

  /** While this note exists, the folder may hold work that is stored nowhere else. */
  noteLease(callId: string, from: string): void {
    writeJson(join(this.dir, "lease.json"), { callId, tree: from, provided: this.provided ?? [] });
  }

  dropLease(): void {
    rmSync(join(this.dir, "lease.json"), { force: true });
  }

  /** For a folder that a dead run left. */
  takeOverLease(): Static<typeof LeaseSchema> | undefined {
    const lease = leaseFormat.read(join(this.dir, "lease.json"));
    rmSync(join(this.dir, "index.lock"), { force: true });
    [this.tree, this.provided] = [undefined, lease?.provided];
    return lease;
  }

  /** Stores the files as a tree, and clears away what a tree cannot hold. `ignored` and `branches` are what that loses. */
  async capture(): Promise<{ tree: string; ignored: string[]; branches: string[] }> {
    let rows = await this.#status("all");
    // git would store a repository that the agent made as a bare pointer, or not at all.
    for (let nested = this.#nestedIn(rows); nested.length > 0; nested = this.#nestedIn(rows)) {
      await Promise.all(nested.map(removeFolder));
      rows = await this.#status("all");
    }
    const own = rows.filter(({ path }) => !this.#isProvided(path));
    if (this.tree === undefined || own.some(({ code }) => code !== "!!")) {
      await despiteLocks(this.top, () => this.#addAll(rows, this.#git));
      this.tree = await git(["write-tree"], this.#git);
    }
    const ignored = own.filter(({ code }) => code === "!!").map(({ path }) => path);
    await Promise.all(ignored.map((path) => removeFolder(join(this.top, path))));
    return { tree: this.tree, ignored, branches: this.#newBranches() };
  }

  /** The same tree while the agent is still at work, so it touches neither the files nor our index. */
  async peek(): Promise<{ tree: string; ignored: string[] }> {
    const index = join(this.dir, "peek.index");
    // git compares an index's own time with its entries', to notice a file that changed within the same tick.
    await cp(join(this.dir, "index"), index, { preserveTimestamps: true });
    const options = this.#trees.over(this.top, index);
    let rows = await this.#status("all", options);
    // git looks inside a repository that the agent made only if the index has an entry there. `add` drops it again.
    for (let nested = this.#nestedIn(rows); nested.length > 0; nested = this.#nestedIn(rows)) {
      const entries = nested.map((path) => `100644 ${this.tree}\t${relative(this.top, path)}-placeholder\0`);
      await git(["update-index", "-z", "--index-info"], { ...options, input: entries.join("") });
      const known = rows;
      rows = await this.#status("all", options);
      if (isDeepStrictEqual(rows, known)) throw new Error("git does not look inside a repository that the agent made.");
    }
    const own = rows.filter(({ path }) => !this.#isProvided(path));
    const ignored = own.filter(({ code }) => code === "!!").map(({ path }) => path);
    if (own.length === ignored.length) return { tree: this.tree as string, ignored };
    await this.#addAll(rows, options);
    return { tree: await git(["write-tree"], options), ignored };
  }

  #addAll(rows: { code: string; path: string }[], options: GitOptions): Promise<string> {
    // An agent may have removed the rule that ignored a provided path.
    const spared = (this.provided ?? []).filter((path) =>
      rows.some((row) => row.code === "??" && `${row.path}/`.startsWith(`${path}/`)),
    );
    return git(["add", "--all", "--", ".", ...spared.map((path) => `:(exclude,literal)${path}`)], options);
  }

  #isProvided(path: string): boolean {
    return this.provided?.some((provided) => `${path}/`.startsWith(`${provided}/`)) === true;
  }

  #nestedIn(rows: { code: string; path: string }[]): string[] {
    const folders = rows.filter(({ code, path }) => code === "??" && path.endsWith("/") && !this.#isProvided(path));
    return folders.map(({ path }) => join(this.top, path, ".git")).filter((path) => existsSync(path));
  }

  /** What differs between our index and the files. */
  async #status(untracked: "all" | "normal", options = this.#git) {
    const flags = [
      "--porcelain",
      "-z",
      "--no-renames",
      "--ignore-submodules",
      "--ignored=matching",
      `--untracked-files=${untracked}`,
    ];
    return statusRows(await git(["status", ...flags], options)).filter(({ code }) => code[1] !== " ");
  }

  #newBranches(): string[] {
    const heads = join(this.top, ".git", "refs", "heads");
    const packed = join(homeDirIn(this.#trees.dir), "packed-refs");
    if (!existsSync(heads)) return [];
    const known = existsSync(packed) ? readFileSync(packed, "utf8") : "";
    const files = readdirSync(heads, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
    return files
      .map((file) => join(file.parentPath, file.name).slice(heads.length + 1))
      .filter((name) => !known.includes(` refs/heads/${name}\n`));
  }
}
