// What a new run takes over from a stored one.
import { grantFormat } from "../../../policy/grant.ts";
import { NO_USAGE } from "../../agents/usage.ts";
import { WorkflowError } from "../../common/errors.ts";
import { hashJson } from "../../common/hash.ts";
import { didYouMean, someOf } from "../../common/text.ts";
import { parseScript, type Script } from "../../script/parse.ts";
import type { KeptDefault } from "../../store/record.ts";
import type { CallState, RunState } from "../../store/state.ts";
import type { StoredRun } from "../../store/stored-run.ts";
import { type KnownCall, knownCallsOf, type ReplayMode } from "../call/history.ts";
import type { Environment } from "../environment.ts";
import { carryOver } from "./carry-over.ts";
import { followUpOn, refuseFollowUp } from "./follow-up.ts";
import { dropStaleAnswers } from "./rerun.ts";

export interface Continuation {
  run: StoredRun;
  /** A rerun checks the project's files; a resume never looks at them. */
  kind: "resume" | "rerun";
  replay?: ReplayMode | undefined;
  /** What was answered under the old default model stands under a new one. */
  keepsFinished?: boolean | undefined;
  /** A call, by id or label, that runs again whatever it answered. */
  retry?: string | undefined;
  /** A call, by id or label, whose agent gets this text in its old conversation. */
  followUp?: { call: string; text: string } | undefined;
  /** Each conflict goes back to its agent, whatever the script says. */
  resolves?: boolean | undefined;
  /** A person's answer to a question that the run has ended to wait for. */
  answer?: { callId: string; value: unknown } | undefined;
  /** The run is being detached. */
  isMove?: boolean;
  /** The runs that have continued it, the newest first. What they finished is not in its journal, and would be paid for again. */
  successors: string[];
}

/** Without the paths, so that a checkout may move. */
export const contextHashOf = ({ contextFiles }: Environment): string =>
  hashJson(contextFiles.map(({ content }) => content));

/** Once kept, answers stay so through every later resume, until the default changes without the flag. */
export function keptDefaultsOf({ run: { record }, keepsFinished }: Continuation, today: KeptDefault): KeptDefault[] {
  const isToday = ({ model, thinking }: KeptDefault) => model === today.model && thinking === today.thinking;
  if (!keepsFinished && !isToday(record)) return [];
  return [{ model: record.model, thinking: record.thinking }, ...(record.kept ?? [])].filter((old) => !isToday(old));
}

/** Once asked for, it holds for every later run of the chain, or a resume would undo the resolutions. */
export const resolvesConflicts = (from: Continuation | undefined): boolean | undefined =>
  from?.resolves ?? from?.run.record.resolvesConflicts;

export const storedScriptOf = ({ folder, record }: StoredRun): Script =>
  parseScript(folder.readSource(record.sourceHash), record.scriptPath);

export function storedChildrenOf({ folder, events }: StoredRun): Map<string, Script> {
  const known = events.filter((event) => event.type === "child_known");
  return new Map(known.map(({ key, path, sourceHash }) => [key, parseScript(folder.getText(sourceHash), path)]));
}

export function storedGrantOf({ folder }: StoredRun) {
  const grant = grantFormat.read(folder.path("policy.json"));
  if (!grant) throw new WorkflowError("invalid_file", `${folder.path("policy.json")} is missing.`);
  return grant;
}

/** A call by its id, with or without the "c", or by a label that only it has. */
export function findCallId(state: RunState, reference: string): string {
  const id = `c${reference.replace(/^c/i, "")}`;
  if (state.calls.has(id)) return id;
  const calls = [...state.calls.values()];
  const labelled = calls.filter(({ label }) => label === reference).map(({ callId }) => callId);
  if (labelled.length === 1) return labelled[0] as string;
  if (labelled.length > 1)
    throw new WorkflowError("usage", `Several calls are labelled "${reference}": ${someOf(labelled)}.`);
  const nearest = didYouMean(
    reference,
    calls.slice(0, 2000).map(({ label }) => label),
  );
  throw new WorkflowError(
    "not_found",
    `The run has no call "${reference}". Its calls are c1 to c${calls.length}.${nearest}`,
  );
}

export async function inheritedCalls(
  { run, kind, retry, followUp, resolves, answer, isMove }: Continuation,
  env: Environment,
): Promise<KnownCall[]> {
  const isSeamless = kind === "resume" && Boolean(isMove || answer || followUp);
  const calls = knownCallsOf(run, { keepsSteered: isSeamless || resolves });
  for (const known of isSeamless ? calls : []) {
    const call = run.state.calls.get(known.callId ?? "");
    // An answer or a follow-up may come with a higher cap.
    if (call && (isMove || call.status !== "budget_exhausted")) await carryOver(known, call, run);
  }
  for (const call of calls) call.model ??= run.state.calls.get(call.callId ?? "")?.model;
  const changes = new Map([...run.state.changes.byId.values()].map(({ callId, from, to }) => [callId, { from, to }]));
  for (const call of calls) call.change ??= call.answer && changes.get(call.callId ?? "");
  const discard = (which: KnownCall[], why: string) => {
    for (const call of which) {
      for (const key of ["answer", "unfinished", "followUp", "change", "wasRepeated", "carried"] as const)
        delete call[key];
      call.why = why;
    }
  };
  const asked = answer && calls.find(({ callId }) => callId === answer.callId);
  if (asked) Object.assign(asked, { answer: { value: { value: answer.value }, usage: NO_USAGE }, why: undefined });
  if (kind === "rerun")
    discard(
      calls.filter((call) => call.kind),
      "a rerun repeats it",
    );
  if (retry !== undefined) {
    const callId = findCallId(run.state, retry);
    discard(
      calls.filter((call) => call.callId === callId),
      "it was retried",
    );
  }
  if (followUp) {
    const callId = findCallId(run.state, followUp.call);
    if (kind === "rerun") throw refuseFollowUp(run, callId, "The run's snapshot is gone, or is not used.");
    const known = calls.find((call) => call.callId === callId);
    const next = await followUpOn(run, run.state.calls.get(callId) as CallState, known, followUp.text);
    discard([known as KnownCall], "it was followed up");
    Object.assign(known as KnownCall, { followUp: next, wasSteered: undefined });
  }
  // What its agent saw before the follow-up is not in its observations.
  if (kind === "rerun")
    discard(
      calls.filter((call) => call.followUp),
      "a rerun leaves out its follow-up",
    );
  // Its agents would not see today's files.
  if (kind === "rerun") for (const call of calls) call.unfinished = undefined;
  if (kind === "rerun")
    discard(
      calls.filter(({ change }) => change),
      "it changed files",
    );
  if (kind === "rerun" && run.record.contextHash !== contextHashOf(env)) {
    discard(calls, "the context files changed");
  } else if (kind === "rerun") {
    await dropStaleAnswers(calls, run.folder, env);
  }
  return calls;
}
