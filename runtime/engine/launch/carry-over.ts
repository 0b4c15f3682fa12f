// A run that is detached, followed up or given the answer that it waits for goes on as if it had never stopped.
import { ownLinesOf } from "../../agents/turns.ts";
import { eventsOfCall, spentOn } from "../../store/call-events.ts";
import { readConversation } from "../../store/conversations.ts";
import type { CallState } from "../../store/state.ts";
import type { StoredRun } from "../../store/stored-run.ts";
import { INTERRUPTIONS, type KnownCall } from "../call/history.ts";

/** How many of a person's messages the call's stored turns hold. A damaged conversation starts over, with none. */
async function steersIn({ folder }: StoredRun, unfinished: KnownCall["unfinished"]): Promise<number> {
  const stored = unfinished && (await readConversation(folder, unfinished.conversation).catch(() => undefined));
  return ownLinesOf(stored).reduce((sum, { mark }) => sum + (mark.steers ?? 0), 0);
}

/** A resume would run a failed or skipped call again, and forget a message that was still on its way. */
export async function carryOver(known: KnownCall, call: CallState, run: StoredRun): Promise<void> {
  const { ended, continued, steered } = eventsOfCall(call, run.events);
  const { failure, partial, validationErrors } = ended ?? {};
  // The move itself interrupts calls, but the script hears of none of those.
  if (failure && (call.positions.delivered !== undefined || !INTERRUPTIONS.includes(failure.kind))) {
    const lastValue = ended?.lastValue && run.folder.get(ended.lastValue);
    const usage = spentOn(continued, call.usage);
    known.carried = { failed: { failure, partial, lastValue, validationErrors, order: known.order, usage } };
  } else if (!known.answer && steered.length > 0) {
    const held = await steersIn(run, known.unfinished);
    const heldOfThisRun = Math.max(0, held - (await steersIn(run, continued?.unfinished)));
    known.wasSteered = held > 0 || undefined;
    known.carried = { steering: steered.slice(heldOfThisRun).map(({ text }) => text) };
  }
}
