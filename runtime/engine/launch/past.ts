// What a launch takes over from the run that it goes on from: that run's calls, as the request leaves them.
import { ownLinesOf } from "../../agents/turns.ts";
import { NO_USAGE } from "../../agents/usage.ts";
import { messageOf, WorkflowError } from "../../common/errors.ts";
import { hashJson } from "../../common/hash.ts";
import { someOf } from "../../common/text.ts";
import { eventsOfCall, spentOn } from "../../store/call-events.ts";
import { changeIdOf } from "../../store/changes.ts";
import { readConversation } from "../../store/conversations.ts";
import type { FollowUp, Stored } from "../../store/events.ts";
import { type CallState, findCall } from "../../store/state.ts";
import type { StoredRun } from "../../store/stored-run.ts";
import { INTERRUPTIONS, type KnownCall, knownCallsOf, latestConversationOf, type ReplayMode } from "../call/history.ts";
import type { Environment } from "../environment.ts";
import { dropStaleAnswers } from "./rerun.ts";

/** How a launch goes on from a stored run. */
export interface Continuation {
  run: StoredRun;
  /** A rerun checks the project's files; a resume never looks at them. */
  kind: "resume" | "rerun";
  replay?: ReplayMode | undefined;
  /** What was answered under the old default model stands under a new one. */
  keepsFinished?: boolean | undefined;
  /** A call, by id or label, that runs again whatever it answered. */
  retry?: string | undefined;
  /** Calls, by id or label, whose agents each get a text in their old conversation. */
  followUps?: { call: string; text: string }[] | undefined;
  /** Each conflict goes back to its agent, whatever the script says. */
  resolves?: boolean | undefined;
  /** A person's answer to a question that the run has ended to wait for. */
  answer?: { callId: string; value: unknown } | undefined;
  /** The run is being detached. */
  isMove?: boolean;
  /** The run's latest launch when the request was made, and whether that was going and is to be ended. */
  launch: number;
  takesOver: boolean;
  /** The other runs that go on from it, the newest first. What they finished is not in its journal. */
  successors: string[];
}

/** Without the paths, so that a checkout may move. */
export const contextHashOf = ({ contextFiles }: Environment): string =>
  hashJson(contextFiles.map(({ content }) => content));

/** Once asked for, it holds for every later launch, or a resume would undo the resolutions. */
export const resolvesConflicts = (from: Continuation | undefined): boolean | undefined =>
  from?.resolves ?? from?.run.record.resolvesConflicts;

/** The call runs again from its start. */
function discard(call: KnownCall, why: string): void {
  for (const key of [
    "answer",
    "unfinished",
    "followUp",
    "change",
    "wasRepeated",
    "carried",
    "cutOff",
    "escalates",
  ] as const)
    delete call[key];
  call.why = why;
}

/** How many of a person's messages the call's stored turns hold. A damaged conversation starts over, with none. */
async function steersIn({ folder }: StoredRun, unfinished: KnownCall["unfinished"]): Promise<number> {
  const stored = unfinished && (await readConversation(folder, unfinished.conversation).catch(() => undefined));
  return ownLinesOf(stored).reduce((sum, { mark }) => sum + (mark.steers ?? 0), 0);
}

/** A plain resume would run a failed or skipped call again, and forget a message that was still on its way. */
async function carryOver(known: KnownCall, call: CallState, run: StoredRun): Promise<void> {
  const { ended, continued, steered } = eventsOfCall(call, run.events);
  // A hand-over itself interrupts calls, but the script hears of none of those.
  if (ended?.failure && (call.delivered || !INTERRUPTIONS.includes(ended.failure.kind))) {
    const usage = spentOn(continued, (call.origin ?? call).usage);
    known.carried = { failed: { ...ended, failure: ended.failure, usage } };
  } else if (!known.answer && steered.length > 0) {
    const held = await steersIn(run, known.unfinished);
    const heldOfThisLaunch = Math.max(0, held - (await steersIn(run, continued?.unfinished)));
    known.wasSteered = held > 0 || undefined;
    known.carried = { steering: steered.slice(heldOfThisLaunch).map(({ text }) => text) };
  }
}

/** Gives what is wrong. A damaged file costs only the call whose answer it held. */
function dropDamagedValues(calls: KnownCall[], { folder }: StoredRun): string[] {
  const problems: string[] = [];
  const isDamaged = (stored: Stored | undefined) => {
    try {
      return Boolean(stored && "hash" in stored && !folder.getText(stored.hash));
    } catch (error) {
      return Boolean(problems.push(`${messageOf(error)} What it held is lost.`));
    }
  };
  for (const call of calls) {
    const { answer, carried } = call;
    if (carried?.failed && isDamaged(carried.failed.lastValue)) delete carried.failed.lastValue;
    if (isDamaged(answer?.value)) discard(call, "its stored answer is damaged");
    else if (answer && isDamaged(answer.observations)) call.answer = { ...answer, observations: undefined };
  }
  return problems;
}

