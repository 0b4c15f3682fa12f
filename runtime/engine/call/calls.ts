// The one admission of every call, whatever its kind and whoever makes it:
//
//   check (kinds.ts) ▶ look up ▶ journal ▶ a refusal, a stored answer or a life (live-call.ts) ▶ journal ▶ the script

import { NO_USAGE } from "../../agents/usage.ts";
import type { Failure } from "../../common/errors.ts";
import { hashJson } from "../../common/hash.ts";
import { headline } from "../../common/text.ts";
import type { MessageOf } from "../../sandbox/protocol.ts";
import { spentOn } from "../../store/call-events.ts";
import { changeIdOf } from "../../store/changes.ts";
import type { MadeCall } from "../../store/outcome.ts";
import { launchNumberOf } from "../../store/state.ts";
import { accountsOf } from "../budget/allowance.ts";
import type { Item } from "../budget/items.ts";
import { withContextSeen } from "../reuse/evidence.ts";
import type { StoredAnswers } from "../reuse/stored-answers.ts";
import type { Frame } from "../workflow/frame.ts";
import { endFactOf, failureDelivery, noteUndelivered, withinSizeLimit } from "./call-end.ts";
import { forkOfItself, type Source } from "./forks.ts";
import { type Match, runsAgain } from "./history.ts";
import { type Candidate, Kinds } from "./kinds.ts";
import type { Call, CallEnd, LiveCall } from "./live-call.ts";
import type { OpenCalls } from "./open-calls.ts";
import { Replays, type ReplaysParts } from "./replays.ts";
import { Resolutions } from "./resolutions.ts";

interface CallsParts extends ReplaysParts {
  root: Frame;
  answers: StoredAnswers;
  createLiveCall(call: Call): LiveCall;
  openCalls: OpenCalls;
  ending: AbortSignal;
  /** Hears of each of the script's calls before it starts. The journal does not keep their options. */
  onCall: ((call: MadeCall) => void) | undefined;
}

type Admitted = { callId: string } & ({ end: CallEnd } | { call: Call; live: LiveCall });

/** The call with what it takes over from its match. A follow-up takes the place of an agent's prompt. */
function goingOnFrom(match: Match | undefined, call: Call): Call {
  if (!match || "answer" in match) return call;
  if ("plain" in call) return { ...call, cutOff: match.known?.cutOff };
  const { unfinished, followUp } = match;
  const escalates = match.known?.escalates;
  if (!followUp) return { ...call, unfinished, escalates };
  const source = forkOfItself(followUp.conversation, call.source);
  return {
    ...call,
    prompt: followUp.text,
    reached: followUp.tree ?? call.reached,
    source,
    unfinished,
    followUp,
    escalates,
  };
}

export class Calls {
  readonly #parts: CallsParts;
  readonly #kinds: Kinds;
  readonly #replays: Replays;
  readonly #resolutions: Resolutions | undefined;
  /** For each writer whose change is to be merged, the branch that it was called in. */
  readonly #destinations = new Map<string, number>();
  /** The calls that have named their conversations. */
  readonly #sources = new Map<string, Source>();
  /** In place there is no tree to tell that the files are no longer those which an earlier launch saw. */
  #hasWrittenInPlace = false;

