// Whose trouble a failed request is, and what follows from that. A provider's trouble costs a call no try.
import type { RequestFault } from "../../agents/executor.ts";
import type { Failure } from "../../common/errors.ts";
import type { RetryPolicy } from "../../script/meta.ts";
import { backoffMs } from "../traffic/backoff.ts";
import { type Gate, LONGEST_COUNTED_WAIT_MS, type Ticket } from "../traffic/gate.ts";

/** A lost connection is seldom the request's doing, even when no other request shows that. */
const TRIES_AFTER_LOST_CONNECTIONS = 6;
/** Where a provider fails at random, a request gets enough tries to make its loss this unlikely, within a bound. */
const ACCEPTED_LOSS = 1e-6;
const MAX_TRIES_AT_RANDOM = 10;

export interface RetryRules extends RetryPolicy {
  /** The script has set `maxAttempts`, and gets just so many tries whatever the cause. */
  countsEveryFailure: boolean;
}

export type NextStep =
  | { type: "give_up"; failure: Failure }
  /** It goes to the gate after `backoffMs`. `delayMs` is the whole wait, as far as it is known. */
  | { type: "retry"; failure: Failure; backoffMs: number; delayMs: number }
  /** The request was served, or its stand-in was. */
  | { type: "go_on" };

const failureFrom = ({ cause, message }: RequestFault): Failure => ({
  kind: cause === "stalled" ? "stalled" : "provider",
  message,
});

/** For a bad key or a spent account, which no wait is known to fix. */
export function accountFailure(model: string, { cause, message }: RequestFault, worker: string | undefined): Failure {
  const where = worker === undefined ? "" : `On the worker ${worker}: `;
  const fix = cause === "auth" ? "refused the credentials. Use /login" : "has no quota left. Top up or wait";
  return {
    kind: cause === "auth" ? "auth" : "quota",
    message: `${where}${model} ${fix}, then resume. It said: ${message}`,
  };
}

/** The tries of a call's current request. Lost attempts count with them, so that tries never multiply. */
export class Retries {
  readonly #gate: Gate;
  readonly #rules: RetryRules;
  #ticket: Ticket | undefined;
  /** The failures that count whatever the provider's state. The ticket has those that an outage may yet excuse. */
  #counted = 0;
  /** Set when the request has one try left, to the gate's last serial at that moment. */
  #lastTrySince: number | undefined;
  #isStandIn = false;

  constructor(gate: Gate, rules: RetryRules) {
    this.#gate = gate;
    this.#rules = rules;
  }

  get ticket(): Ticket {
    this.#ticket ??= this.#gate.issueTicket();
    return this.#ticket;
  }

  /** A request has been asked for, and not yet served. */
  get hasRequest(): boolean {
    return this.#ticket !== undefined;
  }

