import { hasWorkspace } from "../../policy/grant.ts";
import type { RunExecutor } from "../cluster/remote.ts";
import { type Failure, failureOf, WorkflowError } from "../common/errors.ts";
import { duration } from "../common/text.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import type { EndStatus, Fact, FactOf, JournalEvent } from "../store/events.ts";
import { closingFacts } from "../store/fold.ts";
import type { RunFolder } from "../store/folder.ts";
import { type Outcome, outcomeOf, type RunView } from "../store/outcome.ts";
import type { RunRecord } from "../store/record.ts";
import type { RunState } from "../store/state.ts";
import { writeEnding } from "../store/stored-run.ts";
import { Ledger } from "./budget/ledger.ts";
import type { ChildApproval, RunContext } from "./context.ts";
import type { Environment } from "./environment.ts";
import { createRunFiles, type RunFiles } from "./launch/create.ts";
import type { Plan } from "./launch/plan.ts";
import type { Snapshot } from "./launch/workspace-plan.ts";
import { RunClock } from "./traffic/clock.ts";
import { Providers } from "./traffic/providers.ts";
import { Waits } from "./traffic/waits.ts";
import { Conductor, type ScriptEnd } from "./workflow/conductor.ts";

interface Ending {
  status: EndStatus;
  error?: Failure | undefined;
  value?: unknown;
}

/** What the calls that are still open are told. */
function cancellationFor({ status, error }: Ending): Failure {
  if (status === "interrupted") return { kind: "interrupted", message: "The run ended before this call did." };
  if (!error) return { kind: "cancelled", message: "The script returned without waiting for this call." };
  return {
    kind: "cancelled",
    message: status === "cancelled" ? "The run was aborted." : "The run ended before this call did.",
  };
}

/** A live run. It ends exactly once, and the first reason wins. */
export class Run implements RunView {
  readonly folder: RunFolder;
  readonly record: RunRecord;
  readonly state: RunState;
  /** Never rejects. When it settles, the run's files are complete and its agents have stopped. */
  readonly done: Promise<Outcome>;
  readonly #files: RunFiles;
  readonly #context: RunContext;
  readonly #conductor: Conductor;
  readonly #remote: RunExecutor | undefined;
  /** Settles when the conductor has nothing more to record. */
  readonly #played: Promise<unknown>;
  readonly #ending = new AbortController();
  readonly #finish: (outcome: Outcome) => void;
  #storageFailure: Failure | undefined;

