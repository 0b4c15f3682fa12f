// The types of `import { runWorkflow } from "pi-workflow-runtime"`. A script's own are in workflow-runtime.d.ts.

export interface ProjectOptions {
  /** The project's folder. By default the current one. */
  cwd?: string | undefined;
  /** Trusts the project's pi files and extensions, or does not, as `--approve` and `--no-approve` do. */
  approve?: boolean | undefined;
}

export interface WaitOptions {
  signal?: AbortSignal | undefined;
  /** If it throws, the run goes on, and its outcome has a warning. */
  onEvent?: ((event: WorkflowEvent) => unknown) | undefined;
}

/** The flags of a launch. `signal` cancels the run, whose outcome then says so. */
export interface LaunchOptions extends WaitOptions {
  /** JSON or text, of up to 16 MiB. */
  args?: unknown;
  maxCostUsd?: number | undefined;
  /** A cap on output tokens. */
  budget?: number | undefined;
  maxTokens?: number | undefined;
  maxAgents?: number | undefined;
  concurrency?: number | undefined;
  /** In milliseconds, or as "1h30m". */
  timeout?: number | string | undefined;
  /** How long the run waits for a provider, in the same forms. */
  wait?: number | string | undefined;
  model?: string | undefined;
  /** As "Verify=opus:high". */
  phaseModel?: string | readonly string[] | undefined;
  /** For the calls that fail their schema or gate, and name no such model themselves. */
  escalateTo?: string | undefined;
  /** Half price for work that can wait: `true`, or a deadline in the forms of `timeout`. */
  economy?: boolean | number | string | undefined;
  /** Runs this many items, and ends as `waiting`. A `resume` does the rest. */
  sample?: number | undefined;
  tools?: readonly string[] | "all" | undefined;
  inPlace?: boolean | undefined;
  /** Takes the stored answer of any earlier run, where what the agent read is unchanged. */
  reuse?: boolean | undefined;
  /** Takes none, whatever the script or the settings say. */
  fresh?: boolean | undefined;
  /** A folder of stored answers, in place of the usual one. */
  cache?: string | undefined;
  /** Gives the run a process of its own, and the outcome so far as soon as it is going. */
  detach?: boolean | undefined;
  /** Runs the script on made-up answers. It spends and stores nothing. */
  dryRun?: boolean | undefined;
  /** In a dry run: answers by label, or a function. `undefined` from that is made up, and a throw fails the call. */
  answers?: Record<string, unknown> | ((call: Call) => unknown) | undefined;
}

export interface RunOptions extends ProjectOptions, LaunchOptions {}

export interface ResumeOptions extends LaunchOptions {
  /** The path of a script to go on with, in place of the run's own. */
  script?: string | undefined;
  replay?: "content" | "prefix" | undefined;
  keepFinished?: boolean | undefined;
}

/** A call as the script made it. */
export interface Call {
  callId: string;
  /** `agent()` itself, or the member of `agent`. */
  kind: "agent" | "exec" | "askUser" | "files" | "read" | "table" | "report";
  label: string;
  phase: string | null;
  /** For `askUser` its question. For the others their kind and subject, as in "exec npm test". */
  prompt: string;
  options: Record<string, unknown>;
}

export interface Failure {
  /** One of the error kinds in docs/reference/troubleshooting.md. */
  kind: string;
  message: string;
  line?: number;
  /** When a provider's limit ends, as an ISO time. */
  resetsAt?: string;
}

export interface Usage {
  input: number;
  output: number;
  cacheRead: number;
  cacheWrite: number;
  costUsd: number;
}

export interface CallCounts {
  total: number;
  completed: number;
  replayed: number;
  failed: number;
  skipped: number;
  cancelled: number;
  budgetExhausted: number;
}

export interface Question {
  callId: string;
  question: string;
  /** Null if any text will do. */
  schema: boolean | Record<string, unknown> | null;
}

/** See docs/reference/findings.md. */
export interface Finding {
  id: string;
  state: "new" | "known" | "dismissed" | "fixed" | "unknown";
  file: string;
  line: number;
  severity: "high" | "medium" | "low";
  kind: string;
  title: string;
  detail: string;
  /** These two only if this run reported it. */
  verdict?: "confirmed" | "unverified";
  reason?: string;
  dismissal?: string;
}

export interface CostRange {
  low: number;
  high: number;
}

