import { mkdirSync } from "node:fs";
import { join } from "node:path";
import type {
  AgentExecutor,
  Attempt,
  AttemptCommand,
  AttemptEnd,
  AttemptEvent,
  AttemptSpec,
} from "../agents/executor.ts";
import { failureOf } from "../common/errors.ts";
import { someOf } from "../common/text.ts";
import { homeDirIn } from "./repositories.ts";
import type { Trees } from "./trees.ts";
import { removeFolder, type Worktree } from "./worktree.ts";
import type { Worktrees } from "./worktrees.ts";

export interface WorktreeSite {
  trees: Trees;
  worktrees: Worktrees;
  prefix: string;
  /** Stores a writer's change for good. Only then is its folder reused. */
  keep(callId: string, from: string, to: string): Promise<void>;
}

type Use = NonNullable<AttemptSpec["workspace"]>;

/** A worktree's path means nothing to the script or to the next agent. */
function withProjectPaths(end: AttemptEnd, root: string, project: string): AttemptEnd {
  const inJson = (path: string) => JSON.stringify(path).slice(1, -1);
  return JSON.parse(JSON.stringify(end).replaceAll(inJson(root), () => inJson(project)));
}

async function storeWork(worktree: Worktree, { callId, tree: from }: Use, site: WorktreeSite): Promise<string[]> {
  const { tree, ignored, branches } = await worktree.capture();
  if (tree !== from) await site.keep(callId, from, tree);
  worktree.dropLease();
  return [
    ...(branches.length > 0 ? [`An agent made branches, which were left behind: ${someOf(branches)}.`] : []),
    ...(ignored.length > 0 ? [`An agent made ignored files, which were left behind: ${someOf(ignored)}.`] : []),
  ];
}

function startInWorktree(
  inner: AgentExecutor,
  site: WorktreeSite,
  spec: AttemptSpec,
  use: Use,
  onEvent: (event: AttemptEvent) => void,
): Attempt {
  const cancelled = new AbortController();
  const early: AttemptCommand[] = [];
  let attempt: Attempt | undefined;

  async function work(): Promise<AttemptEnd> {
    const heartbeat = setInterval(() => onEvent({ type: "activity" }), spec.pulseMs);
    const { worktree, release } = await site.worktrees
      .lease(use, cancelled.signal)
      .finally(() => clearInterval(heartbeat));
    const root = join(worktree.top, site.prefix).replace(/\/$/, "");
    mkdirSync(root, { recursive: true });
    if (use.isWriter) worktree.noteLease(use.callId);
    const placed = {
      ...spec,
      root,
      worktree: { top: worktree.top, gitDir: homeDirIn(site.trees.dir), standsFor: spec.root },
    };
    const end = await new Promise<AttemptEnd>((resolve) => {
      if (cancelled.signal.aborted) return resolve({});
      attempt = inner.start(placed, (event) => (event.type === "ended" ? resolve(event) : onEvent(event)));
      for (const command of early) attempt.send(command);
    });
    const warnings = use.isWriter ? await storeWork(worktree, use, site) : [];
    const leftovers = use.isWriter && attempt?.leftovers?.();
    // What a stuck tool writes from now on must not become part of the next agent's change.
    if (leftovers) leftovers.then(() => removeFolder(worktree.dir)).catch(() => {});
    else release();
    return { ...withProjectPaths(end, root, spec.root), warnings };
  }

  void work()
    .catch(
      (error): AttemptEnd => (cancelled.signal.aborted && !attempt ? {} : { failure: failureOf(error, "workspace") }),
    )
    .then((end) => onEvent({ ...end, type: "ended" }));
  return {
    send(command) {
      if (command.type === "cancel") cancelled.abort();
      if (attempt) attempt.send(command);
      else early.push(command);
    },
  };
}

/** Gives each attempt a folder with its tree, and stores what a writer leaves there however the attempt ends. */
export function inWorktrees(inner: AgentExecutor, site: WorktreeSite): AgentExecutor {
  return {
    warm: () => inner.warm(),
    start: (spec, onEvent) =>
      spec.workspace ? startInWorktree(inner, site, spec, spec.workspace, onEvent) : inner.start(spec, onEvent),
  };
}
