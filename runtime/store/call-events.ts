import { addUsage, NO_USAGE, type Usage } from "../agents/usage.ts";
import type { FactOf, JournalEvent, PastCall } from "./events.ts";
import type { CallState } from "./state.ts";

/** Undefined also where a live run's state is ahead of the events that have been read. */
export function eventAt<Tag extends JournalEvent["type"]>(
  events: readonly JournalEvent[],
  position: number | undefined,
  type: Tag,
): FactOf<Tag> | undefined {
  const event = events[position ?? -1];
  return event?.type === type ? (event as unknown as FactOf<Tag>) : undefined;
}

/** The events that hold what the state leaves out for its size: a call's prompt, steering and answer. */
export const eventsOfCall = ({ positions, origin }: CallState, events: readonly JournalEvent[]) => ({
  queued: eventAt(events, origin?.positions.queued ?? positions.queued, "call_queued"),
  prompt: eventAt(events, positions.prompt, "call_queued")?.prompt,
  replaced: positions.replaced.flatMap(
    (position) =>
      eventAt(events, position, "call_ended")?.value ??
      eventAt(events, position, "call_inherited")?.call.answer?.value ??
      [],
  ),
  replayed: eventAt(events, positions.replayed, "call_inherited")?.call,
  continued: eventAt(events, positions.continued, "call_inherited")?.call,
  steered: positions.steered.flatMap((position) => eventAt(events, position, "call_steered") ?? []),
  ended: eventAt(events, positions.ended, "call_ended"),
});

/** The whole cost of a call that has taken over `continued`. */
export const spentOn = (continued: Pick<PastCall, "unfinished" | "followUp"> | undefined, own: Usage): Usage =>
  addUsage(addUsage(continued?.followUp?.usage ?? NO_USAGE, continued?.unfinished?.usage ?? NO_USAGE), own);
