import { setTimeout as sleep } from "node:timers/promises";
import { type Lane, RETURNING, type Slot } from "./scheduler.ts";

/** A call's slots: one in the run's lane, after one in its child's if that has a limit of its own. */
export class Seat {
  readonly #lanes: readonly Lane[];
  #slots: Slot[] = [];
  #waking: AbortController | undefined;
  #isGivenUp = false;

  constructor(lanes: readonly Lane[]) {
    this.#lanes = lanes;
  }

  /** Settles when the call may work, or has been told to stop waiting. */
  async take(priority: number): Promise<void> {
    for (const lane of this.#lanes) {
      if (this.#isGivenUp) return;
      const slot = lane.acquire(priority);
      this.#slots.push(slot);
      await slot.granted;
    }
  }

  /** Lets other calls have the slots for that long, and then goes to the front of the line. */
  async stepAside(milliseconds: number): Promise<void> {
    if (this.#isGivenUp) return;
    this.#waking = new AbortController();
    const { signal } = this.#waking;
    let seated: Promise<void> | undefined;
    await this.#lanes.at(-1)?.whileAway(async () => {
      this.#release();
      await sleep(milliseconds, undefined, { signal }).catch(() => {});
      // In line before it stops counting as away, or a new call would take its place.
      seated = this.take(RETURNING);
    });
    await seated;
  }

  /** For good. It also ends any wait. */
  giveUp(): void {
    this.#isGivenUp = true;
    this.#waking?.abort();
    this.#release();
  }

  #release(): void {
    for (const slot of this.#slots.splice(0)) slot.release();
  }
}
