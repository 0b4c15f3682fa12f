// Editor types for workflow scripts. Use them with `"lib": ["es2023"]` and `"types": []`: a script has neither the
// DOM nor Node, and their `console` and `URL` clash with the ones declared here.

/** The literal in `export const meta = { … }`. It is read from the source and never executed. */
interface WorkflowMeta {
  /** Must match the file's name for the workflow to be found by name. */
  name: string;
  description: string;
  whenToUse?: string;
  /** For display; a script may also use undeclared phases. A phase's `model` is the default for its calls. */
  phases?: readonly (string | { title: string; detail?: string; model?: string })[];
  /** Limits here lower the user's settings and never raise them. Unknown keys are errors. */
  pi?: {
    version?: 1;
    maxConcurrency?: number;
    maxAgents?: number;
    timeoutMs?: number;
    /** Of scoped phases and combinators: 16 by default, at most 64. */
    maxNestingDepth?: number;
    /** A JSON Schema that `args` must meet before anything is spent. */
    inputSchema?: Workflow.Schema;
    /** What its calls may ask for, within the user's policy. All are false by default, and none gives a tool by itself. */
    permissions?: { write?: boolean; shell?: boolean; network?: boolean };
    /** `phase` applies to each phase and `agent` to each call. */
    budgets?: { run?: Workflow.Limits; phase?: Workflow.Limits; agent?: { maxTokens?: number; maxTurns?: number } };
    /** The defaults are 3, 500, 30000 and 0.2. Leave `maxAttempts` out: with it, a provider's outage costs tries too. */
    retry?: { maxAttempts?: number; baseDelayMs?: number; maxDelayMs?: number; jitter?: number };
    /** An agent takes any earlier run's answer, if all that it read is unchanged. `--fresh` turns that off. */
    reuse?: boolean;
    /** With `"throw"`, a failed agent rejects instead of giving `null`, and combinators rethrow. */
    onFailure?: "null" | "throw";
    /** With "resolve", a change that does not merge goes back to its agent. */
    onConflict?: "apart" | "resolve";
  };
}

declare namespace Workflow {
  type Schema = object | boolean;
  type Thinking = "off" | "minimal" | "low" | "medium" | "high" | "xhigh" | "max";

  type Tool =
    | ("read" | "grep" | "find" | "ls" | "git")
    | ("write" | "edit" | "apply_patch")
    | "bash"
    | "fetch_content"
    | (string & {});

  interface Limits {
    /** Everything that the provider reports, cache reads and writes included. */
    maxTokens?: number;
    maxCostUsd?: number;
    maxTimeMs?: number;
    maxAgents?: number;
  }

  interface CallOptions {
    label?: string;
    phase?: string;
  }

  interface FilesOptions extends CallOptions {
    /** A revision. Only the files that have changed since HEAD parted from it, uncommitted and untracked ones included. */
    changedSince?: string;
  }

  interface Claim {
    file: string;
    line: number;
    severity: string;
    title: string;
    /** What sort of defect it is, from a short list of your own. Another kind on the same line is another finding. */
    kind?: string;
    detail?: string;
    /** The text of the line, which puts a wrong number right. It is never stored. */
    quote?: string;
    /** `"confirmed"`, `"unverified"` (the default), or `"refuted"` or `"dropped"`, which are no findings. */
    verdict?: string;
    reason?: string;
  }

  interface Finding extends Claim {
    id: string;
    state: "new" | "known" | "dismissed" | "fixed" | "unknown";
    /** Why a person dismissed it. On a `new` finding, its code has changed since. */
    dismissal?: string;
    /** Only on one that this call did not report. */
    isUnchanged?: boolean;
  }

  interface ReportOptions extends CallOptions {
    /** The files that were examined in full. Only there is a finding that is not reported `fixed`. */
    covered?: readonly string[];
    /** The files that should have been. They, and any `gaps`, make the run exit with 3. */
    missed?: readonly string[];
    gaps?: readonly string[];
    leftOut?: readonly string[];
    /** By default `"changed"`: agents miss things, so an unreported finding is fixed only if its code has changed. */
    fixedIf?: "unreported" | "changed" | "never";
    /** The lines are those of this commit, and not of the checkout. */
    revision?: string;
    /** What was looked for. Only a report with the same focus can fix a finding. */
    focus?: string;
    /** Keeps SARIF uploads for different parts of a repository apart. */
    scope?: string;
    /** Compares, and adds nothing to the outcome. */
    draft?: boolean;
    /** For the Markdown: its heading, the verb of "Covered 3 of 3 files", and a paragraph on the whole. */
    title?: string;
    verb?: string;
    assessment?: string;
  }

