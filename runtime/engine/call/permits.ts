// The life of an agent's request:
//
//   back off ▶ a sibling's cache ▶ the provider's limiter ▶ a slot ▶ askAboveUsd or the budget ▶ send ▶ charge
//
// While it waits for the limiter it holds neither a slot nor budget, and while it waits for those, no place in the limiter.
// One that goes in a batch needs only the budget. The rest of its life is in absences.ts.
import { TIER_PRICE, type Tier } from "../../agents/discounts.ts";
import type { AttemptCommand, AttemptEnd, EventOf, PermitCommand, RequestFault } from "../../agents/executor.ts";
import { modelName } from "../../agents/models.ts";
import { NO_USAGE, totalTokens, type Usage } from "../../agents/usage.ts";
import type { Failure } from "../../common/errors.ts";
import type { Admission, Meter } from "../budget/meter.ts";
import { cacheSavingOf } from "../budget/pricing.ts";
import type { SpendingCheck } from "../budget/spending-check.ts";
import type { BatchedCall } from "../economy/batched-call.ts";
import type { FlexCall } from "../economy/flex-call.ts";
import type { Provider, ProviderWaiter } from "../wait/providers.ts";
import { RETURNING } from "../wait/scheduler.ts";
import type { SharedStart } from "../wait/shared-starts.ts";
import { Absences } from "./absences.ts";
import { INTERRUPTIONS } from "./history.ts";
import type { AgentCall, LifeServices, LiveCall } from "./live-call.ts";
import type { Beginning } from "./progress.ts";
import { accountFailure, type NextStep, Retries } from "./retry.ts";

export interface PermitServices extends LifeServices {
  provider: Provider;
  meter: Meter;
  spending: SpendingCheck;
  sharedStart: SharedStart;
  /** Under --economy, the one that suits its model. */
  flex?: FlexCall | undefined;
  batch?: BatchedCall | undefined;
}

type Request = EventOf<"request">;

/** A request that has had its permit. */
interface Sent {
  request: Request;
  admission: Admission;
  tier?: Tier | undefined;
  isProbe?: boolean;
  /** A batch has answered it. */
  isAnswered?: boolean;
}

