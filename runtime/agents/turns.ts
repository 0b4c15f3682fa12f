// A transcript's lines are pi's messages. Those that have a `mark` are the conversation, and an agent can go on from them.
// Stored runs hold these for good, so never change or remove a field.
import { type Static, Type } from "typebox";
import { Nullable } from "../common/format.ts";

const Count = Type.Integer({ minimum: 0 });

/** A read-only tool call and a hash of what it gave, so that a rerun can tell whether it would give the same. */
export const ObservationSchema = Type.Object({
  tool: Type.String(),
  input: Type.Record(Type.String(), Type.Unknown()),
  /** Relative to the project. */
  cwd: Type.String(),
  hash: Type.String(),
  /** The folder of the skill that it looked into, outside the project. */
  skill: Type.Optional(Type.String()),
  /** Of a grep whose result was not cut: the files with a match, from the folder that it searched. */
  files: Type.Optional(Type.Array(Type.String())),
});
export type Observation = Static<typeof ObservationSchema>;

/** How far the agent has got with its answer, which its messages do not show. */
const Standing = Type.Partial(
  Type.Object({
    gateRounds: Count,
    /** Rejected tries at the schema, since an answer was last asked for. */
    triesUsed: Count,
    cutsInARow: Count,
    /** The next request answers our feedback, so it is no turn. */
    isFeedback: Type.Boolean(),
    /** Only in version 2. A loop is now found in the stored turns themselves. */
    loop: Type.Object({ turn: Type.String(), repeats: Count, turnsSinceWarning: Count }),
  }),
);
export type Standing = Static<typeof Standing>;

const Mark = Type.Object({
  /** It rises through the whole conversation. */
  id: Count,
  ...Type.Partial(
    Type.Object({
      /** On an attempt's first line. Providers route to their cache by the session. `worktree` is as the agent knows it. */
      sessionId: Type.String({ pattern: "^[A-Za-z0-9-]+$" }),
      worktree: Type.String({ minLength: 1 }),
      /** As it was just before this message. */
      standing: Standing,
      /** On a reply. */
      purpose: Type.Enum(["turn", "feedback"]),
      maxThinking: Count,
      /** On a tool's result: the reply that asked for it, and which of its calls it was. */
      reply: Count,
      call: Count,
      /** What the agent has seen since the last result. Null once it has used a tool that cannot be repeated. */
      seen: Nullable(Type.Array(ObservationSchema)),
      /** It counts only once the files that go with it are stored. */
      needsFiles: Type.Boolean(),
      /** How many of a person's messages it holds. */
      steers: Count,
      /** It is a call's prompt. Not in version 2. */
      isPrompt: Type.Boolean(),
      /** The first line that a compaction keeps, or the reply that an omission takes out or whose results are cut. */
      target: Count,
      /** How much of each of those results the model sees. */
      maxBytes: Count,
    }),
  ).properties,
});
export type Mark = Static<typeof Mark>;

export const TurnLineSchema = Type.Object({
  role: Type.Enum(["system", "user", "assistant", "toolResult", "custom", "compacted", "omitted", "cut"]),
  content: Type.Unsafe<unknown>({ type: ["string", "array"], items: { type: "object" } }),
  mark: Mark,
});
export type TurnLine = Static<typeof TurnLineSchema>;

/** The stored conversation that an attempt goes on from. */
export const EarlierSchema = Type.Object({
  lines: Type.Array(TurnLineSchema),
  /** Where the call's own lines begin. If it has none, its prompt is the next message. */
  ownFrom: Count,
  /** Ignored files that the agent had made, and that were not stored. */
  lostFiles: Type.Optional(Type.Array(Type.String())),
});
export type Earlier = Static<typeof EarlierSchema>;

export const ownLinesOf = (earlier: Earlier | undefined): TurnLine[] => earlier?.lines.slice(earlier.ownFrom) ?? [];