  /** `findings` has the new and the known ones. */
  interface Report extends Record<"findings" | "dismissed" | "fixed" | "unknown", Finding[]> {
    refuted: Claim[];
    dropped: Claim[];
    coverage: { files: number; covered: number; gaps: string[]; missed: string[]; leftOut: string[] };
  }

  interface ExecOptions extends CallOptions {
    /** A folder inside the project. */
    cwd?: string;
    /** The default is 10 minutes. */
    timeoutMs?: number;
    /** What it writes in its worktree is dropped, as a gate's is. */
    discardChanges?: boolean;
  }

  /** The cells of a CSV or TSV file are text. */
  type Row = Record<string, any>;

  interface ExecResult {
    exitCode: number;
    stdout: string;
    stderr: string;
  }

  interface AskOptions<Default> extends CallOptions {
    /** Used when `timeoutMs` passes, or at once where nobody can be asked. It meets the schema, or is `null`. */
    default?: Default;
    timeoutMs?: number;
  }

  interface AgentOptions {
    /** The call's name on screens and in failure reports. The default is the start of the prompt. */
    label?: string;
    /** The phase of this call alone. */
    phase?: string;
    /** A JSON Schema with any root. The call gives the validated value instead of text. */
    schema?: Schema;
    /**
     * Replaces the default of `read`, `grep`, `find` and `ls`. `git` must be named. `write`, `edit` and `apply_patch` need
     * the `write` permission, `bash` needs `shell`, and `fetch_content` needs `network`. Claude Code's names and rules, such
     * as `Read`, work too, and so do the extension tools that the user's policy lists.
     */
    tools?: readonly Tool[];
    /** Tools that the agent never gets: names, or patterns such as `mcp__notes__*`. */
    disallowedTools?: readonly Tool[];
    /** Rules such as `Bash(git diff:*)`. Each command of the agent's must match one. It gives no tool. */
    bashCommandClamp?: readonly string[];
    /** `provider/id`, a fuzzy name or an alias. The default is the user's current model. */
    model?: string;
    /** Clamped to what the model supports. */
    thinking?: Thinking;
    /** Another name for `thinking`. */
    effort?: Thinking;
    /** A built-in type, or the name of a Markdown agent definition. */
    agentType?: "general-purpose" | "Explore" | "Plan" | "WebResearch" | (string & {});
    /** The names of skills. The agent gets their text, beside those of its type, and can read their files. */
    skills?: readonly string[];
    /** All tokens of this call, input included. Without `maxTurns`, it also limits the call to 8 turns. */
    maxTokens?: number;
    maxTurns?: number;
    timeoutMs?: number;
    /** How long a request may be silent before it is sent again, in place of the setting `stallMinutes`. */
    stallMs?: number;
    /** A model on which the call starts afresh, once, if it fails its schema or gate. */
    escalateTo?: string;
    /** A folder inside the project. */
    cwd?: string;
    /** Keeps the call's change apart: no later agent sees it, and apply takes it only by name. No effect on a reader. */
    isolation?: "worktree";
    /** A command that must pass once the agent has answered. It gets 3 rounds to fix a failure. Needs `shell`. */
    gate?: string;
    /** Names the call's conversation, for later calls of this script to go on `from`. */
    as?: string;
    /** Goes on from a copy of the conversation with this name, once that has ended. `null` if it failed. */
    from?: string;
  }

  /** What `agent()` rejects with. */
  interface CallError extends Error {
    kind: "invalid_call" | "policy_denied" | "budget_exhausted";
  }

  interface ParallelOptions {
    /** How many items may be in progress at once. */
    concurrency?: number;
  }

  interface PipelineOptions<Item> extends ParallelOptions {
    /** Names an item on screens. */
    key?: (item: Item, index: number) => string;
  }

  type Stage<Previous, Item, Next> = (previous: Exclude<Previous, null>, item: Item, index: number) => Next;
  type Outcomes<Last> = Promise<(Awaited<Last> | null)[]>;
  type Settled<Task> = Awaited<Task extends () => infer Result ? Result : Task> | null;

