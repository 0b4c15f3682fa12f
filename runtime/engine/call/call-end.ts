// What the end of a call becomes: a line of the journal, and a value or a rejection for the script.
import type { AttemptEnd } from "../../agents/executor.ts";
import type { ErrorKind, Failure } from "../../common/errors.ts";
import { clip, headline } from "../../common/text.ts";
import type { Delivery } from "../../sandbox/protocol.ts";
import { MAX_VALUE_BYTES } from "../../script/args.ts";
import type { CallEndStatus, FactOf } from "../../store/events.ts";
import type { RunFolder } from "../../store/folder.ts";
import type { Recorder } from "../recorder.ts";
import type { Frame } from "../workflow/frame.ts";
import type { CallEnd } from "./live-call.ts";

const MAX_PARTIAL_LENGTH = 65_536;

const STATUS_BY_KIND: Partial<Record<ErrorKind, CallEndStatus>> = {
  budget_exhausted: "budget_exhausted",
  agent_limit: "budget_exhausted",
  cancelled: "cancelled",
  interrupted: "cancelled",
  skipped: "skipped",
};
const ALWAYS_REJECTS: ErrorKind[] = ["invalid_call", "policy_denied", "budget_exhausted"];

/** `frame` is that of an agent. Any other call always rejects: null would pass for an empty file, or for a no. */
export function failureDelivery(id: number, failure: Failure, frame: Frame | undefined): Delivery {
  const rejects = !frame || ALWAYS_REJECTS.includes(failure.kind) || frame.script.meta.pi.onFailure === "throw";
  return rejects ? { id, error: failure } : { id, value: null };
}

export function withinSizeLimit(end: CallEnd): CallEnd {
  if (!end.answer || Buffer.byteLength(JSON.stringify(end.answer.value)) <= MAX_VALUE_BYTES) return end;
  const message = "The answer is larger than 16 MiB. It is in the call's transcript.";
  return { failure: { kind: "sandbox_limit", message } };
}

/** How many of a person's messages came too late for the agent. They are told. */
export function noteUndelivered(
  recorder: Recorder,
  callId: string,
  { steeringDelivered }: AttemptEnd,
): number | undefined {
  const call = recorder.state.calls.get(callId);
  if (!call || steeringDelivered === undefined) return undefined;
  const missed = call.positions.steered.length - steeringDelivered;
  if (missed <= 0) return undefined;
  const messages = missed === 1 ? "message was" : `${missed} messages were`;
  recorder.warn(`Your last ${messages} not delivered to ${headline(call.label, 60)} (${callId}): it ended first.`);
  return missed;
}

/** Its large values are on disk by the time it is given. */
export async function endFactOf(folder: RunFolder, callId: string, end: CallEnd): Promise<FactOf<"call_ended">> {
  const { answer, failure, partial, lastValue, validationErrors, rejectedTries, observations, gate } = end;
  const put = (value: unknown) => (value === undefined ? undefined : folder.put(value));
  if (end.isUnanswered) return { type: "call_ended", callId, status: "waiting" };
  if (!failure)
    return {
      type: "call_ended",
      callId,
      status: "completed",
      value: await put(answer?.value),
      observations: await put(observations),
      conversation: end.conversation,
      saved: end.saved,
      rejectedTries,
      gate,
    };
  const status = STATUS_BY_KIND[failure.kind] ?? "failed";
  return {
    type: "call_ended",
    callId,
    status,
    failure,
    partial: partial && clip(partial, MAX_PARTIAL_LENGTH),
    lastValue: await put(lastValue),
    isDeadEnd: end.isDeadEnd,
    validationErrors,
    rejectedTries,
    gate,
  };
}
