// The life of a call that no earlier run can answer, from top to bottom:
//
//   wait for its source, if it is a fork ▶ wait for a slot ▶ attempt ▶ (another, if the host was lost) ▶ answer or failure
//       each request: back off ▶ wait for a permit (permits.ts) ▶ reply ▶ stored turn
import { isReadOnly } from "../../../policy/tools.ts";
import type {
  AgentExecutor,
  Attempt,
  AttemptEnd,
  AttemptEvent,
  EventOf,
  PermitCommand,
  RequestFault,
} from "../../agents/executor.ts";
import { modelName } from "../../agents/models.ts";
import { totalTokens } from "../../agents/usage.ts";
import { type Failure, failureOf } from "../../common/errors.ts";
import { duration } from "../../common/text.ts";
import type { PastCall } from "../../store/events.ts";
import type { Allowance } from "../budget/allowance.ts";
import type { Meter } from "../budget/meter.ts";
import { cacheSavingOf } from "../budget/pricing.ts";
import type { Recorder } from "../recorder.ts";
import { RunClock } from "../traffic/clock.ts";
import type { Provider, Providers, ProviderWaiter } from "../traffic/providers.ts";
import type { SharedStart } from "../traffic/shared-starts.ts";
import { Slots } from "../traffic/slots.ts";
import type { Frame } from "../workflow/frame.ts";
import { attemptSpecOf, type Project } from "./attempt-spec.ts";
import type { CallSpec } from "./call-spec.ts";
import type { Fork, SourceEnd } from "./forks.ts";
import { Permits } from "./permits.ts";
import type { Beginning, Progress } from "./progress.ts";
import { accountFailure, type NextStep, Retries } from "./retry.ts";
import type { Transcript } from "./transcript.ts";
import { Watchdog } from "./watchdog.ts";

export interface Call {
  callId: string;
  prompt: string;
  spec: CallSpec;
  frame: Frame;
  allowances: Allowance[];
  priority: number;
  phase: string | undefined;
  /** The code that it sees, in a run with a workspace. */
  tree: string | undefined;
  /** The finished conversation in which its prompt is the next message, once that is known. */
  source?: Fork | undefined;
  /** Its own conversation, from an earlier run. */
  unfinished?: PastCall["unfinished"];
}

export interface CallEnd extends AttemptEnd {
  conversation?: string | undefined;
  isDeadEnd?: boolean | undefined;
  /** A question that the run ends without an answer to. */
  isUnanswered?: boolean;
}

/** An agent that gets on, but loses its host at every turn, is probably the cause. */
const MAX_ATTEMPTS_IN_ALL = 20;

export interface CallServices {
  executor: AgentExecutor;
  project: Project;
  stallMinutes: number;
  providers: Providers;
  meter: Meter;
  sharedStart: SharedStart;
  recorder: Recorder;
  progress: Progress;
  storesTurns: boolean;
  /** Aborts when the run begins to end. */
  ending: AbortSignal;
  /** Ends the run as failed once the agents that are at work have finished. */
  halt(failure: Failure): void;
}

interface OpenAttempt {
  agent: Attempt;
  /** "waiting" is for a permit, and is no stall however long it takes. "interrupted" follows a silent "requesting". */
  state: "working" | "waiting" | "requesting" | "interrupted" | "cancelled" | "ended";
  /** A request has been sent, so ending the attempt would waste money. */
  hasSpent: boolean;
  beginning: Beginning;
  transcript: Transcript;
  finish(end: AttemptEnd): void;
  /** On a cluster, the one that has taken it. */
  worker?: string | undefined;
  /** Its latest request was a stand-in. */
  isProbing?: boolean;
  backoff?: Promise<void>;
  stall?: Failure;
}

