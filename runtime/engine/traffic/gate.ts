// The gate before one model of one provider. Every request of every run in the process passes it.
import type { RequestFault } from "../../agents/executor.ts";
import { type Sending, Width } from "./width.ts";

/** In an outage requests go at most this far apart, or a quarter of the outage so far if that is more. */
const SCOUT_GAP_MS = 1000;
/** After a stated wait, a scout that is not refused within this time lets the others go. */
const SCOUT_TRUST_MS = 1000;
/** The time that an agent gets to come back with its probe, before another request may go first. */
const PROBE_HEAD_START_MS = 50;
const LONGEST_OWN_WAIT_MS = 10_000;
/** When the gate opens, waiters leave this far apart, and each next gap is shorter. */
const RELEASE = { gapMs: 100, decay: 0.8, minGapMs: 2 };
/** Timers stand still while a laptop sleeps, and a provider's reset does not. */
const MAX_SLEEP_MS = 30_000;
/** The share of failures is taken over about this many requests. */
const FLAKINESS_WINDOW = 32;

/** A time in which the provider serves nobody. */
export interface Outage extends Pick<RequestFault, "cause" | "message"> {
  /** The end that the provider stated. */
  resetsAt: number | undefined;
}

/** One request, through all its tries. */
export class Ticket implements Sending {
  /** Those of its tries that failed while the provider was not known to be down. */
  failures = 0;
  /** A fault that is either this request's or everybody's. Its next try is a probe, which tells. */
  doubt: { fault: RequestFault; at: number; isRefusal: boolean } | undefined;
  serial = 0;
  openAtSend = 0;
}

/** The wait after the n-th failure in a row. */
export type Backoff = (failures: number) => number;

/**
 * It is open, and lets through as many requests as the provider takes. Or it is closed, by an outage or while a probe
 * is awaited, and lets through one at a time, the scout. The oldest request goes first.
 */
export class Gate {
  /** Told when `outage` or `takesNewCalls` may have changed. */
  readonly listeners = new Set<() => void>();
  outage: Outage | undefined;
  /** Since when every try has failed. It outlasts an outage that was only presumed to be over. */
  unservedSince: number | undefined;
  /** The share of recent requests that failed and were then served, so that the fault was not theirs. */
  flakiness = 0;
  /** How many different requests have failed since one was served. */
  failingInARow = 0;
  /** The provider has spoken of a limit, against which it may count a request's output cap. */
  hasThrottled = false;
  /** The serials of the last request that was sent, and of the latest that was served. */
  lastSent = 0;
  lastServed = 0;
  /** How many requests have been answered. A probe is not among them. */
  answered = 0;
  readonly #width = new Width();
  /** The oldest first. */
  readonly #tickets = new Set<Ticket>();
  readonly #open = new Set<Ticket>();
  /** Each with the function that wakes it. */
  readonly #queue = new Map<Ticket, () => void>();
  /** Set while it is closed, to when the next scout may go. */
  #scoutDueAt: number | undefined;
  #scout: { ticket: Ticket; sentAt: number } | undefined;
  #failedScouts = 0;
  /** A scout's reply has begun, but none has been completed since. */
  #wasPresumedOver = false;
  #release = { at: 0, gapMs: 0 };
  #timer: NodeJS.Timeout | undefined;
  #nextTurn: NodeJS.Immediate | undefined;

  get isClosed(): boolean {
    return this.#scoutDueAt !== undefined;
  }

