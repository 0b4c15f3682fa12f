/** All that a run knows of time. Tests pass one that they move themselves. */
export interface Clock {
  /** In milliseconds since 1970. */
  now(): number;
  /** Rings once, however long the time is, and whether or not the machine has slept. Gives the function that cancels it. */
  after(milliseconds: number, ring: () => void): () => void;
}

/** Timers stand still while a laptop sleeps, and Node fires a very long one at once. */
const LONGEST_TIMER_MS = 30_000;

export const systemClock: Clock = {
  now: () => Date.now(),
  after(milliseconds, ring) {
    const dueAt = Date.now() + milliseconds;
    let timer: NodeJS.Timeout;
    const set = (leftMs: number) => {
      const lookAgain = () => set(dueAt - Date.now());
      timer =
        leftMs > LONGEST_TIMER_MS ? setTimeout(lookAgain, LONGEST_TIMER_MS) : setTimeout(ring, Math.max(0, leftMs));
    };
    set(milliseconds);
    return () => clearTimeout(timer);
  },
};
