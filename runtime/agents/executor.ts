// The contract between a run and whatever runs its agents. It is all messages, so the agent may be anywhere.
// The agent's side decides nothing: it asks before every request, and the run permits, delays or cancels.
import { type Static, Type } from "typebox";
import type { Clamp } from "../../policy/clamp.ts";
import type { FileRules } from "../../policy/file-rules.ts";
import type { Grant } from "../../policy/grant.ts";
import { type Lacking, LackingSchema } from "../../policy/lacking.ts";
import { ERROR_KINDS } from "../common/errors.ts";
import type { JsonSchema, Tagged } from "../common/format.ts";
import type { BatchOrder } from "./batch-protocol.ts";
import type { Tier } from "./discounts.ts";
import { type Earlier, type Observation, ObservationSchema } from "./turns.ts";
import { UsageSchema } from "./usage.ts";

export const THINKING_LEVELS = ["off", "minimal", "low", "medium", "high", "xhigh", "max"] as const;
export type Thinking = (typeof THINKING_LEVELS)[number];

export const FailureSchema = Type.Object({
  kind: Type.Enum(ERROR_KINDS),
  message: Type.String(),
  line: Type.Optional(Type.Integer()),
  resetsAt: Type.Optional(Type.String()),
  limit: Type.Optional(Type.String()),
  stack: Type.Optional(Type.String()),
  wasKilled: Type.Optional(Type.Boolean()),
});

export const CommandSchema = Type.Object({
  argv: Type.Array(Type.String(), { minItems: 1 }),
  timeoutMs: Type.Integer({ minimum: 1 }),
  discardChanges: Type.Optional(Type.Literal(true)),
});

/** The answer to a `command`. */
export const CommandResultSchema = Type.Object({
  exitCode: Type.Integer(),
  stdout: Type.String(),
  stderr: Type.String(),
});

export interface AttemptSpec {
  /** Set for agent.exec(). This runs under `shell` in place of an agent, so there is no request and the prompt is empty. */
  command?: Static<typeof CommandSchema> | undefined;
  /** Set to check an earlier answer. These tool calls are made in place of an agent, on this machine only. */
  repeat?: Observation[] | undefined;
  /** Set for an order about a message batch of `model`, which is carried out in place of an agent, on this machine only. */
  batch?: BatchOrder | undefined;
  /** The agent says of each request what the run needs to know to put it in a batch. */
  mayBatch?: boolean | undefined;
  prompt: string;
  /** The offsets in `prompt` up to which other agents send the same. 0 is the end of the conversation before it. */
  cacheMarks?: number[] | undefined;
  systemPrompt: string;
  contextFiles: { path: string; content: string }[];
  model: { provider: string; id: string };
  thinking: Thinking;
  schema?: JsonSchema;
  tools: string[];
  /** Those of the tools that an extension has, each with that extension's path. */
  borrowed: Record<string, string>;
  shell?: (NonNullable<Grant["shell"]> & { clamps?: Clamp[] | undefined }) | undefined;
  hosts?: string[] | undefined;
  files?: FileRules | undefined;
  /** By their real paths. The agent may read in them, and not write. */
  skillFolders?: string[] | undefined;
  gate?: string | undefined;
  /** The gate runs in place of an agent, and its verdict is the answer. */
  isGateOnly?: boolean | undefined;
  /** The agent works on this tree, not in `root` itself. A writer that goes on has got as far as `reached`. */
  workspace?:
    | {
        callId: string;
        tree: string;
        reached?: string | undefined;
        isWriter: boolean;
        runsCommands: boolean;
        /** A worker is told only the tree that an agent goes on with, which may hold its work. */
        mayHoldWork?: boolean;
      }
    | undefined;
  /** Whether the run answers `save`. */
  storesTurns?: boolean | undefined;
  earlier?: Earlier | undefined;
  /** Set once it has been given a worktree, in which `root` then lies. */
  worktree?: { top: string; gitDir: string; standsFor: string };
  root: string;
  /** Relative to `root`. */
  cwd: string;
  /** Whether to stop the agent if it keeps making the same call with the same result. */
  stopsLoops?: boolean | undefined;
  /** How often a busy agent must show that it is alive. */
  pulseMs: number;
  /** How long the run bears silence. A request that may be thinking is vouched for, for a multiple of it. */
  stallMs: number;
}

