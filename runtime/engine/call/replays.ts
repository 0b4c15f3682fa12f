// The calls that an earlier launch knows: how they are found, journaled, charged and given to the script.
import { isNowAllowed } from "../../../policy/lacking.ts";
import type { Usage } from "../../agents/usage.ts";
import { eventsOfCall } from "../../store/call-events.ts";
import { hasConversation } from "../../store/conversations.ts";
import type { Stored } from "../../store/events.ts";
import type { RunFolder } from "../../store/folder.ts";
import { replayOf } from "../../store/repeats.ts";
import { nextCallId } from "../../store/state.ts";
import type { StoredRun } from "../../store/stored-run.ts";
import type { Workspace } from "../../workspace/workspace.ts";
import { accountsOf } from "../budget/allowance.ts";
import type { Ledger } from "../budget/ledger.ts";
import { amountsOf } from "../budget/pricing.ts";
import type { Environment } from "../environment.ts";
import type { Plan } from "../launch/plan.ts";
import type { Recorder } from "../recorder.ts";
import type { Inbox } from "../workflow/inbox.ts";
import { failureDelivery } from "./call-end.ts";
import { History, type KnownCall, type Match, pastCallOf, runsAgain } from "./history.ts";
import type { Candidate, Key, Queued } from "./kinds.ts";
import type { Call, CallEnd } from "./live-call.ts";

export interface ReplaysParts {
  env: Environment;
  past: Pick<Plan, "from" | "defaults" | "kept">;
  known: KnownCall[];
  inbox: Inbox;
  recorder: Recorder;
  folder: RunFolder;
  workspace: Workspace | undefined;
  /** Replays count against budgets. */
  ledger: Ledger;
}

const blankKeyOf = (label: string, prompt: Stored | undefined) => JSON.stringify([label, prompt]);

/** The ids of the calls that were refused or never began, by their label and prompt. */
function blankCallsOf({ state, events }: StoredRun): Map<string, string[]> {
  const blank = [...state.calls.values(), ...state.earlier.values()].filter((call) => {
    const { attempts, isReplayed, positions } = call.origin ?? call;
    return attempts === 0 && !isReplayed && positions.continued === undefined;
  });
  const alike = Map.groupBy(blank, (call) => blankKeyOf(call.label, eventsOfCall(call, events).prompt));
  return new Map([...alike].map(([key, calls]) => [key, calls.map(({ callId }) => callId)]));
}

export class Replays {
  readonly history: History | undefined;
  readonly #parts: ReplaysParts;
  readonly #blank: Map<string, string[]>;

  constructor(parts: ReplaysParts) {
    const { from } = parts.past;
    this.#parts = parts;
    this.history = from && new History(parts.known, from.replay ?? "content");
    this.#blank = from && parts.recorder.state.earlier.size > 0 ? blankCallsOf(from.run) : new Map();
  }

  /** The one look-up: what is stored for the call, and the key that the journal gives it. */
  lookUp({ keys: [today, ...kept] = [], call, named, forked }: Candidate): { key?: Key; match?: Match } {
    const { folder, env } = this.#parts;
    if (!today || !this.history) return today ? { key: today } : {};
    const before = this.history.nextAmong(today, kept);
    const match = this.history.match(before.fingerprint);
    const again = (why: string) => ({ key: today, match: runsAgain(match, why) });
    if ("why" in match) {
      if (forked?.isLive) return again(`its source, "${forked.name}", ran live`);
      const { storedTurns } = env.executorFactory.capabilities;
      return { key: today, match: storedTurns ? match : { ...match, unfinished: undefined } };
    }
    const { conversation, value } = match.answer;
    if (named && !(conversation !== undefined && hasConversation(folder, conversation)))
      return again("its conversation was not stored");
    // A command that failed for lack of something runs again once the policy gives that.
    const rule = "plain" in call && call.plain.kind === "exec" ? call.plain.grant.shell : undefined;
    if ((rule?.env || rule?.read) && isNowAllowed((folder.get(value) as { stderr: string }).stderr, rule))
      return again("the policy now gives what it lacked");
    return { key: before, match };
  }

