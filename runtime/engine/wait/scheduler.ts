import { type Clock, systemClock } from "../../common/clock.ts";
import { type Limiter, Limiters } from "./limiter.ts";

/** A queue with a constant-time `shift`, which arrays lose once they are large. */
class Fifo<Item> {
  #items: (Item | undefined)[] = [];
  #head = 0;

  push(item: Item): void {
    this.#items.push(item);
  }

  get first(): Item | undefined {
    return this.#items[this.#head];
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

/** The priority of a call that gave up its slot to wait. It goes first, even in a paused run. */
export const RETURNING = Number.POSITIVE_INFINITY;
/** A call that backs off still has its session. New calls stop at this many times the limit, to bound them. */
const MAX_AWAY_FACTOR = 3;

interface Waiter {
  serial: number;
  isWaiting(): boolean;
  take(): void;
}

/** The calls of one priority that need the same limiter, so that a closed limiter holds back no other model's. */
interface Queue {
  priority: number;
  limiter: Limiter | undefined;
  waiters: Fifo<Waiter>;
}

/** One run's share of the scheduler. */
export class Lane {
  readonly limit: number;
  active = 0;
  lastServed = 0;
  #queues: Queue[] = [];
  readonly #dispatch: () => void;
  #isPaused = false;
  #away = 0;
  #parked = 0;
  #asked = 0;

  constructor(limit: number, dispatch: () => void) {
    this.limit = limit;
    this.#dispatch = dispatch;
  }

  /** Higher priorities go first; equal ones in the order of asking. None goes while its `limiter` takes no new calls. */
  acquire(priority: number, limiter?: Limiter): Slot {
    const { promise: granted, resolve } = Promise.withResolvers<boolean>();
    let state: "waiting" | "held" | "released" = "waiting";
    this.#queueFor(priority, limiter).waiters.push({
      serial: this.#asked++,
      isWaiting: () => state === "waiting",
      take: () => {
        state = "held";
        this.active++;
        resolve(true);
      },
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

  /** Meanwhile no new call gets a slot. */
  setPaused(isPaused: boolean): void {
    this.#isPaused = isPaused;
    this.#dispatch();
  }

  /** Counts a call as backing off for as long as `wait` takes. */
  async whileAway(wait: () => Promise<void>): Promise<void> {
    this.#away++;
    await wait();
    this.#away--;
    this.#dispatch();
  }

  /** Keeps one slot from new calls, though not from returning ones, until the function that it gives is called. */
  park(): () => void {
    this.#parked++;
    return () => {
      this.#parked--;
      this.#dispatch();
    };
  }

  /** Gives a slot to the first in line. False if there is none to give, or nobody to take it. */
  serveOne(): boolean {
    if (this.active >= this.limit) return false;
    for (const { waiters } of this.#queues) while (waiters.first?.isWaiting() === false) waiters.shift();
    this.#keepQueues(({ waiters }) => waiters.first !== undefined);
    const takesNewCalls =
      !this.#isPaused && this.active + this.#parked < this.limit && this.#away < this.limit * MAX_AWAY_FACTOR;
    const [next] = this.#queues
      .filter(({ priority, limiter }) => priority === RETURNING || (takesNewCalls && limiter?.takesNewCalls !== false))
      .sort((a, b) => b.priority - a.priority || (a.waiters.first?.serial ?? 0) - (b.waiters.first?.serial ?? 0));
    next?.waiters.shift()?.take();
    return next !== undefined;
  }

  close(): void {
    this.#keepQueues(() => false);
  }

  #queueFor(priority: number, limiter: Limiter | undefined): Queue {
    const known = this.#queues.find((queue) => queue.priority === priority && queue.limiter === limiter);
    if (known) return known;
    const queue = { priority, limiter, waiters: new Fifo<Waiter>() };
    this.#queues.push(queue);
    limiter?.listeners.add(this.#dispatch);
    return queue;
  }

  #keepQueues(isKept: (queue: Queue) => boolean): void {
    if (this.#queues.every(isKept)) return;
    for (const { limiter } of this.#queues) limiter?.listeners.delete(this.#dispatch);
    this.#queues = this.#queues.filter(isKept);
    for (const { limiter } of this.#queues) limiter?.listeners.add(this.#dispatch);
  }
}

/** One for all the runs of a pi process. A free slot goes to the run that has the fewest. */
export class Scheduler {
  readonly clock: Clock;
  readonly limiters = new Limiters();
  readonly #lanes = new Set<Lane>();
  #limit = Number.POSITIVE_INFINITY;
  #turn = 0;

  constructor(clock = systemClock) {
    this.clock = clock;
  }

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
    lane.close();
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
