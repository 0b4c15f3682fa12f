// The limiter before one model of one provider. Every request of every run in the process passes it.
import type { RequestFault } from "../../agents/executor.ts";
import type { Clock } from "../../common/clock.ts";
import { ConcurrencyLimit, type Sending } from "./concurrency-limit.ts";
import { FairShare, SHARE_EVERY_MS } from "./fair-share.ts";

/** In an outage requests go at most this far apart, or a quarter of the outage so far if that is more. */
const SCOUT_GAP_MS = 1000;
/** After a stated wait, a scout that is not refused within this time lets the others go. */
const SCOUT_TRUST_MS = 1000;
/** The time that an agent gets to come back with its probe, before another request may go first. */
const PROBE_HEAD_START_MS = 50;
const LONGEST_OWN_WAIT_MS = 10_000;
/** When the limiter opens, waiters leave this far apart, and each next gap is shorter. */
const RELEASE = { gapMs: 100, decay: 0.8, minGapMs: 2 };
/** The share of failures is taken over about this many requests. */
const FLAKINESS_WINDOW = 32;

/** A time in which the provider serves nobody. */
export interface Outage extends Pick<RequestFault, "cause" | "message"> {
  /** The end that the provider stated. */
  resetsAt: number | undefined;
}

/** One request, through all its tries. */
export class TrackedRequest implements Sending {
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
export class Limiter {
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
  readonly #clock: Clock;
  readonly #limit = new ConcurrencyLimit();
  readonly #fairShare: FairShare | undefined;
  /** The most that other processes leave to this one. */
  #share = Number.POSITIVE_INFINITY;
  #stopSharing: (() => void) | undefined;
  /** The oldest first. */
  readonly #requests = new Set<TrackedRequest>();
  readonly #open = new Set<TrackedRequest>();
  /** Each with the function that wakes it. */
  readonly #queue = new Map<TrackedRequest, () => void>();
  /** Set while it is closed, to when the next scout may go. */
  #scoutDueAt: number | undefined;
  #scout: { request: TrackedRequest; sentAt: number } | undefined;
  #failedScouts = 0;
  /** A scout's reply has begun, but none has been completed since. */
  #wasPresumedOver = false;
  #release = { at: 0, gapMs: 0 };
  #cancelTimer = () => {};
  #nextTurn: NodeJS.Immediate | undefined;

  constructor(clock: Clock, fairShare: FairShare | undefined) {
    this.#clock = clock;
    this.#fairShare = fairShare;
  }

  get isClosed(): boolean {
    return this.#scoutDueAt !== undefined;
  }

