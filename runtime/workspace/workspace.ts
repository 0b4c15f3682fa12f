import type { Grant } from "../../policy/grant.ts";
import type { AgentExecutor } from "../agents/executor.ts";
import { namesIn } from "../common/files.ts";
import type { Fact } from "../store/events.ts";
import type { RunFolder } from "../store/folder.ts";
import { type Base, storeChange } from "./base.ts";
import { Branches } from "./branches.ts";
import { inWorktrees, type WorktreeSite } from "./executor.ts";
import { Trees } from "./trees.ts";
import { openWorkFolder, removeWorkFolder } from "./work-folder.ts";
import { Worktrees } from "./worktrees.ts";

export { prepareBase } from "./base.ts";
export { inspectCheckout } from "./checkout.ts";

/** The code of one live run: its scopes' trees, its worktrees, and its changes. */
export class Workspace implements WorktreeSite {
  readonly base: Base;
  readonly trees: Trees;
  readonly worktrees: Worktrees;
  readonly branches: Branches;
  readonly prefix: string;
  readonly #folder: RunFolder;
  readonly #changed = new Set<string>();
  readonly #commit: (fact: Fact) => void;

  /** `commit` must have the fact on disk when it returns, or throw. */
  constructor(
    base: Base,
    folder: RunFolder,
    { worktree, shell }: Grant,
    agentDir: string,
    commit: (fact: Fact) => void,
  ) {
    const { checkout, copies, fact } = base;
    this.base = base;
    this.prefix = fact.prefix;
    this.#folder = folder;
    this.#commit = commit;
    this.trees = new Trees(folder.changesDir);
    this.branches = new Branches(this.trees, fact.tree, commit);
    const provisions = {
      variables: shell?.env,
      checkoutTop: checkout.top,
      copies,
      setup: worktree?.setup ?? [],
      prefix: fact.prefix,
      baseTree: fact.tree,
      bounds: shell?.isSandboxed ? base.bounds : undefined,
    };
    this.worktrees = new Worktrees(openWorkFolder(agentDir, checkout.top, folder.workDir), this.trees, provisions);
  }

  around(executor: AgentExecutor): AgentExecutor {
    return inWorktrees(executor, this);
  }

  async keep(callId: string, from: string, to: string): Promise<void> {
    // With no change there is nothing to say, unless an earlier attempt had left one.
    if (from === to && !this.#changed.has(callId)) return;
    this.#changed.add(callId);
    this.#commit(await storeChange(this.#folder, callId, from, to, this.trees));
  }

  secure(from: string, to: string): Promise<void> {
    return this.trees.sync(from, to);
  }

  async close(): Promise<void> {
    await this.worktrees.close();
    if (namesIn(this.#folder.workDir).length === 0) await removeWorkFolder(this.#folder.workDir);
  }
}
