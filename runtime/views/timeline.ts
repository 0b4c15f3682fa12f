// What each call did when. Time counts from the run's start, without the gaps between its launches.
import type { JournalEvent, WaitReason } from "../store/events.ts";
import type { RunView } from "../store/outcome.ts";
import { type CallState, isOpen, launchNumberOf } from "../store/state.ts";
import { phaseName } from "../ui/status-text.ts";

/** From this time on, the call works, waits for that reason, or (null) has ended. */
export type Step = [atMs: number, doing: "work" | WaitReason | null];

interface Track {
  steps: Step[];
  retries: number;
  /** Why it had to try again, the last time. */
  lastRetry?: string;
  replies: { sentAt: number | undefined; at: number; costUsd: number }[];
  sentAt?: number;
  /** The position of its latest event. */
  changedAt: number;
}

const emptyTrack = (): Track => ({ steps: [], retries: 0, replies: [], changedAt: 0 });

/** It takes a journal's events as they come. */
export class Timeline {
  readonly #tracks = new Map<string, Track>();
  #position = 0;
  #origin = 0;
  #lastAt = 0;
  #hasEnded = false;

  add(events: readonly JournalEvent[]): this {
    for (const event of events) {
      if (event.type === "run_started" || event.type === "run_continued") {
        this.#origin += event.at - this.#lastAt;
        this.#hasEnded = false;
      }
      // An apply may come days after the end.
      if (!this.#hasEnded) this.#lastAt = event.at;
      if (event.type === "run_ended") this.#hasEnded = true;
      if ("callId" in event) this.#follow(event);
      this.#position++;
    }
    return this;
  }

  #follow(event: JournalEvent & { callId: string }): void {
    const track = this.#tracks.get(event.callId) ?? emptyTrack();
    this.#tracks.set(event.callId, track);
    track.changedAt = this.#position;
    const step = (doing: Step[1]) => {
      const at = this.timeOf(event.at);
      if (track.steps.at(-1)?.[0] === at && doing !== null) track.steps.pop();
      if (track.steps.at(-1)?.[1] !== doing) track.steps.push([at, doing]);
    };
    if (event.type === "call_queued") step("slot");
    else if (event.type === "attempt_started") step("work");
    else if (event.type === "call_waiting") step(event.reason ?? "work");
    else if (event.type === "question_asked") step("person");
    else if (event.type === "call_ended") step(null);
    else if (event.type === "request_sent") track.sentAt = event.at;
    else if (event.type === "call_usage")
      track.replies.push({ sentAt: track.sentAt, at: event.at, costUsd: event.usage.costUsd });
    else if (event.type === "call_retrying")
      Object.assign(track, { retries: track.retries + 1, lastRetry: event.message });
  }

  timeOf(at: number): number {
    return at - this.#origin;
  }

  trackOf(callId: string): Track {
    return this.#tracks.get(callId) ?? emptyTrack();
  }

  get lengthMs(): number {
    return this.timeOf(this.#lastAt);
  }
}

export function callRowOf({ state }: RunView, call: CallState, timeline: Timeline) {
  const { callId, label, status, note, kind } = call;
  const { steps, retries } = timeline.trackOf(callId);
  const wait: WaitReason | undefined = status === "waiting" ? "person" : call.wait?.reason;
  return {
    callId,
    label,
    kind,
    phase: phaseName(state, call.phase),
    status,
    note,
    wait: wait ?? (status === "queued" ? "slot" : undefined),
    retries,
    costUsd: call.totalUsage.costUsd,
    steps,
  };
}
export type CallRow = ReturnType<typeof callRowOf>;

/** With the `cursor` of an earlier view of a live run, it has only the calls that have changed since. */
export function callsViewOf(run: RunView, timeline: Timeline, cursor = "") {
  const { state } = run;
  const [launch, position = 0] = cursor.split(".").map(Number);
  const isLive = isOpen(state.status);
  const isWhole = !isLive || launch !== launchNumberOf(state) || position > state.eventCount;
  const calls = [...state.calls.values()].filter(
    ({ callId }) => isWhole || timeline.trackOf(callId).changedAt >= position,
  );
  return {
    cursor: `${launchNumberOf(state)}.${state.eventCount}`,
    isWhole,
    lengthMs: isLive ? timeline.timeOf(Date.now()) : timeline.lengthMs,
    calls: calls.map((call) => callRowOf(run, call, timeline)),
  };
}
export type CallsView = ReturnType<typeof callsViewOf>;