  get closedForMs(): number {
    return Math.max(0, (this.#scoutDueAt ?? 0) - this.#clock.now());
  }

  get openRequests(): number {
    return this.#open.size;
  }

  /** A new call would only add a session to those that wait. */
  get takesNewCalls(): boolean {
    return !this.isClosed && this.#queue.size < this.#limit.value;
  }

  /** A request that comes now need not queue. */
  get isFree(): boolean {
    return this.#queue.size === 0 && !this.isClosed && this.#hasRoom();
  }

  isScout(request: TrackedRequest): boolean {
    return this.#scout?.request === request;
  }

  track(): TrackedRequest {
    const request = new TrackedRequest();
    this.#requests.add(request);
    return request;
  }

  /** Settles at the request's turn, or when it is withdrawn. Nothing is kept for it: a turn that is not used passes on. */
  turn(request: TrackedRequest): Promise<void> {
    return new Promise((wake) => {
      this.#queue.set(request, wake);
      this.#advance();
    });
  }

  /** Whether the request may be sent now. If so, `served`, `refused`, `failed`, `doubt` or `dismiss` must follow. */
  pass(request: TrackedRequest): boolean {
    if (!this.#hasRoom()) return false;
    this.#open.add(request);
    request.serial = ++this.lastSent;
    request.openAtSend = this.#open.size;
    const now = this.#clock.now();
    const { gapMs } = this.#release;
    if (this.isClosed) this.#scout = { request, sentAt: now };
    else if (gapMs >= RELEASE.minGapMs) this.#release = { at: now + gapMs, gapMs: gapMs * RELEASE.decay };
    this.#advance();
    return true;
  }

  /** A scout's reply has begun. The others need not wait for its end, unless the last early reopening failed. */
  replying(request: TrackedRequest): void {
    if (!this.isScout(request) || this.#wasPresumedOver) return;
    this.#wasPresumedOver = true;
    this.#reopen();
    this.#advance();
  }

  /** `isAnswered` is false if the provider served a probe, or gave a reply that the request cannot use. */
  served(request: TrackedRequest, isAnswered: boolean): void {
    if (this.isScout(request)) this.#reopen();
    this.#land(request);
    this.lastServed = Math.max(this.lastServed, request.serial);
    // A request from before an outage says nothing about the provider's state now.
    if (!this.isClosed) {
      this.unservedSince = undefined;
      this.#failedScouts = 0;
      this.#wasPresumedOver = false;
      this.failingInARow = 0;
      this.#limit.noteServed(request);
    }
    if (isAnswered) {
      const weight = 1 / Math.min(++this.answered, FLAKINESS_WINDOW);
      this.flakiness += (Number(request.failures > 0) - this.flakiness) * weight;
    }
    this.#advance();
  }

  /** A 429 or the like. Without a `backoff`, only a stated wait closes the limiter. */
  refused(request: TrackedRequest, fault: RequestFault, backoff: Backoff | undefined): void {
    const { retryAfterMs = 0 } = fault;
    const wasScout = this.isScout(request);
    const isAlone = this.#open.size === 1;
    // A short wait for the one request too many binds that request alone.
    const isOwnWait = !isAlone && this.#limit.isTrial(request) && retryAfterMs <= LONGEST_OWN_WAIT_MS;
    this.#limit.narrow(request, this.#open.size, this.lastSent);
    this.#land(request);
    if (this.#fairShare && !this.#stopSharing) this.#keepSharing();
    const servesNobody = (retryAfterMs > 0 && !isOwnWait) || (wasScout && this.outage) || (isAlone && backoff);
    if (servesNobody) this.#close(fault, backoff, wasScout);
    else if (wasScout) this.#reopen();
    this.#advance();
  }

  /** A server error, a lost connection or silence. A failed probe proves that no request is to blame. */
  failed(request: TrackedRequest, fault: RequestFault, backoff: Backoff, isProbe: boolean): void {
    const wasScout = this.isScout(request);
    this.#land(request);
    if (isProbe) for (const excused of this.#requests) excused.failures = 0;
    if (this.outage ? wasScout : isProbe || this.#wasPresumedOver) this.#close(fault, backoff, wasScout);
    else if (!this.isClosed) request.failures++;
    this.#advance();
  }

  /** Holds the others back until the request's probe, or any other scout, has shown how the provider is. */
  doubt(request: TrackedRequest, fault: RequestFault, isRefusal: boolean): void {
    if (!this.outage || this.isScout(request)) {
      request.doubt = { fault, at: this.#clock.now(), isRefusal };
      this.#scoutDueAt = this.#clock.now() + PROBE_HEAD_START_MS;
    }
    this.dismiss(request);
  }

  /** The try is over, and tells nothing about the provider. */
  dismiss(request: TrackedRequest): void {
    this.#land(request);
    this.#advance();
  }

  /** The request is done with, or no longer wanted. */
  withdraw(request: TrackedRequest): void {
    this.#queue.get(request)?.();
    this.#queue.delete(request);
    this.#requests.delete(request);
    this.dismiss(request);
  }

  dispose(): void {
    this.#cancelTimer();
    clearImmediate(this.#nextTurn);
    this.#stopSharing?.();
    this.#fairShare?.leave();
  }

  /** Only a process that the provider has refused takes part, so others pay nothing for it. */
  #keepSharing(): void {
    const { outage } = this;
    // A stated wait or a spent quota is not for lack of room.
    const isShort = this.#queue.size > 0 && !outage?.resetsAt && outage?.cause !== "quota";
    this.#share = this.#fairShare?.exchange(isShort ? (outage ? 0 : this.#limit.value) : undefined) ?? this.#share;
    this.#stopSharing = this.#clock.after(SHARE_EVERY_MS, () => {
      this.#keepSharing();
      this.#advance();
    });
  }

  #land(request: TrackedRequest): void {
    this.#open.delete(request);
    if (this.isScout(request)) this.#scout = undefined;
  }

  #close({ cause, message, retryAfterMs }: RequestFault, backoff: Backoff | undefined, wasScout: boolean): void {
    const now = this.#clock.now();
    const earlier = wasScout ? undefined : this.outage;
    this.unservedSince ??= now;
    if (this.#open.size === 0) this.#limit.noteNoneOpen();
    if (!earlier) this.#failedScouts++;
    const gapMs = Math.min(backoff?.(this.#failedScouts) ?? 0, Math.max(SCOUT_GAP_MS, (now - this.unservedSince) / 4));
    const resetsAt = retryAfterMs ? now + Math.ceil(retryAfterMs) : undefined;
    if (earlier && (resetsAt ?? 0) <= (earlier.resetsAt ?? 0)) return;
    this.outage = { cause, message, resetsAt };
    this.#scoutDueAt = Math.max(now + Math.ceil(gapMs), resetsAt ?? 0);
    // Whatever these would find is older than this news.
    this.#scout = undefined;
    for (const request of this.#requests) request.doubt = undefined;
  }

  #reopen(): void {
    if (this.outage) this.#release = { at: 0, gapMs: RELEASE.gapMs };
    [this.outage, this.#scout, this.#scoutDueAt] = [undefined, undefined, undefined];
    this.#limit.reopen(this.#requests.size);
    if (this.#requests.size === 0) this.unservedSince = undefined;
  }

  /** When there will be room if nothing else happens. */
  #roomAt(): number {
    const isFull = this.#scout !== undefined || this.#open.size >= Math.min(this.#limit.value, this.#share);
    return isFull ? Number.POSITIVE_INFINITY : (this.#scoutDueAt ?? this.#release.at);
  }

  #hasRoom(): boolean {
    return this.#roomAt() <= this.#clock.now();
  }

  /** When it opens without an answer: nobody is left to scout, or a scout seems to have got through. */
  #presumedOverAt(): number {
    if (!this.isClosed) return Number.POSITIVE_INFINITY;
    if (this.#requests.size === 0) return this.outage?.resetsAt ?? 0;
    const scout = this.#scout;
    const isTrusted = scout && !scout.request.doubt && this.outage?.resetsAt;
    return isTrusted ? scout.sentAt + SCOUT_TRUST_MS : Number.POSITIVE_INFINITY;
  }

  #advance(): void {
    if (this.#presumedOverAt() <= this.#clock.now()) this.#reopen();
    const isTime = this.#queue.size > 0 && !this.#nextTurn && this.#hasRoom();
    const first = isTime && this.#requests.values().find((request) => this.#queue.has(request));
    if (first) {
      this.#queue.get(first)?.();
      this.#queue.delete(first);
      this.#nextTurn = setImmediate(() => {
        this.#nextTurn = undefined;
        this.#advance();
      });
    }
    this.#cancelTimer();
    const isDue = this.#queue.size > 0 && !this.#nextTurn;
    const dueAt = Math.min(this.#presumedOverAt(), isDue ? this.#roomAt() : Number.POSITIVE_INFINITY);
    if (Number.isFinite(dueAt))
      this.#cancelTimer = this.#clock.after(Math.max(1, dueAt - this.#clock.now()), () => this.#advance());
    for (const listener of [...this.listeners]) listener();
  }
}

/** The limiters of a process, by provider and model. One is forgotten with its last run, as the user may then log in anew. */
export class Limiters {
  readonly #entries = new Map<string, { limiter: Limiter; runs: number }>();

  /** With no `agentDir` it shares with no other process. */
  acquire(model: string, clock: Clock, agentDir: string | undefined): Limiter {
    const fairShare = () => (agentDir === undefined ? undefined : new FairShare(agentDir, model, clock));
    const entry = this.#entries.get(model) ?? { limiter: new Limiter(clock, fairShare()), runs: 0 };
    this.#entries.set(model, entry);
    entry.runs++;
    return entry.limiter;
  }

  release(model: string): void {
    const entry = this.#entries.get(model);
    if (!entry || --entry.runs > 0) return;
    entry.limiter.dispose();
    this.#entries.delete(model);
  }
}
