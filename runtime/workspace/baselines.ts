// A gate that fails is run on the files that its agent began with, to learn whether the agent is the cause.
import type { AgentExecutor, AttemptEnd, AttemptSpec } from "../agents/executor.ts";
import { messageOf, WorkflowError } from "../common/errors.ts";
import { headline } from "../common/text.ts";
import { type FailedRun, isSameFailure } from "./same-failure.ts";
import type { Worktree } from "./worktree.ts";

type Lease = (tree: string, signal: AbortSignal) => Promise<{ worktree: Worktree; release(): void }>;
type Baseline = FailedRun & { passed: boolean; created: string[] };

interface SharedRun {
  result: Promise<Baseline>;
  stopped: AbortController;
  waiters: number;
  hasEnded: boolean;
}

/** An attempt whose gate has run. */
export interface Asker {
  executor: AgentExecutor;
  spec: AttemptSpec;
  /** The tree that it began with. */
  tree: string;
  specIn(worktree: Worktree): AttemptSpec;
  signal: AbortSignal;
}

interface Finding {
  /** For the agent, and for the call's failure. */
  note?: string;
  warning?: string;
}

const SAME = "fails in the same way on the unchanged files";

export class Baselines {
  readonly #lease: Lease;
  readonly #runs = new Map<string, SharedRun>();

  constructor(lease: Lease) {
    this.#lease = lease;
  }

  /** Never rejects, and settles soon after the asker's signal aborts. */
  async compare(failed: FailedRun, asker: Asker): Promise<Finding> {
    const gate = `The gate "${headline(asker.spec.gate ?? "", 200)}"`;
    try {
      const baseline = await this.#share(asker);
      if (!baseline || baseline.passed) return {};
      if (!isSameFailure(failed, baseline)) return { note: "It also fails on the unchanged files, with other output." };
      return { note: `It ${SAME}.`, warning: `${gate} ${SAME}, before the agent's work.` };
    } catch (error) {
      return { warning: `${gate} could not be tried on the unchanged files. ${messageOf(error)}` };
    }
  }

  /** The files that the gate makes by itself. None, if that cannot be learnt. */
  async createdBy(asker: Asker): Promise<string[]> {
    return (await this.#share(asker).catch(() => undefined))?.created ?? [];
  }

  /** The run goes on while anybody waits for it. The last to leave stops it, and sees its folder given back. */
  async #share(asker: Asker): Promise<Baseline | undefined> {
    const { spec, tree, signal } = asker;
    if (signal.aborted) return undefined;
    const key = JSON.stringify([spec.gate, tree, spec.cwd, spec.hosts]);
    const run = this.#runs.get(key) ?? this.#start(asker);
    this.#runs.set(key, run);
    const left = new Promise<undefined>((resolve) => signal.addEventListener("abort", () => resolve(undefined)));
    run.waiters++;
    try {
      return await Promise.race([run.result, left]);
    } finally {
      if (--run.waiters === 0 && !run.hasEnded) {
        this.#runs.delete(key);
        run.stopped.abort();
        await run.result.catch(() => {});
      }
    }
  }

  #start(asker: Asker): SharedRun {
    const stopped = new AbortController();
    const result = this.#runGate(asker, stopped.signal).finally(() => {
      run.hasEnded = true;
    });
    const run: SharedRun = { result, stopped, waiters: 0, hasEnded: false };
    return run;
  }

  /** It takes no slot, as the agent that waits for it has one. What it writes is in no change. */
  async #runGate({ executor, tree, specIn }: Asker, signal: AbortSignal): Promise<Baseline> {
    const { worktree, release } = await this.#lease(tree, signal);
    await worktree.beginGate();
    const { answer, failure } = await new Promise<AttemptEnd>((resolve) => {
      if (signal.aborted) return resolve({});
      const spec = { ...specIn(worktree), isGateOnly: true, earlier: undefined };
      const attempt = executor.start(spec, (event) => event.type === "ended" && resolve(event));
      signal.addEventListener("abort", () => attempt.send({ type: "cancel" }));
    });
    const { created } = await worktree.undoGate();
    await worktree.capture();
    release();
    if (!answer) throw new WorkflowError("workspace", failure?.message ?? "It was stopped.");
    return { ...(answer.value as Omit<Baseline, "top" | "created">), top: worktree.top, created };
  }
}
