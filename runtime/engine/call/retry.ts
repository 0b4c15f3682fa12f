// Whose trouble a failed request is, and what follows from that. Before the provider or the account is blamed, and
// before a call is, a probe asks: a request of a few tokens that has nothing of the conversation.
// If the probe fails too, all wait and no call loses a try. If it is served, only this call waits or fails.
import type { RequestFault } from "../../agents/executor.ts";
import type { Clock } from "../../common/clock.ts";
import type { Failure } from "../../common/errors.ts";
import type { RetryPolicy } from "../../script/meta.ts";
import type { Limiter, TrackedRequest } from "../wait/limiter.ts";

/** A lost connection is seldom the request's doing, even when no other request shows that. */
const TRIES_AFTER_LOST_CONNECTIONS = 6;
/** Where a provider fails at random, a request gets enough tries to make its loss this unlikely, within a bound. */
const ACCEPTED_LOSS = 1e-6;
const MAX_TRIES_AT_RANDOM = 10;
/** So many different requests that fail in a row may be an outage. */
const SUSPICIOUS_FAILURES = 3;
/** A request is doubted after so many refusals. One that it got with no other request open counts twice. */
const SUSPICIOUS_REFUSALS = 3;
/** A longer stated wait is a usage limit. It never costs a try, and is doubted before it holds up anybody else. */
const LONG_WAIT_MS = 120_000;
/** A limit for the minute has renewed in full after this long, or after so many tries with the usual delays. */
const RENEWAL = { ms: 61_000, tries: 8 };

export interface RetryRules extends RetryPolicy {
  /** The script has set `maxAttempts`, and gets just so many tries whatever the cause. */
  countsEveryFailure: boolean;
  /** How long the run waits for a provider. */
  waitMs: number;
}

export type NextStep =
  | { type: "give_up"; failure: Failure }
  /** The key is bad or the account is spent, so no call can go on. */
  | { type: "halt"; fault: RequestFault }
  /** It goes to the limiter after `backoffMs`. `delayMs` is the whole wait, as far as it is known. */
  | { type: "retry"; failure: Failure; backoffMs: number; delayMs: number }
  /** The request was served, or its probe was. */
  | { type: "go_on" };

const failureFrom = ({ cause, message }: RequestFault): Failure => ({
  kind: cause === "stalled" ? "stalled" : "provider",
  message,
});

/** A 429 that speaks of a quota may mean a minute's, whatever its words. */
const isFinal = ({ cause, status }: RequestFault) => cause === "auth" || (cause === "quota" && status !== 429);

export function accountFailure(model: string, { cause, message }: RequestFault, worker: string | undefined): Failure {
  const where = worker === undefined ? "" : `On the worker ${worker}: `;
  const fix = cause === "auth" ? "refused the credentials. Use /login" : "has no quota left. Top up or wait";
  return {
    kind: cause === "auth" ? "auth" : "quota",
    message: `${where}${model} ${fix}, then resume. It said: ${message}`,
  };
}

/** The wait after the n-th failure in a row. `chance` is a random number from 0 to 1. */
export function backoffMs({ baseDelayMs, maxDelayMs, jitter }: RetryPolicy, failures: number, chance: number): number {
  const doubled = baseDelayMs * 2 ** Math.min(failures - 1, 64);
  return Math.round(Math.min(maxDelayMs, doubled * (1 + jitter * (2 * chance - 1))));
}

/** What is known of a request that is refused while the provider serves others. */
interface Rejection {
  fault: RequestFault;
  since: number;
  tries: number;
  /** Since when, and for how many of its tries, no other request has been answered and so used up a limit. */
  alone: { since: number; tries: number; answered: number };
}

/** What is known of the current request. It is forgotten when that is served. */
interface Tries {
  request: TrackedRequest;
  refusals: number;
  stalls: number;
  hasFailed?: boolean;
  /** It has had a server error that stated a wait. */
  hasWaitedOutError?: boolean;
  /** Set when it has one try left, to the limiter's last serial at that moment. */
  lastTrySince?: number | undefined;
  rejection?: Rejection | undefined;
}

/** The tries of a call's current request. Lost attempts count with them, so that tries never multiply. */
export class Retries {
  readonly #limiter: Limiter;
  readonly #rules: RetryRules;
  readonly #clock: Clock;
  #current: Tries | undefined;
  /** The failures that count whatever the provider's state. The request has those that an outage may yet excuse. */
  #counted = 0;
  #isProbe = false;

  constructor(limiter: Limiter, rules: RetryRules, clock: Clock) {
    this.#clock = clock;
    this.#limiter = limiter;
    this.#rules = rules;
  }

