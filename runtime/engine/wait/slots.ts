import type { Clock } from "../../common/clock.ts";
import type { Limiter } from "./limiter.ts";
import { type Lane, RETURNING, type Slot } from "./scheduler.ts";

/** A call's slots: one in the run's lane, after one in its child's if that has a limit of its own. */
export class Slots {
  /** The call occupies a worker. It keeps its slots in any wait, or calls that queue for that worker would take them. */
  isOnWorker = false;
  readonly #lanes: readonly Lane[];
  readonly #keptWhileWaiting: number;
  #slots: Slot[] = [];
  #endBackoff: (() => void) | undefined;
  #unpark: (() => void) | undefined;

  /**
   * Parked calls may wait for a call that `sharesBudget`. So it never gives up its child's slot to a new call, which
   * might be stuck behind them.
   */
  constructor(lanes: readonly Lane[], { sharesBudget = false } = {}) {
    this.#lanes = lanes;
    this.#keptWhileWaiting = sharesBudget ? lanes.length - 1 : 0;
  }

  /** Settles when the call has its slots, or `release` has ended its wait. A new call also waits for its `limiter`. */
  async take(priority: number, limiter?: Limiter): Promise<void> {
    const slots = this.#slots;
    for (const lane of this.#lanes.slice(slots.length)) {
      if (slots !== this.#slots) return;
      const slot = lane.acquire(priority, limiter);
      slots.push(slot);
      this.#endParking();
      await slot.granted;
    }
  }

  /** Lets other calls have the slots for that long, and then goes to the front of the line. */
  async stepAside(clock: Clock, milliseconds: number): Promise<void> {
    let taken: Promise<void> | undefined;
    await this.#lanes.at(-1)?.whileAway(async () => {
      this.vacate();
      const isDue = await new Promise<boolean>((resolve) => {
        const cancel = clock.after(milliseconds, () => resolve(true));
        this.#endBackoff = () => {
          cancel();
          resolve(false);
        };
      });
      // In line before it stops counting as away, or a new call would take its place.
      if (isDue) taken = this.take(RETURNING);
    });
    await taken;
  }

  /** For a wait, until `take`. */
  vacate(): void {
    if (!this.isOnWorker) this.#keepOnly(this.#keptWhileWaiting);
  }

  /** The same, but no new call of its run gets the slot: that would only wait for the same budget. */
  park(): void {
    if (this.isOnWorker) return;
    const unpark = this.#lanes.at(-1)?.park();
    this.vacate();
    this.#unpark = unpark;
  }

  /** It also ends any wait. */
  release(): void {
    this.#keepOnly(0);
  }

  #keepOnly(count: number): void {
    const given = this.#slots.slice(count);
    this.#slots = this.#slots.slice(0, count);
    this.#endBackoff?.();
    for (const slot of given) slot.release();
    this.#endParking();
  }

  #endParking(): void {
    this.#unpark?.();
    this.#unpark = undefined;
  }
}