export interface Forecast {
  agents: number;
  costUsd: CostRange;
  /** Under `economy`, in place of that. */
  economyUsd?: CostRange;
  byPhase: { phase: string; agents: number; dependsOnAnswers: boolean; costUsd: CostRange }[];
  basis: "earlier_runs" | "prompt_sizes" | "both" | "sample";
  assumptions: string[];
}

export type Status =
  | "queued"
  | "running"
  | "paused"
  | "completed"
  | "failed"
  | "cancelled"
  | "interrupted"
  | "budget_exhausted"
  | "waiting"
  | "refused";

/** What `--json` prints. A run can be "completed" and still have `failures`. */
export interface Outcome<Result = unknown> {
  /** Null for a refusal and a dry run. */
  runId: string | null;
  name: string | null;
  status: Status;
  result: Result | null;
  error: Failure | null;
  warnings: string[];
  calls: CallCounts;
  /** Each call that failed, and each item that was dropped. */
  failures: (Failure & { callId: string | null; label: string; partial?: string | undefined; value?: unknown })[];
  /** What the latest launch has paid for. */
  usage: Usage;
  /** What all of the run's launches have. */
  totalUsage: Usage & { estimatedUsd: number };
  cacheSavedUsd: number;
  /** Only under `economy`. */
  economySavedUsd?: number;
  changes: { changeId: string; callId: string; files: string[]; state: string }[];
  runDir: string | null;
  elapsedMs: number;
  /** What a "waiting" run asks. */
  questions?: Question[];
  resumedFrom?: string;
  /** The calls that took another run's answer, and what those answers had cost. */
  reused?: { calls: number; saved: Usage };
  /** These two only if the script has called `agent.report`. */
  findings?: Finding[];
  coverage?: { covered: string[]; gaps: string[] };
  /** How many calls went to the model of `escalateTo`. */
  escalated?: number;
  /** Only while a sample waits for a resume. */
  sample?: { size: number; of: number; results: unknown[] };
  /** Only in a dry run. */
  dryRun?: { madeUpAnswers: number; calls: Call[] };
  /** With either of those two. */
  forecast?: Forecast;
}

/** What `status --json` prints. */
export interface Progress<Result = unknown> extends Outcome<Result> {
  phases: {
    title: string;
    counts: CallCounts;
    calls: { callId: string; label: string; status: string; attempts: number; usage: Usage }[];
  }[];
  logs: { at: number; level: string; message: string }[];
}

/** As other pi extensions hear them: see docs/reference/events.md. */
export type WorkflowEvent = { runId: string } & (
  | { type: "started"; name: string; scriptPath: string }
  | { type: "phase"; title: string }
  | { type: "log"; message: string }
  | { type: "agent"; callKey: string; agentId: string | null; label: string; phase: string | null; status: string }
  | ({ type: "question" } & Question)
  | { type: "completed"; status: Status; returnValue: unknown; agentCount: number; tokens: Usage }
  | { type: "failed"; status: Status; error: string; errorKind: string; agentCount: number; tokens: Usage }
);

/** A run in any process, going or ended. But for `resume` and `answer`, its methods reject if they cannot be done. */
export interface Run<Result = unknown> {
  readonly id: string;
  status(): Promise<Progress<Result>>;
  /** `signal` rejects the wait, and leaves the run going. */
  wait(options?: WaitOptions): Promise<Outcome<Result>>;
  pause(): Promise<Outcome<Result>>;
  abort(): Promise<Outcome<Result>>;
  /** Lets a paused run go on, and gives its outcome so far. A run that has ended is launched again, and awaited. */
  resume(options?: ResumeOptions): Promise<Outcome<Result>>;
  /** `call` is the question's id or label. The run then goes on, as with `resume`. */
  answer(call: string, value: unknown, options?: Omit<LaunchOptions, "args">): Promise<Outcome<Result>>;
}

export interface RunSummary {
  runId: string;
  /** A `Status`, or "unreadable", which has `error` in place of the rest. */
  status: string;
  name?: string;
  project?: string;
  createdAt?: string;
  error?: string;
}

/**
 * Runs a saved workflow or a script file, and gives its outcome. It does not reject: a launch that cannot start has the
 * status "refused", and the reason in `error`.
 */
export function runWorkflow<Result = unknown>(nameOrPath: string, options?: RunOptions): Promise<Outcome<Result>>;

/** `id` may be the start of one, or "last". */
export function openRun<Result = unknown>(id: string, options?: ProjectOptions): Promise<Run<Result>>;

/** The runs of the project's repository, the newest first. */
export function listRuns(options?: ProjectOptions): Promise<RunSummary[]>;
