import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { cp } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { type Static, Type } from "typebox";
import { pythonHookIn } from "../agents/shell/redirect.ts";
import { writeJson } from "../common/files.ts";
import { Format } from "../common/format.ts";
import { Capture, listWorktree, statusOf } from "./capture.ts";
import { copy } from "./copies.ts";
import { type BeforeGate, GateWrites } from "./gate-writes.ts";
import { type GitOptions, git } from "./git.ts";
import { respelt } from "./letter-case.ts";
import { type Listing, statsOf } from "./listing.ts";
import { setPermissions } from "./modes.ts";
import { foldersOf, onDisk, pathFrom, shownName } from "./names.ts";
import { isOfPackage } from "./packages.ts";
import { Provided } from "./provided.ts";
import { despiteLocks, removeFolder } from "./removal.ts";
import { homeDirIn, submodulesIn } from "./repositories.ts";
import type { Trees } from "./trees.ts";

const PYTHON_HOOK = fileURLToPath(new URL("python/sitecustomize.py", import.meta.url));

const LeaseSchema = Type.Object({
  callId: Type.String({ pattern: "^c[0-9]+$" }),
  tree: Type.String({ pattern: "^[0-9a-f]+$" }),
  provided: Type.Array(Type.String()),
  /** While a gate runs: the agent's work, without what the gate writes. */
  beforeGate: Type.Optional(Type.String({ pattern: "^[0-9a-f]+$" })),
  name: Type.Optional(Type.String({ pattern: "^(?!\\.\\.$)[^/]*$" })),
});
type Lease = Static<typeof LeaseSchema>;
const leaseFormat = new Format(LeaseSchema);

/** One folder that agents take turns in. Beside the files lie our own index of them, and a note of who is writing. */
export class Worktree {
  readonly dir: string;
  /** The tree that its files match. */
  tree: string | undefined;
  /** The paths that were copied in or made by set-up. They stay from turn to turn, and never enter a change. */
  provided: string[] | undefined;
  /** The pattern of its .git, which no command can change. */
  gitDir: string;
  readonly #trees: Trees;
  #name: string;
  /** What a writer with commands has found here. */
  #start: Listing | undefined;
  #respelt: Map<string, string> | undefined;
  #lease: Lease | undefined;
  #beforeGate: BeforeGate | undefined;
  #gateWrites: GateWrites | undefined;
  #asProvided: Provided | undefined;
  /** Whether a writer has been here since the provided paths were last compared. */
  #wasWritten = false;

  /** `name` is that of the checkout's folder, which tools such as Compose and Ansible take for the project's. */
  constructor(dir: string, trees: Trees, name = "") {
    this.dir = dir;
    this.#trees = trees;
    this.#name = name;
    this.gitDir = homeDirIn(trees.dir);
  }

  get top(): string {
    return join(this.dir, "tree", this.#name);
  }

  get #git(): GitOptions {
    return this.#trees.over(this.top, join(this.dir, "index"));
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
    cpSync(this.gitDir, join(this.top, ".git"), { recursive: true });
    cpSync(PYTHON_HOOK, join(pythonHookIn(this.top), basename(PYTHON_HOOK)));
  }

  /** An empty .git keeps grep and find from obeying the ignore rules of a repository around the worktree. */
  async blankRepository(): Promise<void> {
    await removeFolder(join(this.top, ".git"));
    mkdirSync(join(this.top, ".git"));
  }

  /** `source` has the same at the provided paths. */
  async noteProvided(source: string): Promise<void> {
    this.#asProvided = await Provided.note(this.top, this.provided ?? [], source);
  }

