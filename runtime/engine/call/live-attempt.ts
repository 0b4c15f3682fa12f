// One attempt of a live call, from the executor's start to its `ended` event.
//
//   each request: store the last turn ▶ back off ▶ wait for a permit (permits.ts) ▶ reply ▶ charge ▶ go on, retry or stop
import type {
  AgentExecutor,
  Attempt,
  AttemptEnd,
  AttemptEvent,
  AttemptSpec,
  CallIdentity,
  EventOf,
  PermitCommand,
  RequestFault,
} from "../../agents/executor.ts";
import { modelName } from "../../agents/models.ts";
import { totalTokens } from "../../agents/usage.ts";
import type { Failure } from "../../common/errors.ts";
import { duration } from "../../common/text.ts";
import type { Meter } from "../budget/meter.ts";
import { cacheSavingOf } from "../budget/pricing.ts";
import type { Recorder } from "../recorder.ts";
import type { RunClock } from "../traffic/clock.ts";
import type { SharedStart } from "../traffic/shared-starts.ts";
import type { Slots } from "../traffic/slots.ts";
import type { CallSpec } from "./call-spec.ts";
import type { Permits } from "./permits.ts";
import type { Progress } from "./progress.ts";
import { accountFailure, type NextStep, type Retries } from "./retry.ts";
import type { Transcript } from "./transcript.ts";
import { Watchdog } from "./watchdog.ts";

export interface AttemptServices {
  executor: AgentExecutor;
  stallMinutes: number;
  meter: Meter;
  sharedStart: SharedStart;
  recorder: Recorder;
  progress: Progress;
  storesTurns: boolean;
  /** Ends the run as failed once the agents that are at work have finished. */
  halt(failure: Failure): void;
}

/** What an attempt has of its call. */
interface AttemptParts extends CallIdentity {
  model: CallSpec["model"];
  /** It begins with stored replies. */
  goesOn: boolean;
  transcript: Transcript;
  clock: RunClock;
  slots: Slots;
  retries: Retries;
  permits: Permits;
  /** Set if the call is to stop at its next request. */
  whyNoRequest(): Failure | undefined;
  /** Settles when the next request may ask for its permit. */
  follow(step: NextStep): Promise<void>;
  stop(failure: Failure): void;
  waitAtGate(isWaiting: boolean): void;
  leaveGate(): void;
  noteActivity(text: string): void;
}

export class LiveAttempt {
  /** "waiting" is for a permit, and is no stall however long it takes. "interrupted" follows a silent "requesting". */
  state: "working" | "waiting" | "requesting" | "interrupted" | "cancelled" | "ended" = "working";
  /** A request has been sent, so ending the attempt would waste money. */
  hasSpent = false;
  /** The provider has turned down the stored conversation itself. */
  isDeadEnd = false;
  readonly #services: AttemptServices;
  readonly #parts: AttemptParts;
  readonly #watchdog: Watchdog;
  readonly #ended = Promise.withResolvers<AttemptEnd>();
  #agent: Attempt | undefined;
  /** On a cluster, the one that has taken it. */
  #worker: string | undefined;
  /** Its latest request was a probe. */
  #isProbing = false;
  #backoff: Promise<void> | undefined;
  #stall: Failure | undefined;

  constructor(services: AttemptServices, parts: AttemptParts) {
    this.#services = services;
    this.#parts = parts;
    this.#watchdog = new Watchdog(services.stallMinutes, () => this.#onSilence());
  }

  /** How many it has added to the conversation. */
  get replies(): number {
    return this.#parts.transcript.replies;
  }

  /** `steering` is what a person has said to the call, and the conversation does not hold yet. */
  async run(spec: Omit<AttemptSpec, "isMetered" | "pulseMs" | "stallMs">, steering: string[]): Promise<AttemptEnd> {
    const { executor, meter, recorder, sharedStart, storesTurns } = this.#services;
    const wholeSpec = {
      ...spec,
      storesTurns,
      cacheMarks: sharedStart.chooseMarks(),
      isMetered: meter.isMetered,
      pulseMs: this.#watchdog.pulseMs,
      stallMs: this.#watchdog.stallMs,
    };
    const { callId, isNamed, maxTurns } = this.#parts;
    this.#agent = executor.start(wholeSpec, (event) => this.#onEvent(event), { callId, isNamed, maxTurns });
    this.#watchdog.start();
    for (const text of steering) this.steer(text);
    const end = await this.#ended.promise;
    meter.close({ hasAnswer: end.answer !== undefined });
    for (const warning of end.warnings ?? []) recorder.warn(warning);
    await this.#parts.transcript.close();
    return end;
  }

  steer(text: string): void {
    this.#agent?.send({ type: "steer", text });
  }

  cancel(): void {
    if (this.state === "cancelled" || this.state === "ended") return;
    this.state = "cancelled";
    this.#agent?.send({ type: "cancel" });
  }