  /**
   * The value that a schema describes. In a plain constant `"string"` widens to `string`, so such a schema keeps its
   * shape, but every property counts as present and every leaf is `any`.
   */
  type Value<S> = S extends { enum: readonly (infer Member)[] }
    ? Member
    : S extends { const: infer Constant }
      ? Constant
      : S extends { type: infer Name }
        ? string extends Name
          ? Shape<S, any>
          : Named<S, Name extends readonly (infer Each)[] ? Each : Name>
        : Shape<S, any>;

  type Named<S, Name> = Name extends keyof Leaves ? Shape<S, Leaves[Name], Name> : any;

  interface Leaves {
    string: string;
    number: number;
    integer: number;
    boolean: boolean;
    null: null;
    array: any[];
    object: Record<string, any>;
  }

  type Shape<S, Otherwise, Name = "array" | "object"> = ["array", S] extends [Name, { items: infer Item }]
    ? Value<Item>[]
    : ["object", S] extends [Name, { properties: infer Properties }]
      ? Fields<Properties, S extends { required: readonly (infer Key)[] } ? Key : never>
      : Otherwise;

  type Fields<P, Present> = { -readonly [K in keyof P as K extends Present ? K : never]: Value<P[K]> } & {
    -readonly [K in keyof P as K extends Present ? never : K]?: Value<P[K]>;
  };

  /** `any` would swallow the `| null` of a result, so a root of unknown shape is a loose object or array. */
  type Answer<S> = unknown extends Value<S> ? any[] & Record<string, any> : Value<S>;
}

/**
 * Runs an agent and gives its answer, checked against `schema`, or `null` if it fails. The agent sees only the prompt
 * and the project. A bad option, a refused tool or a spent budget rejects with a {@link Workflow.CallError}.
 */
declare function agent<const S extends Workflow.Schema>(
  prompt: string,
  options: Workflow.AgentOptions & { schema: S },
): Promise<Workflow.Answer<S> | null>;
/** Runs an agent and gives its final text, or `null` if it fails. */
declare function agent(prompt: string, options?: Workflow.AgentOptions): Promise<string | null>;

/** The calls that no model answers. They cost nothing, and every failure rejects with a {@link Workflow.CallError}. */
declare namespace agent {
  /**
   * The project's files that match, sorted, without ignored files and symlinks. A pattern is a glob (`**` crosses
   * folders), a file or a folder; one that starts with `!` excludes.
   */
  function files(patterns: string | readonly string[], options?: Workflow.FilesOptions): Promise<string[]>;
  /** The text of a file, or `null` if it is not UTF-8 or is over 4 MiB. */
  function read(path: string, options: Workflow.CallOptions & { nullIfNotText: boolean }): Promise<string | null>;
  /** The text of a UTF-8 file of at most 4 MiB. The path starts at the project. */
  function read(path: string, options?: Workflow.CallOptions | number): Promise<string>;
  /** The rows that have these ids. A row that has left the file, or holds a secret, is `null`. */
  function table(
    path: string,
    options: Workflow.CallOptions & { ids: readonly string[] },
  ): Promise<(Workflow.Row | null)[]>;
  /** For a large table: each row's id in the file's order, and the distinct ids in batches of at most `batchSize`. */
  function table(
    path: string,
    options: Workflow.CallOptions & { batchSize: number },
  ): Promise<{ columns: string[]; bytes: number; ids: string[]; batches: string[][] }>;
  /** A whole CSV, TSV or JSONL file of at most 8 MiB. */
  function table(
    path: string,
    options?: Workflow.CallOptions,
  ): Promise<{ columns: string[]; rows: (Workflow.Row | null)[] }>;
  /** Runs a program, with no shell. It needs the `shell` permission. A non-zero exit is a result. */
  function exec(argv: readonly (string | number)[], options?: Workflow.ExecOptions): Promise<Workflow.ExecResult>;
  /** Gives findings their ids, and their states against the baseline, and puts them in the run's outcome. */
  function report(
    findings: readonly Workflow.Claim[],
    options?: Workflow.ReportOptions & { format?: "json" },
  ): Promise<Workflow.Report>;
  /** The same, as `"markdown"` text or a `"sarif"` log. */
  function report(
    findings: readonly Workflow.Claim[],
    options: Workflow.ReportOptions & { format: string },
  ): Promise<any>;
  /** Asks the person for a value that meets `schema`: an `enum` is a choice, and a boolean a yes or no. */
  function askUser<const S extends Workflow.Schema>(
    question: string,
    options: Workflow.AskOptions<null> & { schema: S; default: null },
  ): Promise<Workflow.Answer<S> | null>;
  function askUser<const S extends Workflow.Schema>(
    question: string,
    options: Workflow.AskOptions<NoInfer<Workflow.Value<S>>> & { schema: S },
  ): Promise<Workflow.Value<S>>;
  /** Asks the person for text. With nobody to ask and no `default`, the run ends as `waiting` until they answer. */
  function askUser(question: string, options?: Workflow.AskOptions<string>): Promise<string>;
  function askUser(question: string, options: Workflow.AskOptions<string | null>): Promise<string | null>;
}