  /** Throws if the run's folder cannot be made. Otherwise the run is under way. */
  constructor(plan: Plan, env: Environment, sandbox: Sandbox, approveChild: ChildApproval, snapshot?: Snapshot) {
    this.#files = createRunFiles(plan, env, snapshot?.base, () =>
      this.interrupt("The run's lock was taken away or removed."),
    );
    const { folder, record, recorder } = this.#files;
    [this.folder, this.record, this.state] = [folder, record, recorder.state];
    ({ promise: this.done, resolve: this.#finish } = Promise.withResolvers<Outcome>());

    const { concurrency, timeoutMs, waitMs } = plan.limits;
    env.scheduler.setLimit(env.settings.globalMaxConcurrent);
    const { grant } = plan.defaults;
    const workspace =
      snapshot && hasWorkspace(grant)
        ? new snapshot.Workspace(snapshot.base, folder, grant, env.agentDir, (fact) => this.#commit(fact))
        : undefined;
    this.#remote = snapshot?.remote?.(workspace, folder);
    const clock = new RunClock();
    const waits = new Waits(clock, (fact) => recorder.record(fact));
    const ending = this.#ending.signal;
    const halt = (error: Failure) => this.#end({ status: "failed", error }, true);
    this.#context = {
      env: { ...env, executor: this.#remote ?? workspace?.around(env.executor) ?? env.executor },
      ...{ plan, workspace, folder, recorder, approveChild, clock, waits, ending, halt },
      providers: new Providers(env.scheduler.gates, { waitMs, waits, ending, halt }),
      ledger: new Ledger(Math.min(concurrency, env.settings.globalMaxConcurrent ?? concurrency)),
      lane: env.scheduler.openLane(concurrency),
      fail: (error) => this.#fail(error),
    };
    recorder.onFailure = (error) => this.#fail(error);
    const timeIsUp: Failure = { kind: "budget_exhausted", message: `The run's time, ${duration(timeoutMs)}, is up.` };
    this.#context.clock.after(timeoutMs, () => this.#end({ status: "budget_exhausted", error: timeIsUp }));
    this.#conductor = new Conductor(this.#context, sandbox);
    this.#played = this.#conductor.play().then(
      (end) => end && this.#end(this.#endingOf(end)),
      (error) => this.#fail(failureOf(error)),
    );
  }

  /** A listener must not throw. */
  subscribe(listener: (event: JournalEvent) => void): () => void {
    const { listeners } = this.#context.recorder;
    listeners.add(listener);
    return () => listeners.delete(listener);
  }

  abort(): Promise<Outcome> {
    this.#end({ status: "cancelled", error: { kind: "cancelled", message: "The run was aborted." } });
    return this.done;
  }

  interrupt(message: string): Promise<Outcome> {
    this.#end({ status: "interrupted", error: { kind: "interrupted", message } });
    return this.done;
  }

  /** New calls are held back and the clock stands still. The open calls go on to their end. */
  setPaused(isPaused: boolean): void {
    const { lane, clock, recorder } = this.#context;
    if (this.#ending.signal.aborted) throw new WorkflowError("wrong_state", `The run ${this.record.runId} is ending.`);
    if (isPaused === (this.state.status === "paused")) return;
    this.folder.writeRecord(Object.assign(this.record, { status: isPaused ? "paused" : "running" }));
    recorder.commit({ type: isPaused ? "paused" : "unpaused" });
    clock.hold("pause", isPaused);
    lane.hold(isPaused);
  }

  /** The message is in the journal before the agent has it, so a resume never replays a steered answer. */
  steer(callId: string, text: string): void {
    const call = this.#conductor.calls.find(callId);
    this.#context.recorder.commit({ type: "call_steered", callId, text });
    call.steer(text);
  }

  skip(callId: string): void {
    this.#conductor.calls.find(callId).stop({ kind: "skipped", message: "The call was skipped." });
  }

  /** Throws if the fact is not on disk, so that a worktree is not given up for a change that was not stored. */
  #commit(fact: Fact): void {
    this.#context.recorder.commit(fact);
    if (this.#storageFailure) throw new WorkflowError("storage", this.#storageFailure.message);
  }

  #fail(error: Failure): void {
    if (error.kind === "storage") this.#storageFailure ??= error;
    this.#end({ status: "failed", error });
  }

  #endingOf(end: ScriptEnd): Ending {
    const shortage = this.state.failures.find(({ kind }) => kind === "budget_exhausted");
    const error = "error" in end ? end.error : undefined;
    const value = "value" in end ? end.value : undefined;
    if (!shortage && error?.kind !== "budget_exhausted")
      return { status: error ? "failed" : "completed", error, value };
    if (error && error.kind !== "budget_exhausted")
      this.#context.recorder.warn(`The script then threw: ${error.message}`);
    return {
      status: "budget_exhausted",
      error: shortage ? { kind: shortage.kind, message: shortage.message } : error,
      value,
    };
  }

  #end(ending: Ending, sparingThoseAtWork = false): void {
    const isFirst = !this.#ending.signal.aborted;
    this.#ending.abort(cancellationFor(ending));
    this.#context.lane.hold(true);
    // A later reason changes no status, but still stops the agents that the first one spared.
    const stopped = this.#conductor.calls.stopAll(cancellationFor(ending), { sparingThoseAtWork });
    if (!isFirst) return;
    void Promise.all([stopped, this.#played])
      .then(() => Promise.all([this.#remote?.close(), this.#context.workspace?.close()]))
      .catch((error) => this.#context.recorder.warn(failureOf(error).message))
      .then(() => this.#close(ending));
  }

  #close({ status, error, value }: Ending): void {
    const { recorder, clock, env, lane, providers } = this.#context;
    clock.hold("end", true);
    providers.close();
    env.scheduler.closeLane(lane);
    let fact: FactOf<"run_ended"> = { type: "run_ended", status, error };
    // The result stays in the outcome even when there is no room for it on disk.
    const unstored = (failure: Failure): FactOf<"run_ended"> => {
      const result = value === undefined ? undefined : { value };
      return status === "completed" ? { ...fact, status: "failed", error: failure, result } : { ...fact, result };
    };
    try {
      if (value !== undefined) fact.result = this.folder.put(value);
      if (this.#storageFailure) fact = unstored(this.#storageFailure);
    } catch (storageError) {
      fact = unstored(failureOf(storageError));
    }
    for (const missing of closingFacts(this.state, fact).slice(0, -1)) recorder.record(missing);
    recorder.close(fact, unstored);

    const outcome = outcomeOf(this);
    try {
      writeEnding(this, outcome);
    } catch (storageError) {
      outcome.warnings.push(failureOf(storageError).message);
    }
    this.#files.releaseOwnership();
    this.#finish(outcome);
  }
}
