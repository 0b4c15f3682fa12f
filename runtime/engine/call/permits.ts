// The life of an agent's request:
//
//   back off ▶ a sibling's cache ▶ the provider's limiter ▶ a slot ▶ askAboveUsd or the budget ▶ send ▶ charge
//
// While it waits for the limiter it holds neither a slot nor budget, and while it waits for those, no place in the limiter.
import type { AttemptEnd, EventOf, PermitCommand } from "../../agents/executor.ts";
import { modelName } from "../../agents/models.ts";
import { NO_USAGE, totalTokens, type Usage } from "../../agents/usage.ts";
import type { Failure } from "../../common/errors.ts";
import type { Admission, Meter } from "../budget/meter.ts";
import { cacheSavingOf } from "../budget/pricing.ts";
import type { SpendingCheck } from "../budget/spending-check.ts";
import type { Provider, ProviderWaiter } from "../wait/providers.ts";
import { RETURNING } from "../wait/scheduler.ts";
import type { SharedStart } from "../wait/shared-starts.ts";
import type { AgentCall, LifeServices, LiveCall } from "./live-call.ts";
import type { Beginning } from "./progress.ts";
import { accountFailure, type NextStep, Retries } from "./retry.ts";

export interface PermitServices extends LifeServices {
  provider: Provider;
  meter: Meter;
  spending: SpendingCheck;
  sharedStart: SharedStart;
}

