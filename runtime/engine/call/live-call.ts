// The life of a call that no earlier run can answer, from top to bottom:
//
//   wait for its source, if it is a fork ▶ wait for a slot ▶ attempt ▶ (another, if the host was lost) ▶ answer or failure
//
// What happens within an attempt is in live-attempt.ts.
import { isReadOnly } from "../../../policy/tools.ts";
import type { AttemptEnd } from "../../agents/executor.ts";
import { modelName } from "../../agents/models.ts";
import { type Failure, failureOf } from "../../common/errors.ts";
import { duration } from "../../common/text.ts";
import type { PastCall } from "../../store/events.ts";
import type { Allowance } from "../budget/allowance.ts";
import { RunClock } from "../traffic/clock.ts";
import type { Provider, Providers, ProviderWaiter } from "../traffic/providers.ts";
import { Slots } from "../traffic/slots.ts";
import type { Frame } from "../workflow/frame.ts";
import { attemptSpecOf, type Project } from "./attempt-spec.ts";
import type { CallSpec } from "./call-spec.ts";
import type { Fork, SourceEnd } from "./forks.ts";
import { type AttemptServices, LiveAttempt } from "./live-attempt.ts";
import { Permits } from "./permits.ts";
import type { Beginning } from "./progress.ts";
import { type NextStep, Retries } from "./retry.ts";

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
  /** The files that a writer begins with, if it has work in them already. Its change still leads from `tree`. */
  reached?: string | undefined;
  /** The finished conversation in which its prompt is the next message, once that is known. */
  source?: Fork | undefined;
  /** Its own conversation, from an earlier run. */
  unfinished?: PastCall["unfinished"];
  /** Set if its prompt is a follow-up. */
  followUp?: PastCall["followUp"];
}

export interface CallEnd extends AttemptEnd {
  conversation?: string | undefined;
  isDeadEnd?: boolean | undefined;
  /** A question that the run ends without an answer to. */
  isUnanswered?: boolean;
}

/** An agent that gets on, but loses its host at every turn, is probably the cause. */
const MAX_ATTEMPTS_IN_ALL = 20;

export interface CallServices extends AttemptServices {
  project: Project;
  providers: Providers;
  /** Aborts when the run begins to end. */
  ending: AbortSignal;
}

export class LiveCall {
  readonly #call: Call;
  readonly #services: CallServices;
  readonly #provider: Provider;
  readonly #slots: Slots;
  readonly #retries: Retries;
  readonly #permits: Permits;
  /** For timeoutMs. */
  readonly #clock = new RunClock();
  readonly #steering: string[] = [];
  readonly #waiter: ProviderWaiter = {
    onOutage: (isOut) => this.#clock.hold("outage", isOut),
    // One that has not started is cancelled with the rest of the run.
    onGiveUp: (failure) => this.#attempt && this.stop(failure),
  };
  #attempt: LiveAttempt | undefined;
  #stopped: Failure | undefined;
  #stopsAtNextRequest: Failure | undefined;
  #onStop = () => {};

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
      runTimeMs: call.frame.timeoutMs,
      noteActivity: (text) => this.#noteActivity(text),
    });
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
    return { ...end, answer: undefined, failure, isDeadEnd: this.#attempt?.isDeadEnd || undefined };
  }

  leave(): void {
    this.#slots.release();
  }

  stop(failure: Failure): void {
    if (this.#stopped) return;
    this.#stopped = failure;
    this.#onStop();
    this.#attempt?.cancel();
    this.#leaveGate();
    this.#slots.release();
  }

  /** The reply that is on its way arrives, and its tools run. No other is asked for. */
  stopAfterTurn(failure: Failure): void {
    this.#stopsAtNextRequest = failure;
    if (!this.isAtWork || this.#attempt?.state === "waiting") this.stop(failure);
  }

  steer(text: string): void {
    this.#steering.push(text);
    this.#attempt?.steer(text);
  }

  async #waitForSource(source: Promise<SourceEnd>): Promise<Exclude<SourceEnd, { failure: Failure }> | undefined> {
    if (this.#stopped) return undefined;
    const { from } = this.#call.spec;
    if (from !== undefined) this.#noteActivity(`waiting for "${from}"`);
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
      lostInARow = beginning.replies > 0 && this.#attempt?.replies ? 1 : lostInARow + 1;
      if (lostInARow >= frame.retry.maxAttempts || number >= MAX_ATTEMPTS_IN_ALL || this.#stopped) break;
      await this.#follow(this.#retries.afterLostAttempt(end.failure));
    }
    return end;
  }

  async #runAttempt(number: number, beginning: Beginning, tree: string | undefined): Promise<AttemptEnd> {
    const { project, meter, recorder, progress } = this.#services;
    const { callId, spec, frame } = this.#call;
    const shortage = meter.open(beginning);
    if (shortage) return { failure: shortage };
    recorder.record({ type: "attempt_started", callId, attempt: number, fromTurn: beginning.replies || undefined });
    const attempt = new LiveAttempt(this.#services, {
      callId,
      isNamed: spec.as !== undefined,
      maxTurns: frame.ownLimitsOf(spec).maxTurns,
      model: spec.model,
      goesOn: beginning.replies > 0,
      transcript: progress.openTranscript(number),
      clock: this.#clock,
      slots: this.#slots,
      retries: this.#retries,
      permits: this.#permits,
      whyNoRequest: () => this.#stopsAtNextRequest,
      follow: (step) => this.#follow(step),
      stop: (failure) => this.stop(failure),
      waitAtGate: (isWaiting) => this.#provider.setWaiting(this.#waiter, isWaiting),
      leaveGate: () => this.#leaveGate(),
      noteActivity: (text) => this.#noteActivity(text),
    });
    this.#attempt = attempt;
    const attemptSpec = attemptSpecOf({ ...this.#call, tree }, beginning, frame.ownLimitsOf(spec), project);
    const end = await attempt.run(attemptSpec, this.#steering.slice(beginning.steers));
    const { steeringDelivered } = end;
    return steeringDelivered === undefined ? end : { ...end, steeringDelivered: steeringDelivered + beginning.steers };
  }

  async #follow(step: NextStep): Promise<void> {
    if (step.type === "go_on" || step.type === "halt") return;
    const { recorder, ending } = this.#services;
    // A request that only has to queue again may still finish a call that the run's end has spared.
    const mustWait = step.type === "retry" && step.delayMs > 0;
    if (step.type === "give_up" || (ending.aborted && mustWait)) return this.stop(step.failure);
    const { failure, delayMs, backoffMs } = step;
    recorder.record({ type: "call_retrying", callId: this.#call.callId, message: failure.message, delayMs });
    if (backoffMs > 0 || this.#attempt?.state === "ended") await this.#slots.stepAside(backoffMs);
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
