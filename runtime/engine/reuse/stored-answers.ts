// One run's use of the cache: which of its calls an earlier answer settles, and which of its answers are kept for later.

import { Type } from "typebox";
import { modelName } from "../../agents/models.ts";
import { ObservationSchema } from "../../agents/turns.ts";
import { type Usage, UsageSchema } from "../../agents/usage.ts";
import { messageOf } from "../../common/errors.ts";
import { Format } from "../../common/format.ts";
import { hashJson } from "../../common/hash.ts";
import { movePaths } from "../../common/paths.ts";
import { Cache, defaultCacheOf } from "../../store/cache.ts";
import { ObjectId } from "../../store/events.ts";
import { NO_STORED_ANSWER } from "../../store/outcome.ts";
import type { RunRecord } from "../../store/record.ts";
import type { Workspace } from "../../workspace/workspace.ts";
import type { AgentCall, CallEnd, LookUp } from "../call/live-call.ts";
import type { Environment } from "../environment.ts";
import type { Plan } from "../launch/plan.ts";
import type { Recorder } from "../recorder.ts";
import { CHECKS_AT_ONCE, Evidence, UNCHECKABLE } from "./evidence.ts";
import { sameRepositoryAs } from "./repository.ts";
import { Searches } from "./searches.ts";

/** With no `answer`, it only says why the call was not stored. */
const entryFormat = new Format(
  Type.Object({
    project: Type.String(),
    commit: Type.Optional(ObjectId),
    answer: Type.Optional(
      Type.Object({
        value: Type.Unknown(),
        observations: Type.Array(ObservationSchema),
        usage: UsageSchema,
        escalatedTo: Type.Optional(Type.String()),
        warnings: Type.Optional(Type.Array(Type.String())),
      }),
    ),
  }),
);

interface Parts {
  env: Environment;
  plan: Pick<Plan, "script" | "reuse" | "cache">;
  record: RunRecord;
  recorder: Pick<Recorder, "warn" | "isTemporary">;
  /** Whether agents see the checkout itself, and not a snapshot of it. */
  seesCheckout: boolean;
  workspace: Workspace | undefined;
  ending: AbortSignal;
}

export class StoredAnswers {
  readonly #parts: Parts;
  readonly #cache: Cache;
  readonly #searches: Searches;
  /** The user's own cache serves all their projects. One that is named is taken to be this repository's. */
  readonly #isOurs: ReturnType<typeof sameRepositoryAs> | undefined;
  /** By the tree that it is checked on. */
  readonly #evidence = new Map<string | undefined, Evidence>();
  /** How many calls have had each fingerprint. */
  readonly #counts = new Map<string, number>();
  readonly #waiting: (() => Promise<void>)[] = [];
  /** Of the calls that have been looked up since none was last being checked, in their order. */
  readonly #held: (() => void)[] = [];
  #checking = 0;
  #hasWriterInPlace = false;
  #hasWarned = false;
  /** Later runs are likely to reuse, so it pays to store what only spares them time or explains a miss. */
  #isWanted: boolean;

  constructor(parts: Parts) {
    const { env, plan } = parts;
    this.#parts = parts;
    this.#cache = new Cache(plan.cache ?? defaultCacheOf(env.agentDir));
    this.#isOurs = plan.cache ? undefined : sameRepositoryAs(env.project);
    const owner = JSON.stringify([plan.script.meta.name, plan.cache ? null : env.project]);
    this.#searches = new Searches(env, this.#cache, owner);
    this.#isWanted = plan.cache !== undefined || plan.reuse !== undefined;
    if (plan.cache) this.#write(() => this.#cache.open());
  }

  /** For what else makes a later run's calls the same as this one's. Storing never fails, and a dry run stores nothing. */
  get cache(): Pick<Cache, "entriesOf" | "put"> {
    return {
      entriesOf: (key, format) => this.#cache.entriesOf(key, format),
      put: (...entry) => this.#write(() => this.#cache.put(...entry)),
    };
  }

  /** A script that asks the same several times, as for a vote, wants as many answers. Every agent's call must be counted. */
  keyOf(fingerprint: string, { spec, frame }: Pick<AgentCall, "spec" | "frame">): string {
    const nth = this.#counts.get(fingerprint) ?? 0;
    this.#counts.set(fingerprint, nth + 1);
    const { maxTokens, maxTurns } = frame.agentLimitsOf(spec);
    return [fingerprint, nth, maxTokens, maxTurns].join(" ");
  }

  /** What has been checked so far may no longer hold. */
  noteWriterInPlace(): void {
    this.#hasWriterInPlace = true;
  }