  /** Journals the call, and gives its id. One that an earlier launch has made keeps its id, and stores nothing twice. */
  async queue(queued: Queued, text: string, match?: Match): Promise<string> {
    const { recorder, folder } = this.#parts;
    const { state } = recorder;
    const known = match?.known;
    const ownId = known?.callId !== undefined && state.earlier.has(known.callId) ? known.callId : undefined;
    const prompt = ownId ? undefined : await folder.put(text);
    const blank = prompt && this.#blank.size > 0 ? this.#blank.get(blankKeyOf(queued.label, prompt)) : undefined;
    const earlierId = ownId ?? blank?.find((callId) => state.earlier.has(callId));
    const callId = earlierId ?? nextCallId(state);
    const fact = {
      type: "call_queued",
      callId,
      ...queued,
      label: queued.label || callId,
      prompt: (!earlierId && prompt) || { value: null },
      claims: known?.claims,
    } as const;
    if (!match) recorder.record(fact);
    else if ("answer" in match || match.carried?.failed) {
      const standsInJournal = ownId && known?.claims === undefined;
      recorder.record(standsInJournal ? replayOf(fact) : { ...fact, replays: "answer" in match || undefined });
    } else {
      const goesOn = (match.unfinished ?? match.followUp) && true;
      const isUnstored = known && goesOn && known.claims === undefined;
      const claims = isUnstored ? state.inherited.length : known?.claims;
      if (isUnstored) recorder.record({ type: "call_inherited", call: pastCallOf(known), amends: known.callId });
      // Only what is paid for needs a reason.
      recorder.record({ ...fact, claims, goesOn, why: queued.kind ? undefined : match.why, cutOff: known?.cutOff });
    }
    return callId;
  }

  /** The run's own account, which comes first, has begun with all that the run has paid. */
  charge({ allowances, item }: Call, { known }: Match, usage: Usage): void {
    const { ledger } = this.#parts;
    const used = amountsOf(usage);
    ledger.charge(accountsOf(allowances.slice(known?.isPaidByRun ? 1 : 0)), used);
    if (used.tokens > 0) item?.charge(used);
    ledger.shortfall.noteFinished(used);
  }

  /** Ends the call as its match ended, and gives that end. Undefined if it has to run. With no `id`, the script hears nothing. */
  async replay(id: number | undefined, call: Call, match: Match | undefined): Promise<CallEnd | undefined> {
    const { recorder, folder, workspace, inbox } = this.#parts;
    const { callId, frame } = call;
    if (!match?.known) return undefined;
    const { order, change } = match.known;
    const hasEnded = recorder.state.calls.get(callId)?.origin !== undefined;
    if ("answer" in match) {
      const { answer } = match;
      if (change && !hasEnded) await workspace?.keep(callId, change.from, change.to);
      this.charge(call, match, answer.usage);
      if (!hasEnded) recorder.record({ type: "call_ended", callId, status: "completed" });
      if (id !== undefined) {
        const open = () => ({ id, value: folder.get(answer.value), outputTokens: answer.usage.output });
        inbox.addReplay(order, { callId, open });
      }
      return {
        conversation: answer.conversation,
        answer: id === undefined ? { value: folder.get(answer.value) } : undefined,
      };
    }
    if (!match.carried?.failed) return undefined;
    const { usage, status, failure, partial, lastValue, validationErrors } = match.carried.failed;
    this.charge(call, match, usage);
    if (!hasEnded)
      recorder.record({ type: "call_ended", callId, status, failure, partial, lastValue, validationErrors });
    if (id !== undefined) {
      const delivery = failureDelivery(id, failure, "spec" in call ? frame : undefined);
      inbox.addReplay(order, { callId, open: () => ({ ...delivery, outputTokens: usage.output }) });
    }
    return { failure };
  }
}
