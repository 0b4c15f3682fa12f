// What happens in a worktree around each run of an agent's gate.
import type { GateVerdict } from "../agents/executor.ts";
import { messageOf } from "../common/errors.ts";
import { headline } from "../common/text.ts";
import type { Asker } from "./baselines.ts";
import { someNames } from "./names.ts";
import { isManifest } from "./packages.ts";
import { removeBelow } from "./removal.ts";
import type { Trees } from "./trees.ts";
import type { Worktree } from "./worktree.ts";
import type { Worktrees } from "./worktrees.ts";

interface Site {
  trees: Trees;
  worktrees: Worktrees;
}

/** No method rejects. Each gives what the agent should be told. */
export class GateWatch {
  readonly warnings = new Set<string>();
  readonly #worktree: Worktree;
  readonly #site: Site;
  readonly #asker: Asker;
  readonly #show: (activity: string) => void;
  readonly #gate: string;
  /** The agent's work, as the gate was given it. */
  #given: string | undefined;
  #restored: string | undefined;

  constructor(worktree: Worktree, site: Site, asker: Asker, show: (activity: string) => void) {
    this.#worktree = worktree;
    this.#site = site;
    this.#asker = asker;
    this.#show = show;
    this.#gate = headline(asker.spec.gate ?? "", 200);
  }

  async begin(): Promise<undefined> {
    this.#given = await this.#worktree.beginGate().catch((error) => this.#warnOfMixing(error));
    await this.#restorePackages().catch((error) => {
      this.warnings.add(`The gate "${this.#gate}" may have run on packages that an agent changed. ${messageOf(error)}`);
    });
  }

  async end({ passed, output }: GateVerdict): Promise<string | undefined> {
    const undone = await this.#undoWrites().catch((error) => this.#warnOfMixing(error));
    const told = (note?: string) => [note, this.#restored, undone].filter(Boolean).join(" ") || undefined;
    if (passed || this.#asker.spec.workspace?.mayHoldWork) return told();
    this.#show(headline(`gate on the unchanged files: ${this.#gate}`, 120));
    const failed = { output, top: this.#worktree.top };
    const { note, warning } = await this.#site.worktrees.baselines.compare(failed, this.#asker);
    if (warning) this.warnings.add(warning);
    return told(note);
  }

  /** An edit of a package does not land, so a gate must not pass by it. An install that the tree asks for is needed. */
  async #restorePackages(): Promise<void> {
    const { trees, worktrees } = this.#site;
    if (!this.#given || !this.#worktree.provided?.length) return;
    const changes = await trees.changesBetween(worktrees.baseTree, this.#given);
    if (changes.some(({ path }) => isManifest(path))) return;
    const restored = await this.#worktree.restorePackages(this.#asker.signal);
    if (restored.length === 0) return;
    this.#restored = `Changes to installed packages cannot be applied, so they were undone before the gate ran: ${someNames(restored)}.`;
    this.warnings.add(this.#restored);
  }

  async #undoWrites(): Promise<string | undefined> {
    const { touched, changed } = await this.#worktree.undoGate();
    const products = await this.#productsAmong(touched);
    for (const path of products) await removeBelow(this.#worktree.top, path);
    if (products.length > 0)
      this.warnings.add(
        `The gate "${this.#gate}" makes these by itself, so they are in no change: ${someNames(products)}.`,
      );
    const undone = changed.filter((path) => !products.includes(path));
    if (undone.length === 0) return undefined;
    this.warnings.add(`The gate "${this.#gate}" changed files, which was undone: ${someNames(undone)}.`);
    return `Its own changes to ${someNames(undone)} were undone.`;
  }

  /**
   * An agent that has run the tests itself has the gate's report among its new files, and the gate writes that again.
   * A formatter does the same to a new source file, so the unchanged files decide.
   */
  async #productsAmong(touched: string[]): Promise<string[]> {
    const { spec, tree } = this.#asker;
    if (!this.#given || touched.length === 0 || !spec.tools.includes("bash")) return [];
    const changes = await this.#site.trees.changesBetween(tree, this.#given);
    const added = new Set(changes.filter(({ before }) => !before).map(({ path }) => path));
    const doubtful = touched.filter((path) => added.has(path));
    const created = new Set(doubtful.length > 0 ? await this.#site.worktrees.baselines.createdBy(this.#asker) : []);
    return doubtful.filter((path) => created.has(path));
  }

  #warnOfMixing(error: unknown): undefined {
    this.warnings.add(`What the gate "${this.#gate}" wrote may be in an agent's change. ${messageOf(error)}`);
  }
}
