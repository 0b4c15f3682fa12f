// What a run and its workers say to each other. Neither trusts the other, so everything has a schema.
import { type Static, Type } from "typebox";
import { FileRulesSchema } from "../../policy/file-rules.ts";
import { TIERS } from "../agents/discounts.ts";
import { ATTEMPT_EVENTS, CommandSchema, THINKING_LEVELS } from "../agents/executor.ts";
import { EarlierSchema } from "../agents/turns.ts";
import { WorkflowError } from "../common/errors.ts";
import { AnyJsonSchema, Format, Nullable, type Tagged, taggedParser } from "../common/format.ts";

/** A worker refuses any other, as it may not know all the restrictions of that one. */
export const JOB_VERSION = 3;

const Names = Type.Array(Type.String());
const ObjectId = Type.String({ pattern: "^[0-9a-f]{40}([0-9a-f]{24})?$" });
const Nothing = Type.Object({});
const MAILBOX_ID = "[0-9a-f]{16}";

/** A job's id starts with that of its run's mailbox, so that even a job which cannot be read can be answered. */
export const jobIdOf = (mailbox: string, serial: number): string => `${mailbox}-${serial}`;
export const ownerOf = (jobId = ""): string | undefined => new RegExp(`^(${MAILBOX_ID})-\\d+$`).exec(jobId)?.[1];

/** It names no path of the worker's, and all that it says about authority can only narrow the worker's own. */
const JobSchema = Type.Object({
  version: Type.Literal(JOB_VERSION),
  prompt: Type.String(),
  cacheMarks: Type.Optional(Type.Array(Type.Integer({ minimum: 0 }))),
  systemPrompt: Type.String(),
  contextFiles: Type.Array(Type.Object({ path: Type.String(), content: Type.String() })),
  model: Type.Object({ provider: Type.String(), id: Type.String() }),
  thinking: Type.Enum(THINKING_LEVELS),
  schema: Type.Optional(AnyJsonSchema),
  tools: Names,
  shell: Type.Optional(
    Type.Object({ allowlist: Nullable(Names), isSandboxed: Type.Boolean(), clamps: Type.Optional(Type.Array(Names)) }),
  ),
  files: Type.Optional(FileRulesSchema),
  hosts: Type.Optional(Names),
  gate: Type.Optional(Type.String()),
  command: Type.Optional(CommandSchema),
  /** The project's path at home. It is never opened: a path into it means the same file in the worktree. */
  project: Type.String({ minLength: 1 }),
  cwd: Type.String(),
  storesTurns: Type.Optional(Type.Boolean()),
  mayBatch: Type.Optional(Type.Boolean()),
  earlier: Type.Optional(EarlierSchema),
  stopsLoops: Type.Optional(Type.Boolean()),
  pulseMs: Type.Number({ minimum: 1, maximum: 60_000 }),
  stallMs: Type.Number({ minimum: 0 }),
  /** The SHA-256 of the snapshot's manifest. */
  snapshot: Type.String({ pattern: "^[0-9a-f]{64}$" }),
  tree: ObjectId,
});
export type Job = Static<typeof JobSchema>;
const jobFormat = new Format(JobSchema);

export function parseJob(data: unknown): Job {
  if ((data as { version?: unknown } | null)?.version !== JOB_VERSION)
    throw new WorkflowError("cluster", "The job is from another version of pi-workflow-runtime. Install the same.");
  return jobFormat.parse(data, "cluster", "The job cannot be read");
}

/** The git settings that travel. Any other could name a program. */
export const CARRIED_SETTINGS = "^(core\\.(autocrlf|eol)|user\\.(name|email))$";

const ManifestSchema = Type.Object({
  tree: ObjectId,
  commit: ObjectId,
  branch: Type.Optional(Type.String({ pattern: "^(?!.*\\.\\.)[^\\u0000-\\u0020]+$" })),
  prefix: Type.String({ pattern: "^((?!(\\.\\.?|\\.[gG][iI][tT])/)[^/\\\\\\u0000]+/)*$" }),
  /** `git ls-files -z --stage`, in base64. */
  index: Type.String(),
  settings: Type.Unsafe<Record<string, string>>({
    type: "object",
    propertyNames: { pattern: CARRIED_SETTINGS },
    additionalProperties: { type: "string" },
  }),
  excludes: Type.String(),
});
export type Manifest = Static<typeof ManifestSchema>;
export const manifestFormat = new Format(ManifestSchema);

/** What a worker may lack. "tree" is the pack of what the job's tree has beyond the snapshot. */
const Part = Type.Enum(["manifest", "snapshot", "tree"]);
export type Part = Static<typeof Part>;

const FROM_WORKER = {
  ...ATTEMPT_EVENTS,
  /** Always the first. */
  taken: Type.Object({ worker: Type.String({ maxLength: 200 }) }),
  want: Type.Object({ part: Part }),
  /** Before `files` names this tree: what it adds to the last one. The pack is in base64. */
  checkpoint: Type.Object({ tree: ObjectId, pack: Type.String() }),
  files: Type.Object({ tree: Type.Optional(ObjectId), ignored: Type.Optional(Names) }),
  /** Before `ended`, if a writer changed anything. The pack is in base64. */
  change: Type.Object({ tree: ObjectId, pack: Type.String() }),
};
export type FromWorker = Tagged<typeof FROM_WORKER>;
export const parseFromWorker = taggedParser(FROM_WORKER, "host_lost");

const TO_WORKER = {
  permit: Type.Object({
    maxOutput: Nullable(Type.Integer({ minimum: 1 })),
    maxThinking: Type.Optional(Type.Integer({ minimum: 0 })),
    isProbe: Type.Optional(Type.Boolean()),
    maxSilenceMs: Type.Optional(Type.Number({ minimum: 0 })),
    tier: Type.Optional(Type.Enum(TIERS)),
    batchReply: Type.Optional(Type.Unknown()),
  }),
  interrupt: Nothing,
  steer: Type.Object({ text: Type.String() }),
  saved: Nothing,
  cancel: Nothing,
  /** What was wanted is on the server, under this name. */
  stored: Type.Object({ name: Type.String({ pattern: "^\\w+$" }) }),
};
export type ToWorker = Tagged<typeof TO_WORKER>;
export const parseToWorker = taggedParser(TO_WORKER, "cluster");

const About = { from: Type.String({ pattern: `^${MAILBOX_ID}$` }), jobId: Type.String() };
const ENVELOPES = {
  /** One message of a channel. `heard` is how many of the other side's have arrived. */
  message: Type.Object({ ...About, serial: Type.Integer(), heard: Type.Integer(), body: Type.Unknown() }),
  /** From the run: it wants nothing more of this job. */
  done: Type.Object(About),
  /** From any worker: the job has left the queue with no result. */
  dropped: Type.Object(About),
};
export type Envelope = Tagged<typeof ENVELOPES>;
export const parseEnvelope = taggedParser(ENVELOPES, "cluster");
