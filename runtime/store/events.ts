// The journal's vocabulary. Stored runs hold these for good, so never change or remove one. To add one, see
// "Format versions" in docs/architecture.md.
import { type Static, Type } from "typebox";
import { FailureSchema, GateResultSchema } from "../agents/executor.ts";
import { UsageSchema } from "../agents/usage.ts";
import { AnyJsonSchema, type Tagged, taggedParser } from "../common/format.ts";
import { PLAIN_KINDS } from "../sandbox/protocol.ts";
import { PhaseSchema } from "../script/meta.ts";

const CostRange = Type.Object({ low: Type.Number(), high: Type.Number() });

/** What a run is likely to pay for from here on. Replays are not in it. */
const ForecastSchema = Type.Object({
  agents: Type.Number(),
  /** `phase` is empty for the agents outside any phase. */
  byPhase: Type.Array(
    Type.Object({ phase: Type.String(), agents: Type.Number(), dependsOnAnswers: Type.Boolean(), costUsd: CostRange }),
  ),
  costUsd: CostRange,
  /** Under --economy, in place of that. */
  economyUsd: Type.Optional(CostRange),
  basis: Type.Enum(["earlier_runs", "prompt_sizes", "both", "sample"]),
  assumptions: Type.Array(Type.String()),
});
export type CostRange = Static<typeof CostRange>;
export type CostForecast = Static<typeof ForecastSchema>;

export const END_STATUSES = ["completed", "failed", "cancelled", "budget_exhausted", "interrupted", "waiting"] as const;
export type EndStatus = (typeof END_STATUSES)[number];
export const RUN_STATUSES = ["queued", "running", "paused", ...END_STATUSES] as const;
export type RunStatus = (typeof RUN_STATUSES)[number];

/** "waiting" is a question that its run has ended without an answer to. */
const CALL_END_STATUSES = ["completed", "failed", "skipped", "cancelled", "budget_exhausted", "waiting"] as const;
export type CallEndStatus = (typeof CALL_END_STATUSES)[number];

/** What a call can wait for, each with what screens say. A queued call with no reason waits for its first slot. */
export const WAIT_REASONS = {
  slot: "waiting for a slot",
  source: "waiting for the call that it forks",
  worker: "waiting for a worker",
  cache: "waiting for a sibling to fill the cache",
  provider: "waiting for the provider",
  budget: "waiting for the budget",
  person: "waiting for an answer",
  retry: "waiting to try again",
  batch: "waiting for its batch",
  flex: "waiting for the flex tier",
};
export type WaitReason = keyof typeof WAIT_REASONS;

export const Sha256 = Type.String({ pattern: "^[0-9a-f]{64}$" });

export const ObjectId = Type.String({ pattern: "^[0-9a-f]{40,64}$" });

/** The run, the call and the attempt that stored its last part. */
export const ConversationName = Type.String({ pattern: "^[^/\\\\]+-c[0-9]+-[0-9]+$" });

/** A small value itself, or the hash that names a large one in values/. */
export type Stored = { value: unknown } | { hash: string };
const Stored = Type.Unsafe<Stored>({
  type: "object",
  properties: { hash: Sha256 },
  oneOf: [{ required: ["value"] }, { required: ["hash"] }],
});

/** A person's text for an agent that had ended. It is owed to the agent for as long as its call has no answer. */
const FollowUp = Type.Object({
  text: Type.String(),
  /** The one in which `text` is the next message. */
  conversation: ConversationName,
  /** A writer's files at its end. */
  tree: Type.Optional(ObjectId),
  /** What the call had cost until then. */
  usage: UsageSchema,
  /** The texts of the follow-ups that the conversation already holds. */
  earlier: Type.Optional(Type.Array(Type.String())),
});
export type FollowUp = Static<typeof FollowUp>;

