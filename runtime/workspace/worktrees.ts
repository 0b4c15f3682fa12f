import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import { realLocation } from "../../policy/paths.ts";
import { shellEnvironment } from "../../policy/shell-env.ts";
import { Processes, verdictOf } from "../agents/shell/processes.ts";
import { WorkflowError } from "../common/errors.ts";
import { Baselines } from "./baselines.ts";
import { copyIgnored } from "./copies.ts";
import { repositoryForCommands } from "./history.ts";
import { removeFolder } from "./removal.ts";
import type { Trees } from "./trees.ts";
import type { FileBounds } from "./withheld.ts";
import { Worktree } from "./worktree.ts";

const SETUP_TIMEOUT_SECONDS = 1800;
const HISTORY = "history";

/** What a folder needs before commands can run in it. */
export interface Provisions {
  /** The policy's `env`, for set-up. */
  variables?: string[] | undefined;
  /** The checkout that the copies come from, and their paths in it. */
  checkoutTop: string;
  copies: string[];
  setup: string[][];
  prefix: string;
  /** The tree that set-up runs on. It is the user's own, so no agent's code runs outside its policy. */
  baseTree: string;
  /** Set if commands are to get a history without the files that these withhold. */
  bounds?: FileBounds | undefined;
}

export interface Use {
  tree: string;
  isWriter: boolean;
  runsCommands: boolean;
}

/** A run's worktrees. A folder is made only when all others are busy, so their number follows concurrency. */
export class Worktrees {
  readonly baselines = new Baselines((tree, signal) =>
    this.lease({ tree, isWriter: true, runsCommands: true }, signal),
  );
  readonly #dir: string;
  readonly #trees: Trees;
  readonly #provisions: Provisions;
  readonly #idle: Worktree[] = [];
  /** Readers of one tree share a folder. */
  readonly #reading = new Map<string, { ready: Promise<Worktree>; readers: number }>();
  #made = 0;
  #repository: Promise<string> | undefined;

  constructor(dir: string, trees: Trees, provisions: Provisions) {
    // As commands print it, so that answers can be given the project's path in its place.
    this.#dir = realLocation(dir);
    this.#trees = trees;
    this.#provisions = provisions;
  }

  get baseTree(): string {
    return this.#provisions.baseTree;
  }

  /** A folder with the tree, and the function that gives it back. A writer calls that only once its work is stored. */
  async lease(use: Use, signal?: AbortSignal): Promise<{ worktree: Worktree; release(): void }> {
    if (use.isWriter) {
      const worktree = await this.#prepare(use, signal);
      return { worktree, release: () => void this.#idle.push(worktree) };
    }
    const shared = this.#reading.get(use.tree) ?? { ready: this.#prepare(use, signal), readers: 0 };
    this.#reading.set(use.tree, shared);
    shared.readers++;
    const worktree = await shared.ready.catch((error) => {
      this.#reading.delete(use.tree);
      throw error;
    });
    const release = () => {
      if (--shared.readers > 0) return;
      this.#reading.delete(use.tree);
      this.#idle.push(worktree);
    };
    return { worktree, release };
  }

  /** Removes every folder that was given back. One whose work could not be stored stays, for the next look at the run. */
  async close(): Promise<void> {
    await Promise.all(this.#idle.splice(0).map(({ dir }) => removeFolder(dir)));
    await this.#repository?.catch(() => {});
    await removeFolder(join(this.#dir, HISTORY));
  }

  /** It is made once, but a failure is not kept. */
  #repositoryFor(bounds: FileBounds): Promise<string> {
    const { checkoutTop } = this.#provisions;
    this.#repository ??= repositoryForCommands(this.#trees, join(this.#dir, HISTORY), checkoutTop, bounds).catch(
      (error) => {
        this.#repository = undefined;
        throw error;
      },
    );
    return this.#repository;
  }

  /** One that cannot be put back as it was provided makes way for a new one. */
  async #reuse(signal?: AbortSignal): Promise<Worktree | undefined> {
    const worktree = this.#idle.pop();
    if (!worktree) return undefined;
    try {
      await worktree.restoreProvided(this.baseTree, signal);
      return worktree;
    } catch {
      await removeFolder(worktree.dir);
      return undefined;
    }
  }

  #create(): Worktree {
    const dir = join(this.#dir, `w${++this.#made}`);
    // One that is there holds work that could not be stored.
    return existsSync(dir) ? this.#create() : new Worktree(dir, this.#trees, basename(this.#provisions.checkoutTop));
  }

  async #prepare({ tree, isWriter, runsCommands }: Use, signal?: AbortSignal): Promise<Worktree> {
    // Provisions cost the most to make, so such folders are kept for those who need them.
    const fitness = (idle: Worktree) =>
      (Boolean(idle.provided) === runsCommands ? 2 : 0) + (idle.tree === tree ? 1 : 0);
    this.#idle.sort((a, b) => fitness(a) - fitness(b));
    const worktree = (await this.#reuse(signal)) ?? this.#create();
    try {
      const { bounds } = this.#provisions;
      if (runsCommands && bounds) worktree.gitDir = await this.#repositoryFor(bounds);
      if (runsCommands && !worktree.provided) await this.#provide(worktree, signal);
      await worktree.moveTo(tree);
      await (runsCommands ? worktree.renewRepository() : worktree.blankRepository());
      await worktree.makeSubmoduleFolders();
      if (isWriter) await worktree.noteSpellings();
      if (isWriter && runsCommands) await worktree.openForCommands();
      return worktree;
    } catch (error) {
      await removeFolder(worktree.dir);
      throw error;
    }
  }

  async #provide(worktree: Worktree, signal?: AbortSignal): Promise<void> {
    const { variables, checkoutTop, copies, setup, prefix, baseTree } = this.#provisions;
    worktree.provided = copies;
    if (copies.length + setup.length === 0) return;
    await worktree.moveTo(baseTree);
    await Promise.all(copies.map((path) => copyIgnored(path, checkoutTop, worktree.top, { signal })));
    if (setup.length === 0) return worktree.noteProvided(checkoutTop);
    await worktree.renewRepository();
    const { env } = shellEnvironment(process.env, variables);
    const processes = new Processes();
    try {
      for (const argv of setup) {
        const cwd = join(worktree.top, prefix);
        const { passed, output } = await verdictOf((onData) =>
          processes.run(argv, { cwd, env }, { onData, signal, timeout: SETUP_TIMEOUT_SECONDS }),
        );
        if (!passed)
          throw new WorkflowError("workspace", `worktree.setup failed at "${argv.join(" ")}":\n${output.slice(-2000)}`);
      }
    } finally {
      processes.close();
    }
    await worktree.adoptProvided(signal);
  }
}
