// What other extensions hear of a run, on pi.events.
import type { JournalEvent } from "../store/events.ts";
import type { Outcome, RunView } from "../store/outcome.ts";

export type Emit = (channel: string, payload: object) => void;

export function announceStart({ record: { runId, name, scriptPath } }: RunView, emit: Emit): void {
  emit("workflows:started", { runId, name, scriptPath });
}

/** The call's state may be ahead of the event, so what changes is taken from the event. */
export function announceEvent(event: JournalEvent, { record: { runId }, state }: RunView, emit: Emit): void {
  const call = "callId" in event ? state.calls.get(event.callId) : undefined;
  function announceCall(status: string, attempt = 0): void {
    if (!call || call.kind) return;
    const { callId, phase, label } = call;
    const agentId = attempt > 0 ? `${callId}-${attempt}` : null;
    emit("workflows:agent", { runId, callKey: callId, phase: phase.title || null, status, agentId, label });
  }
  if (event.type === "phase") emit("workflows:phase", { runId, title: event.title });
  else if (event.type === "log") emit("workflows:log", { runId, message: event.message });
  else if (event.type === "question_asked")
    emit(
      "workflows:question",
      structuredClone({ runId, callId: event.callId, question: event.question, schema: event.schema ?? null }),
    );
  else if (event.type === "call_queued") announceCall("queued");
  else if (event.type === "call_replayed") for (const status of ["queued", call?.status ?? ""]) announceCall(status);
  else if (event.type === "attempt_started") announceCall("running", event.attempt);
  else if (event.type === "call_ended") announceCall(event.status, call?.attempts);
}

export function announceEnd(
  { runId, status, result, usage, totalUsage, error, questions }: Outcome,
  { state }: RunView,
  emit: Emit,
): void {
  const agentCount = [...state.calls.values()].filter(({ kind }) => !kind).length;
  // A copy, so that no listener can change what the launcher prints.
  const ending = structuredClone({
    runId,
    status,
    returnValue: result,
    tokens: usage,
    totalUsage,
    agentCount,
    ...(questions && { questions }),
  });
  if (status === "completed") emit("workflows:completed", ending);
  else emit("workflows:failed", { ...ending, error: error?.message ?? status, errorKind: error?.kind ?? status });
}
