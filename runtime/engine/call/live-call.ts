// The life of a call that its own run has no answer for, whatever its kind:
//
//   another run's answer? ▶ wait for what it needs ▶ wait for a slot ▶ attempt ▶ another, if that was lost ▶ an answer or a failure
//
// What differs by kind is its Work: agent-work.ts for an agent, plain-work.ts for a command or a read, and questions.ts.
import type {
  AgentExecutor,
  Attempt,
  AttemptEnd,
  AttemptEvent,
  AttemptSpec,
  CallIdentity,
  EventOf,
} from "../../agents/executor.ts";
import type { Usage } from "../../agents/usage.ts";
import type { Clock } from "../../common/clock.ts";
import { type ErrorKind, type Failure, failureOf } from "../../common/errors.ts";
import { duration } from "../../common/text.ts";
import type { PastCall } from "../../store/events.ts";
import type { RunFolder } from "../../store/folder.ts";
import type { Allowance } from "../budget/allowance.ts";
import type { Item } from "../budget/items.ts";
import type { Recorder } from "../recorder.ts";
import type { Limiter } from "../wait/limiter.ts";
import type { Lane } from "../wait/scheduler.ts";
import { Slots } from "../wait/slots.ts";
import { Stopwatch } from "../wait/stopwatch.ts";
import type { Reason, Waits } from "../wait/waits.ts";
import type { Frame } from "../workflow/frame.ts";
import type { CallSpec } from "./call-spec.ts";
import type { Fork } from "./forks.ts";
import type { PlainSpec } from "./plain-spec.ts";
import { backoffMs } from "./retry.ts";

/** What every call has once it is admitted. */
interface AdmittedCall {
  callId: string;
  frame: Frame;
  allowances: Allowance[];
  /** Absent if the run itself has made the call. */
  item?: Item | undefined;
  /** How far into pipelines it is. A later stage gets a slot first. */
  stage: number;
  /** The code that it sees, in a run with a workspace. */
  tree: string | undefined;
}

export interface AgentCall extends AdmittedCall {
  prompt: string;
  spec: CallSpec;
  phase: string | undefined;
  /** The files that a writer begins with, if it has work in them already. Its change still leads from `tree`. */
  reached?: string | undefined;
  /** The finished conversation in which its prompt is the next message, once that is known. */
  source?: Fork | undefined;
  /** Its own conversation, from an earlier launch. */
  unfinished?: PastCall["unfinished"];
  /** Set if its prompt is a follow-up. */
  followUp?: PastCall["followUp"];
  /** An earlier launch has tried its own model, so it begins on the one that it escalates to. */
  escalates?: boolean | undefined;
  /** Under which the cache has its answer. */
  cacheKey?: string | undefined;
  /** A person has asked for it to run again, or has a message for it. */
  mustRun?: boolean | undefined;
}

/** One that no model answers. */
export interface PlainCall extends AdmittedCall {
  plain: PlainSpec;
  cutOff?: PastCall["cutOff"];
}

export type Call = AgentCall | PlainCall;

export interface CallEnd extends AttemptEnd {
  conversation?: string | undefined;
  isDeadEnd?: boolean | undefined;
  escalatedTo?: string | undefined;
  /** Set if its answer is another run's: what that had cost. */
  saved?: Usage | undefined;
  /** A question that the run ends without an answer to. */
  isUnanswered?: boolean;
}

export type LookUp = { end: CallEnd } | { why: string };

/** What one kind of call adds to the life that all share. */
export interface Work {
  /** It needs a slot in each. */
  readonly lanes: readonly Lane[];
  /** It gets no slot while this takes no new calls. */
  readonly limiter?: Limiter;
  readonly timeoutMs?: number | undefined;
  /** So the script need not wait until its end is safe from a power cut. */
  readonly isFreeToRepeat?: boolean;
  /** Whether an attempt that is under way should outlast the run's end. By default it should. */
  isWorthFinishing?(): boolean;
  /** Another run's answer, or why there is none. Undefined if it does not reuse. */
  lookUp?(): Promise<LookUp> | undefined;
  /** Before it asks for a slot. It gives a promise only if it has to wait. */
  prepare?(): Promise<void> | undefined;
  /** It calls `noteAttempt` unless it cannot begin, and settles soon after the call is stopped. */
  attempt(): Promise<CallEnd>;
  /** After an attempt was lost. "progressed" says that the next will begin further on. */
  afterLoss?(): Promise<"final" | "repeat" | "progressed">;
  onStop?(): void;
  steer?(text: string): void;
}

export interface LifeServices {
  clock: Clock;
  waits: Waits;
  recorder: Pick<Recorder, "record" | "commit" | "warn">;
  folder: Pick<RunFolder, "putTail">;
  executor: AgentExecutor;
  /** Aborts when the run begins to end. */
  ending: AbortSignal;
  /** Ends the run as failed once the calls that are at work have finished. */
  halt(failure: Failure): void;
}

