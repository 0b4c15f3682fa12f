// The stages of a call, be it an agent or one that no model answers: check, count, replay or run, record, answer.

import { modelName } from "../../agents/models.ts";
import { NO_USAGE } from "../../agents/usage.ts";
import type { Failure } from "../../common/errors.ts";
import { clip, headline } from "../../common/text.ts";
import type { MessageOf } from "../../sandbox/protocol.ts";
import { spentOn } from "../../store/call-events.ts";
import { changeIdOf } from "../../store/changes.ts";
import { launchNumberOf } from "../../store/state.ts";
import type { Frame } from "../workflow/frame.ts";
import { CallChecks } from "./call-checks.ts";
import { endFactOf, failureDelivery, noteUndelivered, withinSizeLimit } from "./call-end.ts";
import { type CallSpec, fingerprintOf } from "./call-spec.ts";
import type { Source } from "./forks.ts";
import { type Match, runsAgain } from "./history.ts";
import { keptSpecsOf } from "./kept-models.ts";
import type { Call, CallEnd } from "./live-call.ts";
import { type AdmittedCall, goingOnFrom, type OpenCall } from "./open-call.ts";
import type { OpenCalls } from "./open-calls.ts";
import type { PlainCalls } from "./plain-call.ts";
import { describePlainCall, plainFingerprintOf } from "./plain-spec.ts";
import { type Queued, Replays, type ReplaysParts } from "./replays.ts";
import { type OwnCall, Resolutions } from "./resolutions.ts";

const MAX_LABEL_LENGTH = 200;

const nameOf = (option: unknown) =>
  typeof option === "string" || typeof option === "number" ? clip(String(option), MAX_LABEL_LENGTH) : undefined;

const describe = ({ place, options }: MessageOf<"agent" | "plain">, prompt: string): Queued => ({
  workflow: place.workflow,
  label: nameOf(options.label) || (place.item ? `${place.item}: ` : "") + headline(prompt, 60),
  phase: nameOf(options.phase) ?? place.phase,
});

interface CallsParts extends ReplaysParts {
  createLiveCall(call: Call): OpenCall;
  plainCalls: PlainCalls;
  openCalls: OpenCalls;
  ending: AbortSignal;
}

export class Calls {
  readonly #parts: CallsParts;
  readonly #replays: Replays;
  readonly #checks: CallChecks;
  readonly #resolutions: Resolutions | undefined;
  /** For each writer whose change is to be merged, the branch that it was called in. */
  readonly #destinations = new Map<string, number>();
  /** The calls that have named their conversations. */
  readonly #sources = new Map<string, Source>();
  /** In place there is no tree to tell that the files are no longer those which an earlier run saw. */
  #hasWrittenInPlace = false;

  constructor(parts: CallsParts) {
    this.#parts = parts;
    this.#checks = new CallChecks(parts.env, (message) => parts.recorder.warn(message));
    this.#replays = new Replays(parts);
    const { workspace, recorder, past } = parts;
    const run = (own: OwnCall) => this.#runOwn(own);
    this.#resolutions = workspace && new Resolutions({ state: recorder.state, workspace, from: past.from, run });
  }

