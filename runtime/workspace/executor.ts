import { mkdirSync } from "node:fs";
import { join } from "node:path";
import type {
  AgentExecutor,
  Attempt,
  AttemptCommand,
  AttemptEnd,
  AttemptEvent,
  AttemptSpec,
  EventOf,
} from "../agents/executor.ts";
import { failureOf } from "../common/errors.ts";
import { movePaths } from "../common/paths.ts";
import { someOf } from "../common/text.ts";
import { GateWatch } from "./gate-watch.ts";
import { removeFolder } from "./removal.ts";
import type { Trees } from "./trees.ts";
import type { Worktree } from "./worktree.ts";
import type { Worktrees } from "./worktrees.ts";

export interface WorktreeSite {
  trees: Trees;
  worktrees: Worktrees;
  prefix: string;
  /** Stores a writer's change for good. Only then is its folder reused. */
  keep(callId: string, from: string, to: string): Promise<void>;
  /** Has the tree `to` on the run's disk, where `from` is already. */
  secure(from: string, to: string): Promise<void>;
}

const MAX_IGNORED_NAMED = 100;

type Use = NonNullable<AttemptSpec["workspace"]>;

async function storeWork(worktree: Worktree, { callId, tree: from }: Use, site: WorktreeSite): Promise<string[]> {
  const { tree, ignored, branches, unstored } = await worktree.capture(from);
  await site.keep(callId, from, tree);
  worktree.dropLease();
  return [
    ...(branches.length > 0 ? [`An agent made branches, which were left behind: ${someOf(branches)}.`] : []),
    ...(ignored.length > 0 ? [`An agent made ignored files, which were left behind: ${someOf(ignored)}.`] : []),
    ...(unstored.length > 0
      ? [`An agent's work on these is in no change, as git does not see it: ${someOf(unstored)}.`]
      : []),
  ];
}

/** Passes a writer's events on in their order, with its files before each `save` that asks for them. */
function withCheckpoints(worktree: Worktree, site: WorktreeSite, onEvent: (event: AttemptEvent) => void) {
  let stored = worktree.tree as string;
  let passed = Promise.resolve();
  async function checkpoint(): Promise<EventOf<"files">> {
    const { tree, ignored } = await worktree.peek();
    if (tree !== stored) await site.secure(stored, tree);
    stored = tree;
    return { type: "files", tree, ignored: ignored.length > 0 ? ignored.slice(0, MAX_IGNORED_NAMED) : undefined };
  }
  return (event: AttemptEvent): void => {
    passed = passed.then(async () => {
      // An agent is not stopped for files that it may yet remove. It only cannot go on from this point.
      if (event.type === "save" && event.withFiles)
        onEvent(await checkpoint().catch(() => ({ type: "files" }) as const));
      onEvent(event);
    });
  };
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
  let gateStep = Promise.resolve();
  let attempt: Attempt | undefined;

  function specIn({ top, gitDir }: Worktree): AttemptSpec {
    const root = join(top, site.prefix).replace(/\/$/, "");
    mkdirSync(root, { recursive: true });
    const worktree = { top, gitDir, standsFor: spec.root };
    return { ...spec, root, worktree };
  }

  async function followGate({ verdict }: EventOf<"gate">, gate: GateWatch): Promise<void> {
    const heartbeat = setInterval(() => onEvent({ type: "activity" }), spec.pulseMs);
    const note = await (verdict ? gate.end(verdict) : gate.begin());
    clearInterval(heartbeat);
    attempt?.send({ type: "gate_noted", note });
  }

  async function work(): Promise<AttemptEnd> {
    const heartbeat = setInterval(() => onEvent({ type: "activity" }), spec.pulseMs);
    const { worktree, release } = await site.worktrees
      .lease({ ...use, tree: use.reached ?? use.tree }, cancelled.signal)
      .finally(() => clearInterval(heartbeat));
    const placed = specIn(worktree);
    const asker = { executor: inner, spec, tree: use.tree, specIn, signal: cancelled.signal };
    const gate = new GateWatch(worktree, site, asker, (text) => onEvent({ type: "activity", text }));
    if (use.isWriter) worktree.noteLease(use.callId, use.tree);
    if (spec.command?.discardChanges) await worktree.beginGate();
    const end = await new Promise<AttemptEnd>((resolve) => {
      if (cancelled.signal.aborted) return resolve({});
      const passOn = (event: AttemptEvent) => {
        if (event.type === "ended") resolve(event);
        else if (event.type === "gate") gateStep = followGate(event, gate);
        else onEvent(event);
      };
      attempt = inner.start(placed, use.isWriter ? withCheckpoints(worktree, site, passOn) : passOn);
      for (const command of early) attempt.send(command);
    });
    // An agent whose host is lost waits for its baseline no more.
    cancelled.abort();
    await gateStep;
    const warnings = use.isWriter ? await storeWork(worktree, use, site) : [];
    const leftovers = use.isWriter && attempt?.leftovers?.();
    // What a stuck tool writes from now on must not become part of the next agent's change.
    if (leftovers) leftovers.then(() => removeFolder(worktree.dir)).catch(() => {});
    else release();
    // A worktree's path means nothing to the script or to the next agent.
    return {
      ...movePaths(end, placed.root, spec.root),
      warnings: [...(end.warnings ?? []), ...gate.warnings, ...warnings],
    };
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