/** The rest of a spec that has `repeat` or `batch`. */
export const errandIn = (root: string): AttemptSpec => ({
  ...{ root, cwd: ".", tools: [], borrowed: {}, pulseMs: 60_000, stallMs: 0 },
  ...{ prompt: "", systemPrompt: "", contextFiles: [], model: { provider: "", id: "" }, thinking: "off" },
});

export const hasNoAgent = ({ command, isGateOnly }: AttemptSpec): boolean =>
  command !== undefined || isGateOnly === true;

const RequestFault = Type.Object({
  /**
   * - transient: a server error or a lost connection. It may be the provider's trouble or this request's.
   * - rate_limit: the provider wants fewer requests, or none for a time: 429, 529, a usage limit that will reset.
   * - stalled: it was interrupted, as the provider had gone silent.
   * - auth, quota: it sounds as if the key is bad, or the account is spent. The run asks with a probe.
   * - permanent: the provider will never take this request.
   */
  cause: Type.Enum(["transient", "rate_limit", "stalled", "auth", "quota", "permanent"]),
  message: Type.String(),
  status: Type.Optional(Type.Integer()),
  /** The wait that the provider stated, of any length. */
  retryAfterMs: Type.Optional(Type.Number({ minimum: 0 })),
  /** A transient fault that says nothing about the provider's health, such as a slip of the model. */
  isSlip: Type.Optional(Type.Boolean()),
  /** With a permanent fault: the agent asks to send the request again, without this part of its conversation. */
  omitted: Type.Optional(Type.Enum(["stored reasoning", "images"])),
  /** The flex tier has no capacity now, or the model has no such tier. */
  noFlex: Type.Optional(Type.Enum(["now", "ever"])),
});
export type RequestFault = Static<typeof RequestFault>;

/** How much of a reply its thinking may take. */
const ThinkingNeed = Type.Object({
  tokens: Type.Integer({ minimum: 0 }),
  /** The provider is given the number, and a cap that leaves it no room would change it. Otherwise it is a guess. */
  isBudget: Type.Boolean(),
});
export type ThinkingNeed = Static<typeof ThinkingNeed>;

/** The last run of an agent's gate, with the end of its output. */
export const GateResultSchema = Type.Object({
  command: Type.String(),
  passed: Type.Boolean(),
  output: Type.String(),
  /** How often it had failed before. */
  earlierFailures: Type.Integer({ minimum: 0 }),
});

export const ATTEMPT_EVENTS = {
  /** The agent waits for a `permit`. Only a request for a "turn" counts against maxTurns. */
  request: Type.Object({
    purpose: Type.Enum(["turn", "feedback", "compaction"]),
    inputTokens: Type.Number({ minimum: 0 }),
    thinking: Type.Optional(ThinkingNeed),
    /** With `mayBatch`. It has a digest only if a later attempt would make the same request, and lose nothing by it. */
    batching: Type.Optional(
      Type.Object({
        digest: Type.Optional(Type.String({ pattern: "^[0-9a-f]{24}$" })),
        cachedTokens: Type.Number({ minimum: 0 }),
        newTokens: Type.Number({ minimum: 0 }),
      }),
    ),
  }),
  /** In place of a `reply`, after a permit for a batch: the request as the wire would send it. The agent waits for `cancel`. */
  batched: Type.Object({ params: Type.Record(Type.String(), Type.Unknown()), betas: Type.Array(Type.String()) }),
  /** One for each permit. After `fault` or `wasCut` the agent asks to send the same request again. */
  reply: Type.Object({
    usage: UsageSchema,
    fault: Type.Optional(RequestFault),
    /** The permit's cap ended the reply. */
    wasCut: Type.Boolean(),
    /** An estimate, if the reply broke off before the provider reported its usage. */
    unreportedOutput: Type.Optional(Type.Number({ minimum: 0 })),
    /** The provider has served it in a tier, and `usage` has that price. */
    isDiscounted: Type.Optional(Type.Boolean()),
  }),
  /** A sign of life, with any news. */
  activity: Type.Partial(
    Type.Object({
      /** A tool or another step begins, or has ended. */
      text: Type.String(),
      hasEnded: Type.Boolean(),
      /** The end of a running command's output. It is empty once the command is over. */
      tail: Type.String({ maxLength: 65_536 }),
      /** A slow reply has begun. */
      isReplying: Type.Boolean(),
    }),
  ),
  /** A line of turns.ts, or a message that is no part of the conversation, such as a failed reply. */
  transcript: Type.Object({ message: Type.Unknown() }),
  /** The agent waits for `saved`. With `withFiles`, whoever gave it a worktree first stores that. */
  save: Type.Object({ withFiles: Type.Boolean() }),
  /** Always the last event, and always sent. It has `answer`, or `failure`, or neither if it was cancelled. */
  ended: Type.Object({
    answer: Type.Optional(Type.Object({ value: Type.Unknown() })),
    failure: Type.Optional(FailureSchema),
    partial: Type.Optional(Type.String()),
    lastValue: Type.Optional(Type.Unknown()),
    /** What was wrong with the last tries at a schema, if there is no answer. */
    validationErrors: Type.Optional(Type.Array(Type.String())),
    rejectedTries: Type.Optional(Type.Integer({ minimum: 0 })),
    /** How many `steer` messages, from the first on, the model has had. Absent if that is not known. */
    steeringDelivered: Type.Optional(Type.Integer({ minimum: 0 })),
    warnings: Type.Optional(Type.Array(Type.String())),
    lacking: Type.Optional(LackingSchema),
    gate: Type.Optional(GateResultSchema),
    /** Absent if the agent used a tool that cannot be repeated without it. */
    observations: Type.Optional(Type.Array(ObservationSchema)),
  }),
};

