// A follow-up: a past call gives up its answer, and its agent gets a person's text in the conversation that it had.
import { ownLinesOf } from "../../agents/turns.ts";
import { NO_USAGE } from "../../agents/usage.ts";
import { messageOf, WorkflowError } from "../../common/errors.ts";
import { eventsOfCall, spentOn } from "../../store/call-events.ts";
import { changeIdOf } from "../../store/changes.ts";
import { readConversation } from "../../store/conversations.ts";
import type { FollowUp } from "../../store/events.ts";
import type { CallState } from "../../store/state.ts";
import type { StoredRun } from "../../store/stored-run.ts";
import { type KnownCall, latestConversationOf } from "../call/history.ts";

export function refuseFollowUp({ record }: StoredRun, callId: string, why: string): WorkflowError {
  const advice = `To run it again from its start: /workflow retry ${record.runId} ${callId}`;
  return new WorkflowError("wrong_state", `The call ${callId} cannot be followed up. ${why} ${advice}`);
}

/** The conversation and the files that the agent has left. Undefined if it never got its latest message. */
async function endOf(run: StoredRun, call: CallState, known: KnownCall) {
  const name = (known.answer ?? known.unfinished)?.conversation ?? latestConversationOf(call, run.folder);
  if (name === undefined) return undefined;
  const stored = await readConversation(run.folder, name).catch((error) => {
    throw refuseFollowUp(run, call.callId, messageOf(error));
  });
  if (!ownLinesOf(stored).some(({ role }) => role === "user")) return undefined;
  if (known.answer) return { conversation: name, tree: known.change?.to };
  const left = run.state.changes.byId.get(changeIdOf(call.callId))?.to;
  const remembered = stored.files?.tree ?? known.followUp?.tree;
  return { conversation: name, tree: known.unfinished ? remembered : (left ?? remembered) };
}

/** `known` is undefined for a call that was invalid. */
export async function followUpOn(
  run: StoredRun,
  call: CallState,
  known: KnownCall | undefined,
  text: string,
): Promise<FollowUp> {
  if (call.kind) throw refuseFollowUp(run, call.callId, "It is no agent.");
  const end = known && (await endOf(run, call, known));
  const earlier = known?.followUp;
  if (known && end) {
    const { continued } = eventsOfCall(call, run.events);
    const usage = known.answer?.usage ?? spentOn(continued, call.keptUsage ?? NO_USAGE);
    return { ...end, text, earlier: earlier && [...(earlier.earlier ?? []), earlier.text], usage };
  }
  if (earlier && !known.answer) return { ...earlier, text: `${earlier.text}\n\n${text}` };
  const why = call.attempts > 0 || call.isReplayed ? "Its conversation was not stored." : "Its agent never started.";
  throw refuseFollowUp(run, call.callId, why);
}