export class Permits {
  /** "waiting" is for a permit, and is no stall however long it takes. "shut" is while no attempt may ask. */
  state: "idle" | "waiting" | "sent" | "interrupted" | "shut" = "shut";
  /** In the latest attempt. */
  hasSent = false;
  /** The provider will never take the latest request. */
  wasTurnedDown = false;
  readonly #live: LiveCall;
  readonly #call: AgentCall;
  readonly #services: PermitServices;
  readonly #retries: Retries;
  readonly #waiter: ProviderWaiter = {
    onOutage: (isOut) => {
      this.#endOutageWait?.();
      this.#endOutageWait = isOut && this.state !== "shut" ? this.#live.beginWait("provider") : undefined;
    },
    // One that has not started is cancelled with the rest of the run.
    onGiveUp: (failure) => this.state !== "shut" && this.#live.stop(failure),
  };
  #endOutageWait: (() => void) | undefined;
  #asked: EventOf<"request"> | undefined;
  #isProbe = false;
  /** The turn has had a request, and no reply that it could keep. */
  #owesReply = false;
  #backoff: Promise<void> | undefined;

  constructor(live: LiveCall, call: AgentCall, services: PermitServices) {
    this.#live = live;
    this.#call = call;
    this.#services = services;
    this.#retries = new Retries(services.provider.limiter, call.frame.retry, services.clock);
  }

  /** The attempt has been paid for in part, and nothing stands in its way. */
  get isGettingOn(): boolean {
    return this.hasSent && !this.#retries.isFailing && !this.#services.provider.holdsUp(this.#waiter);
  }

  /** The call cannot go on without the provider, so an outage holds it up. */
  expectProvider(isExpected = true): void {
    this.#services.provider.setWaiting(this.#waiter, isExpected);
  }

  /** Stops a call that askAboveUsd forbids. Gives a promise if it has left its slot to wait for a person. */
  checkSpending(before: "attempt" | "request"): Promise<void> | undefined {
    const verdict = this.#services.spending.check(before);
    if (!verdict) return undefined;
    if ("kind" in verdict) return void this.#live.stop(verdict);
    this.#live.slots.park();
    return this.#live.wait("person", verdict);
  }

  /** For a new attempt, or says why there can be none. */
  open(beginning: Beginning): Failure | undefined {
    const failure = this.#services.meter.open(beginning);
    if (!failure) [this.state, this.hasSent, this.wasTurnedDown] = ["idle", false, false];
    return failure;
  }

  /** Leaves every line that it stands in. */
  withdraw(): void {
    const { sharedStart, meter } = this.#services;
    this.#asked = undefined;
    this.expectProvider(false);
    this.#retries.withdraw();
    sharedStart.release();
    meter.withdraw();
  }

  /** Only a reply that is on its way still counts. */
  shut(): void {
    this.state = "shut";
    this.withdraw();
  }

  close({ answer, failure }: AttemptEnd): void {
    const { meter, recorder } = this.#services;
    this.shut();
    // An attempt that ended by itself has reported every request that it sent. A lost one may not have.
    if (failure?.kind !== "host_lost" && failure?.kind !== "cluster") meter.refund();
    const estimate = meter.close({ hasAnswer: answer !== undefined });
    if (estimate)
      recorder.record({ type: "call_usage", callId: this.#call.callId, usage: NO_USAGE, estimate, wasDiscarded: true });
  }

  /** Lost attempts count with a request's tries, so that the two never multiply. False if none is left. */
  countLoss(): boolean {
    return this.#retries.countLoss();
  }

  /**
   * Any wait can undo what an earlier one found, so it starts over until all hold at once. `send` is called in the moment
   * of passing the limiter, before any other request is looked at.
   */
  async obtain(request: EventOf<"request">, saved: unknown, send: (permit: PermitCommand) => void): Promise<void> {
    const { sharedStart, provider, meter } = this.#services;
    const [live, retries] = [this.#live, this.#retries];
    if (this.state !== "idle") return;
    [this.state, this.#asked] = ["waiting", request];
    const isWanted = () => this.#asked === request;
    await saved;
    await this.#backoff;
    if (live.stopsAfterTurn) live.stop(live.stopsAfterTurn);
    while (isWanted()) {
      // It keeps its slot, or a new call would take it only to wait for the same reply.
      while (sharedStart.wait && isWanted()) await live.wait("cache", sharedStart.wait);
      if (!provider.limiter.isFree && isWanted()) await this.#waitForLimiter();
      if (isWanted()) await live.wait("slot", live.slots.take(RETURNING));
      const asking = isWanted() && this.checkSpending("request");
      if (asking) await asking;
      if (asking || !isWanted()) continue;
      const isProbe = retries.needsProbe;
      const verdict = await this.#askBudget(isProbe ? undefined : request, isWanted);
      if (!verdict || !isWanted()) return;
      if ("kind" in verdict) return live.stop(verdict);
      if (sharedStart.wait || !retries.pass(isProbe)) {
        meter.refund();
        continue;
      }
      // An outage's scout is still waiting for the provider.
      this.expectProvider(provider.limiter.outage !== undefined);
      if (isWanted()) send(this.#send(verdict, isProbe));
    }
  }

  noteReplying(): void {
    if (this.state !== "sent" || this.#isProbe) return;
    this.#retries.noteReplying();
    this.#services.sharedStart.noteStored();
  }

  /** Gives what it has cost. */
  noteReply(reported: EventOf<"reply">): Usage {
    const { meter, sharedStart, recorder } = this.#services;
    const { callId, spec } = this.#call;
    const reply = this.#live.worker === undefined ? reported : meter.priced(reported);
    const { fault, usage, wasCut } = reply;
    if (fault || this.#isProbe) sharedStart.release();
    else sharedStart.noteStored();
    const cacheSavedUsd = cacheSavingOf(spec.model, usage) || undefined;
    const wasDiscarded = fault !== undefined || wasCut || this.#isProbe || undefined;
    this.#owesReply = wasDiscarded === true;
    const estimate = meter.estimateOf(reply);
    if (totalTokens(usage) > 0 || usage.costUsd > 0 || estimate)
      recorder.record({ type: "call_usage", callId, usage, estimate, cacheSavedUsd, wasDiscarded });
    if (fault?.omitted)
      recorder.warn(
        `${modelName(spec.model)} refused a conversation, so it was sent again without its ${fault.omitted}.`,
      );
    if (!this.#isProbe) this.wasTurnedDown = fault?.cause === "permanent" && !fault.omitted;
    // Before the meter frees the reservation: a refusal must stop the requests that wait for it.
    if (this.state === "sent" || this.state === "interrupted") {
      this.state = "idle";
      this.#follow(this.#retries.afterReply(fault));
      this.expectProvider(this.#retries.hasRequest);
    }
    const overrun = meter.settle(reply);
    if (overrun) this.#live.stop(overrun);
    return usage;
  }

  #waitForLimiter(): Promise<void> {
    // In line before its slot is free, or a new call would take both.
    const turn = this.#services.provider.limiter.turn(this.#retries.request);
    this.#live.slots.vacate();
    this.expectProvider();
    return this.#live.wait("provider", turn);
  }

  /** A probe has no `request`. The wait can last as long as an older call, which may need this one's slot to finish. */
  async #askBudget(request: EventOf<"request"> | undefined, isWanted: () => boolean) {
    const { meter } = this.#services;
    const live = this.#live;
    const asked = new Promise<Admission | Failure>((answer) =>
      request ? meter.admit(request, answer, this.#retries.thrift) : meter.admitProbe(answer),
    );
    if (!meter.isWaiting) return asked;
    live.slots.park();
    const verdict = await live.wait("budget", asked);
    if (verdict && !("kind" in verdict) && isWanted()) await live.wait("slot", live.slots.take(RETURNING));
    return verdict;
  }

  #send({ cap, maxThinking }: Admission, isProbe: boolean): PermitCommand {
    const { sharedStart, meter, recorder } = this.#services;
    [this.state, this.hasSent, this.#isProbe, this.#asked] = ["sent", true, isProbe, undefined];
    recorder.commit({
      type: "request_sent",
      callId: this.#call.callId,
      estimate: meter.noteSent(),
      isRepeat: this.#owesReply || undefined,
    });
    this.#owesReply = true;
    if (!isProbe) sharedStart.noteSent();
    // A request that hangs must be sent again well within the run's time. One that hangs again may really need longer.
    const maxSilenceMs = (this.#call.frame.timeoutMs / 4) * 2 ** this.#retries.stalls;
    return { type: "permit", maxOutput: cap, maxThinking, isProbe: isProbe || undefined, maxSilenceMs };
  }

  #follow(step: NextStep): void {
    const { recorder, ending, halt } = this.#services;
    const { callId, spec } = this.#call;
    if (step.type === "halt") {
      const failure = accountFailure(modelName(spec.model), step.fault, this.#live.worker);
      this.#live.stop(failure);
      halt(failure);
    } else if (step.type === "give_up") this.#live.stop(step.failure);
    // A request that only has to queue again may still finish a call that the run's end has spared.
    else if (step.type === "retry" && ending.aborted && step.delayMs > 0) this.#live.stop(step.failure);
    else if (step.type === "retry") {
      recorder.record({ type: "call_retrying", callId, message: step.failure.message, delayMs: step.delayMs });
      if (step.backoffMs > 0) this.#backoff = this.#live.backOff(step.backoffMs);
    }
  }
}