  constructor(parts: CallsParts) {
    const { workspace, recorder, past, openCalls } = parts;
    this.#parts = parts;
    this.#kinds = new Kinds({ ...parts, warn: (message) => recorder.warn(message) });
    this.#replays = new Replays(parts);
    const run = (candidate: Candidate, check: (callId: string) => Promise<Failure | undefined>) =>
      openCalls.whileScriptIsHeld(() => this.#runInternal(candidate, check));
    this.#resolutions = workspace && new Resolutions({ state: recorder.state, workspace, from: past.from, run });
  }

  /** A script's call. Gives its id. Its end reaches the script through the inbox. */
  async admit(message: MessageOf<"agent" | "plain">, frame: Frame): Promise<string> {
    const { recorder, inbox, openCalls, workspace } = this.#parts;
    const { id, place } = message;
    const candidate = this.#kinds.candidateOf(message, frame);
    const admitted = await this.#admit(candidate, id);
    const { callId } = admitted;
    const { kind = "agent", label, phase } = candidate.queued;
    this.#parts.onCall?.({
      callId,
      kind,
      label,
      phase: phase || null,
      prompt: candidate.prompt,
      options: message.options,
    });
    if ("message" in candidate.call) {
      const error = candidate.call;
      this.#noteDelivered(callId);
      inbox.addImmediate({ open: () => ({ id, error }) });
      return callId;
    }
    const isApart = "spec" in candidate.call && candidate.call.spec.isIsolated;
    if (workspace && candidate.queued.isWriter && !isApart) this.#destinations.set(callId, place.branch);
    if ("end" in admitted) return callId;
    const { call, live } = admitted;
    openCalls.enqueue(callId, live, async (attempted) => {
      const agent = "spec" in call ? call : undefined;
      const end = await this.#end(call, live, attempted);
      const outputTokens = spentOn(agent, recorder.state.calls.get(callId)?.usage ?? NO_USAGE).output;
      const delivery = end.failure
        ? failureDelivery(id, end.failure, agent && frame)
        : { id, value: end.answer?.value };
      inbox.addLive({ callId, open: () => ({ ...delivery, outputTokens }), afterwards: openCalls.keepSlotOf(live) });
    });
    return callId;
  }

  /**
   * A yes or no that the run itself needs. Undefined if it ends without one. A later launch has the answer only if the
   * question has a `subject`, and the same one.
   */
  async confirm(label: string, question: string, subject?: string): Promise<boolean | undefined> {
    const kind = "askUser";
    const plain = { kind, question, schema: { type: "boolean" }, fallback: undefined, timeoutMs: undefined } as const;
    const { end } = await this.#runInternal({
      queued: { workflow: 0, kind, label },
      prompt: question,
      call: { frame: this.#parts.root, allowances: [], stage: 0, tree: undefined, plain },
      keys: subject === undefined ? [] : [{ fingerprint: hashJson({ subject }).slice(0, 32) }],
    });
    return end.answer && end.answer.value === true;
  }

  /** A completed writer's change enters its scope just before the script hears of it. Any other's stays apart. */
  async mergeChangeOf(callId: string): Promise<void> {
    const { recorder, workspace } = this.#parts;
    const { calls, changes } = recorder.state;
    const [branch, change] = [this.#destinations.get(callId), changes.byId.get(changeIdOf(callId))];
    this.#destinations.delete(callId);
    this.#noteDelivered(callId);
    if (branch !== undefined && change && calls.get(callId)?.status === "completed")
      await workspace?.branches.deliver(branch, change);
  }

  warnOfUnsentFollowUps(): void {
    for (const { text } of this.#replays.history?.unsent.values() ?? [])
      this.#parts.recorder.warn(
        `Your follow-up was not sent, as the script did not make that call again: ${headline(text, 200)}`,
      );
  }

  /** With no `id`, the script hears nothing of a replay. */
  async #admit(candidate: Candidate, id?: number): Promise<Admitted> {
    const { recorder, folder, createLiveCall, answers } = this.#parts;
    const { queued, prompt, named } = candidate;
    let { key, match } = this.#replays.lookUp(candidate);
    if (match && queued.kind && id !== undefined && this.#hasWrittenInPlace)
      match = runsAgain(match, "a writer has run since");
    const callId = await this.#replays.queue({ ...queued, ...key }, prompt, match);
    if (named) this.#sources.set(callId, Object.assign(named, { callId }));
    if ("message" in candidate.call) {
      const end = { failure: candidate.call };
      recorder.record(await endFactOf(folder, callId, end));
      named?.end(end);
      return { callId, end };
    }

    const item = id === undefined ? undefined : this.#itemOf(callId, candidate.call, queued);
    const call = goingOnFrom(match, { ...candidate.call, callId, item });
    if (queued.isWriter && !this.#parts.workspace) answers.noteWriterInPlace();
    if ("spec" in call && key && id !== undefined) {
      call.cacheKey = answers.keyOf(key.fingerprint, call);
      call.mustRun = match?.known?.isAmended || match?.known?.carried !== undefined;
    }
    const answer = match && "answer" in match ? match.answer : undefined;
    const made = folder.qualified({ callId, launch: launchNumberOf(recorder.state) });
    named?.begin(answer?.conversation?.replace(/-\d+$/, "") ?? made, call.tree, !answer);
    const end = await this.#replays.replay(id, call, match);
    if (end) return this.#passOn(call, end).then(() => ({ callId, end }));

    if (match && "spec" in call) this.#replays.charge(call, match, spentOn(call, NO_USAGE));
    const live = createLiveCall(call);
    for (const text of (match && "why" in match && match.carried?.steering) || []) {
      recorder.record({ type: "call_steered", callId, text });
      live.work.steer?.(text);
    }
    return { callId, call, live };
  }

  #itemOf(
    callId: string,
    { frame, allowances }: Pick<Call, "frame" | "allowances">,
    { kind, phase }: Candidate["queued"],
  ): Item {
    const { ledger, root } = this.#parts;
    const hasLaterPhase = frame.script.meta.phases.slice(0, -1).some(({ title }) => title === phase);
    const hasLaterStep = !kind && ledger.items.countStep() <= root.stepsBeforeLastFanOut;
    const awaited = (hasLaterPhase ? frame : hasLaterStep ? root : undefined)?.allowancesOf(undefined) ?? [];
    return ledger.items.add(callId, accountsOf(allowances), accountsOf(awaited));
  }

  /** A call of the run's own starts at once, and takes no part in the order of delivery. `check` may reject its answer. */
  async #runInternal(candidate: Candidate, check?: (callId: string) => Promise<Failure | undefined>) {
    const { ending, openCalls } = this.#parts;
    if (ending.aborted) return { callId: "", end: { failure: ending.reason } as CallEnd };
    const admitted = await this.#admit(candidate);
    if ("end" in admitted) return admitted;
    const { callId, call, live } = admitted;
    let end: CallEnd = {};
    if (ending.aborted) live.stop(ending.reason);
    await openCalls.runAtOnce(callId, live, async (attempted) => {
      const failure = attempted.answer && (await check?.(callId));
      end = await this.#end(call, live, failure ? { failure } : attempted);
    });
    return { callId, end };
  }

  async #end(call: Call, live: LiveCall, attempted: CallEnd): Promise<CallEnd> {
    const { callId } = call;
    const { recorder, folder, workspace, openCalls, answers } = this.#parts;
    const end = withinSizeLimit("spec" in call ? withContextSeen(attempted, call) : attempted);
    openCalls.noteEnded(callId);
    this.#hasWrittenInPlace ||= !workspace && recorder.state.calls.get(callId)?.isWriter === true;
    recorder.record({
      ...(await endFactOf(folder, callId, end)),
      undelivered: noteUndelivered(recorder, callId, attempted),
    });
    const made = recorder.state.calls.get(callId);
    if ("spec" in call && made && !made.wasSteered) answers.keep(call, end, spentOn(call, made.usage));
    if (!live.work.isFreeToRepeat && !end.saved) await recorder.save();
    await this.#passOn(call, end);
    return end;
  }

  /** Lets an agent's forks begin, and a conflict find its agent. */
  async #passOn(call: Call, end: CallEnd): Promise<void> {
    if (!("spec" in call)) return;
    const change = this.#parts.recorder.state.changes.byId.get(changeIdOf(call.callId));
    if (change && end.conversation) this.#resolutions?.noteWriter(call, end.conversation);
    await this.#sources.get(call.callId)?.endAs(call, end, change?.to);
  }

  #noteDelivered(callId: string): void {
    const source = this.#sources.get(callId);
    if (source) source.isDelivered = true;
    this.#sources.delete(callId);
  }
}
