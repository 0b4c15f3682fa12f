// All that crosses between a script and its run. Every value travels as JSON text.
import { type Static, Type } from "typebox";
import { ERROR_KINDS, type Failure } from "../common/errors.ts";
import { type Tagged, taggedParser } from "../common/format.ts";

/** Where in the script something happened. */
const Place = Type.Object({
  /** 0 for the launched script, else the id of the request that started the child. */
  workflow: Type.Integer(),
  phase: Type.Optional(Type.String()),
  /** The line of work: every item of a combinator forks its own. */
  branch: Type.Integer(),
  /** The sum of the pipeline stages that it is inside. */
  stage: Type.Integer(),
  item: Type.Optional(Type.String()),
  /** Which item of each combinator around it: the item itself if it is a text or a number, or else its index. */
  position: Type.Optional(Type.String()),
});
export type Place = Static<typeof Place>;

const Thrown = Type.Object({
  message: Type.String(),
  stack: Type.String(),
  /** Set if the runtime made the error. */
  kind: Type.Optional(Type.Enum(ERROR_KINDS)),
});
export type Thrown = Static<typeof Thrown>;

/** The calls that no model answers, by their names as members of `agent`. */
export const PLAIN_KINDS = ["files", "read", "table", "exec", "askUser", "report"] as const;
export type PlainKind = (typeof PLAIN_KINDS)[number];
/** It only looks at files, so it is quick, and says the same in a dry run. */
export const isLook = (kind: PlainKind | undefined): boolean =>
  kind === "files" || kind === "read" || kind === "table" || kind === "report";

const MESSAGES = {
  agent: Type.Object({
    id: Type.Integer(),
    place: Place,
    prompt: Type.String(),
    options: Type.Record(Type.String(), Type.Unknown()),
    unknownOptions: Type.Array(Type.String()),
    /** Why the call could not even be sent. */
    invalid: Type.Optional(Type.String()),
  }),
  plain: Type.Object({
    id: Type.Integer(),
    place: Place,
    kind: Type.Enum(PLAIN_KINDS),
    /** The first argument. */
    subject: Type.Optional(Type.Unknown()),
    options: Type.Record(Type.String(), Type.Unknown()),
    invalid: Type.Optional(Type.String()),
  }),
  workflow: Type.Object({
    id: Type.Integer(),
    place: Place,
    target: Type.Optional(Type.Unknown()),
    args: Type.Optional(Type.Unknown()),
    invalid: Type.Optional(Type.String()),
  }),
  workflow_ended: Type.Object({ workflow: Type.Integer(), error: Type.Optional(Thrown) }),
  phase: Type.Object({ workflow: Type.Integer(), title: Type.String() }),
  log: Type.Object({ workflow: Type.Integer(), level: Type.Enum(["info", "warn", "error"]), message: Type.String() }),
  dropped: Type.Object({ place: Place, label: Type.String(), error: Thrown }),
  /** The items take the branches from `first` to `first + count - 1`. */
  fork: Type.Object({ parent: Type.Integer(), first: Type.Integer(), count: Type.Integer() }),
  join: Type.Object({ parent: Type.Integer(), first: Type.Integer(), count: Type.Integer() }),
  /** Under --sample, a wide combinator asks which of its items to run first. Null is for all at once. */
  sample: Type.Object({ id: Type.Integer(), parent: Type.Integer(), first: Type.Integer(), count: Type.Integer() }),
  /** They have run. It waits for the answer before it runs the others. */
  sampled: Type.Object({ id: Type.Integer(), results: Type.Array(Type.Unknown()), hasThrown: Type.Boolean() }),
  returned: Type.Object({ value: Type.Unknown() }),
  threw: Type.Object({ error: Thrown }),
};

export type ScriptMessage = Tagged<typeof MESSAGES>;
export type MessageOf<Tag> = Extract<ScriptMessage, { type: Tag }>;

/** A script can bend the built-ins that its globals use, so nothing from the heap is taken on trust. */
export const parseScriptMessage = taggedParser(MESSAGES, "script_error");

export interface Program {
  path: string;
  body: string;
}

/** How one script, the launched one or a child, is set up. */
export interface WorkflowSetup {
  args: unknown;
  freezesArgs: boolean;
  maxDepth: number;
  /** How many items a combinator runs at once if failures throw; null if they give null. */
  failFastWidth: number | null;
}

export interface GuestSetup extends WorkflowSetup {
  optionNames: string[];
  maxItems: number;
  sampleSize: number | null;
  outputBudget: number | null;
}

/** The answer to one request of the script. */
export type Delivery = { id: number; outputTokens?: number } & (
  | { value: unknown }
  | { error: Failure }
  | { child: WorkflowSetup }
);

export interface Limits {
  heapBytes: number;
  valueBytes: number;
  turnMs: number;
}

/** Makes a new heap, in place of the one that the thread had. */
export interface HeapSetup {
  type: "create";
  limits: Limits;
  /** Becomes 1 to stop the script, where ending the thread is not enough. */
  stopFlag: Int32Array;
}

/** One event for the script. `json` is a GuestSetup for "start" and a Delivery for "deliver". */
export interface WorkerCommand {
  type: "start" | "deliver";
  json: string;
  program?: Program;
  /** With "start". Past this many requests the script is taken to be in a loop that ignores its errors. */
  maxRequests?: number;
}

/** What the script did with one event, until it had nothing left to do. */
export interface WorkerTurn {
  messages: string[];
  fatal?: Thrown;
}

/** The worker's functions, as the script's globals see them. */
export interface Bridge {
  send(json: string): void;
  /** Before each agent() or workflow(). It ends the run once there have been far too many. */
  countRequest(): void;
  /** Ends the run, in a way that the script cannot catch. */
  tooLarge(what: string): never;
  /** How many jobs the heap has started. */
  jobCount(): number;
  /** Answers a Question with JSON. */
  ask(json: string): string;
  valueBytes: number;
}

interface Locale {
  locales?: string;
  options?: object;
}

export type Question =
  | { url: string; base?: string; set?: [string, string] }
  | { parseQuery: string }
  | { formatQuery: [string, string][] }
  | ({ compare: [string, string] } & Locale)
  | ({ intl: string; method: string; values: unknown[] } & Locale)
  /** `number` is text, as JSON has no NaN. */
  | ({ format: string; isDate: boolean; number: string } & Locale);
