// The gate before one model of one provider. Every request of every run in the process passes it.
import type { RequestFault } from "../../agents/executor.ts";
import { type Sending, Width } from "./width.ts";

/** So many different requests that fail in a row are an outage, and no longer a coincidence. */
const FAILURES_OF_AN_OUTAGE = 3;
/** Probes are at most this far apart, or a quarter of the outage so far if that is more. */
const PROBE_GAP_MS = 1000;
/** A tiny request stands in for this probe of an outage, and for a request that has failed as the probe this often. */
const STAND_IN = { probeNumber: 3, afterOwnProbes: 2 };
/** After a stated wait, a probe that is not refused within this time lets the others go. */
const PROBE_TRUST_MS = 1000;
const LONGEST_OWN_WAIT_MS = 10_000;
/** A longer stated wait is a usage limit, and never costs a try. */
export const LONGEST_COUNTED_WAIT_MS = 120_000;
/** When the gate opens, waiters leave this far apart, and each next gap is shorter. */
const RELEASE = { gapMs: 100, decay: 0.8, minGapMs: 2 };
/** Timers stand still while a laptop sleeps, and a provider's reset does not. */
const MAX_SLEEP_MS = 30_000;
/** The share of failures is taken over about this many requests. */
const FLAKINESS_WINDOW = 32;

/** A time in which the provider serves nobody. */
export interface Outage {
  /** What the provider last said. */
  message: string;
  /** The end that it stated. */
  resetsAt: number | undefined;
  /** It refuses requests, as opposed to failing at them. */
  isRefusing: boolean;
  /** When it last said so, and how long after that the next probe may go. */
  at: number;
  delayMs: number;
}

/** One request, through all its tries. */
export class Ticket implements Sending {
  /** Those of its tries that failed while the provider was not known to be down. */
  failures = 0;
  hasFailed = false;
  /** It has had a server error that stated a wait. */
  hasWaitedOutError = false;
  /** How often it has been an outage's probe. */
  probes = 0;
  serial = 0;
  openAtSend = 0;
}

/** The wait after the n-th failure in a row. */
export type Backoff = (failures: number) => number;

export class Gate {
  /** Told when `outage` or `takesNewCalls` may have changed. */
  readonly listeners = new Set<() => void>();
  outage: Outage | undefined;
  /** Since when every try has failed. It outlasts an outage that was only presumed to be over. */
  unservedSince: number | undefined;
  /** The share of recent requests that failed and were then served, so that the fault was not theirs. */
  flakiness = 0;
  /** The serials of the last request that was sent, and of the latest that was served. */
  lastSent = 0;
  lastServed = 0;
  readonly #width = new Width();
  readonly #tickets = new Set<Ticket>();
  readonly #open = new Set<Ticket>();
  /** In the order of asking, each with the function that wakes it. */
  readonly #queue = new Map<Ticket, () => void>();
  /** The requests that have failed for the first time since one was served. */
  #failing: Ticket[] = [];
  #probe: { ticket: Ticket; sentAt: number } | undefined;
  #failedProbes = 0;
  /** A probe's reply has begun, but none has been completed since. */
  #wasPresumedOver = false;
  #answered = 0;
  #release = { at: 0, gapMs: 0 };
  #timer: NodeJS.Timeout | undefined;
  #nextTurn: NodeJS.Immediate | undefined;

  /** A new call would only add a session to those that wait. */
  get takesNewCalls(): boolean {
    return !this.outage && this.#queue.size < this.#width.value;
  }

  /** A request that comes now need not queue. */
  get isFree(): boolean {
    return this.#queue.size === 0 && !this.outage && this.#hasRoom();
  }

  /** Requests that all have the same flaw look like an outage. So now and then the probe must be none of them. */
  needsStandIn(ticket: Ticket): boolean {
    if (!this.outage || this.outage.isRefusing) return false;
    return this.#failedProbes === STAND_IN.probeNumber || ticket.probes >= STAND_IN.afterOwnProbes;
  }

  /**
   * A gateway answers a bare 503 both above its width and when all is down. With others open, it is the former.
   * A proxy may state a wait with every server error, so one that comes again after its wait may be the request's own.
   */
  isRefusal(ticket: Ticket, { cause, status, retryAfterMs }: RequestFault): boolean {
    if (cause !== "transient") return cause === "rate_limit";
    if (retryAfterMs) return !ticket.hasWaitedOutError || retryAfterMs > LONGEST_COUNTED_WAIT_MS;
    return status === 503 && this.#open.size > 1 && !this.outage;
  }

