// What a run's calls wait for, and what follows from that: the journal's account of it, and whether the run's time counts.
import type { Clock } from "../../common/clock.ts";
import type { FactOf, WaitReason } from "../../store/events.ts";
import { Stopwatch } from "./stopwatch.ts";

/** "queue" is the wait for a call's first slot, which the journal shows by the call not having started. */
export type Reason = WaitReason | "queue";

/** Something outside the run that holds it up, in a user's words. */
type Obstacle = Omit<FactOf<"wait_started">, "type">;

type WaitFact = FactOf<"call_waiting" | "wait_started" | "wait_ended">;

/**
 * The run's time stands still while it is paused, or has an obstacle and no call that works. Most waits end at once,
 * and a call often takes over from another, so all is judged at the end of a turn of the event loop.
 */
export class Waits {
  readonly stopwatch: Stopwatch;
  /** Told whenever it is found to be stuck. */
  onStuck = () => {};
  readonly #record: (fact: WaitFact) => void;
  readonly #working = new Set<string>();
  /** By call: the reasons that may have changed in this turn, and those that the journal has. */
  readonly #changed = new Map<string, WaitReason | undefined>();
  readonly #journaled = new Map<string, WaitReason | undefined>();
  readonly #obstacles = new Map<object, Obstacle>();
  #shown: Obstacle | undefined;
  #isPaused = false;
  #isClosed = false;
  #review: NodeJS.Immediate | undefined;

  constructor(clock: Clock, record: (fact: WaitFact) => void) {
    this.stopwatch = new Stopwatch(clock);
    this.#record = record;
  }

  /** No call works, and no pause is the reason. */
  get isStuck(): boolean {
    return this.#working.size === 0 && !this.#isPaused;
  }

  /** With no reason, the call works. */
  noteCall(callId: string, reason: Reason | undefined): void {
    if (reason) this.#working.delete(callId);
    else this.#working.add(callId);
    this.#changed.set(callId, reason === "queue" ? undefined : reason);
    this.#reviewSoon();
  }

  /** Its end says that it waits no more. It counts as working until it has `left`, as the script may go on from it. */
  noteEnded(callId: string): void {
    this.#changed.delete(callId);
    this.#journaled.delete(callId);
  }

  noteLeft(callId: string): void {
    this.#working.delete(callId);
    this.#reviewSoon();
  }

  /** Begins, changes or, with none, ends the obstacle that `owner` knows of. The oldest is the one that is shown. */
  setObstacle(owner: object, obstacle: Obstacle | undefined): void {
    if (obstacle) this.#obstacles.set(owner, obstacle);
    else this.#obstacles.delete(owner);
    this.#reviewSoon();
  }

  setPaused(isPaused: boolean): void {
    this.#isPaused = isPaused;
    this.stopwatch.setRunning(!isPaused && !this.#shown);
    this.#reviewSoon();
  }

  close(): void {
    this.#isClosed = true;
    clearImmediate(this.#review);
    this.stopwatch.setRunning(false);
  }

  #reviewSoon(): void {
    if (this.#isClosed) return;
    this.#review ??= setImmediate(() => {
      this.#review = undefined;
      this.#journalCalls();
      this.#journalRun();
      if (this.isStuck) this.onStuck();
    });
  }

  #journalCalls(): void {
    for (const [callId, reason] of this.#changed) {
      if (reason === this.#journaled.get(callId)) continue;
      this.#journaled.set(callId, reason);
      this.#record({ type: "call_waiting", callId, reason });
    }
    this.#changed.clear();
  }

  #journalRun(): void {
    const [oldest] = this.#working.size === 0 ? this.#obstacles.values() : [];
    if (oldest?.reason === this.#shown?.reason && oldest?.until === this.#shown?.until) return;
    this.#shown = oldest;
    this.stopwatch.setRunning(!this.#isPaused && !oldest);
    this.#record(oldest ? { type: "wait_started", ...oldest } : { type: "wait_ended" });
  }
}