  get #tries(): Tries {
    this.#current ??= { request: this.#limiter.track(), refusals: 0, stalls: 0 };
    return this.#current;
  }

  get request(): TrackedRequest {
    return this.#tries.request;
  }

  /** A request has been asked for, and not yet served. */
  get hasRequest(): boolean {
    return this.#current !== undefined;
  }

  get #failures(): number {
    return this.#counted + (this.#current?.request.failures ?? 0);
  }

  get isFailing(): boolean {
    return this.#failures > 0 || (this.#current?.rejection ?? this.#current?.request.doubt) !== undefined;
  }

  /** How often the request has gone silent. */
  get stalls(): number {
    return this.#current?.stalls ?? 0;
  }

  /** How far to lower the request's output cap, which a provider may count against a limit or a balance. */
  get thrift(): "some" | "most" | undefined {
    if (!this.#limiter.hasThrottled) return undefined;
    return this.#current?.rejection ? "most" : "some";
  }

  /** Also before its last try, unless another request has been served since the try before. */
  get needsProbe(): boolean {
    const { request, lastTrySince } = this.#tries;
    return request.doubt !== undefined || (lastTrySince !== undefined && this.#limiter.lastServed <= lastTrySince);
  }

  /** Whether the request may be sent now. */
  pass(isProbe: boolean): boolean {
    if (isProbe !== this.needsProbe || !this.#limiter.pass(this.request)) return false;
    this.#isProbe = isProbe;
    return true;
  }

  noteReplying(): void {
    if (!this.#isProbe) this.#limiter.replying(this.request);
  }

  afterReply(fault: RequestFault | undefined): NextStep {
    const limiter = this.#limiter;
    limiter.hasThrottled ||= fault?.status === 429 || fault?.status === 402;
    if (this.#isProbe) return this.#afterProbe(fault);
    if (fault && fault.cause !== "permanent" && !fault.isSlip)
      return this.#isRefusal(fault) ? this.#afterRefusal(fault) : this.#afterFailure(fault);
    // The provider has answered, which ends an outage.
    limiter.served(this.request, !fault);
    if (fault?.omitted) return this.#retry(fault, 0);
    if (fault?.isSlip) return this.#count(failureFrom(fault), fault.retryAfterMs);
    if (fault) return { type: "give_up", failure: failureFrom(fault) };
    this.#counted = 0;
    this.withdraw();
    return { type: "go_on" };
  }

  /** False if that was its last try. */
  countLoss(): boolean {
    return ++this.#counted < this.#rules.maxAttempts;
  }

  get hasOneTryLeft(): boolean {
    return this.#counted + 1 >= this.#rules.maxAttempts;
  }

  /** The try is over, and counts neither against the request nor against the provider. */
  excuse(): void {
    this.#limiter.dismiss(this.request);
  }

  /** Leaves the limiter. */
  withdraw(): void {
    const request = this.#current?.request;
    this.#current = undefined;
    if (request) this.#limiter.withdraw(request);
  }

  readonly #backoff = (failures: number) => backoffMs(this.#rules, failures, Math.random());

  /**
   * A gateway answers a bare 503 both above its limit and when all is down. With others open, it is the former.
   * A proxy may state a wait with every server error, so one that comes again after its wait may be the request's own.
   */
  #isRefusal({ cause, status, retryAfterMs }: RequestFault): boolean {
    if (cause !== "transient") return cause !== "stalled";
    if (retryAfterMs) return !this.#tries.hasWaitedOutError || retryAfterMs > LONG_WAIT_MS;
    return status === 503 && this.#limiter.openRequests > 1 && !this.#limiter.outage;
  }

  #afterProbe(found: RequestFault | undefined): NextStep {
    const [limiter, tries] = [this.#limiter, this.#tries];
    const { request } = tries;
    const { doubt } = request;
    request.doubt = undefined;
    const wasRefused = doubt?.isRefusal === true;
    // A provider that takes no probe is at least there, but has not taken back what it said.
    const isTelling = found && found.cause !== "permanent" && !found.isSlip;
    const fault = isTelling ? found : found?.cause === "permanent" && wasRefused ? doubt.fault : undefined;
    if (!fault) {
      limiter.served(request, false);
      if (!doubt) return { type: "go_on" };
      if (!wasRefused) {
        request.failures++;
        return this.#afterOwnFailure(doubt.fault, request.serial - 1);
      }
      const alone = { since: doubt.at, tries: 0, answered: limiter.answered };
      tries.rejection = { fault: doubt.fault, since: doubt.at, tries: 0, alone };
      return this.#afterRejection(tries.rejection, doubt.fault, doubt.at);
    }
    if (isFinal(fault) || (fault.cause === "quota" && !this.#mayBeMinutesQuota())) return { type: "halt", fault };
    Object.assign(tries, { refusals: 0, lastTrySince: undefined, rejection: undefined });
    if (this.#isRefusal(fault)) limiter.refused(request, fault, this.#backoff);
    else limiter.failed(request, fault, this.#backoff, true);
    return this.#retry(fault, limiter.outage ? 0 : (fault.retryAfterMs ?? 0));
  }

  /** Only requests that were taken can have used one up, and it renews. */
  #mayBeMinutesQuota(): boolean {
    const { answered, openRequests, unservedSince = this.#clock.now() } = this.#limiter;
    return (answered > 0 || openRequests > 1) && this.#clock.now() - unservedSince < RENEWAL.ms;
  }

  #afterRefusal(fault: RequestFault): NextStep {
    const [limiter, tries] = [this.#limiter, this.#tries];
    const { request, rejection } = tries;
    const { cause, retryAfterMs = 0 } = fault;
    const { countsEveryFailure, waitMs } = this.#rules;
    tries.hasWaitedOutError ||= cause === "transient" && retryAfterMs > 0;
    if (rejection && (!isFinal(fault) || fault.status === rejection.fault.status)) {
      limiter.dismiss(request);
      return this.#afterRejection(rejection, fault, this.#clock.now());
    }
    const isAboutAccount = cause === "auth" || cause === "quota";
    if (countsEveryFailure && !isAboutAccount && retryAfterMs <= Math.min(LONG_WAIT_MS, waitMs)) {
      limiter.refused(request, fault, undefined);
      return this.#count(failureFrom(fault), retryAfterMs);
    }
    tries.refusals += limiter.openRequests === 1 ? 2 : 1;
    if (
      isAboutAccount ||
      retryAfterMs > LONG_WAIT_MS ||
      retryAfterMs >= waitMs ||
      tries.refusals >= SUSPICIOUS_REFUSALS
    )
      limiter.doubt(request, fault, true);
    else limiter.refused(request, fault, this.#backoff);
    return this.#retry(fault, limiter.isClosed ? 0 : retryAfterMs);
  }

  /** It may only be too large for what others leave of a limit, so it is given up once it has had that to itself. */
  #afterRejection(rejection: Rejection, fault: RequestFault, at: number): NextStep {
    const { answered, lastSent } = this.#limiter;
    const { maxAttempts, countsEveryFailure, waitMs } = this.#rules;
    const tries = this.#tries;
    const wasLastTry = tries.lastTrySince !== undefined;
    if (rejection.alone.answered !== answered) rejection.alone = { since: at, tries: 0, answered };
    const [inAll, alone] = [++rejection.tries, ++rejection.alone.tries];
    const dueAt = at + Math.max(this.#backoff(inAll), fault.retryAfterMs ?? 0);
    const hasRunOut = isFinal(fault) ? inAll > 1 : countsEveryFailure ? inAll >= maxAttempts : wasLastTry && alone > 1;
    if (hasRunOut || dueAt - rejection.since > waitMs) {
      const message = `${fault.message} (other requests were served)`;
      return { type: "give_up", failure: { kind: "provider", message } };
    }
    const hasRenewed = alone + 1 >= maxAttempts && dueAt - rejection.alone.since >= RENEWAL.ms;
    tries.lastTrySince = hasRenewed || alone + 1 >= RENEWAL.tries ? lastSent : undefined;
    return this.#retry(fault, Math.max(0, dueAt - this.#clock.now()));
  }

  #afterFailure(fault: RequestFault): NextStep {
    const [limiter, tries] = [this.#limiter, this.#tries];
    const { request } = tries;
    const failure = failureFrom(fault);
    if (fault.cause === "stalled") tries.stalls++;
    if (this.#rules.countsEveryFailure) {
      limiter.dismiss(request);
      return this.#count(failure, fault.retryAfterMs);
    }
    const wasLastTry = tries.lastTrySince !== undefined;
    const mayBeOutage = !tries.hasFailed && ++limiter.failingInARow >= SUSPICIOUS_FAILURES && !limiter.isClosed;
    Object.assign(tries, { hasFailed: true, lastTrySince: undefined });
    // Requests that all have the same flaw look like an outage, so now and then the scout must be none of them.
    if (limiter.isScout(request) ? !limiter.outage || ++tries.refusals >= 2 : mayBeOutage)
      limiter.doubt(request, fault, false);
    else limiter.failed(request, fault, this.#backoff, false);
    if (limiter.isClosed) return this.#retry(fault, limiter.outage || request.doubt ? 0 : (fault.retryAfterMs ?? 0));
    if (wasLastTry && this.#failures >= this.#triesFor(fault))
      return { type: "give_up", failure: this.#final(failure) };
    return this.#afterOwnFailure(fault, limiter.lastSent);
  }

  /** `serial` is the limiter's as the request failed. */
  #afterOwnFailure(fault: RequestFault, serial: number): NextStep {
    if (this.#failures + 1 >= this.#triesFor(fault)) this.#tries.lastTrySince = serial;
    return this.#backOff(failureFrom(fault), fault.retryAfterMs);
  }

  #triesFor({ cause, status }: RequestFault): number {
    const isLostConnection = cause === "transient" && status === undefined;
    const atRandom = Math.ceil(Math.log(ACCEPTED_LOSS) / Math.log(Math.min(this.#limiter.flakiness, 0.99)));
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

  #retry(fault: RequestFault, backoffMs: number): NextStep {
    const delayMs = Math.max(backoffMs, this.#limiter.closedForMs);
    return { type: "retry", failure: failureFrom(fault), backoffMs, delayMs };
  }

  #final(failure: Failure): Failure {
    const tries = this.#failures;
    return tries > 1 ? { ...failure, message: `${failure.message} (after ${tries} tries)` } : failure;
  }
}