  async admit(message: MessageOf<"agent">, frame: Frame): Promise<void> {
    const { id, place, prompt, options } = message;
    const { recorder, folder, workspace } = this.#parts;
    const queued = describe(message, prompt);
    const { phase } = queued;
    const allowances = frame.allowancesOf(phase);

    let named: Source | undefined;
    const checked = this.#checks.check(message, frame, phase, (source) => {
      named = source;
    });
    const queue = async (fact: Queued, match?: Match) => {
      const callId = await this.#replays.queue(fact, prompt, match);
      if (named) this.#sources.set(callId, Object.assign(named, { callId }));
      return callId;
    };
    const refusal = "kind" in checked ? checked : allowances.map((allowance) => allowance.refusal).find(Boolean);
    if (refusal || "kind" in checked) return this.#refuse(id, await queue(queued), refusal as Failure);
    for (const allowance of allowances) allowance.countCall();

    const { spec, forked } = checked;
    const tree = workspace?.branches.treeOf(place.branch);
    const changedTree = tree === workspace?.base.fact.tree ? undefined : tree;
    const formOf = (made: CallSpec) => ({
      fingerprint: fingerprintOf(prompt, made, changedTree, forked?.identity),
      model: modelName(made.model),
    });
    const today = formOf(spec);
    const kept = keptSpecsOf(options, frame.defaultsOf(phase), this.#parts.past, this.#parts.env).map(formOf);
    const before = this.#replays.history?.nextAmong(today, kept) ?? today;
    const match = this.#replays.matchAgent(before.fingerprint, spec, forked);
    const answer = match && "answer" in match ? match.answer : undefined;
    const callId = await queue(
      { ...queued, ...(answer ? before : today), isWriter: spec.isWriter || undefined },
      match,
    );
    const made = folder.qualified({ callId, launch: launchNumberOf(recorder.state) });
    this.#sources.get(callId)?.begin(answer?.conversation?.replace(/-\d+$/, "") ?? made, tree, !answer);
    const source = forked && { identity: forked.identity, end: forked.forkWith(tree) };
    const call = goingOnFrom(match, {
      callId,
      prompt,
      spec,
      frame,
      allowances,
      priority: place.stage,
      phase,
      tree,
      source,
    });
    if (workspace && spec.isWriter && !spec.isIsolated) this.#destinations.set(callId, place.branch);
    const live = await this.#replayOrCreate(id, call, match);
    if (live) this.#enqueue(id, call, live);
  }

  async admitPlain(message: MessageOf<"plain">, frame: Frame): Promise<void> {
    const { id, place, kind } = message;
    const { workspace, plainCalls } = this.#parts;
    const prompt = describePlainCall(message);
    const queued = { ...describe(message, prompt), kind };
    const { phase } = queued;
    const spec = this.#checks.checkPlain(message, frame, phase);
    if ("message" in spec) return this.#refuse(id, await this.#replays.queue(queued, prompt), spec);

    const tree = workspace?.branches.treeOf(place.branch);
    const fingerprint = plainFingerprintOf(spec, tree === workspace?.base.fact.tree ? undefined : tree);
    const found = this.#replays.history?.match(fingerprint);
    const why = this.#hasWrittenInPlace ? "a writer has run since" : this.#replays.whyLapsed(found, spec);
    const match = found && why ? runsAgain(found, why) : found;
    const isWriter = kind === "exec" || undefined;
    const callId = await this.#replays.queue({ ...queued, fingerprint, isWriter }, prompt, match);
    const call = { callId, frame, allowances: frame.allowancesOf(phase), priority: place.stage, tree };
    if (workspace && isWriter) this.#destinations.set(callId, place.branch);
    if (!(await this.#replays.replay(id, call, match))) this.#enqueue(id, call, plainCalls.create(call, spec));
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

  async #refuse(id: number, callId: string, failure: Failure): Promise<void> {
    const { recorder, inbox, folder } = this.#parts;
    recorder.record(await endFactOf(folder, callId, { failure }));
    this.#sources.get(callId)?.end({ failure });
    this.#noteDelivered(callId);
    inbox.addImmediate({ open: () => ({ id, error: failure }) });
  }

  #noteDelivered(callId: string): void {
    const source = this.#sources.get(callId);
    if (source) source.isDelivered = true;
    this.#sources.delete(callId);
  }

  /** Gives the live call, unless an earlier run has settled it. */
  async #replayOrCreate(id: number | undefined, call: Call, match: Match | undefined): Promise<OpenCall | undefined> {
    const replayed = await this.#replays.replay(id, call, match);
    if (replayed) return this.#passOn(call, replayed).then(() => undefined);
    if (match && (call.unfinished || call.followUp)) this.#replays.charge(call, match, spentOn(call, NO_USAGE));
    const agent = this.#parts.createLiveCall(call);
    for (const text of (match && "why" in match && match.carried?.steering) || []) {
      this.#parts.recorder.record({ type: "call_steered", callId: call.callId, text });
      agent.steer?.(text);
    }
    return agent;
  }

  /** Lets its forks begin, and a conflict find its agent. */
  async #passOn(call: Call, end: CallEnd): Promise<void> {
    const change = this.#parts.recorder.state.changes.byId.get(changeIdOf(call.callId));
    if (change && end.conversation) this.#resolutions?.noteWriter(call, end.conversation);
    await this.#sources.get(call.callId)?.endAs(call, end, change?.to);
  }

  /** The script waits for it, so it starts at once, and takes no part in the order of delivery. */
  async #runOwn({ call: planned, workflow, label, fingerprint, check }: OwnCall): Promise<string | undefined> {
    const { ending, openCalls } = this.#parts;
    if (ending.aborted) return undefined;
    const match = this.#replays.history?.match(fingerprint);
    const queued = { workflow, label, phase: planned.phase, fingerprint, model: modelName(planned.spec.model) };
    const callId = await this.#replays.queue({ ...queued, isWriter: true }, planned.prompt, match);
    const call = goingOnFrom(match, { ...planned, callId });
    const live = await this.#replayOrCreate(undefined, call, match);
    if (!live) return callId;
    if (ending.aborted) live.stop(ending.reason);
    await openCalls.runAhead(callId, live, async (end) => {
      const failure = end.answer && (await check(callId));
      await this.#end(call, live, failure ? { failure } : end);
    });
    return callId;
  }

  #enqueue(id: number, call: Call | AdmittedCall, live: OpenCall): void {
    this.#parts.openCalls.enqueue(call.callId, live, (end) => this.#conclude(id, call, live, end));
  }

  async #end(call: Call | AdmittedCall, live: OpenCall, attempted: CallEnd): Promise<CallEnd> {
    const { callId } = call;
    const { recorder, folder, workspace, openCalls } = this.#parts;
    const end = withinSizeLimit(attempted);
    openCalls.noteEnded(callId);
    this.#hasWrittenInPlace ||= !workspace && recorder.state.calls.get(callId)?.isWriter === true;
    recorder.record({
      ...(await endFactOf(folder, callId, end)),
      undelivered: noteUndelivered(recorder, callId, attempted),
    });
    if (!live.isFreeToRepeat) await recorder.save();
    if ("spec" in call) await this.#passOn(call, end);
    return end;
  }

  async #conclude(id: number, call: Call | AdmittedCall, live: OpenCall, attempted: CallEnd): Promise<void> {
    const { callId, frame } = call;
    const agent = "spec" in call ? call : undefined;
    const { recorder, inbox, openCalls } = this.#parts;
    const end = await this.#end(call, live, attempted);
    const outputTokens = spentOn(agent, recorder.state.calls.get(callId)?.usage ?? NO_USAGE).output;
    const delivery = end.failure ? failureDelivery(id, end.failure, agent && frame) : { id, value: end.answer?.value };
    inbox.addLive({ callId, open: () => ({ ...delivery, outputTokens }), afterwards: openCalls.keepSlotOf(live) });
  }
}