  #onEvent(event: AttemptEvent): void {
    const { transcript, noteActivity } = this.#parts;
    if (this.state === "ended") return;
    this.#watchdog.noteLife();
    if (event.type === "queued") this.#onPlacement(undefined);
    else if (event.type === "taken") this.#onPlacement(event.worker);
    else if (event.type === "request") void this.#onRequest(event);
    else if (event.type === "reply") this.#onReply(event);
    else if (event.type === "transcript") transcript.add(event.message);
    else if (event.type === "files") transcript.addFiles({ tree: event.tree, ignored: event.ignored });
    else if (event.type === "save") void this.#save().then(() => this.#agent?.send({ type: "saved" }));
    else if (event.type === "ended") this.#onEnded(event);
    else if (event.type === "gate") this.#agent?.send({ type: "gate_noted", note: undefined });
    else if (event.isReplying && this.state === "requesting") this.#onReplying();
    else if (event.text) noteActivity(event.text);
  }

  /** With no worker at all it is the executor that gives up, so the watchdog may sleep. */
  #onPlacement(worker: string | undefined): void {
    const { slots, clock, noteActivity } = this.#parts;
    this.#worker = worker;
    slots.isOnWorker = worker !== undefined;
    clock.hold("worker", worker === undefined);
    noteActivity(worker === undefined ? "waiting for a worker" : `on ${worker}`);
    if (worker === undefined) this.#watchdog.stop();
    else this.#watchdog.start();
  }

  /** The journal too, as it leads to the transcript. */
  #save(): Promise<unknown> {
    return Promise.all([this.#parts.transcript.save(), this.#services.recorder.save()]);
  }

  async #onRequest(request: EventOf<"request">): Promise<void> {
    const { transcript, clock, permits, stop } = this.#parts;
    if (this.state !== "working") return;
    const refusal = this.#parts.whyNoRequest();
    if (refusal) return stop(refusal);
    this.state = "waiting";
    transcript.flush();
    if (transcript.isSaveDue) await this.#save();
    await this.#backoff;
    if (this.state !== "waiting") return;
    clock.hold("wait", true);
    await permits.obtain(request, {
      isWaiting: () => this.state === "waiting",
      hasEnded: () => this.state === "ended",
      grant: (permit) => this.#send(permit),
      refuse: stop,
    });
  }

  #send(permit: PermitCommand): void {
    this.state = "requesting";
    this.hasSpent = true;
    this.#isProbing = permit.isProbe === true;
    this.#parts.clock.hold("wait", false);
    this.#watchdog.noteLife();
    this.#agent?.send(permit);
  }

  #onReplying(): void {
    this.#parts.retries.noteReplying();
    if (!this.#isProbing) this.#services.sharedStart.noteStored();
  }

  #onReply(reported: EventOf<"reply">): void {
    const { meter, sharedStart, recorder } = this.#services;
    const { retries, model, goesOn, follow, waitAtGate, stop } = this.#parts;
    const reply = this.#worker === undefined ? reported : meter.priced(reported);
    const { fault } = reply;
    if (fault || this.#isProbing) sharedStart.release();
    else sharedStart.noteStored();
    this.#recordUsage(reply);
    if (fault?.omitted)
      recorder.warn(`${modelName(model)} refused a conversation, so it was sent again without its ${fault.omitted}.`);
    if (!this.#isProbing)
      this.isDeadEnd = fault?.cause === "permanent" && !fault.omitted && goesOn && this.replies === 0;
    // Before the meter frees the reservation: a refusal must stop the requests that wait for it.
    if (this.state === "requesting" || this.state === "interrupted") {
      this.state = "working";
      const step = retries.afterReply(fault);
      if (step.type === "halt") this.#haltFor(step.fault);
      else this.#backoff = follow(step);
      if (this.state === "working") waitAtGate(retries.hasRequest);
    }
    const overrun = meter.settle(reply);
    if (overrun) stop(overrun);
  }

  #recordUsage({ usage, fault, wasCut }: EventOf<"reply">): void {
    const { recorder, progress } = this.#services;
    const { callId, model } = this.#parts;
    const cacheSavedUsd = cacheSavingOf(model, usage) || undefined;
    const wasDiscarded = fault !== undefined || wasCut || this.#isProbing || undefined;
    if (totalTokens(usage) > 0 || usage.costUsd > 0)
      recorder.record({ type: "call_usage", callId, usage, cacheSavedUsd, wasDiscarded });
    progress.notePaid(usage);
  }

  #haltFor(fault: RequestFault): void {
    const failure = accountFailure(modelName(this.#parts.model), fault, this.#worker);
    this.#parts.stop(failure);
    this.#services.halt(failure);
  }

  /** A silent request is given up and can be repeated. Silence anywhere else costs the attempt. */
  #onSilence(): void {
    if (this.state === "requesting") {
      this.state = "interrupted";
      this.#agent?.send({ type: "interrupt" });
      this.#watchdog.noteLife();
    } else if (this.state === "working" || this.state === "interrupted") {
      const message = `The agent did nothing for ${duration(this.#watchdog.stallMs)} (stallMinutes).`;
      this.#stall = { kind: "stalled", message };
      this.cancel();
      this.#parts.leaveGate();
    }
  }

  #onEnded({ type: _type, ...end }: EventOf<"ended">): void {
    const { slots, clock, leaveGate } = this.#parts;
    // An attempt that ended by itself has reported every request that it sent. A lost one may not have.
    if (end.failure?.kind !== "host_lost" && end.failure?.kind !== "cluster") this.#services.meter.refund();
    this.state = "ended";
    slots.isOnWorker = false;
    this.#watchdog.stop();
    clock.hold("wait", false);
    leaveGate();
    const result = this.#stall && !end.answer ? { ...end, failure: this.#stall } : end;
    void Promise.resolve(this.#backoff).then(() => this.#ended.resolve(result));
  }
}
