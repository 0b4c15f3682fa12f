import { setTimeout as sleep } from "node:timers/promises";
import type { Attempt, AttemptEnd, AttemptEvent, AttemptSpec, EventOf, RequestFault } from "../../agents/executor.ts";
import { totalTokens } from "../../agents/usage.ts";
import type { Failure } from "../../common/errors.ts";
import { duration } from "../../common/text.ts";
import type { Meter } from "../budget/meter.ts";
import type { RunContext } from "../context.ts";
import { MAX_TIMER_MS } from "../traffic/clock.ts";
import { Transcript } from "./transcript.ts";

/** A host may take this long to boot before its silence counts as a stall. */
const BOOT_ALLOWANCE_MS = 60_000;

/** The call that an attempt belongs to. */
export interface SupervisedCall {
  callId: string;
  meter: Meter;
  /** Ends the call for good. */
  stop(failure: Failure): void;
  /** Settles when the failed request may be sent again, or the call has been stopped. */
  recover(fault: RequestFault): Promise<void>;
  /** Whether the attempt is waiting for a worker. */
  setQueued(isQueued: boolean): void;
  noteSuccess(): void;
}

/** Answers one attempt's events: it permits each request, records what happens, and watches for silence. */
export class Supervisor {
  readonly ended: Promise<AttemptEnd>;
  /** Whether a request has been sent, so that ending the attempt would waste money. */
  hasSpent = false;
  /** On a cluster, the one that has taken the attempt. */
  worker: string | undefined;
  readonly #context: RunContext;
  readonly #call: SupervisedCall;
  readonly #attempt: Attempt;
  readonly #transcript: Transcript;
  readonly #stallMs: number;
  readonly #finish: (end: AttemptEnd) => void;
  /** "waiting" is for a permit, and is no stall however long it takes. */
  #state: "booting" | "working" | "waiting" | "requesting" | "interrupted" | "cancelled" | "ended" = "booting";
  #watchdog: NodeJS.Timeout;
  #recovery: Promise<void> | undefined;
  #stall: Failure | undefined;

  constructor(
    context: RunContext,
    call: SupervisedCall,
    number: number,
    spec: Omit<AttemptSpec, "pulseMs" | "stallMs">,
  ) {
    this.#context = context;
    this.#call = call;
    this.#transcript = new Transcript(context, call.callId, number);
    this.#stallMs = Math.min(context.env.settings.stallMinutes * 60_000, MAX_TIMER_MS - BOOT_ALLOWANCE_MS);
    ({ promise: this.ended, resolve: this.#finish } = Promise.withResolvers<AttemptEnd>());
    this.#watchdog = setTimeout(() => this.#onSilence(), this.#stallMs + BOOT_ALLOWANCE_MS);
    const pulseMs = Math.min(5000, this.#stallMs / 4);
    this.#attempt = context.env.executor.start({ ...spec, pulseMs, stallMs: this.#stallMs }, (event) =>
      this.#onEvent(event),
    );
  }

  steer(text: string): void {
    this.#attempt.send({ type: "steer", text });
  }

  cancel(): void {
    if (this.#state === "cancelled" || this.#state === "ended") return;
    this.#state = "cancelled";
    this.#attempt.send({ type: "cancel" });
  }

  #onEvent(event: AttemptEvent): void {
    const { callId } = this.#call;
    if (event.type === "queued" || event.type === "taken") {
      this.#onPlacement(event.type === "taken" ? event.worker : undefined);
      return;
    }
    if (this.#state === "booting") {
      this.#state = "working";
      clearTimeout(this.#watchdog);
      this.#watchdog = setTimeout(() => this.#onSilence(), this.#stallMs);
    }
    this.#watchdog.refresh();
    if (event.type === "request") this.#onRequest(event);
    else if (event.type === "reply") this.#onReply(this.worker === undefined ? event : this.#call.meter.priced(event));
    else if (event.type === "transcript") this.#transcript.add(event.message);
    else if (event.type === "ended") this.#onEnded(event);
    else if (event.text) this.#context.recorder.record({ type: "call_activity", callId, text: event.text });
  }

  /** With no worker at all it is the executor that gives up, so the watchdog may sleep. */
  #onPlacement(worker: string | undefined): void {
    const text = worker === undefined ? "waiting for a worker" : `on ${worker}`;
    this.worker = worker;
    this.#call.setQueued(worker === undefined);
    this.#context.recorder.record({ type: "call_activity", callId: this.#call.callId, text });
    clearTimeout(this.#watchdog);
    if (worker !== undefined) this.#watchdog = setTimeout(() => this.#onSilence(), this.#stallMs + BOOT_ALLOWANCE_MS);
  }

  #onRequest(request: EventOf<"request">): void {
    if (this.#state !== "working") return;
    this.#state = "waiting";
    void this.#permit(request);
  }

  async #permit(request: EventOf<"request">): Promise<void> {
    const isWanted = () => this.#state === "waiting";
    await this.#recovery;
    await this.#throttled();
    if (!isWanted()) return;
    this.#call.meter.admit(request, (verdict) => {
      if ("kind" in verdict) return this.#call.stop(verdict);
      if (!isWanted()) return this.#call.meter.refund();
      // A 429 came while the request waited for its budget.
      if (this.#context.throttle.until > Date.now()) {
        this.#call.meter.refund();
        return void this.#permit(request);
      }
      this.#state = "requesting";
      this.hasSpent = true;
      this.#watchdog.refresh();
      this.#attempt.send({ type: "permit", maxOutput: verdict.cap });
    });
  }

  async #throttled(): Promise<void> {
    const { throttle } = this.#context;
    while (throttle.until > Date.now()) await sleep(throttle.until - Date.now(), undefined, { ref: false });
  }

  #recover(fault: RequestFault): void {
    // After a 429 a new call could send nothing, and would only keep a slot from other runs and use up its timeoutMs.
    void this.#context.lane.rest(() => {
      this.#recovery = this.#call.recover(fault);
      return this.#throttled();
    });
  }

  #onReply(reply: EventOf<"reply">): void {
    const { callId, meter } = this.#call;
    const { usage, fault } = reply;
    if (totalTokens(usage) > 0 || usage.costUsd > 0)
      this.#context.recorder.record({ type: "call_usage", callId, usage });
    const wasCancelled = this.#state === "cancelled";
    if (!wasCancelled) this.#state = "working";
    // Before the meter frees the reservation: a refusal of credentials must stop the requests that wait for it.
    if (!fault) this.#call.noteSuccess();
    else if (!wasCancelled) this.#recover(fault);
    meter.settle(reply);
  }

  #onEnded({ type: _type, ...end }: EventOf<"ended">): void {
    // An attempt that ended by itself has reported every request that it sent. A lost one may not have.
    if (end.failure?.kind !== "host_lost" && end.failure?.kind !== "cluster") this.#call.meter.refund();
    this.#state = "ended";
    clearTimeout(this.#watchdog);
    this.#transcript.flush();
    const result = this.#stall && !end.answer ? { ...end, failure: this.#stall } : end;
    void Promise.resolve(this.#recovery).then(() => this.#finish(result));
  }

  /** A silent request is given up and can be repeated. Silence anywhere else costs the attempt. */
  #onSilence(): void {
    if (this.#state === "waiting" || this.#state === "cancelled") return;
    if (this.#state === "requesting") {
      this.#state = "interrupted";
      this.#attempt.send({ type: "interrupt" });
      this.#watchdog.refresh();
      return;
    }
    this.#stall = { kind: "stalled", message: `The agent did nothing for ${duration(this.#stallMs)} (stallMinutes).` };
    this.cancel();
  }
}
