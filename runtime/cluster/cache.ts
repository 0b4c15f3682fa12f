// A worker's disk: a repository for each snapshot, and worktrees for each run, so that no run meets another's leavings.
import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Ceiling } from "../../policy/ceiling.ts";
import { WorkflowError } from "../common/errors.ts";
import { writeAtomic } from "../common/files.ts";
import { sha256 } from "../common/hash.ts";
import { inspectCheckout, surveyCheckout } from "../workspace/checkout.ts";
import { removeFolder } from "../workspace/removal.ts";
import { borrowObjects, createHomeRepository, createTreesRepository, treesDirIn } from "../workspace/repositories.ts";
import { Trees } from "../workspace/trees.ts";
import { Worktrees } from "../workspace/worktrees.ts";
import { admitTree, checkTree, indexPack } from "./packs.ts";
import { type Job, type Manifest, manifestFormat, type Part } from "./protocol.ts";

const IDLE_SNAPSHOTS = 4;
const IDLE_RUNS = 4;

type Wanted = Ceiling["worktree"] & { variables: string[] | undefined };
type Fetch = (part: Part) => Promise<Buffer>;

/** Things that live in folders. Those that have been idle the longest make room. */
class FolderCache<Thing> {
  readonly #entries = new Map<string, { thing: Thing; dir: string; users: number }>();
  readonly #dir: string;
  readonly #maxIdle: number;
  #made = 0;

  constructor(dir: string, maxIdle: number) {
    this.#dir = dir;
    this.#maxIdle = maxIdle;
  }

  async using<T>(key: string, make: (dir: string) => Thing, work: (thing: Thing) => Promise<T>): Promise<T> {
    const dir = join(this.#dir, String(++this.#made));
    const entry = this.#entries.get(key) ?? { thing: make(dir), dir, users: 0 };
    this.#entries.delete(key);
    this.#entries.set(key, entry);
    entry.users++;
    try {
      return await work(entry.thing);
    } finally {
      entry.users--;
      const idle = [...this.#entries].filter(([, { users }]) => users === 0);
      for (const [oldKey, old] of idle.slice(0, -this.#maxIdle)) {
        this.#entries.delete(oldKey);
        removeFolder(old.dir).catch(() => {});
      }
    }
  }
}

/** The ignored files that worktree.copy names, in the folder where the worker was started. */
async function copiesIn(folder: string, names: string[]) {
  const checkout = await inspectCheckout(folder).catch(() => undefined);
  return checkout
    ? { checkoutTop: checkout.top, copies: (await surveyCheckout(checkout, names)).copies }
    : { checkoutTop: folder, copies: names.filter((name) => existsSync(join(folder, name))) };
}

class CachedSnapshot {
  readonly trees: Trees;
  readonly #known = new Set<string>();
  #manifest: Manifest | undefined;
  #turn: Promise<unknown> = Promise.resolve();

  constructor(dir: string) {
    this.trees = new Trees(dir);
  }

  /** Jobs take turns: the first fetches what they all lack, and if it is cancelled the next one does. */
  provide({ snapshot, tree }: Job, fetch: Fetch): Promise<Manifest> {
    if (this.#manifest && this.#known.has(tree)) return Promise.resolve(this.#manifest);
    const provided = this.#turn.then(async () => {
      this.#manifest ??= await this.#unpack(snapshot, fetch);
      if (!this.#known.has(tree)) await admitTree(this.trees, tree, await fetch("tree"), [this.#manifest.prefix]);
      this.#known.add(tree);
      return this.#manifest;
    });
    this.#turn = provided.catch(() => {});
    return provided;
  }

  async #unpack(id: string, fetch: Fetch): Promise<Manifest> {
    const bytes = await fetch("manifest");
    if (sha256(bytes) !== id) throw new WorkflowError("workspace", "The snapshot is not the one that the job names.");
    const manifest = manifestFormat.parse(JSON.parse(bytes.toString()), "workspace", "The snapshot");
    const { tree, commit, branch, prefix, settings, excludes } = manifest;
    const { dir } = this.trees;
    const [objectFormat, shallow] = [commit.length === 40 ? "sha1" : "sha256", `${commit}\n`];
    await removeFolder(dir);
    createTreesRepository(dir, objectFormat, excludes);
    writeAtomic(join(treesDirIn(dir), "shallow"), shallow);
    await indexPack(await fetch("snapshot"), this.trees.options());
    await checkTree(tree, this.trees.options(), [prefix]);
    const refs = branch ? `${commit} refs/heads/${branch}` : "";
    const index = Buffer.from(manifest.index, "base64");
    await createHomeRepository(dir, { objectFormat, commit, branch, refs, index, settings, excludes, shallow });
    borrowObjects(dir, join(treesDirIn(dir), "objects"));
    this.#known.add(tree);
    return manifest;
  }
}

export interface Place {
  trees: Trees;
  worktrees: Worktrees;
  prefix: string;
}

export class Cache {
  readonly #snapshots: FolderCache<CachedSnapshot>;
  readonly #runs: FolderCache<Promise<Worktrees>>;
  readonly #home: string;

  /** `home` is where the worker was started. */
  constructor(dir: string, workFolder: string, home: string) {
    this.#snapshots = new FolderCache(join(dir, "snapshots"), IDLE_SNAPSHOTS);
    this.#runs = new FolderCache(workFolder, IDLE_RUNS);
    this.#home = home;
  }

  /** Has the job's tree at hand for as long as `work` takes. `provisions` is absent for a job that runs no commands. */
  holding<T>(
    { job, run, provisions }: { job: Job; run: string; provisions: Wanted | undefined },
    fetch: Fetch,
    work: (place: Place) => Promise<T>,
  ): Promise<T> {
    const inSnapshot = async (snapshot: CachedSnapshot) => {
      const { trees } = snapshot;
      const { prefix, tree: baseTree } = await snapshot.provide(job, fetch);
      const open = async (dir: string) => {
        const found = provisions ? await copiesIn(this.#home, provisions.copy) : { checkoutTop: "", copies: [] };
        // A copy would be written through a link.
        if (found.copies.length > 0) await checkTree(baseTree, trees.options(), found.copies);
        const setup = provisions?.setup ?? [];
        return new Worktrees(dir, trees, { ...found, variables: provisions?.variables, setup, prefix, baseTree });
      };
      const key = JSON.stringify([run, trees.dir, provisions]);
      return this.#runs.using(key, open, async (worktrees) => work({ trees, prefix, worktrees: await worktrees }));
    };
    return this.#snapshots.using(job.snapshot, (dir) => new CachedSnapshot(dir), inSnapshot);
  }
}