  /**
   * Undefined if the call does not reuse. One that has to run hears so only when no other is being checked: until then
   * nobody knows what the run will cost, and a cap could cut a call that is free.
   */
  lookUp(call: AgentCall): Promise<LookUp> | undefined {
    const { reuse, script } = this.#parts.plan;
    const key = call.cacheKey;
    const isOn = reuse ?? call.frame.script.meta.pi.reuse ?? script.meta.pi.reuse;
    if (!isOn || key === undefined || call.mustRun || call.unfinished || call.followUp) return undefined;
    this.#isWanted = true;
    const { promise, resolve } = Promise.withResolvers<LookUp>();
    let found: LookUp;
    this.#held.push(() => resolve(found));
    this.#waiting.push(async () => {
      found = await this.#find(key, call).catch((error) => ({ why: messageOf(error) }));
      if ("end" in found) resolve(found);
    });
    if (this.#checking < CHECKS_AT_ONCE) void this.#checkWaiting();
    return promise;
  }

  /** For an answer that nobody has steered. One that has observations has changed no file. */
  keep(
    { cacheKey, spec, followUp }: AgentCall,
    { answer, observations, warnings, saved, escalatedTo }: CallEnd,
    usage: Usage,
  ): void {
    if (cacheKey === undefined || !answer || saved || followUp || spec.from !== undefined) return;
    const { env, record, seesCheckout } = this.#parts;
    if (observations && seesCheckout && !this.#hasWriterInPlace) this.#searches.noteHeld(observations);
    if (!observations && !this.#isWanted) return;
    const { project } = env;
    const kept = observations && { value: answer.value, observations, usage, warnings, escalatedTo };
    const variant = hashJson([observations, this.#isOurs && project, ...(escalatedTo ? [escalatedTo] : [])]);
    this.#write(() => this.#cache.put(cacheKey, variant, { project, commit: record.commit, answer: kept }));
  }

  async close(): Promise<void> {
    const { env, plan, record, recorder } = this.#parts;
    if (recorder.isTemporary) return;
    if (this.#isWanted) await this.#searches.store(Date.parse(record.createdAt));
    await this.#cache.prune(plan.cache ? Number.POSITIVE_INFINITY : env.settings.retentionDays);
  }

  async #checkWaiting(): Promise<void> {
    this.#checking++;
    while (this.#waiting.length > 0) await this.#waiting.shift()?.();
    if (--this.#checking > 0) return;
    for (const release of this.#held.splice(0)) release();
  }

  #evidenceFor({ callId, tree }: AgentCall): Evidence {
    const { env, workspace, ending: signal } = this.#parts;
    const copy = workspace && tree !== undefined && { executor: workspace.around(env.localExecutor), callId, tree };
    const evidence =
      this.#evidence.get(tree) ?? new Evidence(env, copy ? { copy, signal } : { searches: this.#searches, signal });
    this.#evidence.set(tree, evidence);
    return evidence;
  }

  async #find(key: string, call: AgentCall): Promise<LookUp> {
    const { spec } = call;
    if (spec.as !== undefined || spec.from !== undefined) return { why: "no conversation is stored for reuse" };
    if (this.#hasWriterInPlace) return { why: "a writer works in place" };
    let why: string | undefined;
    for (const { value, noteUse } of this.#cache.entriesOf(key, entryFormat)) {
      const { answer, project } = value;
      if (this.#isOurs && !(await this.#isOurs(value))) continue;
      // Another model's answer must not pass for this one's.
      if (answer?.escalatedTo && answer.escalatedTo !== (spec.escalation && modelName(spec.escalation.model))) continue;
      const stale = answer ? await this.#evidenceFor(call).whyStale(answer.observations) : UNCHECKABLE;
      why ??= stale;
      if (stale || !answer) continue;
      const { observations, usage, warnings = [] } = answer;
      for (const warning of warnings) this.#parts.recorder.warn(warning);
      if (!this.#parts.recorder.isTemporary) noteUse();
      if (call.tree === undefined) this.#searches.noteHeld(observations);
      // An answer may name files in full.
      const moved = movePaths({ value: answer.value }, project, this.#parts.env.project);
      return { end: { answer: moved, observations, saved: usage, steeringDelivered: 0 } };
    }
    return { why: why ?? NO_STORED_ANSWER };
  }

  /** The run has its answers all the same. */
  #write(write: () => void): void {
    const { recorder } = this.#parts;
    try {
      if (!recorder.isTemporary) write();
    } catch (error) {
      if (!this.#hasWarned) recorder.warn(`Not all answers were stored for reuse. ${messageOf(error)}`);
      this.#hasWarned = true;
    }
  }
}
