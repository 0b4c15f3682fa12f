// Progress where there is no UI: a terminal gets a line for each thing that happens, and a log gets one now and then.

import { styleText } from "node:util";
import { duration, headline } from "../common/text.ts";
import type { RunHandle } from "../engine/handle.ts";
import { isLook } from "../sandbox/protocol.ts";
import type { JournalEvent } from "../store/events.ts";
import type { RunState } from "../store/state.ts";
import { describeWait, endedCount, textOf, vitalsOf } from "./status-text.ts";
import { dollars, joinFacts, printableLine } from "./text.ts";

const TERMINAL_TICK_MS = 250;
/** A log gets the totals this often, so that a long call never looks like a hung job. */
const LOG_TICK_MS = 30_000;
const ERASE_LINE = "\r\x1b[2K";
const MARK_STYLES = { "▶": "cyan", "✓": "green", "✗": "red", "↻": "yellow" } as const;

/** `ended` counts the calls that had ended at this event. The state may be further on. */
function lineFor(event: JournalEvent, state: RunState, ended: number): string | undefined {
  const call = "callId" in event ? state.calls.get(event.callId) : undefined;
  const child = "workflow" in event ? state.children.get(event.workflow)?.name : undefined;
  const inChild = child ? `${child} › ` : "";
  switch (event.type) {
    case "phase":
      return `▶ ${inChild}${event.title}`;
    case "child_started":
      return `▶ ${event.name}`;
    case "log":
      // With its mark in front, no message can pose as a command to a CI runner.
      return `  · ${inChild}${event.message}`;
    case "work_lost":
      return `  ✗ ${event.label}: ${event.failure.message}`;
    case "call_retrying":
      return `  ↻ ${call?.label}: ${event.message} (again ${event.delayMs > 0 ? `in ${duration(event.delayMs)}` : "when there is room"})`;
    case "wait_started":
      return `  ↻ ${describeWait(event)}`;
    case "question_asked":
      return `  ? ${event.callId} ${headline(event.question, 200)}`;
    case "call_ended": {
      if (event.status === "waiting" || (isLook(call?.kind) && !event.failure)) return undefined;
      // The summary counts these. A thousand lines of them would bury the cause.
      const wasNeverTried = event.failure && call?.attempts === 0 && event.status !== "failed";
      if (!call || call.isReplayed || wasNeverTried || event.status === "budget_exhausted") return undefined;
      const position = `[${ended}/${state.tally.total}]`;
      if (event.failure) return `  ✗ ${position} ${call.label}: ${call.note}`;
      const took = duration(event.at - (call.startedAt ?? event.at));
      return `  ✓ ${position} ${call.label} (${took}, ${dollars(call.usage.costUsd)})`;
    }
  }
  return undefined;
}

/** What an event has in common with those that it repeats, if such lines are thinned out. */
function topicOf(event: JournalEvent, isTerminal: boolean): string | undefined {
  const withoutNumbers = (text: string) => text.replace(/(?<=\D)\d+/g, "");
  if (event.type === "call_retrying") return withoutNumbers(event.message);
  if (event.type === "wait_started")
    return !event.isDeadline && (event.until ?? 0) > event.at + LOG_TICK_MS ? undefined : withoutNumbers(event.reason);
  if (isTerminal) return undefined;
  if (event.type === "call_ended" || event.type === "work_lost") return event.failure?.kind;
  if (event.type === "phase") return event.title;
  return event.type === "child_started" ? event.name : undefined;
}

/** A provider that refuses a thousand requests would bury all else, so like events get one line in a while. */
function repeatFilter(isTerminal: boolean): (event: JournalEvent) => boolean {
  const toldAt = new Map<string, number>();
  return (event) => {
    const topic = topicOf(event, isTerminal);
    if (topic === undefined) return false;
    for (const [told, at] of toldAt) if (event.at - at > LOG_TICK_MS) toldAt.delete(told);
    const key = `${event.type} ${topic}`;
    if (toldAt.has(key)) return true;
    toldAt.set(key, event.at);
    return false;
  };
}

/** The richest form of the totals that fits. The cost is the last to go. */
function totalsWithin(state: RunState, width: number): string {
  const vitals = vitalsOf(state, Date.now());
  const forms = [
    vitals,
    vitals.filter(({ measure }) => measure !== "tokens"),
    vitals.filter(({ measure }) => measure === "cost"),
  ].map((form) => joinFacts(form.map(textOf)));
  return printableLine(forms.find((form) => form.length <= width) ?? "");
}

/** A terminal keeps the totals on its last line. A log gets no control sequence at all. */
export async function followProgress(
  run: Pick<RunHandle, "record" | "state" | "events">,
  stream: NodeJS.WriteStream,
): Promise<void> {
  const isTerminal = stream.isTTY && process.env.TERM !== "dumb";
  const totals = () => styleText("dim", totalsWithin(run.state, (stream.columns || 80) - 1), { stream });
  const tint = (mark: string) => styleText(MARK_STYLES[mark as keyof typeof MARK_STYLES], mark, { stream });
  function write(line: string): void {
    const text = printableLine(line);
    stream.write(isTerminal ? `${ERASE_LINE}${text.replace(/(?<=^ *)[▶✓✗↻]/, tint)}\n${totals()}` : `${text}\n`);
  }
  const timer = isTerminal
    ? setInterval(() => stream.write(ERASE_LINE + totals()), TERMINAL_TICK_MS)
    : setInterval(() => write(`  … ${joinFacts(vitalsOf(run.state, Date.now()).map(textOf))}`), LOG_TICK_MS);
  timer.unref();

  const verb = run.state.earlierLaunches.length > 0 ? "Resumed" : "Started";
  write(`${verb} the workflow ${run.record.name}. Run: ${run.record.runId}`);
  for (const caution of run.state.cautions) write(caution);
  // The summary repeats them, but by then the money is spent.
  for (const warning of run.state.warnings) write(`Warning: ${warning}`);
  const isRepeat = repeatFilter(isTerminal);
  let ended = endedCount(run.state.tally);
  for await (const event of run.events()) {
    if (event.type === "call_replayed" || (event.type === "call_ended" && event.status !== "waiting")) ended++;
    const isRoutine = !isTerminal && event.type === "call_ended" && !event.failure;
    const line = isRoutine || isRepeat(event) ? undefined : lineFor(event, run.state, ended);
    if (line) write(line);
  }
  clearInterval(timer);
  if (isTerminal) stream.write(ERASE_LINE);
}
