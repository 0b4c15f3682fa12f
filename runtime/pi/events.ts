// What other extensions hear of a run, on pi.events.
import type { Run } from "../engine/run.ts";
import type { Outcome } from "../store/outcome.ts";

export type Emit = (channel: string, payload: object) => void;

export function announceProgress(run: Run, emit: Emit): void {
  const { runId, name, scriptPath } = run.record;
  emit("workflows:started", { runId, name, scriptPath });
  run.subscribe((event) => {
    if (event.type === "phase") emit("workflows:phase", { runId, title: event.title });
    else if (event.type === "log") emit("workflows:log", { runId, message: event.message });
    else if (event.type === "call_queued" || event.type === "attempt_started" || event.type === "call_ended") {
      const call = run.state.calls.get(event.callId);
      if (!call) return;
      const { callId, phase, status, attempts, label } = call;
      const agentId = attempts > 0 ? `${callId}-${attempts}` : null;
      emit("workflows:agent", { runId, callKey: callId, phase: phase.title || null, status, agentId, label });
    }
  });
}

export function announceEnd({ runId, status, result, usage, calls, error }: Outcome, emit: Emit): void {
  // A copy, so that no listener can change what the launcher prints.
  const ending = structuredClone({ runId, status, returnValue: result, tokens: usage, agentCount: calls.total });
  if (status === "completed") emit("workflows:completed", ending);
  else emit("workflows:failed", { ...ending, error: error?.message ?? status, errorKind: error?.kind ?? status });
}
