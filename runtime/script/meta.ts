import { type Static, Type } from "typebox";
import { AnyJsonSchema, Format, Nullable, Options, PositiveInteger } from "../common/format.ts";

const Text = Type.String({ pattern: "\\S" });

const Budget = Options({
  maxTokens: PositiveInteger(),
  maxCostUsd: Type.Number({ exclusiveMinimum: 0 }),
  maxTimeMs: PositiveInteger(),
  maxAgents: PositiveInteger(),
});
export type Budget = Static<typeof Budget>;

const Retry = Options({
  maxAttempts: PositiveInteger(10),
  baseDelayMs: Type.Number({ minimum: 0, maximum: 3_600_000 }),
  maxDelayMs: Type.Number({ minimum: 0, maximum: 3_600_000 }),
  jitter: Type.Number({ minimum: 0, maximum: 1 }),
});
export type RetryPolicy = Required<Static<typeof Retry>>;

const PiMeta = Options({
  version: Type.Literal(1),
  maxConcurrency: PositiveInteger(),
  maxAgents: PositiveInteger(),
  timeoutMs: PositiveInteger(),
  maxNestingDepth: PositiveInteger(64),
  inputSchema: AnyJsonSchema,
  permissions: Options({ write: Type.Boolean(), shell: Type.Boolean(), network: Type.Boolean() }),
  budgets: Options({
    run: Budget,
    phase: Budget,
    agent: Options({ maxTokens: PositiveInteger(), maxTurns: PositiveInteger() }),
  }),
  retry: Retry,
  reuse: Type.Boolean(),
  onFailure: Type.Enum(["null", "throw"]),
  onConflict: Type.Enum(["apart", "resolve"]),
});

export const PhaseSchema = Type.Object({
  title: Type.String(),
  detail: Type.Optional(Type.String()),
  model: Type.Optional(Type.String()),
});
export type Phase = Static<typeof PhaseSchema>;

/** Scripts also write a phase as { name, description }, which Claude Code runs. */
const WrittenPhase = Type.Partial(
  Type.Object({
    title: Type.String(),
    name: Type.String(),
    detail: Nullable(Type.String()),
    description: Nullable(Type.String()),
    model: Nullable(Type.String()),
  }),
);
type WrittenPhase = Static<typeof WrittenPhase>;
const PhaseEntry = Type.Unsafe<string | WrittenPhase>({
  ...WrittenPhase,
  type: ["string", "object"],
  if: { required: ["name"] },
  else: { required: ["title"] },
});

const MetaSchema = Type.Object({
  name: Text,
  description: Text,
  whenToUse: Type.Optional(
    Type.Unsafe<string | string[] | null>({ type: ["string", "array", "null"], items: Type.String() }),
  ),
  phases: Type.Optional(Nullable(Type.Array(PhaseEntry))),
  pi: Type.Optional(PiMeta),
});
export const metaFormat = new Format(MetaSchema);

export interface Meta {
  name: string;
  description: string;
  whenToUse: string | undefined;
  phases: Phase[];
  pi: Static<typeof PiMeta>;
}

/** As in "sonnet + opus": it tells the reader what the phase's calls name, and is the default of none. */
const SEVERAL_MODELS = /\b(haiku|sonnet|opus)\b.*\b(?!\1)(haiku|sonnet|opus)\b/i;

const phaseOf = ({ name = "", title = name, description, detail, model }: WrittenPhase): Phase => ({
  title,
  detail: detail ?? description ?? undefined,
  model: model && !SEVERAL_MODELS.test(model) ? model : undefined,
});

export function normalizeMeta({ name, description, whenToUse, phases, pi = {} }: Static<typeof MetaSchema>): Meta {
  return {
    name: name.trim(),
    description,
    whenToUse: Array.isArray(whenToUse) ? whenToUse.join("; ") : (whenToUse ?? undefined),
    phases: (phases ?? []).map((phase) => (typeof phase === "string" ? { title: phase } : phaseOf(phase))),
    pi,
  };
}