export class LiveCall {
  readonly #call: Call;
  readonly #services: CallServices;
  readonly #provider: Provider;
  readonly #slots: Slots;
  readonly #retries: Retries;
  readonly #permits: Permits;
  readonly #watchdog: Watchdog;
  /** For timeoutMs. */
  readonly #clock = new RunClock();
  readonly #steering: string[] = [];
  readonly #waiter: ProviderWaiter = {
    onOutage: (isOut) => this.#clock.hold("outage", isOut),
    // One that has not started is cancelled with the rest of the run.
    onGiveUp: (failure) => this.#attempt && this.stop(failure),
  };
  #attempt: OpenAttempt | undefined;
  #stopped: Failure | undefined;
  #stopsAtNextRequest: Failure | undefined;
  #onStop = () => {};
  /** The provider has turned down the stored conversation itself. */
  #isDeadEnd = false;

  constructor(call: Call, services: CallServices) {
    this.#call = call;
    this.#services = services;
    this.#provider = services.providers.of(modelName(call.spec.model));
    this.#slots = new Slots(call.frame.lanes, { sharesBudget: call.allowances.some(({ account }) => account) });
    this.#retries = new Retries(this.#provider.gate, call.frame.retry);
    this.#permits = new Permits({
      sharedStart: services.sharedStart,
      provider: this.#provider,
      waiter: this.#waiter,
      retries: this.#retries,
      slots: this.#slots,
      meter: services.meter,
      noteActivity: (text) => this.#noteActivity(text),
    });
    this.#watchdog = new Watchdog(services.stallMinutes, () => this.#onSilence());
  }

  /** It has been paid for in part, and is getting on. */
  get isAtWork(): boolean {
    return this.#attempt?.hasSpent === true && !this.#retries.isFailing && !this.#provider.holdsUp(this.#waiter);
  }

  /** Gives an answer or a failure. The slot is kept until `leave`, so that the call that follows can compete for it. */
  async run(): Promise<CallEnd> {
    const { allowances, priority, spec } = this.#call;
    const { timeoutMs } = spec.limits;
    const stop = (failure: Failure) => this.stop(failure);
    for (const allowance of allowances) {
      allowance.openCalls.add(stop);
      if (allowance.expiry) stop(allowance.expiry);
    }
    const source = this.#call.source && (await this.#waitForSource(this.#call.source.end));
    if (!this.#stopped) this.#provider.setWaiting(this.#waiter, true);
    if (!this.#stopped) await this.#slots.take(priority, this.#provider.gate);
    this.#provider.setWaiting(this.#waiter, false);
    if (!this.#stopped) for (const allowance of allowances) allowance.startClock();
    const timeOut = () =>
      stop({ kind: "timeout", message: `The agent took over ${duration(timeoutMs ?? 0)} (timeoutMs).` });
    const cancelTimer = timeoutMs === undefined ? undefined : this.#clock.after(timeoutMs, timeOut);

    const end = await this.#attemptUntilSettled(source);
    cancelTimer?.();
    for (const allowance of allowances) allowance.openCalls.delete(stop);
    // An answer that crossed with the order to stop is paid for, so it is kept.
    if (end.answer && this.#stopped?.kind !== "skipped")
      return { ...end, conversation: this.#services.progress.conversation };
    const failure = this.#stopped ?? end.failure ?? { kind: "internal", message: "The agent ended without a result." };
    if (failure.kind === "auth" || failure.kind === "quota" || failure.kind === "cluster") this.#services.halt(failure);
    return { ...end, answer: undefined, failure, isDeadEnd: this.#isDeadEnd || undefined };
  }

  leave(): void {
    this.#slots.release();
  }

  stop(failure: Failure): void {
    if (this.#stopped) return;
    this.#stopped = failure;
    this.#onStop();
    this.#cancelAttempt();
    this.#slots.release();
  }

  /** The reply that is on its way arrives, and its tools run. No other is asked for. */
  stopAfterTurn(failure: Failure): void {
    this.#stopsAtNextRequest = failure;
    if (!this.isAtWork || this.#attempt?.state === "waiting") this.stop(failure);
  }

  steer(text: string): void {
    this.#steering.push(text);
    this.#attempt?.agent.send({ type: "steer", text });
  }

  async #waitForSource(source: Promise<SourceEnd>): Promise<Exclude<SourceEnd, { failure: Failure }> | undefined> {
    if (this.#stopped) return undefined;
    this.#noteActivity(`waiting for "${this.#call.spec.from}"`);
    const end = await new Promise<SourceEnd | undefined>((resolve) => {
      this.#onStop = () => resolve(undefined);
      void source.then(resolve);
    });
    this.#noteActivity("");
    if (!end || !("failure" in end)) return end;
    this.stop(end.failure);
    return undefined;
  }

  async #attemptUntilSettled(source: Exclude<SourceEnd, { failure: Failure }> | undefined): Promise<AttemptEnd> {
    const { frame, spec, tree } = this.#call;
    const { progress } = this.#services;
    let end: AttemptEnd = {};
    let lostInARow = 0;
    for (let number = 1; !this.#stopped; number++) {
      const beginning = await progress.beginning(source?.conversation).catch(failureOf);
      if ("kind" in beginning) return { failure: beginning };
      // Starting over repeats the agent's tools, which is safe only if they change nothing.
      const hasEffects = spec.isWriter || !spec.tools.every(isReadOnly);
      if (this.#stopped || (hasEffects && this.#attempt?.hasSpent && beginning.hasLostTurns)) break;
      const { rejectedTries: earlier = 0 } = end;
      end = await this.#runAttempt(number, beginning, source?.files?.tree ?? tree);
      if (earlier > 0) end = { ...end, rejectedTries: earlier + (end.rejectedTries ?? 0) };
      if (end.failure?.kind !== "host_lost" && end.failure?.kind !== "stalled") break;
      lostInARow = beginning.replies > 0 && this.#attempt?.transcript.replies ? 1 : lostInARow + 1;
      if (lostInARow >= frame.retry.maxAttempts || number >= MAX_ATTEMPTS_IN_ALL || this.#stopped) break;
      await this.#follow(this.#retries.afterLostAttempt(end.failure));
    }
    return end;
  }

  async #runAttempt(number: number, beginning: Beginning, tree: string | undefined): Promise<AttemptEnd> {
    const { executor, project, meter, recorder, progress, storesTurns } = this.#services;
    const { callId, spec, frame } = this.#call;
    const shortage = meter.open(beginning);
    if (shortage) return { failure: shortage };
    recorder.record({ type: "attempt_started", callId, attempt: number, fromTurn: beginning.replies || undefined });
    const { promise: ended, resolve: finish } = Promise.withResolvers<AttemptEnd>();
    const attemptSpec = {
      ...attemptSpecOf({ ...this.#call, tree }, beginning, frame.ownLimitsOf(spec), project),
      storesTurns,
      cacheMarks: this.#services.sharedStart.chooseMarks(),
      isMetered: meter.isMetered,
      pulseMs: this.#watchdog.pulseMs,
      stallMs: this.#watchdog.stallMs,
    };
    const agent = executor.start(attemptSpec, (event) => this.#onEvent(attempt, event));
    const attempt: OpenAttempt = {
      agent,
      state: "working",
      hasSpent: false,
      beginning: { ...beginning, earlier: undefined },
      transcript: progress.openTranscript(number),
      finish,
    };
    this.#attempt = attempt;
    this.#watchdog.start();
    for (const text of this.#steering.slice(beginning.steers)) agent.send({ type: "steer", text });
    const end = await ended;
    meter.close({ hasAnswer: end.answer !== undefined });
    for (const warning of end.warnings ?? []) recorder.warn(warning);
    await attempt.transcript.close();
    const { steeringDelivered } = end;
    return steeringDelivered === undefined ? end : { ...end, steeringDelivered: steeringDelivered + beginning.steers };
  }

  #onEvent(attempt: OpenAttempt, event: AttemptEvent): void {
    if (attempt.state === "ended") return;
    this.#watchdog.noteLife();
    if (event.type === "queued") this.#onPlacement(attempt, undefined);
    else if (event.type === "taken") this.#onPlacement(attempt, event.worker);
    else if (event.type === "request") void this.#permit(attempt, event);
    else if (event.type === "reply") this.#onReply(attempt, event);
    else if (event.type === "transcript") attempt.transcript.add(event.message);
    else if (event.type === "files") attempt.transcript.addFiles({ tree: event.tree, ignored: event.ignored });
    else if (event.type === "save") void this.#save(attempt).then(() => attempt.agent.send({ type: "saved" }));
    else if (event.type === "ended") this.#onEnded(attempt, event);
    else if (event.isReplying && attempt.state === "requesting") this.#onReplying(attempt);
    else if (event.text) this.#noteActivity(event.text);
  }

  #onReplying({ isProbing }: OpenAttempt): void {
    this.#retries.noteReplying();
    if (!isProbing) this.#services.sharedStart.noteStored();
  }

  /** The journal too, as it leads to the transcript. */
  #save({ transcript }: OpenAttempt): Promise<unknown> {
    return Promise.all([transcript.save(), this.#services.recorder.save()]);
  }

  /** With no worker at all it is the executor that gives up, so the watchdog may sleep. */
  #onPlacement(attempt: OpenAttempt, worker: string | undefined): void {
    attempt.worker = worker;
    this.#slots.isOnWorker = worker !== undefined;
    this.#clock.hold("worker", worker === undefined);
    this.#noteActivity(worker === undefined ? "waiting for a worker" : `on ${worker}`);
    if (worker === undefined) this.#watchdog.stop();
    else this.#watchdog.start();
  }

  async #permit(attempt: OpenAttempt, request: EventOf<"request">): Promise<void> {
    if (attempt.state !== "working") return;
    if (this.#stopsAtNextRequest) return this.stop(this.#stopsAtNextRequest);
    attempt.state = "waiting";
    if (attempt.transcript.hasUnsavedReply) await this.#save(attempt);
    await attempt.backoff;
    if (attempt.state !== "waiting") return;
    this.#clock.hold("wait", true);
    await this.#permits.obtain(request, {
      isWaiting: () => attempt.state === "waiting",
      hasEnded: () => attempt.state === "ended",
      grant: (permit) => this.#send(attempt, permit),
      refuse: (failure) => this.stop(failure),
    });
  }

  #send(attempt: OpenAttempt, permit: PermitCommand): void {
    attempt.state = "requesting";
    attempt.hasSpent = true;
    attempt.isProbing = permit.isProbe === true;
    this.#clock.hold("wait", false);
    this.#watchdog.noteLife();
    attempt.agent.send(permit);
  }

  #onReply(attempt: OpenAttempt, reported: EventOf<"reply">): void {
    const { meter, recorder, sharedStart } = this.#services;
    const reply = attempt.worker === undefined ? reported : meter.priced(reported);
    const { usage, fault } = reply;
    if (fault || attempt.isProbing) sharedStart.release();
    else sharedStart.noteStored();
    const cacheSavedUsd = cacheSavingOf(this.#call.spec.model, usage) || undefined;
    const wasDiscarded = fault !== undefined || reply.wasCut || attempt.isProbing || undefined;
    if (totalTokens(usage) > 0 || usage.costUsd > 0)
      recorder.record({ type: "call_usage", callId: this.#call.callId, usage, cacheSavedUsd, wasDiscarded });
    this.#services.progress.notePaid(usage);
    if (fault?.cause === "permanent")
      this.#isDeadEnd = attempt.beginning.replies > 0 && attempt.transcript.replies === 0;
    // Before the meter frees the reservation: a refusal must stop the requests that wait for it.
    if (attempt.state === "requesting" || attempt.state === "interrupted") {
      attempt.state = "working";
      if (fault?.cause === "auth" || fault?.cause === "quota") this.#haltFor(attempt, fault);
      else attempt.backoff = this.#follow(this.#retries.afterReply(fault));
      if (attempt.state === "working") this.#provider.setWaiting(this.#waiter, this.#retries.hasRequest);
    }
    const overrun = meter.settle(reply);
    if (overrun) this.stop(overrun);
  }

  #haltFor(attempt: OpenAttempt, fault: RequestFault): void {
    const failure = accountFailure(modelName(this.#call.spec.model), fault, attempt.worker);
    this.stop(failure);
    this.#services.halt(failure);
  }

  async #follow(step: NextStep): Promise<void> {
    if (step.type === "go_on") return;
    const { recorder, ending } = this.#services;
    // A request that only has to queue again may still finish a call that the run's end has spared.
    const mustWait = step.type === "retry" && step.delayMs > 0;
    if (step.type === "give_up" || (ending.aborted && mustWait)) return this.stop(step.failure);
    const { failure, delayMs, backoffMs } = step;
    recorder.record({ type: "call_retrying", callId: this.#call.callId, message: failure.message, delayMs });
    if (backoffMs > 0 || this.#attempt?.state === "ended") await this.#slots.stepAside(backoffMs);
  }

  /** A silent request is given up and can be repeated. Silence anywhere else costs the attempt. */
  #onSilence(): void {
    const attempt = this.#attempt;
    if (attempt?.state === "requesting") {
      attempt.state = "interrupted";
      attempt.agent.send({ type: "interrupt" });
      this.#watchdog.noteLife();
    } else if (attempt?.state === "working" || attempt?.state === "interrupted") {
      const message = `The agent did nothing for ${duration(this.#watchdog.stallMs)} (stallMinutes).`;
      attempt.stall = { kind: "stalled", message };
      this.#cancelAttempt();
    }
  }

  #cancelAttempt(): void {
    const attempt = this.#attempt;
    if (attempt && attempt.state !== "cancelled" && attempt.state !== "ended") {
      attempt.state = "cancelled";
      attempt.agent.send({ type: "cancel" });
    }
    this.#leaveGate();
  }

  #onEnded(attempt: OpenAttempt, { type: _type, ...end }: EventOf<"ended">): void {
    // An attempt that ended by itself has reported every request that it sent. A lost one may not have.
    if (end.failure?.kind !== "host_lost" && end.failure?.kind !== "cluster") this.#services.meter.refund();
    attempt.state = "ended";
    this.#slots.isOnWorker = false;
    this.#watchdog.stop();
    this.#clock.hold("wait", false);
    this.#leaveGate();
    const result = attempt.stall && !end.answer ? { ...end, failure: attempt.stall } : end;
    void Promise.resolve(attempt.backoff).then(() => attempt.finish(result));
  }

  #leaveGate(): void {
    this.#provider.setWaiting(this.#waiter, false);
    this.#retries.withdraw();
    this.#services.sharedStart.release();
  }

  #noteActivity(text: string): void {
    this.#services.recorder.record({ type: "call_activity", callId: this.#call.callId, text });
  }
}
