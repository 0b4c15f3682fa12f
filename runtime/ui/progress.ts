// Progress for a pi with no UI: one plain line for each thing that happens.
import { duration } from "../../policy/support/text.ts";
import type { Run } from "../run/run.ts";
import type { JournalEvent } from "../store/events.ts";
import type { RunState } from "../store/state.ts";
import { endedCount } from "./status-text.ts";
import { printableLine } from "./text.ts";

function lineFor(event: JournalEvent, state: RunState): string | undefined {
  const call = "callId" in event ? state.calls.get(event.callId) : undefined;
  const child = "workflow" in event ? state.children.get(event.workflow)?.name : undefined;
  const inChild = child ? `${child} › ` : "";
  switch (event.type) {
    case "phase":
      return `▶ ${inChild}${event.title}`;
    case "child_started":
      return `▶ ${event.name}`;
    case "log":
      return `  ${inChild}${event.message}`;
    case "work_lost":
      return `  ✗ ${event.label}: ${event.failure.message}`;
    case "call_retrying":
      return `  ↻ ${call?.label}: ${event.message} (again in ${duration(event.delayMs)})`;
    case "call_ended": {
      // The summary counts these. A thousand lines of them would bury the cause.
      if (!call || call.isReplayed || (event.failure && call.attempts === 0 && event.status !== "failed"))
        return undefined;
      const position = `[${endedCount(state.tally)}/${state.tally.total}]`;
      if (event.failure) return `  ✗ ${position} ${call.label}: ${call.note}`;
      return `  ✓ ${position} ${call.label} (${duration(event.at - (call.startedAt ?? event.at))})`;
    }
  }
  return undefined;
}

export function followProgress(run: Run, stream: NodeJS.WriteStream): void {
  const write = (line: string | undefined) => line && stream.write(`${printableLine(line)}\n`);
  write(`Started the workflow ${run.record.name}. Run: ${run.record.runId}`);
  for (const caution of run.state.cautions) write(caution);
  run.subscribe((event) => write(lineFor(event, run.state)));
}