  /** Undoes what earlier writers did to the provided paths. `baseTree` is the one that they were provided on. */
  async restoreProvided(baseTree: string, signal?: AbortSignal): Promise<void> {
    if (!this.#wasWritten || !this.#asProvided) return;
    const differences = await this.#asProvided.differences();
    if ((await this.#reachable(differences)).length < differences.length) await this.moveTo(baseTree);
    await this.#asProvided.restore(differences, signal);
    this.#wasWritten = false;
  }

  /** Undoes what the present writer did to installed packages. Gives their paths. */
  async restorePackages(signal: AbortSignal): Promise<string[]> {
    const differences = (await this.#asProvided?.differences()) ?? [];
    const paths = await this.#reachable(differences.filter(isOfPackage));
    await this.#asProvided?.restore(paths, signal);
    return paths;
  }

  /** Those that have only real folders above them. */
  async #reachable(paths: string[]): Promise<string[]> {
    const stats = await statsOf(this.top, paths);
    return paths.filter((path) => foldersOf(path).every((folder) => stats.get(folder)?.isDirectory()));
  }

  /**
   * Takes whatever is here and is not in the tree as provided, and undoes any edit to the tree's own files. It keeps a
   * copy, so that set-up need not run again.
   */
  async adoptProvided(signal?: AbortSignal): Promise<void> {
    const rows = await statusOf(this.#git, "normal");
    this.provided = rows
      .filter(({ code }) => code === "??" || code === "!!")
      .map(({ path }) => path.replace(/\/$/, ""));
    await git(["read-tree", "-u", "--reset", this.tree as string], this.#git);
    const spare = join(this.dir, "provided");
    for (const path of this.provided) {
      mkdirSync(dirname(join(spare, path)), { recursive: true });
      await copy(join(this.top, path), join(spare, path), false, signal);
    }
    await this.noteProvided(spare);
  }

  /** While this note exists, the folder may hold work that is stored nowhere else. */
  noteLease(callId: string, from: string): void {
    this.#lease = { callId, tree: from, provided: this.provided ?? [], name: this.#name };
    this.#writeLease();
  }

  #writeLease(): void {
    if (this.#lease) writeJson(join(this.dir, "lease.json"), { ...this.#lease, beforeGate: this.#beforeGate?.tree });
  }

  dropLease(): void {
    this.#lease = undefined;
    rmSync(join(this.dir, "lease.json"), { force: true });
  }

  /** For a folder that a dead run left. */
  takeOverLease(): Lease | undefined {
    const lease = leaseFormat.read(join(this.dir, "lease.json"));
    rmSync(join(this.dir, "index.lock"), { force: true });
    [this.tree, this.provided, this.#name] = [undefined, lease?.provided, lease?.name ?? ""];
    return lease;
  }

  /** git shows a submodule with no folder as deleted. One that is not initialised has an empty folder. */
  async makeSubmoduleFolders(): Promise<void> {
    const submodules = submodulesIn(this.#trees.dir);
    const stats = await statsOf(this.top, submodules);
    for (const path of submodules)
      if (foldersOf(`${path}/`).every((folder) => stats.get(folder)?.isDirectory() ?? true))
        mkdirSync(onDisk(this.top, path), { recursive: true });
  }

  /** Before a writer comes. A tree may spell one folder in two ways, and that is no rename of the writer's. */
  async noteSpellings(): Promise<void> {
    this.#respelt = existsSync(join(this.top, ".GIT")) ? await respelt(this.#git) : undefined;
  }

  /** Before a writer's commands run: gives the files their real modes, and notes what is here. */
  async openForCommands(): Promise<void> {
    this.#start = await listWorktree(this.top, this.provided ?? []);
    setPermissions(this.top, this.#start, this.#trees.modes.permissionsIn(this.tree as string));
    await this.#refreshAgentsIndex();
  }

  /**
   * With no stat data in its index, an agent's `git stash` or `git reset --hard` writes every file anew, with git's own
   * mode and line endings. The index is kept from turn to turn, so that only the files which differ are read.
   */
  async #refreshAgentsIndex(): Promise<void> {
    const [index, agents] = [join(this.dir, "home-index"), join(this.top, ".git", "index")];
    if (!existsSync(agents)) return;
    cpSync(agents, index, { force: false });
    const env = { ...this.#git.env, GIT_DIR: homeDirIn(this.#trees.dir), GIT_INDEX_FILE: index };
    await git(["update-index", "-q", "--unmerged", "--ignore-submodules", "--refresh"], {
      cwd: this.top,
      env,
      accept: [1],
    });
    cpSync(index, agents, { preserveTimestamps: true });
  }

  /** Stores the files as a tree, and clears away what a tree cannot hold. All but `tree` is what that loses. */
  async capture(origin?: string): Promise<{ tree: string; ignored: string[]; unstored: string[]; branches: string[] }> {
    await this.undoGate();
    await this.#gateWrites?.clear();
    const start = this.#start;
    [this.#start, this.#gateWrites, this.#wasWritten] = [undefined, undefined, true];
    const turn = {
      tree: this.tree ?? (await git(["write-tree"], this.#git)),
      provided: this.provided ?? [],
      start,
      respelt: this.#respelt,
    };
    const { tree, ignored, unstored } = await new Capture(this.#trees, this.#git, turn).finish(origin ?? turn.tree);
    this.tree = tree;
    return { tree, ignored: ignored.map(shownName), unstored: unstored.map(shownName), branches: this.#newBranches() };
  }

  /** The same tree while the agent is still at work, so it touches neither the files nor our index. */
  async peek(index = join(this.dir, "peek.index")): Promise<{ tree: string; ignored: string[] }> {
    // git compares an index's own time with its entries', to notice a file that changed within the same tick.
    await cp(join(this.dir, "index"), index, { preserveTimestamps: true });
    const turn = {
      tree: this.tree as string,
      provided: this.provided ?? [],
      start: this.#start,
      respelt: this.#respelt,
    };
    const { tree, ignored } = await new Capture(this.#trees, this.#trees.over(this.top, index), turn).peek();
    return { tree, ignored: ignored.filter((path) => !this.#gateWrites?.has(path)).map(shownName) };
  }

  /** What is written from now until `undoGate` is in no change. Gives the tree that the gate finds. */
  async beginGate(): Promise<string> {
    const index = join(this.dir, "gate.index");
    const { tree } = await this.peek(index);
    const listing = await listWorktree(this.top, this.provided ?? []);
    this.#beforeGate = { tree, options: this.#trees.over(this.top, index), listing };
    this.#writeLease();
    return tree;
  }

  async undoGate(): Promise<{ touched: string[]; changed: string[]; created: string[] }> {
    if (!this.#beforeGate) return { touched: [], changed: [], created: [] };
    this.#gateWrites ??= new GateWrites(this.top, this.provided ?? []);
    const writes = await this.#gateWrites.undo(this.#beforeGate);
    this.#beforeGate = undefined;
    this.#writeLease();
    return writes;
  }

  #newBranches(): string[] {
    const heads = join(this.top, ".git", "refs", "heads");
    const packed = join(homeDirIn(this.#trees.dir), "packed-refs");
    if (!existsSync(heads)) return [];
    const known = existsSync(packed) ? readFileSync(packed, "utf8") : "";
    const files = readdirSync(heads, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
    return files
      .map((file) => pathFrom(heads, join(file.parentPath, file.name)))
      .filter((name) => !known.includes(` refs/heads/${name}\n`));
  }
}