  get closedForMs(): number {
    return Math.max(0, (this.#scoutDueAt ?? 0) - Date.now());
  }

  get openRequests(): number {
    return this.#open.size;
  }

  /** A new call would only add a session to those that wait. */
  get takesNewCalls(): boolean {
    return !this.isClosed && this.#queue.size < this.#width.value;
  }

  /** A request that comes now need not queue. */
  get isFree(): boolean {
    return this.#queue.size === 0 && !this.isClosed && this.#hasRoom();
  }

  isScout(ticket: Ticket): boolean {
    return this.#scout?.ticket === ticket;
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

  /** Whether the request may be sent now. If so, `served`, `refused`, `failed`, `doubt` or `dismiss` must follow. */
  pass(ticket: Ticket): boolean {
    if (!this.#hasRoom()) return false;
    this.#open.add(ticket);
    ticket.serial = ++this.lastSent;
    ticket.openAtSend = this.#open.size;
    const now = Date.now();
    const { gapMs } = this.#release;
    if (this.isClosed) this.#scout = { ticket, sentAt: now };
    else if (gapMs >= RELEASE.minGapMs) this.#release = { at: now + gapMs, gapMs: gapMs * RELEASE.decay };
    this.#advance();
    return true;
  }

  /** A scout's reply has begun. The others need not wait for its end, unless the last early reopening failed. */
  replying(ticket: Ticket): void {
    if (!this.isScout(ticket) || this.#wasPresumedOver) return;
    this.#wasPresumedOver = true;
    this.#reopen();
    this.#advance();
  }

  /** `isAnswered` is false if the provider served a probe, or gave a reply that the request cannot use. */
  served(ticket: Ticket, isAnswered: boolean): void {
    if (this.isScout(ticket)) this.#reopen();
    this.#land(ticket);
    this.lastServed = Math.max(this.lastServed, ticket.serial);
    // A request from before an outage says nothing about the provider's state now.
    if (!this.isClosed) {
      this.unservedSince = undefined;
      this.#failedScouts = 0;
      this.#wasPresumedOver = false;
      this.failingInARow = 0;
      this.#width.noteServed(ticket);
    }
    if (isAnswered) {
      const weight = 1 / Math.min(++this.answered, FLAKINESS_WINDOW);
      this.flakiness += (Number(ticket.failures > 0) - this.flakiness) * weight;
    }
    this.#advance();
  }

  /** A 429 or the like. Without a `backoff`, only a stated wait closes the gate. */
  refused(ticket: Ticket, fault: RequestFault, backoff: Backoff | undefined): void {
    const { retryAfterMs = 0 } = fault;
    const wasScout = this.isScout(ticket);
    const isAlone = this.#open.size === 1;
    // A short wait for the one request too many binds that request alone.
    const isOwnWait = !isAlone && this.#width.isTrial(ticket) && retryAfterMs <= LONGEST_OWN_WAIT_MS;
    this.#width.narrow(ticket, this.#open.size, this.lastSent);
    this.#land(ticket);
    const servesNobody = (retryAfterMs > 0 && !isOwnWait) || (wasScout && this.outage) || (isAlone && backoff);
    if (servesNobody) this.#close(fault, backoff, wasScout);
    else if (wasScout) this.#reopen();
    this.#advance();
  }

  /** A server error, a lost connection or silence. A failed probe proves that no request is to blame. */
  failed(ticket: Ticket, fault: RequestFault, backoff: Backoff, isProbe: boolean): void {
    const wasScout = this.isScout(ticket);
    this.#land(ticket);
    if (isProbe) for (const excused of this.#tickets) excused.failures = 0;
    if (this.outage ? wasScout : isProbe || this.#wasPresumedOver) this.#close(fault, backoff, wasScout);
    else if (!this.isClosed) ticket.failures++;
    this.#advance();
  }

  /** Holds the others back until the ticket's probe, or any other scout, has shown how the provider is. */
  doubt(ticket: Ticket, fault: RequestFault, isRefusal: boolean): void {
    if (!this.outage || this.isScout(ticket)) {
      ticket.doubt = { fault, at: Date.now(), isRefusal };
      this.#scoutDueAt = Date.now() + PROBE_HEAD_START_MS;
    }
    this.dismiss(ticket);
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
    if (this.isScout(ticket)) this.#scout = undefined;
  }

  #close({ cause, message, retryAfterMs }: RequestFault, backoff: Backoff | undefined, wasScout: boolean): void {
    const now = Date.now();
    const earlier = wasScout ? undefined : this.outage;
    this.unservedSince ??= now;
    if (this.#open.size === 0) this.#width.noteNoneOpen();
    if (!earlier) this.#failedScouts++;
    const gapMs = Math.min(backoff?.(this.#failedScouts) ?? 0, Math.max(SCOUT_GAP_MS, (now - this.unservedSince) / 4));
    const resetsAt = retryAfterMs ? now + Math.ceil(retryAfterMs) : undefined;
    if (earlier && (resetsAt ?? 0) <= (earlier.resetsAt ?? 0)) return;
    this.outage = { cause, message, resetsAt };
    this.#scoutDueAt = Math.max(now + Math.ceil(gapMs), resetsAt ?? 0);
    // Whatever these would find is older than this news.
    this.#scout = undefined;
    for (const ticket of this.#tickets) ticket.doubt = undefined;
  }

  #reopen(): void {
    if (this.outage) this.#release = { at: 0, gapMs: RELEASE.gapMs };
    [this.outage, this.#scout, this.#scoutDueAt] = [undefined, undefined, undefined];
    this.#width.reopen(this.#tickets.size);
    if (this.#tickets.size === 0) this.unservedSince = undefined;
  }

  /** When there will be room if nothing else happens. */
  #roomAt(): number {
    const isFull = this.#scout !== undefined || this.#open.size >= this.#width.value;
    return isFull ? Number.POSITIVE_INFINITY : (this.#scoutDueAt ?? this.#release.at);
  }

  #hasRoom(): boolean {
    return this.#roomAt() <= Date.now();
  }

  /** When it opens without an answer: nobody is left to scout, or a scout seems to have got through. */
  #presumedOverAt(): number {
    if (!this.isClosed) return Number.POSITIVE_INFINITY;
    if (this.#tickets.size === 0) return this.outage?.resetsAt ?? 0;
    const scout = this.#scout;
    const isTrusted = scout && !scout.ticket.doubt && this.outage?.resetsAt;
    return isTrusted ? scout.sentAt + SCOUT_TRUST_MS : Number.POSITIVE_INFINITY;
  }

  #advance(): void {
    if (this.#presumedOverAt() <= Date.now()) this.#reopen();
    const isTime = this.#queue.size > 0 && !this.#nextTurn && this.#hasRoom();
    const first = isTime && this.#tickets.values().find((ticket) => this.#queue.has(ticket));
    if (first) {
      this.#queue.get(first)?.();
      this.#queue.delete(first);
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
