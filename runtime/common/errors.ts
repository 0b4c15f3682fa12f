/** Every kind of failure that a user can see. docs/reference/troubleshooting.md explains each. */
export const ERROR_KINDS = [
  "usage",
  "not_found",
  "invalid_file",
  "invalid_script",
  "invalid_args",
  "invalid_call",
  "policy_denied",
  "not_approved",
  "wrong_state",
  "script_error",
  "sandbox_limit",
  "budget_exhausted",
  "auth",
  "quota",
  "storage",
  "cancelled",
  "interrupted",
  "skipped",
  "provider",
  "schema",
  "empty_answer",
  "output_limit",
  "agent_limit",
  "timeout",
  "stalled",
  "host_lost",
  "gate",
  "source_failed",
  "conflict",
  "workspace",
  "verification",
  "cluster",
  "internal",
] as const;

export type ErrorKind = (typeof ERROR_KINDS)[number];

/** A failure as plain data, fit for the journal and for crossing a process. */
export interface Failure {
  kind: ErrorKind;
  message: string;
  line?: number;
  /** When a provider's limit ends, as an ISO time. */
  resetsAt?: string;
  /** What a `budget_exhausted` has met: the run's own limit of this name, or the "budgets" of a phase or child. */
  limit?: string;
  /** Where in this package it happened, if the fault is ours. */
  stack?: string;
  /** A process that it needed was killed, so another try may well succeed. */
  wasKilled?: boolean;
}

export class WorkflowError extends Error {
  override readonly name = "WorkflowError";
  readonly kind: ErrorKind;
  readonly line: number | undefined;
  wasKilled = false;

  constructor(kind: ErrorKind, message: string, { line, ...options }: ErrorOptions & { line?: number } = {}) {
    super(message, options);
    this.kind = kind;
    this.line = line;
  }
}

/** A person was asked, and said no. */
export class Declined extends WorkflowError {
  constructor(message: string) {
    super("not_approved", message);
  }
}

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

export const codeOf = (error: unknown): string | undefined => (error as NodeJS.ErrnoException | undefined)?.code;

const MAX_CAUSES = 5;
const MAX_STACK_LENGTH = 4000;

/** An error, and those that caused it. */
const chainOf = (error: unknown, depth = 0): Error[] =>
  error instanceof Error && depth <= MAX_CAUSES ? [error, ...chainOf(error.cause, depth + 1)] : [];

/** Node's own TypeErrors have a code, and are about an input. */
const isBug = (error: Error) => (error instanceof TypeError || error instanceof ReferenceError) && !codeOf(error);

export function failureOf(error: unknown, otherwise: ErrorKind = "internal"): Failure {
  // By name: after /reload, a live run still throws the class of the modules that started it.
  const own = error instanceof Error && error.name === "WorkflowError" ? (error as WorkflowError) : undefined;
  const failure: Failure = { kind: own?.kind ?? otherwise, message: messageOf(error) };
  if (own?.line !== undefined) failure.line = own.line;
  const chain = chainOf(error);
  if (chain.some((link) => failure.kind === "internal" || isBug(link)))
    failure.stack = chain.map(({ stack = "" }) => stack.slice(-MAX_STACK_LENGTH)).join("\nCaused by: ");
  if (chain.some((link) => (link as WorkflowError).wasKilled)) failure.wasKilled = true;
  return failure;
}