export class Permits {
  /** "waiting" is for a permit, and is no stall however long it takes. "shut" is while no attempt may ask. */
  state: "idle" | "waiting" | "sent" | "interrupted" | "shut" = "shut";
  /** In the latest session. */
  hasSent = false;
  /** The provider will never take the latest request. */
  wasTurnedDown = false;
  readonly #live: LiveCall;
  readonly #call: AgentCall;
  readonly #services: PermitServices;
  readonly #retries: Retries;
  readonly #absences: Absences | undefined;
  readonly #waiter: ProviderWaiter = {
    onOutage: (isOut) => {
      this.#endOutageWait?.();
      this.#endOutageWait = isOut && this.state !== "shut" ? this.#live.beginWait("provider") : undefined;
    },
    // One that has not started is cancelled with the rest of the run.
    onGiveUp: (failure) => this.state !== "shut" && this.#live.stop(failure),
  };
  #endOutageWait: (() => void) | undefined;
  #asked: Request | undefined;
  #sent: Sent | undefined;
  #tell: (command: AttemptCommand) => void = () => {};
  /** The turn has had a request, and no reply that it could keep. */
  #owesReply = false;
  #backoff: Promise<void> | undefined;

  constructor(live: LiveCall, call: AgentCall, services: PermitServices) {
    this.#live = live;
    this.#call = call;
    this.#services = services;
    this.#retries = new Retries(services.provider.limiter, call.frame.retry, services.clock);
    const { batch } = services;
    const endSession = () => {
      [this.state, this.#asked] = ["waiting", undefined];
      this.#tell({ type: "cancel" });
      // It holds the attempt, and so the whole conversation.
      this.#tell = () => {};
    };
    const own = { live, callId: call.callId, retries: this.#retries, endSession };
    this.#absences = batch && new Absences({ ...services, ...own, batch });
  }

  /** The agent has been told to leave its session, and is to go on in another. */
  get isAway(): boolean {
    return this.#absences?.isAway === true;
  }

  /** The attempt has been paid for in part, and nothing stands in its way. */
  get isGettingOn(): boolean {
    return this.hasSent && !this.isAway && !this.#retries.isFailing && !this.#services.provider.holdsUp(this.#waiter);
  }

  /** The call cannot go on without the provider, so an outage holds it up. */
  expectProvider(isExpected = true): void {
    this.#services.provider.setWaiting(this.#waiter, isExpected);
  }

  /** Stops a call that askAboveUsd forbids. Gives a promise if it has left its slot to wait for a person or a batch. */
  checkSpending(before: "attempt" | "request"): Promise<unknown> | undefined {
    const { spending } = this.#services;
    const verdict = spending.check(before);
    if (verdict && "kind" in verdict) return void this.#live.stop(verdict);
    const until = verdict ?? (before === "request" ? spending.nextBatchEnd : undefined);
    if (!until) return undefined;
    this.#live.slots.park();
    return this.#live.wait(verdict ? "person" : "budget", until);
  }

  /** For a new attempt, or says why there can be none. */
  open(beginning: Beginning): Failure | undefined {
    const failure = this.#services.meter.open(beginning);
    if (this.#services.batch) this.#services.batch.replies = beginning.replies;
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
    this.#services.flex?.endWait();
    this.withdraw();
  }

  close({ answer, failure }: AttemptEnd): void {
    const { meter, recorder, batch } = this.#services;
    this.shut();
    batch?.close({
      isFinished: Boolean(answer) || !INTERRUPTIONS.includes((this.#live.stopped ?? failure)?.kind ?? "cancelled"),
    });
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
   * Any wait can undo what an earlier one found, so it starts over until all hold at once. The agent is told in the moment
   * of passing the limiter, before any other request is looked at.
   */
  async obtain(request: Request, saved: unknown, tell: (command: AttemptCommand) => void): Promise<void> {
    const { sharedStart, provider, meter, batch, flex } = this.#services;
    const [live, retries] = [this.#live, this.#retries];
    if (this.state !== "idle") return;
    [this.state, this.#asked, this.#tell] = ["waiting", request, tell];
    const isWanted = () => this.#asked === request;
    await saved;
    await this.#backoff;
    const ready = isWanted() && this.#absences?.takeUp(request);
    if (ready) return this.#permitForBatch(request, ready);
    if (live.stopsAfterTurn) live.stop(live.stopsAfterTurn);
    while (isWanted()) {
      const isLive = !batch?.wants(request);
      // It keeps its slot, or a new call would take it only to wait for the same reply.
      while (isLive && sharedStart.wait && isWanted()) await live.wait("cache", sharedStart.wait);
      if (isLive && !provider.limiter.isFree && isWanted()) await this.#waitForLimiter();
      if (isWanted()) await live.wait("slot", live.slots.take(RETURNING));
      const asking = isWanted() && isLive && this.checkSpending("request");
      if (asking) await asking;
      if (asking || !isWanted()) continue;
      const isProbe = isLive && retries.needsProbe;
      const tier = !isLive ? "batch" : flex?.isWanted && !isProbe ? "flex" : undefined;
      const admission = await this.#askBudget(isProbe ? undefined : request, tier, isWanted);
      if (!admission || !isWanted()) return;
      if ("kind" in admission) return live.stop(admission);
      if (!isLive) return this.#permitForBatch(request, { admission });
      if ((tier && !flex?.isWanted) || sharedStart.wait || !retries.pass(isProbe)) {
        meter.refund();
        continue;
      }
      // An outage's scout is still waiting for the provider.
      this.expectProvider(provider.limiter.outage !== undefined);
      if (isWanted()) this.#send({ request, admission, tier, isProbe });
    }
  }

  noteReplying(): void {
    if (this.state !== "sent" || this.#sent?.isProbe || this.#sent?.isAnswered) return;
    this.#services.flex?.endWait();
    this.#retries.noteReplying();
    this.#services.sharedStart.noteStored();
  }

  /** Gives what it has cost. */
  noteReply(reported: EventOf<"reply">): Usage {
    const { meter, sharedStart, recorder, batch, flex, ending } = this.#services;
    const { callId, spec } = this.#call;
    const { request, tier, isProbe, isAnswered: wasBatched } = this.#sent ?? {};
    const reply = this.#live.worker === undefined ? reported : meter.priced(reported);
    const { fault, usage, wasCut } = reply;
    if (wasBatched && fault && (fault.cause === "stalled" || totalTokens(usage) === 0)) return this.#leaveUnread(fault);
    if (wasBatched) batch?.noteTaken(usage);
    // Only a live request passes the limiter, which tells whose trouble it is and when to try again.
    if (fault && (wasBatched || tier === "batch")) batch?.goLive();
    if (fault || isProbe || wasBatched) sharedStart.release();
    else sharedStart.noteStored();
    const cacheSavedUsd = cacheSavingOf(spec.model, usage) * (reply.isDiscounted ? TIER_PRICE : 1) || undefined;
    const wasDiscarded = fault !== undefined || wasCut || isProbe || undefined;
    const savedInBatches =
      request && batch?.noteReply(request, usage, { wasBatched: wasBatched === true, isKept: !wasDiscarded });
    const economySavedUsd = savedInBatches ?? (reply.isDiscounted ? usage.costUsd / TIER_PRICE - usage.costUsd : 0);
    this.#owesReply = wasDiscarded === true;
    const estimate = meter.estimateOf(reply);
    const savings = { cacheSavedUsd, economySavedUsd: economySavedUsd || undefined };
    if (totalTokens(usage) > 0 || usage.costUsd > 0 || estimate)
      recorder.record({ type: "call_usage", callId, usage, estimate, ...savings, wasDiscarded, wasBatched });
    if (fault?.omitted)
      recorder.warn(
        `${modelName(spec.model)} refused a conversation, so it was sent again without its ${fault.omitted}.`,
      );
    if (!isProbe) this.wasTurnedDown = fault?.cause === "permanent" && !fault.omitted && !fault.noFlex;
    // The run's end has spared it for a turn, and not for hours without capacity.
    if (fault?.noFlex === "now" && ending.aborted) this.#live.stop(ending.reason);
    // Before the meter frees the reservation: a refusal must stop the requests that wait for it.
    if (this.state === "sent" || this.state === "interrupted") {
      this.state = "idle";
      const excused = tier === "flex" ? flex?.afterReply(reply) : undefined;
      if (excused) this.#retries.excuse();
      else this.#follow(this.#retries.afterReply(fault));
      this.#backoff = excused ?? this.#backoff;
      this.expectProvider(!excused && this.#retries.hasRequest);
    }
    const overrun = meter.settle(reply);
    if (overrun) this.#live.stop(overrun);
    return usage;
  }

  /** The agent has written the request that it was given a permit for a batch for. */
  noteBatched(written: EventOf<"batched">): void {
    const sent = this.#sent;
    if (this.state === "sent" && sent?.tier === "batch")
      this.#absences?.leaveForBatch(sent.request, written, sent.admission);
  }

  /** Once the agent's session has ended. Settles when it has a slot for the next, or is stopped. */
  async comeBack(): Promise<void> {
    await this.#absences?.comeBack();
    if (!this.#live.stopped) [this.state, this.hasSent] = ["idle", false];
  }

  /** The agent was stopped, or has failed, before it could read a batch's reply. That stays stored for a resume. */
  #leaveUnread({ cause, message }: RequestFault): Usage {
    this.#live.stop({ kind: cause === "auth" ? "auth" : "provider", message });
    return NO_USAGE;
  }

  /** To write the request, or with a `batchReply` to read that. */
  #permitForBatch(request: Request, { admission, batchReply }: { admission: Admission; batchReply?: unknown }): void {
    const { callId } = this.#call;
    this.expectProvider(false);
    if (batchReply)
      this.#services.recorder.record({ type: "request_sent", callId, isRepeat: this.#owesReply || undefined });
    this.#permit({ request, admission, ...(batchReply ? { isAnswered: true } : { tier: "batch" }) }, { batchReply });
  }

  #waitForLimiter(): Promise<void> {
    // In line before its slot is free, or a new call would take both.
    const turn = this.#services.provider.limiter.turn(this.#retries.request);
    this.#live.slots.vacate();
    this.expectProvider();
    return this.#live.wait("provider", turn);
  }

  /** A probe has no `request`. The wait can last as long as an older call, which may need this one's slot to finish. */
  async #askBudget(request: Request | undefined, tier: Tier | undefined, isWanted: () => boolean) {
    const { meter, flex } = this.#services;
    const live = this.#live;
    const share = tier === "batch" ? TIER_PRICE : tier && flex?.reservedShare;
    const terms = { thrift: this.#retries.thrift, share, isBatched: tier === "batch" };
    const asked = new Promise<Admission | Failure>((answer) =>
      request ? meter.admit(request, answer, terms) : meter.admitProbe(answer),
    );
    if (!meter.isWaiting) return asked;
    if (tier === "batch" && this.#absences?.hasLeftBefore) return void this.#absences.leaveForBudget(asked);
    live.slots.park();
    const verdict = await live.wait("budget", asked);
    if (verdict && !("kind" in verdict) && isWanted()) await live.wait("slot", live.slots.take(RETURNING));
    return verdict;
  }

  #send(sent: Sent): void {
    const { sharedStart, meter, recorder, flex } = this.#services;
    recorder.commit({
      type: "request_sent",
      callId: this.#call.callId,
      estimate: meter.noteSent(),
      isRepeat: this.#owesReply || undefined,
    });
    this.#owesReply = true;
    if (!sent.isProbe) sharedStart.noteSent();
    if (sent.tier === "flex") flex?.noteSent(() => this.#tell({ type: "interrupt" }));
    // A request that hangs must be sent again well within the run's time. One that hangs again may really need longer.
    this.#permit(sent, { maxSilenceMs: (this.#call.frame.timeoutMs / 4) * 2 ** this.#retries.stalls });
  }

  #permit(sent: Sent, more?: Pick<PermitCommand, "maxSilenceMs" | "batchReply">): void {
    const { admission, tier, isProbe } = sent;
    if (this.state !== "shut") this.state = "sent";
    [this.hasSent, this.#sent, this.#asked] = [true, sent, undefined];
    const { cap: maxOutput, maxThinking } = admission;
    this.#tell({ type: "permit", maxOutput, maxThinking, isProbe: isProbe || undefined, tier, ...more });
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
