// One run's side of the limiters: which of its calls an outage holds up, and how long it puts up with that.
import type { Clock } from "../../common/clock.ts";
import type { Failure } from "../../common/errors.ts";
import { duration, headline, localTime } from "../../common/text.ts";
import type { Limiter, Limiters, Outage } from "./limiter.ts";
import type { Waits } from "./waits.ts";

const MAX_QUOTE = 300;

export interface ProviderWaiter {
  /** An outage has begun or ended. */
  onOutage(isOut: boolean): void;
  /** The run waits no longer. */
  onGiveUp(failure: Failure): void;
}

interface ProviderParts {
  clock: Clock;
  agentDir: string | undefined;
  waitMs: number;
  waits: Waits;
  /** Aborts when the run begins to end, with the failure that its open calls get. */
  ending: AbortSignal;
  halt(failure: Failure): void;
}

function giveUpFailure(
  model: string,
  { cause, message, resetsAt }: Outage,
  waitMs: number,
  isBeyond: boolean,
): Failure {
  const said = `It said: ${message}`;
  const wait = `${duration(waitMs)} (--wait, providerWaitMinutes)`;
  if (resetsAt === undefined || !isBeyond)
    return {
      kind: cause === "quota" ? "quota" : "provider",
      message: `${model} served nobody for ${wait}. Resume when it is back. ${said}`,
    };
  return {
    kind: "quota",
    message: `${model} serves nobody until ${localTime(resetsAt)}, and the run waits ${wait} at most. Resume then. ${said}`,
    resetsAt: new Date(resetsAt).toISOString(),
  };
}

/** One model, as one run uses it. */
export class Provider {
  readonly limiter: Limiter;
  readonly #model: string;
  readonly #parts: ProviderParts;
  /** The calls that cannot go on without the limiter. One whose request is being answered is not among them. */
  readonly #waiters = new Set<ProviderWaiter>();
  readonly #review = () => this.#update();
  #outage: Outage | undefined;
  /** For one stretch in which the limiter served nobody. */
  #deadline: { unservedSince: number | undefined; at: number } | undefined;
  #cancelTimer = () => {};

  constructor(model: string, limiter: Limiter, parts: ProviderParts) {
    this.limiter = limiter;
    this.#model = model;
    this.#parts = parts;
    limiter.listeners.add(this.#review);
  }

  setWaiting(waiter: ProviderWaiter, isWaiting: boolean): void {
    if (isWaiting === this.#waiters.has(waiter)) return;
    if (isWaiting) this.#waiters.add(waiter);
    else this.#waiters.delete(waiter);
    waiter.onOutage(isWaiting && this.#outage !== undefined);
    this.#update();
  }

  holdsUp(waiter: ProviderWaiter): boolean {
    return this.#outage !== undefined && this.#waiters.has(waiter);
  }

  close(): void {
    this.limiter.listeners.delete(this.#review);
    this.#cancelTimer();
  }

  #update(): void {
    const { waits, ending } = this.#parts;
    const outage = this.#waiters.size > 0 ? this.limiter.outage : undefined;
    if (outage === this.#outage && !ending.aborted) return;
    if (!outage !== !this.#outage) for (const waiter of this.#waiters) waiter.onOutage(outage !== undefined);
    this.#outage = outage;
    this.#cancelTimer();
    if (!outage) waits.setObstacle(this, undefined);
    else if (ending.aborted) this.#giveUp(ending.reason);
    else this.#waitOut(outage);
  }

  #waitOut(outage: Outage): void {
    const { waits, waitMs, clock } = this.#parts;
    const { unservedSince } = this.limiter;
    const now = clock.now();
    if (!this.#deadline || this.#deadline.unservedSince !== unservedSince)
      this.#deadline = { unservedSince, at: now + waitMs };
    const { at: deadline } = this.#deadline;
    const isBeyond = (outage.resetsAt ?? 0) > deadline;
    if (isBeyond || now >= deadline) {
      this.#giveUp(giveUpFailure(this.#model, outage, waitMs, isBeyond));
      return;
    }
    const what = outage.resetsAt ? "asks for a wait" : "serves nobody";
    waits.setObstacle(this, {
      reason: `${this.#model} ${what}: ${headline(outage.message, MAX_QUOTE)}`,
      until: outage.resetsAt ?? deadline,
      isDeadline: outage.resetsAt ? undefined : true,
    });
    this.#cancelTimer = clock.after(deadline - now, () => this.#waitOut(outage));
  }

  #giveUp(failure: Failure): void {
    const waiters = [...this.#waiters];
    this.#waiters.clear();
    this.#update();
    for (const waiter of waiters) waiter.onGiveUp(failure);
    if (!this.#parts.ending.aborted) this.#parts.halt(failure);
  }
}

export class Providers {
  readonly #limiters: Limiters;
  readonly #parts: ProviderParts;
  readonly #used = new Map<string, Provider>();

  constructor(limiters: Limiters, parts: ProviderParts) {
    this.#limiters = limiters;
    this.#parts = parts;
  }

  /** `model` is provider/id. */
  of(model: string): Provider {
    const provider =
      this.#used.get(model) ??
      new Provider(model, this.#limiters.acquire(model, this.#parts.clock, this.#parts.agentDir), this.#parts);
    this.#used.set(model, provider);
    return provider;
  }

  close(): void {
    for (const [model, provider] of this.#used) {
      provider.close();
      this.#limiters.release(model);
    }
    this.#used.clear();
  }
}
