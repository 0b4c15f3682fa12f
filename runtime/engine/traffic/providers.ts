// One run's side of the gates: which of its calls an outage holds up, and how long it puts up with that.
import type { Failure } from "../../common/errors.ts";
import { duration, headline, localTime } from "../../common/text.ts";
import { MAX_TIMER_MS } from "./clock.ts";
import type { Gate, Gates, Outage } from "./gate.ts";
import type { Waits } from "./waits.ts";

const MAX_QUOTE = 300;

export interface ProviderWaiter {
  /** An outage has begun or ended. */
  onOutage(isOut: boolean): void;
  /** The run waits no longer. */
  onGiveUp(failure: Failure): void;
}

interface Patience {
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
  readonly gate: Gate;
  readonly #model: string;
  readonly #patience: Patience;
  /** The calls that cannot go on without the gate. One whose request is being answered is not among them. */
  readonly #waiters = new Set<ProviderWaiter>();
  readonly #review = () => this.#update();
  #outage: Outage | undefined;
  /** For one stretch in which the gate served nobody. */
  #deadline: { unservedSince: number | undefined; at: number } | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(model: string, gate: Gate, patience: Patience) {
    this.gate = gate;
    this.#model = model;
    this.#patience = patience;
    gate.listeners.add(this.#review);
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
    this.gate.listeners.delete(this.#review);
    clearTimeout(this.#timer);
  }

  #update(): void {
    const { waits, ending } = this.#patience;
    const outage = this.#waiters.size > 0 ? this.gate.outage : undefined;
    if (outage === this.#outage && !ending.aborted) return;
    if (!outage !== !this.#outage) for (const waiter of this.#waiters) waiter.onOutage(outage !== undefined);
    this.#outage = outage;
    clearTimeout(this.#timer);
    if (!outage) waits.set(this, undefined);
    else if (ending.aborted) this.#giveUp(ending.reason);
    else this.#waitOut(outage);
  }

  #waitOut(outage: Outage): void {
    const { waits, waitMs } = this.#patience;
    const { unservedSince } = this.gate;
    const now = Date.now();
    if (!this.#deadline || this.#deadline.unservedSince !== unservedSince)
      this.#deadline = { unservedSince, at: now + waitMs };
    const { at: deadline } = this.#deadline;
    const isBeyond = (outage.resetsAt ?? 0) > deadline;
    if (isBeyond || now >= deadline) {
      this.#giveUp(giveUpFailure(this.#model, outage, waitMs, isBeyond));
      return;
    }
    const what = outage.resetsAt ? "asks for a wait" : "serves nobody";
    waits.set(this, {
      reason: `${this.#model} ${what}: ${headline(outage.message, MAX_QUOTE)}`,
      until: outage.resetsAt ?? deadline,
      isDeadline: outage.resetsAt ? undefined : true,
    });
    this.#timer = setTimeout(() => this.#waitOut(outage), Math.min(deadline - now, MAX_TIMER_MS));
  }

  #giveUp(failure: Failure): void {
    const waiters = [...this.#waiters];
    this.#waiters.clear();
    this.#update();
    for (const waiter of waiters) waiter.onGiveUp(failure);
    if (!this.#patience.ending.aborted) this.#patience.halt(failure);
  }
}

export class Providers {
  readonly #gates: Gates;
  readonly #patience: Patience;
  readonly #used = new Map<string, Provider>();

  constructor(gates: Gates, patience: Patience) {
    this.#gates = gates;
    this.#patience = patience;
  }

  /** `model` is provider/id. */
  of(model: string): Provider {
    const provider = this.#used.get(model) ?? new Provider(model, this.#gates.acquire(model), this.#patience);
    this.#used.set(model, provider);
    return provider;
  }

  close(): void {
    for (const [model, provider] of this.#used) {
      provider.close();
      this.#gates.release(model);
    }
    this.#used.clear();
  }
}
