import { MAX_TIMER_MS } from "./clock.ts";
import type { Gate } from "./gate.ts";
import { type Lane, RETURNING, type Slot } from "./scheduler.ts";

/** A call's slots: one in the run's lane, after one in its child's if that has a limit of its own. */
export class Slots {
  readonly #lanes: readonly Lane[];
  #slots: Slot[] = [];
  #endBackoff: (() => void) | undefined;

  constructor(lanes: readonly Lane[]) {
    this.#lanes = lanes;
  }

  /** Settles when the call has its slots, or `release` has ended its wait. A new call also waits for its `gate`. */
  async take(priority: number, gate?: Gate): Promise<void> {
    const slots = this.#slots;
    for (const lane of this.#lanes.slice(slots.length)) {
      if (slots !== this.#slots) return;
      const slot = lane.acquire(priority, gate);
      slots.push(slot);
      await slot.granted;
    }
  }

  /** Lets other calls have the slots for that long, and then goes to the front of the line. */
  async stepAside(milliseconds: number): Promise<void> {
    let taken: Promise<void> | undefined;
    await this.#lanes.at(-1)?.whileAway(async () => {
      this.release();
      const isDue = await new Promise<boolean>((resolve) => {
        const timer = setTimeout(() => resolve(true), Math.min(milliseconds, MAX_TIMER_MS));
        this.#endBackoff = () => {
          clearTimeout(timer);
          resolve(false);
        };
      });
      // In line before it stops counting as away, or a new call would take its place.
      if (isDue) taken = this.take(RETURNING);
    });
    await taken;
  }

  /** It also ends any wait. */
  release(): void {
    const slots = this.#slots;
    this.#slots = [];
    this.#endBackoff?.();
    for (const slot of slots) slot.release();
  }
}
