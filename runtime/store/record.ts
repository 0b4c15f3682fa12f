import { type Static, Type } from "typebox";
import { FailureSchema, THINKING_LEVELS } from "../agents/executor.ts";
import { WorkflowError } from "../common/errors.ts";
import { readJson } from "../common/files.ts";
import { Format, PositiveInteger } from "../common/format.ts";
import { ObjectId, RUN_STATUSES, Sha256 } from "./events.ts";
import { refuseNewer } from "./format-version.ts";

const Caps = Type.Partial(
  Type.Object({
    outputTokens: PositiveInteger(),
    maxTokens: PositiveInteger(),
    maxCostUsd: Type.Number({ exclusiveMinimum: 0 }),
    concurrency: PositiveInteger(),
    maxAgents: PositiveInteger(),
    timeoutMs: PositiveInteger(),
    /** How long the run waits for a provider that serves nobody. */
    waitMs: Type.Integer({ minimum: 0 }),
  }),
);
/** What a launcher may set without editing the script. */
export type Caps = Static<typeof Caps>;

const KeptDefault = Type.Object({ model: Type.String(), thinking: Type.Enum(THINKING_LEVELS) });
export type KeptDefault = Static<typeof KeptDefault>;

export const OwnerSchema = Type.Object({
  pid: Type.Integer({ minimum: 1 }),
  host: Type.String(),
  /** When the process started, in the system's own words. It tells the process from a later one with its id. */
  started: Type.Optional(Type.String()),
  /** Tells its lock from that of the owner before, as both exist during a hand-over. */
  lockId: Type.Optional(Type.String({ pattern: "^[0-9a-f-]+$" })),
});
export type Owner = Static<typeof OwnerSchema>;

/** Every time zone's days begin at a multiple of it. */
export const SPENT_PERIOD_MS = 15 * 60_000;

/** What one model has cost a run in the period that begins `at`. */
export const SpentSchema = Type.Object({
  at: Type.Number({ minimum: 0, maximum: 8e15 }),
  model: Type.String(),
  costUsd: Type.Number(),
  estimatedUsd: Type.Number(),
});

const Totals = Type.Object({
  spent: Type.Array(SpentSchema),
  calls: Type.Object({ total: Type.Integer(), completed: Type.Integer(), failures: Type.Integer() }),
  /** Whether it has left these for a person. */
  hasUnappliedWork: Type.Optional(Type.Boolean()),
  hasFindings: Type.Optional(Type.Boolean()),
});
export type Totals = Static<typeof Totals>;

export const RunRecordSchema = Type.Object({
  formatVersion: Type.Integer({ minimum: 1 }),
  runId: Type.String(),
  name: Type.String(),
  project: Type.String(),
  /** The project's HEAD at the launch, if it had one. */
  commit: Type.Optional(ObjectId),
  scriptPath: Type.String(),
  sourceHash: Sha256,
  args: Type.Optional(Type.Unknown()),
  model: Type.String(),
  thinking: Type.Enum(THINKING_LEVELS),
  /** The earlier defaults whose answers stand, by --keep-finished. */
  kept: Type.Optional(Type.Array(KeptDefault)),
  /** By /workflow resolve, of this run or of one that it goes on from. */
  resolvesConflicts: Type.Optional(Type.Boolean()),
  /** A person has let it pass askAboveUsd, or let a run that it resumes. */
  isSpendingAgreed: Type.Optional(Type.Boolean()),
  /** By --sample. It is agreed once a person has let the rest run. */
  sample: Type.Optional(Type.Object({ size: Type.Integer({ minimum: 1 }), isAgreed: Type.Boolean() })),
  /** By --escalate-to and --phase-model. Each model may have its thinking, and a phase's title is in lower case. */
  escalateTo: Type.Optional(Type.String()),
  phaseModels: Type.Optional(Type.Array(Type.Object({ phase: Type.String(), model: Type.String() }))),
  /** By --economy, with the time that it was given and the deadline that came of it. */
  economy: Type.Optional(Type.Partial(Type.Object({ withinMs: Type.Number({ minimum: 0 }), dueAt: Type.Number() }))),
  /** By --reuse or --fresh, and by --cache. */
  reuse: Type.Optional(Type.Boolean()),
  cache: Type.Optional(Type.String()),
  /** A person's caps replace the script's; a model's only lower them. */
  caps: Type.Object({ person: Caps, model: Caps }),
  /** Of the context files that the agents were given. */
  contextHash: Sha256,
  resumedFrom: Type.Optional(Type.String()),
  owner: OwnerSchema,
  /** Its owner is a process of its own, which ends with it. */
  isDetached: Type.Optional(Type.Boolean()),
  /** Up to version 2, a run that was detached went on as this other run. */
  detachedAs: Type.Optional(Type.String()),
  createdAt: Type.String(),
  /** When its latest launch began, if that is not its first. */
  continuedAt: Type.Optional(Type.String()),
  status: Type.Enum(RUN_STATUSES),
  endedAt: Type.Optional(Type.String()),
  /** From the journal at its end, so that lists need not read that. */
  totals: Type.Optional(Totals),
  /** When it was last found to have expired, but to hold work that keeps it. */
  sparedAt: Type.Optional(Type.String()),
  error: Type.Optional(FailureSchema),
  /** It came after the journal's end. */
  notifyFailure: Type.Optional(Type.String()),
  /** The user has been told that the run was interrupted or, if it was detached, has ended. */
  wasAnnounced: Type.Optional(Type.Boolean()),
});

/** The content of run.json. */
export type RunRecord = Static<typeof RunRecordSchema>;
const recordFormat = new Format(RunRecordSchema);

export function readRecord(path: string): RunRecord {
  const value = readJson(path);
  if (value === undefined) throw new WorkflowError("invalid_file", `${path} is missing.`);
  refuseNewer(value, path);
  return recordFormat.parse(value, "invalid_file", `${path} is damaged`);
}
