// The life of an agent's request:
//
//   back off ▶ a sibling's cache ▶ the provider's limiter ▶ a slot ▶ askAboveUsd or the budget ▶ send ▶ charge
//
// While it waits for the limiter it holds neither a slot nor budget, and while it waits for those, no place in the limiter.
// One that goes in a batch needs only the budget. Its agent then leaves its session, and asks again in another for the reply.
import { TIER_PRICE, type Tier } from "../../agents/discounts.ts";
import type { AttemptCommand, AttemptEnd, EventOf, PermitCommand } from "../../agents/executor.ts";
import { modelName } from "../../agents/models.ts";
import { NO_USAGE, totalTokens, type Usage } from "../../agents/usage.ts";
import { type Failure, failureOf } from "../../common/errors.ts";
import type { WaitReason } from "../../store/events.ts";
import type { Admission, Meter } from "../budget/meter.ts";
import { cacheSavingOf } from "../budget/pricing.ts";
import type { SpendingCheck } from "../budget/spending-check.ts";
import type { BatchedCall } from "../economy/batched-call.ts";
import type { FlexCall } from "../economy/flex-call.ts";
import type { Fate } from "../economy/pool.ts";
import type { Provider, ProviderWaiter } from "../wait/providers.ts";
import { RETURNING } from "../wait/scheduler.ts";
import type { SharedStart } from "../wait/shared-starts.ts";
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
  /** In the latest attempt. */
  hasSent = false;
  /** The provider will never take the latest request. */
  wasTurnedDown = false;
  /** Set once the agent is told to leave its session, with what it then waits for. */
  absence: { reason: WaitReason; wait(): Promise<void> } | undefined;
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
  #asked: Request | undefined;
  #sent: Sent | undefined;
  #tell: (command: AttemptCommand) => void = () => {};
  /** What a budget has allowed for a batch while the agent was away. */
  #held: Admission | undefined;
  #hasLeft = false;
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
    this.#held = undefined;
    this.#services.flex?.endWait();
    this.withdraw();
  }

  close({ answer, failure }: AttemptEnd): void {
    const { meter, recorder, batch } = this.#services;
    const isOwed = batch?.isOwed;
    this.shut();
    this.absence = undefined;
    batch?.close({
      isFinished: Boolean(answer) || !INTERRUPTIONS.includes((this.#live.stopped ?? failure)?.kind ?? "cancelled"),
    });
    // An attempt that ended by itself has reported every request that it sent. A lost one may not have.
    if (!isOwed && failure?.kind !== "host_lost" && failure?.kind !== "cluster") meter.refund();
    const estimate = meter.close({ hasAnswer: answer !== undefined });
    // The batch's end will tell the true cost.
    if (estimate && !isOwed)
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
    if (batch && isWanted() && this.#takeUpBatch(batch, request)) return;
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
      if (!isLive) return this.#askForBatch(request, admission);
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
    const { meter, sharedStart, recorder, batch, flex } = this.#services;
    const { callId, spec } = this.#call;
    const { request, tier, isProbe, isAnswered: wasBatched } = this.#sent ?? {};
    const reply = this.#live.worker === undefined ? reported : meter.priced(reported);
    const { fault, usage, wasCut } = reply;
    // The agent was stopped before it had read the batch's reply, which stays stored.
    if (wasBatched && fault?.cause === "stalled") return NO_USAGE;
    if (wasBatched) batch?.noteTaken(usage);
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
    const { batch, meter } = this.#services;
    if (this.state !== "sent" || this.#sent?.tier !== "batch" || !batch) return;
    const { request, admission } = this.#sent;
    try {
      const send = batch.store(request, written, admission.cap, () => meter.noteSent());
      this.#leave("batch", this.#awaitBatch.bind(this, batch, send));
    } catch (error) {
      this.#services.halt(failureOf(error));
      this.#live.stop(failureOf(error));
    }
  }

  /** Once the agent's session has ended. Settles when it has a slot for the next, or is stopped. */
  async comeBack(): Promise<void> {
    const [live, absence] = [this.#live, this.absence];
    if (!absence || live.stopped) return;
    live.slots.vacate();
    await live.wait(absence.reason, absence.wait());
    // Ahead of new calls, which may be waiting for the budget that it has reserved.
    if (!live.stopped) await live.wait("slot", live.slots.take(RETURNING));
    if (!live.stopped) [this.state, this.absence] = ["idle", undefined];
  }

  #leave(reason: WaitReason, wait: () => Promise<void>): void {
    [this.state, this.#asked, this.#hasLeft] = ["waiting", undefined, true];
    this.absence = { reason, wait };
    this.#tell({ type: "cancel" });
  }

  /** A request that batches keep failing has its last try live. */
  async #awaitBatch(batch: BatchedCall, send: () => Promise<Fate>): Promise<void> {
    const { meter, recorder } = this.#services;
    let fate = await send();
    while (fate.type === "failed" && !this.#live.stopped) {
      const { message } = fate;
      if (!this.#retries.countLoss()) return this.#live.stop({ kind: "provider", message });
      recorder.record({ type: "call_retrying", callId: this.#call.callId, message, delayMs: 0 });
      fate = this.#retries.hasOneTryLeft ? { type: "live" } : await send();
    }
    if (fate.type === "stopped") this.#live.stop(fate.failure);
    if (fate.type !== "live") return;
    meter.refund();
    batch.goLive();
  }

  /** Gives the agent the reply that a batch has for it, or uses what the budget has allowed meanwhile. False if neither is there. */
  #takeUpBatch(batch: BatchedCall, request: Request): boolean {
    const { meter } = this.#services;
    const [reply, held] = [batch.replyTo(request), this.#held];
    this.#held = undefined;
    if (held && !reply && batch.wants(request)) {
      this.#askForBatch(request, held);
      return true;
    }
    if (!reply?.isOwn) meter.refund();
    if (!reply) return false;
    if (!reply.isOwn) meter.admitPaid(request);
    // Which cap an earlier launch gave the request matters only if it has cut the reply.
    const cut = reply.message.stop_reason === "max_tokens" ? reply.message.usage?.output_tokens : undefined;
    const admission = (reply.isOwn && this.#sent?.admission) || { cap: cut || null };
    this.#services.recorder.record({
      type: "request_sent",
      callId: this.#call.callId,
      isRepeat: this.#owesReply || undefined,
    });
    this.#permit({ request, admission, isAnswered: true }, { batchReply: reply.message });
    return true;
  }

  #askForBatch(request: Request, admission: Admission): void {
    this.expectProvider(false);
    this.#permit({ request, admission, tier: "batch" });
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
    // Thousands come back from a batch at once, and could not all keep a session until the next has ended.
    if (this.#hasLeft && tier === "batch")
      return this.#leave("budget", async () => {
        const verdict = await asked;
        if ("kind" in verdict) live.stop(verdict);
        else this.#held = verdict;
      });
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