/** To run a call again is of no use if the script has since completed without making it. */
function callToAmend({ record, state }: StoredRun, reference: string): CallState {
  const call = findCall(state, reference);
  if (state.calls.has(call.callId) || state.status !== "completed") return call;
  const alike = [...state.calls.values()].flatMap(({ callId, label }) => (label === call.label ? callId : []));
  const hint = alike.length > 0 ? ` Its label now belongs to ${someOf(alike)}.` : "";
  throw new WorkflowError("wrong_state", `The run ${record.runId} no longer makes the call ${call.callId}.${hint}`);
}

function refuseFollowUp({ record }: StoredRun, { callId }: CallState, why: string): WorkflowError {
  const advice = `To run it again from its start: /workflow retry ${record.runId} ${callId}`;
  return new WorkflowError("wrong_state", `The call ${callId} cannot be followed up. ${why} ${advice}`);
}

/** The conversation and the files that the agent has left. Undefined if it never got its latest message. */
async function endOf(run: StoredRun, call: CallState, known: KnownCall) {
  // Its own transcripts are from before what an amendment says.
  const own = known.claims === undefined ? latestConversationOf(call, run.folder) : undefined;
  const name = (known.answer ?? known.unfinished)?.conversation ?? own;
  if (name === undefined) return undefined;
  const stored = await readConversation(run.folder, name).catch((error) => {
    throw refuseFollowUp(run, call, messageOf(error));
  });
  if (!ownLinesOf(stored).some(({ role }) => role === "user")) return undefined;
  if (known.answer) return { conversation: name, tree: known.change?.to };
  const left = run.state.changes.byId.get(changeIdOf(call.callId))?.to;
  const remembered = stored.files?.tree ?? known.followUp?.tree;
  return { conversation: name, tree: known.unfinished ? remembered : (left ?? remembered) };
}

/** The call gives up its answer, and its agent gets the text in its conversation. An invalid call is not `known`. */
async function followUpOn(run: StoredRun, call: CallState, known: KnownCall | undefined, text: string) {
  if (call.kind) throw refuseFollowUp(run, call, "It is no agent.");
  const made = call.origin ?? call;
  const end = known && (await endOf(run, made, known));
  const earlier = known?.followUp;
  let followUp: FollowUp | undefined;
  if (end) {
    const { continued } = eventsOfCall(made, run.events);
    const usage = known.answer?.usage ?? spentOn(continued, made.keptUsage ?? NO_USAGE);
    followUp = { ...end, text, earlier: earlier && [...(earlier.earlier ?? []), earlier.text], usage };
  } else if (earlier && !known.answer) followUp = { ...earlier, text: `${earlier.text}\n\n${text}` };
  if (!known || !followUp) {
    const why = made.attempts > 0 || made.isReplayed ? "Its conversation was not stored." : "Its agent never started.";
    throw refuseFollowUp(run, call, why);
  }
  const escalates = made.escalation && true;
  discard(known, "it was followed up");
  Object.assign(known, { followUp, escalates, wasSteered: undefined, isAmended: true });
}

/** An answer stands only if today's files would give its agent what it saw. */
async function keepOnlyWhatStillHolds(calls: KnownCall[], run: StoredRun, env: Environment): Promise<void> {
  const hasOtherContext = run.record.contextHash !== contextHashOf(env);
  for (const call of calls) {
    call.unfinished = undefined;
    if (hasOtherContext) discard(call, "the context files changed");
    else if (call.kind) discard(call, "a rerun repeats it");
    // What its agent saw before the follow-up is not in its observations.
    else if (call.followUp) discard(call, "a rerun leaves out its follow-up");
    else if (call.change) discard(call, "it changed files");
  }
  await dropStaleAnswers(calls, run.folder, env);
}

export async function pastOf(
  from: Continuation,
  env: Environment,
): Promise<{ calls: KnownCall[]; warnings: string[] }> {
  const { run, kind, retry, followUps = [], resolves, answer, isMove } = from;
  // A run that is detached, followed up or given its answer goes on as if it had never stopped.
  const isSeamless = kind === "resume" && Boolean(isMove || answer || followUps.length > 0);
  const calls = knownCallsOf(run, { keepsSteered: isSeamless || resolves });
  const knownAs = (callId: string) => calls.find((known) => known.callId === callId);
  for (const known of isSeamless ? calls : []) {
    const call = run.state.calls.get(known.callId ?? "");
    // An answer or a follow-up may come with a higher cap.
    if (call && (isMove || call.status !== "budget_exhausted")) await carryOver(known, call, run);
  }
  const warnings = dropDamagedValues(calls, run);

  if (answer) {
    const given = { value: { value: answer.value }, usage: NO_USAGE };
    Object.assign(knownAs(answer.callId) ?? {}, { answer: given, why: undefined, isAmended: true });
  }
  const retried = retry === undefined ? undefined : knownAs(callToAmend(run, retry).callId);
  if (retried) discard(Object.assign(retried, { isAmended: true }), "it was retried");
  for (const followUp of followUps) {
    const call = callToAmend(run, followUp.call);
    if (kind === "rerun") throw refuseFollowUp(run, call, "The run's snapshot is gone, or is not used.");
    await followUpOn(run, call, knownAs(call.callId), followUp.text);
  }
  if (kind === "rerun") await keepOnlyWhatStillHolds(calls, run, env);
  return { calls, warnings };
}
