// An agent's time away from its session, under --economy:
//
//   write the request ▶ leave ▶ the batch ▶ a slot ▶ ask for the same request in a new session ▶ take the reply
//
// Once it has been away, it also waits for the budget that way: thousands come back from a batch at once, and could not
// all keep a session until the next has ended.
import type { EventOf } from "../../agents/executor.ts";
import { type Failure, failureOf } from "../../common/errors.ts";
import type { WaitReason } from "../../store/events.ts";
import type { Admission, Meter } from "../budget/meter.ts";
import type { BatchedCall } from "../economy/batched-call.ts";
import type { Fate } from "../economy/pool.ts";
import { RETURNING } from "../wait/scheduler.ts";
import type { LifeServices, LiveCall } from "./live-call.ts";
import type { Retries } from "./retry.ts";

type Request = EventOf<"request">;

interface AbsenceParts extends Pick<LifeServices, "recorder" | "ending" | "halt"> {
  live: LiveCall;
  callId: string;
  batch: BatchedCall;
  meter: Meter;
  retries: Retries;
  endSession(): void;
}

export class Absences {
  hasLeftBefore = false;
  readonly #parts: AbsenceParts;
  /** From when the agent is told to leave until it has a slot again. */
  #current: { reason: WaitReason; wait(): Promise<void> } | undefined;
  /** What the budget has allowed the request that is in a batch, or is to go in one. */
  #admission: Admission | undefined;

  constructor(parts: AbsenceParts) {
    this.#parts = parts;
  }

  get isAway(): boolean {
    return this.#current !== undefined;
  }

  leaveForBatch(request: Request, written: EventOf<"batched">, admission: Admission): void {
    const { batch, live, halt } = this.#parts;
    try {
      const send = batch.store(request, written, admission.cap);
      this.#admission = admission;
      // No closure, as that would hold the request's text.
      this.#leave("batch", this.#awaitBatch.bind(this, send));
    } catch (error) {
      halt(failureOf(error));
      live.stop(failureOf(error));
    }
  }

  leaveForBudget(asked: Promise<Admission | Failure>): void {
    this.#leave("budget", async () => {
      const verdict = await asked;
      if ("kind" in verdict) this.#parts.live.stop(verdict);
      else this.#admission = verdict;
    });
  }

  /** Once the agent's session has ended. Settles when it has a slot for the next, or is stopped. */
  async comeBack(): Promise<void> {
    const { live, ending } = this.#parts;
    // The run's end has spared it for a turn, and not for the hours of a batch.
    if (ending.aborted) live.stop(ending.reason);
    if (this.#current && !live.stopped) {
      live.slots.vacate();
      await live.wait(this.#current.reason, this.#current.wait());
    }
    // Ahead of new calls, which may be waiting for the budget that it has reserved.
    if (!live.stopped) await live.wait("slot", live.slots.take(RETURNING));
    this.#current = undefined;
  }

  /** What is there for a request already: a batch's reply, or else the budget's leave to go in a batch. */
  takeUp(request: Request): { admission: Admission; batchReply?: unknown } | undefined {
    const { batch, meter } = this.#parts;
    const [reply, admission] = [batch.replyTo(request), this.#admission];
    this.#admission = undefined;
    if (admission && meter.isReserving && (reply ? reply.isOwn : batch.wants(request)))
      return { admission, batchReply: reply?.message };
    meter.refund();
    if (!reply) return undefined;
    meter.admitPaid(request);
    // Which cap an earlier launch gave the request matters only if it has cut the reply.
    const { stop_reason, usage } = reply.message;
    const cap = (stop_reason === "max_tokens" && usage?.output_tokens) || null;
    return { admission: { cap }, batchReply: reply.message };
  }

  #leave(reason: WaitReason, wait: () => Promise<void>): void {
    this.#current = { reason, wait };
    this.hasLeftBefore = true;
    this.#parts.endSession();
  }

  /** A request that batches keep failing has its last try live. */
  async #awaitBatch(send: () => Promise<Fate>): Promise<void> {
    const { live, callId, batch, meter, retries, recorder } = this.#parts;
    let fate = await send();
    while (fate.type === "failed" && !live.stopped) {
      const { message } = fate;
      if (!retries.countLoss()) return live.stop({ kind: "provider", message });
      recorder.record({ type: "call_retrying", callId, message, delayMs: 0 });
      fate = retries.hasOneTryLeft ? { type: "live" } : await send();
    }
    if (fate.type === "stopped") live.stop(fate.failure);
    if (fate.type !== "live") return;
    meter.refund();
    batch.goLive();
  }
}