/** A call that gets on, but loses its host at every turn, is probably the cause. */
const MAX_ATTEMPTS_IN_ALL = 20;
/** No other call could do better. */
const HALTS_THE_RUN: ErrorKind[] = ["auth", "quota", "cluster"];

/** What was doing the work has died or hangs, which says nothing about the work. */
const wasLost = ({ kind, wasKilled }: Failure) => kind === "host_lost" || kind === "stalled" || wasKilled === true;

export class LiveCall {
  readonly work: Work;
  readonly slots: Slots;
  /** Why it is to end, once it is. */
  stopped: Failure | undefined;
  /** Set if it may finish what is under way, but begin nothing more. */
  stopsAfterTurn: Failure | undefined;
  /** On a cluster, the one that has taken its attempt. */
  worker: string | undefined;
  readonly #call: AdmittedCall;
  readonly #services: LifeServices;
  /** The oldest is the one that is shown. */
  readonly #waits = new Set<{ reason: Reason; wake?(): void }>();
  /** For its own time limit. */
  #stopwatch: Stopwatch | undefined;
  #attempts = 0;
  #returns = 0;
  #hasTail = false;
  #whyNotReused: string | undefined;
  #executing: Attempt | undefined;

  constructor(call: AdmittedCall, services: LifeServices, workFor: (live: LiveCall) => Work) {
    this.#call = call;
    this.#services = services;
    this.work = workFor(this);
    this.slots = new Slots(this.work.lanes, { sharesBudget: call.allowances.some(({ account }) => account) });
  }

  /** To stop it now would waste what it has done. */
  get isAtWork(): boolean {
    return this.#attempts > 0 && (this.work.isWorthFinishing?.() ?? this.#waits.size === 0);
  }

  /** Gives an answer or a failure. The slot is kept until `leave`, so that the call that follows can compete for it. */
  async run(): Promise<CallEnd> {
    const { callId, allowances } = this.#call;
    const { waits, halt } = this.#services;
    const stop = (failure: Failure) => this.stop(failure);
    this.#noteWaits();
    const looking = !this.stopped && this.work.lookUp?.();
    const found = looking ? await looking : undefined;
    if (found && "end" in found && this.stopped?.kind !== "skipped") {
      waits.noteEnded(callId);
      return found.end;
    }
    this.#whyNotReused = found && "why" in found ? found.why : undefined;
    for (const allowance of allowances) allowance.join(stop);
    // It must be in line by the time this returns, to compete for the slot of the call that it follows.
    const preparing = !this.stopped && this.work.prepare?.();
    if (preparing) await preparing;
    if (!this.stopped && this.work.lanes.length > 0) await this.takeFirstSlot();
    const cancelTimeLimit = this.stopped ? undefined : this.#startTime();

    const end = await this.#attemptUntilSettled().catch((error): CallEnd => ({ failure: failureOf(error) }));
    cancelTimeLimit?.();
    for (const allowance of allowances) allowance.leave(stop);
    this.#endWaits();
    waits.noteEnded(callId);
    // An answer that crossed with the order to stop is paid for, so it is kept.
    if (end.isUnanswered || (end.answer && this.stopped?.kind !== "skipped")) return end;
    const failure = this.stopped ?? end.failure ?? { kind: "internal", message: "The call ended without a result." };
    if (HALTS_THE_RUN.includes(failure.kind)) halt(failure);
    return { ...end, answer: undefined, conversation: undefined, failure };
  }

  leave(): void {
    this.slots.release();
    this.#services.waits.noteLeft(this.#call.callId);
  }