  get #failures(): number {
    return this.#counted + (this.#ticket?.failures ?? 0);
  }

  get isFailing(): boolean {
    return this.#failures > 0;
  }

  /**
   * Whether a tiny request should go in this one's place. A call is blamed only for failing at a provider that is known
   * to serve, so one goes before its last try unless another request has been served since the try before.
   */
  get needsStandIn(): boolean {
    if (this.#gate.outage) return this.#gate.needsStandIn(this.ticket);
    return this.#lastTrySince !== undefined && this.#gate.lastServed <= this.#lastTrySince;
  }

  /** Whether the request may be sent now. */
  pass(isStandIn: boolean): boolean {
    if (isStandIn !== this.needsStandIn || !this.#gate.pass(this.ticket)) return false;
    this.#isStandIn = isStandIn;
    return true;
  }

  noteReplying(): void {
    if (!this.#isStandIn) this.#gate.replying(this.ticket);
  }

  afterReply(fault: RequestFault | undefined): NextStep {
    const isStandIn = this.#isStandIn;
    if (fault && this.#gate.isRefusal(this.ticket, fault)) return this.#afterRefusal(fault);
    // A provider that rejects the stand-in is at least there.
    if (fault && !(isStandIn && (fault.cause === "permanent" || fault.isOwn))) return this.#afterFailure(fault);
    this.#gate.served(this.ticket, !isStandIn);
    if (isStandIn) return { type: "go_on" };
    this.#counted = 0;
    this.withdraw();
    return { type: "go_on" };
  }

  afterLostAttempt(failure: Failure): NextStep {
    return this.#count(failure);
  }

  /** Leaves the gate. */
  withdraw(): void {
    const ticket = this.#ticket;
    this.#ticket = undefined;
    this.#lastTrySince = undefined;
    if (ticket) this.#gate.withdraw(ticket);
  }

  readonly #backoff = (failures: number) => backoffMs(this.#rules, failures, Math.random());

  #afterRefusal(fault: RequestFault): NextStep {
    const { retryAfterMs = 0 } = fault;
    const failure = failureFrom(fault);
    const counts = this.#rules.countsEveryFailure && retryAfterMs <= LONGEST_COUNTED_WAIT_MS;
    this.#gate.refused(this.ticket, fault, counts ? undefined : this.#backoff);
    if (counts) return this.#count(failure, retryAfterMs);
    if (this.#gate.outage) return this.#toGate(failure);
    return { type: "retry", failure, backoffMs: retryAfterMs, delayMs: retryAfterMs };
  }

  #afterFailure(fault: RequestFault): NextStep {
    const gate = this.#gate;
    const failure = failureFrom(fault);
    if (fault.cause === "permanent") {
      // The provider has answered, which ends an outage.
      gate.served(this.ticket, false);
      return { type: "give_up", failure };
    }
    if (fault.isOwn || this.#rules.countsEveryFailure) {
      if (fault.isOwn) gate.served(this.ticket, false);
      else gate.dismiss(this.ticket);
      return this.#count(failure, fault.retryAfterMs);
    }

    const wasLastTry = this.#lastTrySince !== undefined;
    this.#lastTrySince = undefined;
    gate.failed(this.ticket, fault, this.#backoff, this.#isStandIn);
    const triesLeft = this.#triesFor(fault) - this.#failures;
    if (triesLeft <= 0 && wasLastTry && !gate.outage) return { type: "give_up", failure: this.#final(failure) };
    if (triesLeft <= 1) this.#lastTrySince = gate.lastSent;
    return gate.outage ? this.#toGate(failure) : this.#backOff(failure, fault.retryAfterMs);
  }

  #triesFor({ cause, status }: RequestFault): number {
    const isLostConnection = cause === "transient" && status === undefined;
    const atRandom = Math.ceil(Math.log(ACCEPTED_LOSS) / Math.log(Math.min(this.#gate.flakiness, 0.99)));
    return Math.max(
      this.#rules.maxAttempts,
      isLostConnection ? TRIES_AFTER_LOST_CONNECTIONS : 0,
      Math.min(atRandom, MAX_TRIES_AT_RANDOM),
    );
  }

  #count(failure: Failure, retryAfterMs?: number): NextStep {
    this.#counted++;
    if (this.#failures < this.#rules.maxAttempts) return this.#backOff(failure, retryAfterMs);
    return { type: "give_up", failure: this.#final(failure) };
  }

  #backOff(failure: Failure, retryAfterMs = 0): NextStep {
    const delayMs = Math.max(this.#backoff(this.#failures), retryAfterMs);
    return { type: "retry", failure, backoffMs: delayMs, delayMs };
  }

  #toGate(failure: Failure): NextStep {
    return { type: "retry", failure, backoffMs: 0, delayMs: this.#gate.outage?.delayMs ?? 0 };
  }

  #final(failure: Failure): Failure {
    const tries = this.#failures;
    return tries > 1 ? { ...failure, message: `${failure.message} (after ${tries} tries)` } : failure;
  }
}