/** Sets the phase of the later calls in this scope. Inside an item, it does not reach other items. */
declare function phase(title: string): void;
/** Runs `fn` in a phase, which holds across `await`, and gives its value. */
declare function phase<Result>(title: string, fn: () => Result): Result;

/** Runs functions side by side and waits for all. Results keep their order, with `null` where one threw. */
declare function parallel<Tasks extends readonly unknown[] | []>(
  tasks: Tasks,
  options?: Workflow.ParallelOptions,
): Promise<{ -readonly [K in keyof Tasks]: Workflow.Settled<Tasks[K]> }>;

/**
 * Takes each item through the stages without waiting for the other items. A stage gets `(previous, item, index)`.
 * A throw or a `null` ends the item as `null`.
 */
declare function pipeline<Item, A>(
  items: readonly Item[],
  first: Workflow.Stage<Item, Item, A>,
  options?: Workflow.PipelineOptions<Item>,
): Workflow.Outcomes<A>;
declare function pipeline<Item, A, B>(
  items: readonly Item[],
  first: Workflow.Stage<Item, Item, A>,
  second: Workflow.Stage<Awaited<A>, Item, B>,
  options?: Workflow.PipelineOptions<Item>,
): Workflow.Outcomes<B>;
declare function pipeline<Item, A, B, C>(
  items: readonly Item[],
  first: Workflow.Stage<Item, Item, A>,
  second: Workflow.Stage<Awaited<A>, Item, B>,
  third: Workflow.Stage<Awaited<B>, Item, C>,
  options?: Workflow.PipelineOptions<Item>,
): Workflow.Outcomes<C>;
declare function pipeline<Item>(
  items: readonly Item[],
  ...stages: (Workflow.Stage<any, Item, unknown> | Workflow.PipelineOptions<Item>)[]
): Workflow.Outcomes<any>;

/**
 * Runs another workflow within this run's limits and gives its result. A relative `scriptPath` is looked for beside
 * the calling script, then in the project. A child cannot call `workflow()` itself.
 */
declare function workflow(target: string | { scriptPath: string }, args?: unknown): Promise<any>;

/** Writes a line to the journal and the screen. */
declare function log(message: unknown): void;

/** Each method does what `log()` does. */
declare const console: Record<"log" | "warn" | "error", (...values: unknown[]) => void>;

/** The launch's argument: parsed JSON for an object or array, otherwise text, or `undefined`. Frozen under `meta.pi`. */
declare const args: any;

/** The run's output tokens. */
declare const budget: {
  /** The launcher's cap, or `null` if there is none. */
  readonly total: number | null;
  /** Covers the calls delivered so far, replayed ones too, and not those still running. */
  spent(): number;
  /** `Infinity` if there is no cap. */
  remaining(): number;
};

/** Parses a URL. Scripts have no network. */
declare class URL {
  constructor(url: string | URL, base?: string | URL);
  static canParse(url: string | URL, base?: string | URL): boolean;
  readonly href: string;
  readonly origin: string;
  readonly protocol: string;
  readonly username: string;
  readonly password: string;
  readonly host: string;
  readonly hostname: string;
  readonly port: string;
  readonly pathname: string;
  readonly search: string;
  readonly searchParams: URLSearchParams;
  readonly hash: string;
  toString(): string;
  toJSON(): string;
}

/** Parses a query string. */
declare class URLSearchParams {
  constructor(init?: string | Record<string, string> | Iterable<readonly [string, string]>);
  get(name: string): string | null;
  getAll(name: string): string[];
  has(name: string): boolean;
  keys(): IterableIterator<string>;
  values(): IterableIterator<string>;
  entries(): IterableIterator<[string, string]>;
  [Symbol.iterator](): IterableIterator<[string, string]>;
  toString(): string;
}

/** Makes a deep copy, for example of `args`, that can be changed. */
declare function structuredClone<Value>(value: Value): Value;
