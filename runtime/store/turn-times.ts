// Where a call's time has gone, turn by turn. It is all in the times of the journal's events.
import type { JournalEvent, WaitReason } from "./events.ts";
import { type CallState, isOpen } from "./state.ts";

/** A request with the waits before it, and the tools that its reply has called. */
export interface TurnTimes {
  waitedMs: Partial<Record<WaitReason, number>>;
  /** More than one if a request had to be sent again. */
  requests: number;
  modelMs: number;
  tools: { text: string; ms: number }[];
}

type Span = { since: number; add(ms: number): void };

/** What is still under way counts up to `now`. Runs of versions 1 and 2 do not say when a request was sent, and have none. */
export function turnTimesOf(given: CallState, events: readonly JournalEvent[], now: number): TurnTimes[] {
  const call = given.origin ?? given;
  const turns: TurnTimes[] = [];
  let waitedMs: TurnTimes["waitedMs"] = {};
  /** The wait or the request. */
  let current: Span | undefined;
  let tools: (Span & { text: string })[] = [];
  const end = (span: Span | undefined, at: number) => span?.add(at - span.since);
  const waitFor = (reason: WaitReason, since: number): Span => ({
    since,
    add: (ms) => {
      if (ms > 0) waitedMs[reason] = (waitedMs[reason] ?? 0) + ms;
    },
  });
  function begin(next: Span | undefined, at: number): void {
    end(current, at);
    current = next;
  }
  function endTools(at: number): void {
    for (const tool of tools.splice(0)) end(tool, at);
  }
  function turnOf(isRepeat: boolean): TurnTimes {
    const turn = (isRepeat && turns.at(-1)) || { waitedMs: {}, requests: 0, modelMs: 0, tools: [] };
    if (turn !== turns.at(-1)) turns.push(turn);
    for (const [reason, ms] of Object.entries(waitedMs) as [WaitReason, number][])
      turn.waitedMs[reason] = (turn.waitedMs[reason] ?? 0) + ms;
    waitedMs = {};
    return turn;
  }

  let isRequest = false;
  begin(waitFor("slot", call.queuedAt), call.queuedAt);
  for (const event of events.slice(call.positions.queued + 1, call.positions.ended)) {
    if (!("callId" in event) || event.callId !== call.callId) continue;
    const { at } = event;
    if (event.type === "request_sent") {
      endTools(at);
      begin(undefined, at);
      const turn = turnOf(event.isRepeat === true);
      turn.requests++;
      begin({ since: at, add: (ms) => Object.assign(turn, { modelMs: turn.modelMs + ms }) }, at);
      isRequest = true;
    } else if (event.type === "call_waiting") {
      // A wait's end is journaled a moment late, and so after the request that it has let go.
      if (isRequest && !event.reason) continue;
      const hasStarted = call.startedAt !== undefined && at >= call.startedAt;
      const reason = event.reason ?? (hasStarted ? undefined : "slot");
      begin(reason && waitFor(reason, at), at);
      isRequest = false;
    } else if (event.type === "activity_ended") {
      const tool = tools.find(({ text }) => text === event.text);
      tools = tools.filter((other) => other !== tool);
      end(tool, at);
    } else if (event.type !== "call_steered") {
      begin(undefined, at);
      isRequest = false;
      if (event.type === "attempt_started") endTools(at);
      const timed = event.type === "call_activity" && { text: event.text, ms: 0 };
      if (timed) turns.at(-1)?.tools.push(timed);
      if (timed) tools.push({ text: timed.text, since: at, add: (ms) => Object.assign(timed, { ms }) });
    }
  }
  const last = isOpen(call.status) ? now : (call.endedAt ?? now);
  begin(undefined, last);
  endTools(last);
  if (turns.length > 0 && Object.keys(waitedMs).length > 0) turnOf(false);
  return turns;
}