  stop(failure: Failure): void {
    if (this.stopped) return;
    this.stopped = failure;
    this.#executing?.send({ type: "cancel" });
    this.work.onStop?.();
    this.slots.release();
    for (const { wake } of [...this.#waits]) wake?.();
  }

  /** The reply that is on its way arrives, and its tools run. No other is asked for. */
  stopAfterTurn(failure: Failure): void {
    this.stopsAfterTurn = failure;
    if (!this.isAtWork || this.#waits.size > 0) this.stop(failure);
  }

  /** The one way to wait. The journal has the reason, and the call's time stands still. Undefined if it is stopped. */
  wait<Value>(reason: Reason, until: Promise<Value>): Promise<Value | undefined> {
    if (this.stopped) return Promise.resolve(undefined);
    const { promise, resolve, reject } = Promise.withResolvers<Value | undefined>();
    const end = this.beginWait(reason, () => resolve(undefined));
    until.then(resolve, reject);
    return promise.finally(end);
  }

  /** The same, for a wait that events begin and end. Gives the function that ends it, as its attempt's end does too. */
  beginWait(reason: Reason, wake = () => {}): () => void {
    const wait = { reason, wake };
    this.#waits.add(wait);
    this.#noteWaits();
    return () => void (this.#waits.delete(wait) && this.#noteWaits());
  }

  /** One that has had its slot before goes ahead of the others of its stage. */
  takeFirstSlot({ hasHadIt = false } = {}): Promise<void> {
    const { stage, item, allowances } = this.#call;
    // Under a budget, items that have begun go on before others begin, also where no pipeline says what they are.
    const depth = allowances.some(({ account }) => account) ? (item?.depth ?? 0) : 0;
    return this.wait("queue", this.slots.take(stage + depth + (hasHadIt ? 0.5 : 0), this.work.limiter));
  }

  /** Before another try. Other calls have its slots meanwhile. */
  async backOff(milliseconds: number): Promise<void> {
    if (!this.stopped) await this.wait("retry", this.slots.stepAside(this.#services.clock, milliseconds));
  }

  /** Gives the attempt's number. `fromTurn` is how many stored replies it begins with. */
  noteAttempt(fromTurn?: number, isReturn?: boolean): number {
    const attempt = ++this.#attempts;
    if (isReturn) this.#returns++;
    this.#services.recorder.record({
      type: "attempt_started",
      callId: this.#call.callId,
      attempt,
      fromTurn,
      isReturn,
      why: this.#whyNotReused,
    });
    return attempt;
  }

  /** Has the executor make an attempt, which a stop cancels. `onEvent` hears of nothing after its end. */
  execute(spec: AttemptSpec, onEvent?: (event: AttemptEvent) => void, identity?: Omit<CallIdentity, "callId">) {
    const { executor, recorder } = this.#services;
    const { promise: ended, resolve } = Promise.withResolvers<AttemptEnd>();
    let endWait: (() => void) | undefined;
    const follow = (event: AttemptEvent) => {
      if (this.#executing !== attempt) return;
      if (event.type === "queued" || event.type === "taken") {
        endWait?.();
        this.worker = event.type === "taken" ? event.worker : undefined;
        this.slots.isOnWorker = event.type === "taken";
        if (event.type === "taken") this.#noteActivity({ text: `on ${event.worker}` });
        else endWait = this.beginWait("worker");
      }
      if (event.type === "activity") this.#noteActivity(event);
      onEvent?.(event);
      if (event.type !== "ended") return;
      const { type: _type, ...end } = event;
      this.#executing = undefined;
      if (this.#hasTail) this.#noteActivity({ tail: "" });
      this.slots.isOnWorker = false;
      for (const warning of end.warnings ?? []) recorder.warn(warning);
      resolve(end);
    };
    const attempt = executor.start(spec, follow, { ...identity, callId: this.#call.callId });
    this.#executing = attempt;
    return { attempt, ended };
  }

  #noteActivity({ text, hasEnded, tail }: Omit<EventOf<"activity">, "type">): void {
    const { recorder, folder } = this.#services;
    const { callId } = this.#call;
    if (text) recorder.record({ type: hasEnded ? "activity_ended" : "call_activity", callId, text });
    if (tail === undefined) return;
    this.#hasTail = tail !== "";
    folder.putTail(callId, tail);
  }

  /** Gives the function that cancels its own limit. */
  #startTime(): (() => void) | undefined {
    const { timeoutMs } = this.work;
    for (const allowance of this.#call.allowances) allowance.startTime();
    if (timeoutMs === undefined) return undefined;
    this.#stopwatch = new Stopwatch(this.#services.clock);
    const message = `The agent took over ${duration(timeoutMs)} (timeoutMs).`;
    return this.#stopwatch.after(timeoutMs, () => this.stop({ kind: "timeout", message }));
  }

  async #attemptUntilSettled(): Promise<CallEnd> {
    const { callId, frame } = this.#call;
    const { recorder, ending } = this.#services;
    let end: CallEnd = {};
    for (let lostInARow = 0; !this.stopped; ) {
      end = await this.work.attempt().catch((error) => ({ failure: failureOf(error) }));
      this.#endWaits();
      if (!end.failure || !wasLost(end.failure) || this.stopped || ending.aborted) break;
      const next = (await this.work.afterLoss?.()) ?? "repeat";
      lostInARow = next === "progressed" ? 1 : lostInARow + 1;
      if (
        next === "final" ||
        lostInARow >= frame.retry.maxAttempts ||
        this.#attempts - this.#returns >= MAX_ATTEMPTS_IN_ALL
      )
        break;
      const delayMs = backoffMs(frame.retry, lostInARow, Math.random());
      recorder.record({ type: "call_retrying", callId, message: end.failure.message, delayMs });
      await this.backOff(delayMs);
    }
    return end;
  }

  #endWaits(): void {
    this.#waits.clear();
    this.#noteWaits();
  }

  #noteWaits(): void {
    const [oldest] = this.#waits;
    this.#stopwatch?.setRunning(!oldest);
    this.#services.waits.noteCall(this.#call.callId, oldest?.reason);
  }
}
