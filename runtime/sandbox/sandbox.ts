import { messageOf } from "../common/errors.ts";
import { MIB } from "../common/files.ts";
import type { Delivery, GuestSetup, HeapSetup, Limits, Program, WorkerCommand, WorkerTurn } from "./protocol.ts";
import { releaseThread, takeThread } from "./threads.ts";

const HEAP_BYTES = 256 * MIB;
/** A table of 100,000 rows, as a result. */
const MAX_OUTGOING_BYTES = 32 * MIB;
const TURN_MS = 10_000;
/** A turn's time is counted from the first look, so the heap has this long to end it with the script's line. */
const LOOK_EVERY_MS = 500;

/** One run's script, on its own thread. It takes one event at a time, and no method rejects. */
export class Sandbox {
  readonly #thread = takeThread();
  readonly #stopFlag = new Int32Array(new SharedArrayBuffer(4));
  readonly #booted: Promise<WorkerTurn>;
  readonly #turnMs: number;
  #answer: (turn: WorkerTurn) => void = () => {};
  #fatal: WorkerTurn["fatal"];
  /** Whether the thread is between two turns, none of which broke a limit. */
  #isReusable = false;
  #hasEnded = false;

  constructor(given: Partial<Limits> = {}) {
    const limits = { heapBytes: HEAP_BYTES, valueBytes: MAX_OUTGOING_BYTES, turnMs: TURN_MS, ...given };
    this.#turnMs = limits.turnMs;
    this.#booted = this.#nextTurn();
    this.#thread.on("message", this.#onTurn).on("error", this.#onError);
    this.#thread.postMessage({ type: "create", limits, stopFlag: this.#stopFlag } satisfies HeapSetup);
  }

  async start({ path, body }: Program, setup: GuestSetup, maxRequests: number): Promise<WorkerTurn> {
    await this.#booted;
    return this.#play({ type: "start", json: JSON.stringify(setup), program: { path, body }, maxRequests });
  }

  deliver(delivery: Delivery, child?: Program): Promise<WorkerTurn> {
    const program = child && { path: child.path, body: child.body };
    return this.#play({ type: "deliver", json: JSON.stringify(delivery), program });
  }

  stop(): void {
    this.#end("cancelled", "The script was stopped.");
  }

  readonly #onTurn = (turn: WorkerTurn) => {
    this.#fatal ??= turn.fatal;
    this.#isReusable = !this.#fatal;
    this.#answer(turn);
  };

  readonly #onError = (error: Error) => {
    this.#isReusable = false;
    this.#end("sandbox_limit", `The script's sandbox failed: ${messageOf(error)}`);
  };

  #nextTurn(): Promise<WorkerTurn> {
    this.#isReusable = false;
    return new Promise((resolve) => {
      this.#answer = resolve;
    });
  }

  async #play(command: WorkerCommand): Promise<WorkerTurn> {
    if (this.#fatal) return { messages: [], fatal: this.#fatal };
    const turn = this.#nextTurn();
    const watch = this.#watchTurn();
    this.#thread.postMessage(command);
    return turn.finally(() => clearInterval(watch));
  }

  /** QuickJS cannot be interrupted inside a built-in, so a turn that overstays there loses its thread. */
  #watchTurn(): NodeJS.Timeout {
    const answer = this.#answer;
    let first: number | undefined;
    const look = async () => {
      const { user, system } = (await this.#thread.cpuUsage?.()) ?? process.cpuUsage();
      const computedMs = (user + system) / 1000;
      first ??= computedMs;
      if (this.#answer !== answer || this.#isReusable || computedMs - first < this.#turnMs) return;
      this.#end(
        "sandbox_limit",
        `The script computed for ${this.#turnMs / 1000} seconds without waiting for an agent.`,
      );
    };
    // A thread that has just ended has no time to tell.
    return setInterval(() => look().catch(() => {}), LOOK_EVERY_MS);
  }

  #end(kind: "sandbox_limit" | "cancelled", message: string): void {
    if (this.#hasEnded) return;
    this.#hasEnded = true;
    this.#fatal ??= { kind, message, stack: "" };
    Atomics.store(this.#stopFlag, 0, 1);
    if (this.#isReusable) releaseThread(this.#thread.off("message", this.#onTurn).off("error", this.#onError));
    else void this.#thread.terminate();
    this.#answer({ messages: [], fatal: this.#fatal });
  }
}
