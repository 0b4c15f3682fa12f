/** A queue with a constant-time `shift`, which arrays lose once they are large. */
class Fifo<Item> {
  #items: (Item | undefined)[] = [];
  #head = 0;

  push(item: Item): void {
    this.#items.push(item);
  }

  shift(): Item | undefined {
    const item = this.#items[this.#head];
    this.#items[this.#head++] = undefined;
    if (this.#head >= this.#items.length) [this.#items, this.#head] = [[], 0];
    return item;
  }
}

export interface Slot {
  /** True when the slot is ours, false if it was released before that. */
  granted: Promise<boolean>;
  release(): void;
}

/** The priority of a call that gave up its slot to back off. It goes first, even in a paused run. */
export const RETURNING = Number.POSITIVE_INFINITY;
/** A call that backs off still has its session. New calls stop at this many times the limit, to bound them. */
const MAX_AWAY_FACTOR = 3;

/** One run's share of the scheduler. */
export class Lane {
  readonly limit: number;
  active = 0;
  lastServed = 0;
  /** By priority. Each entry takes the slot and returns true, or returns false if it no longer wants it. */
  readonly #queues = new Map<number, Fifo<() => boolean>>();
  readonly #dispatch: () => void;
  #isHeld = false;
  #away = 0;
  #rests = 0;

  constructor(limit: number, dispatch: () => void) {
    this.limit = limit;
    this.#dispatch = dispatch;
  }

  /** Higher priorities go first; equal ones in the order of asking. */
  acquire(priority: number): Slot {
    const { promise: granted, resolve } = Promise.withResolvers<boolean>();
    let state: "waiting" | "held" | "released" = "waiting";
    const queue = this.#queues.get(priority) ?? new Fifo();
    this.#queues.set(priority, queue);
    queue.push(() => {
      if (state !== "waiting") return false;
      state = "held";
      this.active++;
      resolve(true);
      return true;
    });
    this.#dispatch();
    const release = () => {
      if (state === "held") this.active--;
      state = "released";
      resolve(false);
      this.#dispatch();
    };
    return { granted, release };
  }

  hold(isHeld: boolean): void {
    this.#isHeld = isHeld;
    this.#dispatch();
  }

  /** Counts a call as backing off for as long as `wait` takes. */
  async whileAway(wait: () => Promise<void>): Promise<void> {
    this.#away++;
    await wait();
    this.#away--;
    this.#dispatch();
  }

  /** Starts no new call for as long as `wait` takes. */
  async rest(wait: () => Promise<void>): Promise<void> {
    this.#rests++;
    await wait();
    this.#rests--;
    this.#dispatch();
  }

  /** Gives a slot to the first in line. False if there is none to give, or nobody to take it. */
  serveOne(): boolean {
    const takesNewCalls = !this.#isHeld && this.#rests === 0 && this.#away < this.limit * MAX_AWAY_FACTOR;
    while (this.active < this.limit && this.#queues.size > 0) {
      const priority = Math.max(...this.#queues.keys());
      if (priority !== RETURNING && !takesNewCalls) return false;
      const take = this.#queues.get(priority)?.shift();
      if (!take) this.#queues.delete(priority);
      else if (take()) return true;
    }
    return false;
  }
}

/** One for all the runs of a pi process. A free slot goes to the run that has the fewest. */
export class Scheduler {
  readonly #lanes = new Set<Lane>();
  #limit = Number.POSITIVE_INFINITY;
  #turn = 0;

  setLimit(limit: number | null): void {
    this.#limit = limit ?? Number.POSITIVE_INFINITY;
    this.#dispatch();
  }

  openLane(limit: number): Lane {
    const lane = new Lane(limit, () => this.#dispatch());
    this.#lanes.add(lane);
    return lane;
  }

  closeLane(lane: Lane): void {
    this.#lanes.delete(lane);
    this.#dispatch();
  }

  #dispatch(): void {
    const lanes = [...this.#lanes];
    for (let active = lanes.reduce((sum, lane) => sum + lane.active, 0); active < this.#limit; active++) {
      lanes.sort((a, b) => a.active - b.active || a.lastServed - b.lastServed);
      const served = lanes.find((lane) => lane.serveOne());
      if (!served) return;
      served.lastServed = ++this.#turn;
    }
  }
}