  issueTicket(): Ticket {
    const ticket = new Ticket();
    this.#tickets.add(ticket);
    return ticket;
  }

  /** Settles at the ticket's turn, or when it is withdrawn. Nothing is kept for it: a turn that is not used passes on. */
  turn(ticket: Ticket): Promise<void> {
    return new Promise((wake) => {
      this.#queue.set(ticket, wake);
      this.#advance();
    });
  }

  /** Whether the request may be sent now. If so, `served`, `refused`, `failed` or `withdraw` must follow. */
  pass(ticket: Ticket): boolean {
    if (!this.#hasRoom()) return false;
    this.#open.add(ticket);
    ticket.serial = ++this.lastSent;
    ticket.openAtSend = this.#open.size;
    const now = Date.now();
    const { gapMs } = this.#release;
    if (this.outage) {
      ticket.probes++;
      this.#probe = { ticket, sentAt: now };
    } else if (gapMs >= RELEASE.minGapMs) {
      this.#release = { at: now + gapMs, gapMs: gapMs * RELEASE.decay };
    }
    this.#advance();
    return true;
  }

  /** The reply has begun. The others need not wait for its end, unless such a start has just deceived them. */
  replying(ticket: Ticket): void {
    if (this.#probe?.ticket !== ticket || this.#wasPresumedOver) return;
    this.#wasPresumedOver = true;
    this.#reopen();
    this.#advance();
  }

  /** `isAnswered` is false if the provider served a stand-in, or gave a reply that the request cannot use. */
  served(ticket: Ticket, isAnswered: boolean): void {
    if (this.#probe?.ticket === ticket) this.#reopen();
    this.#land(ticket);
    this.lastServed = Math.max(this.lastServed, ticket.serial);
    // A request from before an outage says nothing about the provider's state now.
    if (!this.outage) {
      this.unservedSince = undefined;
      this.#failedProbes = 0;
      this.#wasPresumedOver = false;
      this.#failing = [];
      this.#width.noteServed(ticket);
    }
    if (isAnswered) {
      const weight = 1 / Math.min(++this.#answered, FLAKINESS_WINDOW);
      this.flakiness += (Number(ticket.failures > 0) - this.flakiness) * weight;
    }
    this.#advance();
  }

  /** A 429 or the like. Without a `backoff`, only a stated wait closes the gate. */
  refused(ticket: Ticket, fault: RequestFault, backoff: Backoff | undefined): void {
    const { retryAfterMs = 0 } = fault;
    const wasProbe = this.#probe?.ticket === ticket;
    const isAlone = this.#open.size === 1;
    ticket.hasWaitedOutError ||= fault.cause === "transient" && retryAfterMs > 0;
    // A short wait for the one request too many binds that request alone.
    const isOwnWait = !isAlone && this.#width.isTrial(ticket) && retryAfterMs <= LONGEST_OWN_WAIT_MS;
    this.#width.narrow(ticket, this.#open.size, this.lastSent);
    this.#land(ticket);
    if ((retryAfterMs > 0 && !isOwnWait) || wasProbe || (isAlone && backoff)) this.#close(fault, backoff, wasProbe);
    this.#advance();
  }

  /** A server error, a lost connection or silence. A failed stand-in proves that the request is not to blame. */
  failed(ticket: Ticket, fault: RequestFault, backoff: Backoff, isStandIn: boolean): void {
    const wasProbe = this.#probe?.ticket === ticket;
    this.#land(ticket);
    if (!ticket.hasFailed) this.#failing.push(ticket);
    ticket.hasFailed = true;
    if (isStandIn) ticket.failures = 0;
    if (this.outage || this.#wasPresumedOver || isStandIn || this.#failing.length >= FAILURES_OF_AN_OUTAGE) {
      for (const excused of this.#failing.splice(0)) excused.failures = Math.max(0, excused.failures - 1);
      if (wasProbe || !this.outage) this.#close(fault, backoff, wasProbe);
    } else {
      ticket.failures++;
    }
    this.#advance();
  }

  /** The try is over, and tells nothing about the provider. */
  dismiss(ticket: Ticket): void {
    this.#land(ticket);
    this.#advance();
  }

  /** The request is done with, or no longer wanted. */
  withdraw(ticket: Ticket): void {
    this.#queue.get(ticket)?.();
    this.#queue.delete(ticket);
    this.#tickets.delete(ticket);
    this.dismiss(ticket);
  }

  dispose(): void {
    clearTimeout(this.#timer);
    clearImmediate(this.#nextTurn);
  }

  #land(ticket: Ticket): void {
    this.#open.delete(ticket);
    if (this.#probe?.ticket === ticket) this.#probe = undefined;
  }

  #close({ cause, message, retryAfterMs }: RequestFault, backoff: Backoff | undefined, wasProbe: boolean): void {
    const now = Date.now();
    const earlier = wasProbe ? undefined : this.outage;
    this.unservedSince ??= now;
    if (this.#open.size === 0) this.#width.noteNoneOpen();
    if (!earlier) this.#failedProbes++;
    const gapMs = Math.min(backoff?.(this.#failedProbes) ?? 0, Math.max(PROBE_GAP_MS, (now - this.unservedSince) / 4));
    const resetsAt = retryAfterMs ? now + Math.ceil(retryAfterMs) : undefined;
    if (earlier && (resetsAt ?? 0) <= (earlier.resetsAt ?? 0)) return;
    const delayMs = Math.ceil(Math.max(gapMs, retryAfterMs ?? 0));
    this.outage = { message, resetsAt, isRefusing: cause === "rate_limit", at: now, delayMs };
    // Its answer is older than this news.
    this.#probe = undefined;
  }

  #reopen(): void {
    this.outage = undefined;
    this.#probe = undefined;
    this.#release = { at: 0, gapMs: RELEASE.gapMs };
    this.#width.reopen(this.#tickets.size);
    if (this.#tickets.size === 0) this.unservedSince = undefined;
  }

  /** When there will be room if nothing else happens. */
  #roomAt(): number {
    if (this.outage) {
      const isFull = this.#open.size >= this.#width.value;
      return this.#probe || isFull ? Number.POSITIVE_INFINITY : this.outage.at + this.outage.delayMs;
    }
    return this.#open.size < this.#width.value ? this.#release.at : Number.POSITIVE_INFINITY;
  }

  #hasRoom(): boolean {
    return this.#roomAt() <= Date.now();
  }

  /** When the outage counts as over without an answer: nobody is left to probe, or the stated wait seems to have held. */
  #presumedOverAt(): number {
    if (!this.outage) return Number.POSITIVE_INFINITY;
    if (this.#tickets.size === 0) return this.outage.resetsAt ?? 0;
    return this.#probe && this.outage.resetsAt ? this.#probe.sentAt + PROBE_TRUST_MS : Number.POSITIVE_INFINITY;
  }

  #advance(): void {
    if (this.#presumedOverAt() <= Date.now()) this.#reopen();
    const [first] = this.#queue;
    if (first && !this.#nextTurn && this.#hasRoom()) {
      this.#queue.delete(first[0]);
      first[1]();
      this.#nextTurn = setImmediate(() => {
        this.#nextTurn = undefined;
        this.#advance();
      });
    }
    clearTimeout(this.#timer);
    const isDue = this.#queue.size > 0 && !this.#nextTurn;
    const dueAt = Math.min(this.#presumedOverAt(), isDue ? this.#roomAt() : Number.POSITIVE_INFINITY);
    if (Number.isFinite(dueAt))
      this.#timer = setTimeout(() => this.#advance(), Math.max(1, Math.min(dueAt - Date.now(), MAX_SLEEP_MS)));
    for (const listener of [...this.listeners]) listener();
  }
}

/** The gates of a process, by provider and model. One is forgotten with its last run, as the user may then log in anew. */
export class Gates {
  readonly #entries = new Map<string, { gate: Gate; runs: number }>();

  acquire(model: string): Gate {
    const entry = this.#entries.get(model) ?? { gate: new Gate(), runs: 0 };
    this.#entries.set(model, entry);
    entry.runs++;
    return entry.gate;
  }

  release(model: string): void {
    const entry = this.#entries.get(model);
    if (!entry || --entry.runs > 0) return;
    entry.gate.dispose();
    this.#entries.delete(model);
  }
}