/** What an earlier launch knew about one call. */
const PastCall = Type.Object({
  fingerprint: Type.String(),
  kind: Type.Optional(Type.Enum(PLAIN_KINDS)),
  model: Type.Optional(Type.String()),
  /** Its place in the order of delivery. */
  order: Type.Integer(),
  answer: Type.Optional(
    Type.Object({
      value: Stored,
      usage: UsageSchema,
      observations: Type.Optional(Stored),
      conversation: Type.Optional(ConversationName),
    }),
  ),
  /** How far it had got, and at what cost, if it was stopped through no fault of its own. */
  unfinished: Type.Optional(Type.Object({ conversation: ConversationName, usage: UsageSchema })),
  followUp: Type.Optional(FollowUp),
  /** The trees before and after its work, if it changed files. */
  change: Type.Optional(Type.Object({ from: ObjectId, to: ObjectId })),
  /** For a command that was stopped in the middle of its work: the run, launch and call in which that happened. */
  cutOff: Type.Optional(Type.String()),
  /** Its own model has failed, so it goes on with the one that it escalates to, if it has any. */
  escalates: Type.Optional(Type.Boolean()),
  /** Why it has no answer to give. */
  why: Type.Optional(Type.String()),
  /** The script asked again after it had failed, so the later answer can stand in for it. */
  wasRepeated: Type.Optional(Type.Boolean()),
  wasSteered: Type.Optional(Type.Boolean()),
});
export type PastCall = Static<typeof PastCall>;

const BudgetInForce = Type.Partial(
  Type.Object({ outputTokens: Type.Number(), maxTokens: Type.Number(), maxCostUsd: Type.Number() }),
);
export type BudgetInForce = Static<typeof BudgetInForce>;

const callId = Type.String({ pattern: "^c[0-9]+$" });
const changeId = Type.String({ pattern: "^d[0-9]+$" });
const batchName = Type.String({ pattern: "^[0-9a-f]{8}$" });
/** 0 for the launched script; any other number is a child. */
const workflow = Type.Integer();

const Launch = Type.Object({
  description: Type.String(),
  phases: Type.Array(PhaseSchema),
  budget: BudgetInForce,
  /** What the approval warned about. It stays on screen while the launch lasts. */
  cautions: Type.Array(Type.String()),
});

