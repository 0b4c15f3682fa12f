// A run's calls from their admission until the script has heard of them: starts, finds and stops them, and frees their slots.
import { type Failure, failureOf, WorkflowError } from "../../common/errors.ts";
import type { CallEnd, LiveCall } from "./live-call.ts";

type Conclude = (end: CallEnd) => Promise<void>;

export class OpenCalls {
  readonly #fail: (failure: Failure) => void;
  readonly #unfinished = new Map<string, LiveCall>();
  /** Finished calls, which keep their slots until the script has heard of them. */
  readonly #undelivered = new Set<LiveCall>();
  readonly #running = new Map<string, Promise<void>>();
  #unstarted: (() => void)[] = [];
  #isScriptHeld = false;

  /** `fail` ends the run as failed, at once. */
  constructor(fail: (failure: Failure) => void) {
    this.#fail = fail;
  }

  enqueue(callId: string, call: LiveCall, conclude: Conclude): void {
    this.#unfinished.set(callId, call);
    this.#unstarted.push(() => void this.#run(callId, call, conclude));
  }

  /** Live calls wait until the replays at hand are through: those may end the script, and they count against budgets. */
  startQueued(): void {
    for (const start of this.#unstarted.splice(0)) start();
  }

  async runAtOnce(callId: string, call: LiveCall, conclude: Conclude): Promise<void> {
    this.#unfinished.set(callId, call);
    await this.#run(callId, call, conclude);
    call.leave();
  }

  /** From now on it cannot be steered or stopped. */
  noteEnded(callId: string): void {
    this.#unfinished.delete(callId);
  }

  /** Gives what to call when the script has heard of it. */
  keepSlotOf(call: LiveCall): () => void {
    this.#undelivered.add(call);
    if (this.#isScriptHeld) this.#leave(call);
    return () => this.#leave(call);
  }

  /** While the script cannot go on, no call of its own could take over a finished call's slot, so others may. */
  whileScriptIsHeld<Value>(work: () => Promise<Value>): Promise<Value> {
    this.#isScriptHeld = true;
    for (const call of this.#undelivered) this.#leave(call);
    return work().finally(() => {
      this.#isScriptHeld = false;
    });
  }

  find(callId: string): LiveCall {
    const call = this.#unfinished.get(callId);
    if (!call) throw new WorkflowError("wrong_state", `The call ${callId} is not queued or running.`);
    return call;
  }

  stopAll(failure: Failure, { sparingThoseAtWork = false } = {}): void {
    for (const call of this.#unfinished.values()) if (!sparingThoseAtWork || !call.isAtWork) call.stop(failure);
    this.startQueued();
  }

  stopAfterTurns(failure: Failure): void {
    for (const call of this.#unfinished.values()) call.stopAfterTurn(failure);
    this.startQueued();
  }

  /** Settles when this call, or every call that was started, has its end record. */
  async settled(callId?: string): Promise<void> {
    await Promise.all(callId ? [this.#running.get(callId)] : this.#running.values());
  }

  #run(callId: string, call: LiveCall, conclude: Conclude): Promise<void> {
    const running = call
      .run()
      .then(conclude)
      .catch((error) => this.#fail(failureOf(error)))
      .finally(() => this.#running.delete(callId));
    this.#running.set(callId, running);
    return running;
  }

  #leave(call: LiveCall): void {
    this.#undelivered.delete(call);
    call.leave();
  }
}