export interface GateVerdict {
  passed: boolean;
  output: string;
}

export type AttemptEvent =
  | Tagged<typeof ATTEMPT_EVENTS>
  /** A writer's files as they are now, on the run's disk. It has no tree if they could not be stored. */
  | { type: "files"; tree?: string | undefined; ignored?: string[] | undefined }
  /** Before its gate runs, and after with the verdict. It waits for `gate_noted`, from whoever gave it a worktree. */
  | { type: "gate"; verdict: GateVerdict | undefined }
  /** Only on a cluster: it waits for a worker, and that is neither a stall nor the agent's time, until one has it. */
  | { type: "queued" }
  | { type: "taken"; worker: string };
export type EventOf<Tag> = Extract<AttemptEvent, { type: Tag }>;
export type AttemptEnd = Omit<EventOf<"ended">, "type">;

/** How much of the end of a gate's output is kept. */
export const TAIL_LENGTH = 12_000;

export interface PermitCommand {
  type: "permit";
  maxOutput: number | null;
  /** A lower thinking budget, the same for all of an attempt's requests. With 0 it thinks as little as it can. */
  maxThinking?: number | undefined;
  /** A tiny request goes in place of the agent's, to learn whether the provider serves anybody. The agent asks again. */
  isProbe?: boolean | undefined;
  /** How long a model that may be thinking can send nothing at all. With pings it has twice as long. */
  maxSilenceMs?: number | undefined;
  tier?: Tier | undefined;
  /** What a batch has replied to this request. Nothing is sent. */
  batchReply?: unknown;
}

export type AttemptCommand =
  | PermitCommand
  /** Gives up the request in flight, which then fails as stalled. */
  | { type: "interrupt" }
  | { type: "steer"; text: string }
  /** A person has allowed these since the attempt began. */
  | ({ type: "allow" } & Lacking)
  /** One for each `save`, in order. */
  | { type: "saved" }
  /** One for each `gate`, with what the agent should know besides the gate's output. */
  | { type: "gate_noted"; note: string | undefined }
  | { type: "cancel" };

export interface Attempt {
  send(command: AttemptCommand): void;
  /** After `ended`: a promise if one of its tools may still be at work, which settles when that is over. */
  leftovers?(): Promise<void> | undefined;
}

/** What the run knows of an attempt's call, for an executor in the run's own process. */
export interface CallIdentity {
  callId: string;
  /** Other calls may fork its conversation. */
  isNamed?: boolean;
  maxTurns?: number | undefined;
}

export interface AgentExecutor {
  /** A hint that an attempt is likely soon. */
  warm(): void;
  /** Never throws, and emits nothing before it returns. `ended` follows a `cancel` within 2 seconds. */
  start(spec: AttemptSpec, onEvent: (event: AttemptEvent) => void, call?: CallIdentity): Attempt;
}

/** One run's executor. */
export interface RunExecutor extends AgentExecutor {
  /** Called once, when no attempt is open. */
  close(): Promise<void>;
}