export const EVENTS = {
  run_started: Launch,
  /** The script runs from the top again. The launch before has no `run_ended` if it was handed over. */
  run_continued: Launch,
  /**
   * What a call of this launch may take over. A run that goes on from another has one for each call that the other knew,
   * so that it never needs that run again. One that `amends` a call of this run stands for it until it is made again.
   */
  call_inherited: Type.Object({ call: PastCall, amends: Type.Optional(callId) }),
  /** The script has made a call of an earlier launch again, and gets the end that it had. */
  call_replayed: Type.Object({ callId, workflow, label: Type.String(), phase: Type.Optional(Type.String()) }),
  child_known: Type.Object({ key: Type.String(), path: Type.String(), sourceHash: Sha256 }),
  child_started: Type.Object({
    workflow,
    name: Type.String(),
    phases: Type.Array(PhaseSchema),
    parentPhase: Type.Optional(Type.String()),
  }),
  child_ended: Type.Object({ workflow }),
  phase: Type.Object({ workflow, title: Type.String() }),
  log: Type.Object({ workflow, level: Type.Enum(["info", "warn", "error"]), message: Type.String() }),
  warning: Type.Object({ message: Type.String() }),
  /** A failure that belongs to no call: an item that threw, or a child that was refused or threw. */
  work_lost: Type.Object({ label: Type.String(), failure: FailureSchema }),
  call_queued: Type.Object({
    callId,
    workflow,
    label: Type.String(),
    /** Null if an earlier launch has queued this call, and so stored it. */
    prompt: Stored,
    phase: Type.Optional(Type.String()),
    /** Its place among the combinators' items, if the script gave it no label or key. Two runs pair their calls by it. */
    position: Type.Optional(Type.String()),
    /** Set for a call that no model answers. Its `prompt` says what it does. */
    kind: Type.Optional(Type.Enum(PLAIN_KINDS)),
    /** These two are absent if the call was invalid. */
    fingerprint: Type.Optional(Type.String()),
    model: Type.Optional(Type.String()),
    /** It may write or run commands. */
    isWriter: Type.Optional(Type.Boolean()),
    /** The inherited call that it matched, by position. */
    claims: Type.Optional(Type.Integer({ minimum: 0 })),
    replays: Type.Optional(Type.Boolean()),
    /** It takes over the unfinished conversation, or the follow-up, of the call that it claims. */
    goesOn: Type.Optional(Type.Boolean()),
    /** Why a call of a continued run runs live. */
    why: Type.Optional(Type.String()),
    cutOff: Type.Optional(Type.String()),
  }),
  attempt_started: Type.Object({
    callId,
    attempt: Type.Integer({ minimum: 1 }),
    /** How many stored replies it begins with. */
    fromTurn: Type.Optional(Type.Integer({ minimum: 1 })),
    /** It goes on where the one before has left its session to wait. */
    isReturn: Type.Optional(Type.Boolean()),
    /** Why no other run's answer was reused. */
    why: Type.Optional(Type.String()),
  }),
  /** Its next attempts are on this model. `why` is absent if an earlier launch met the failure. */
  call_escalated: Type.Object({ callId, model: Type.String(), why: Type.Optional(Type.String()) }),
  /** With no reason, it works again. */
  call_waiting: Type.Object({ callId, reason: Type.Optional(Type.Enum(Object.keys(WAIT_REASONS) as WaitReason[])) }),
  /** A tool, a gate or another step begins. It lasts until its `activity_ended`, or the call's next request or attempt. */
  call_activity: Type.Object({ callId, text: Type.String() }),
  activity_ended: Type.Object({ callId, text: Type.String() }),
  /** Its reply has come by the call's next event. */
  request_sent: Type.Object({
    callId,
    /** The one before it has not given its turn a reply. */
    isRepeat: Type.Optional(Type.Boolean()),
    /** What it is taken to have cost if the launch is killed before its reply. */
    estimate: Type.Optional(UsageSchema),
  }),
  call_usage: Type.Object({
    callId,
    usage: UsageSchema,
    /** What the provider did not report, apart from `usage`. */
    estimate: Type.Optional(UsageSchema),
    /** The reply failed or was cut by a cap, so it is no part of the conversation. */
    wasDiscarded: Type.Optional(Type.Boolean()),
    cacheSavedUsd: Type.Optional(Type.Number()),
    economySavedUsd: Type.Optional(Type.Number()),
    /** The run's bill has it from a `batch_ended`. */
    wasBatched: Type.Optional(Type.Boolean()),
  }),
  /** The provider is about to be asked for a message batch. `name` is ours, and begins each request's custom_id. */
  batch_opened: Type.Object({
    name: batchName,
    model: Type.String(),
    requests: Type.Integer(),
    openedAt: Type.Number(),
  }),
  batch_created: Type.Object({ name: batchName, id: Type.String() }),
  /** Its replies are in batches/, where calls take them from. */
  batch_ended: Type.Object({ name: batchName, usage: UsageSchema }),
  /** The provider has deleted it, or never had it. */
  batch_closed: Type.Object({ name: batchName }),
  call_retrying: Type.Object({ callId, message: Type.String(), delayMs: Type.Number() }),
  call_steered: Type.Object({ callId, text: Type.String() }),
  call_ended: Type.Object({
    callId,
    status: Type.Enum(CALL_END_STATUSES),
    /** Absent for a replay, whose value is in the inherited call that it matched. */
    value: Type.Optional(Stored),
    observations: Type.Optional(Stored),
    /** Set if `value` is another run's answer: what that had cost. */
    saved: Type.Optional(UsageSchema),
    /** The one that gave `value`. */
    conversation: Type.Optional(ConversationName),
    /** The provider has refused its stored conversation a second time, so a resume starts it over. */
    isDeadEnd: Type.Optional(Type.Boolean()),
    failure: Type.Optional(FailureSchema),
    partial: Type.Optional(Type.String()),
    lastValue: Type.Optional(Stored),
    validationErrors: Type.Optional(Type.Array(Type.String())),
    rejectedTries: Type.Optional(Type.Integer({ minimum: 0 })),
    gate: Type.Optional(GateResultSchema),
    /** How many of its `call_steered`, from the last back, came too late for the agent. */
    undelivered: Type.Optional(Type.Integer({ minimum: 1 })),
  }),
  /** By agent.report(). `report` has the findings and the coverage. */
  findings_reported: Type.Object({ report: Stored }),
  question_asked: Type.Object({ callId, question: Type.String(), schema: Type.Optional(AnyJsonSchema) }),
  /** A run that had ended as `waiting` was continued by another, or aborted. */
  questions_closed: Type.Object({ message: Type.String() }),
  call_delivered: Type.Object({ callId }),
  /** The checkout as the run found it. `tree` holds the uncommitted work too; `prefix` is the project's subfolder. */
  workspace_opened: Type.Object({
    commit: ObjectId,
    branch: Type.Optional(Type.String()),
    tree: ObjectId,
    prefix: Type.String(),
    dirty: Type.Array(Type.String()),
    /** The changes of the runs that this one goes on from which the user had applied by then. */
    applied: Type.Optional(Type.Array(Type.Object({ from: ObjectId, to: ObjectId }))),
  }),
  change_stored: Type.Object({ changeId, callId, from: ObjectId, to: ObjectId, files: Type.Array(Type.String()) }),
  /** They have reached the run's result, which is now `tree`. */
  changes_merged: Type.Object({ changeIds: Type.Array(changeId), tree: ObjectId }),
  changes_conflicted: Type.Object({
    changeIds: Type.Array(changeId),
    files: Type.Array(Type.String()),
    /** An agent can be asked to resolve it. */
    isResolvable: Type.Optional(Type.Boolean()),
  }),
  /** They conflicted, and the change `by` has their work in a form that merges. */
  changes_replaced: Type.Object({ changeIds: Type.Array(changeId), by: changeId }),
  /** With the checkout's tree on either side, for undo. */
  changes_applied: Type.Object({
    changeIds: Type.Array(changeId),
    before: ObjectId,
    after: ObjectId,
    /** They went there, and not to the checkout: `before` and `after` are then the same. */
    branch: Type.Optional(Type.Object({ name: Type.String(), commit: ObjectId, previous: Type.Optional(ObjectId) })),
  }),
  apply_undone: Type.Object({}),
  changes_discarded: Type.Object({}),
  /** With --sample: these items have run, and the others wait for `sample_agreed` or a resume. */
  sample_taken: Type.Object({ size: Type.Integer(), of: Type.Integer(), results: Stored, forecast: ForecastSchema }),
  sample_agreed: Type.Object({}),
  paused: Type.Object({}),
  unpaused: Type.Object({}),
  /** No call can work for want of a provider or a person, so the clock stands still. A later one takes an earlier one's place. */
  wait_started: Type.Object({
    reason: Type.String(),
    until: Type.Optional(Type.Number()),
    /** `until` is not when the wait is expected to end, but when the run gives up. */
    isDeadline: Type.Optional(Type.Boolean()),
  }),
  wait_ended: Type.Object({}),
  run_ended: Type.Object({
    status: Type.Enum(END_STATUSES),
    result: Type.Optional(Stored),
    error: Type.Optional(FailureSchema),
  }),
};

export type Fact = Tagged<typeof EVENTS>;
export type FactOf<Tag> = Extract<Fact, { type: Tag }>;
export type JournalEvent = Fact & {
  /** In milliseconds since 1970. */
  at: number;
  /** Of this line and those after it. A journal that states none is of version 1. */
  formatVersion?: number;
};

/** A line that stands for `count` earlier events: see repeats.ts. */
export const RepeatSchema = Type.Object({ from: Type.Integer({ minimum: 0 }), count: Type.Integer({ minimum: 1 }) });
export type Repeat = { type: "repeat"; at: number } & Static<typeof RepeatSchema>;

const stamped = Object.entries({ ...EVENTS, repeat: RepeatSchema }).map(([tag, { properties }]) => [
  tag,
  Type.Object({ ...properties, at: Type.Number(), formatVersion: Type.Optional(Type.Integer({ minimum: 1 })) }),
]);
export const parseLine = taggedParser(Object.fromEntries(stamped), "invalid_file") as unknown as (
  value: unknown,
  where: string,
) => JournalEvent | Repeat;
