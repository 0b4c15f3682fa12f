import type { ApplyFrontEnd } from "../engine/apply/request.ts";
import type { Ask } from "../engine/front-end.ts";
import type { RunHandle } from "../engine/handle.ts";
import type { Severity } from "../findings/finding.ts";
import { exitCodeOf, type Outcome } from "../store/outcome.ts";

/** What a command gives back. A person gets `text`, and a program `view`, which is JSON. An outcome is its own view. */
export type Reply = ({ text: string; view?: unknown } | { outcome: Outcome }) & {
  /** By default 0, or the outcome's. */
  exitCode?: number;
};

/** The reply to a launch or a wait, under --fail-on if that was given. */
export function replyWith(outcome: Outcome, failOn: Severity | undefined): Reply {
  if (!failOn) return { outcome };
  const isSilent = outcome.status === "completed" && !outcome.findings;
  const warnings = isSilent ? ["--fail-on has nothing to judge, as the script did not call agent.report()."] : [];
  return {
    outcome: { ...outcome, warnings: [...outcome.warnings, ...warnings] },
    exitCode: exitCodeOf(outcome, failOn),
  };
}

export const viewOf = (reply: Reply): unknown =>
  "outcome" in reply ? reply.outcome : (reply.view ?? { message: reply.text });

/** Each gives undefined where there is nobody to ask, and its caller says what holds then. */
export interface Questions {
  /** `attachment` is a long text that is shown ahead of the question. */
  confirm(question: string, details: string, attachment?: string): Promise<boolean | undefined>;
  /** Null if the dialog was closed. */
  choose(question: string, options: string[]): Promise<string | null | undefined>;
  /** Also undefined if the dialog was closed. */
  edit(title: string, text: string): Promise<string | undefined>;
  /** Whether to write this text to this file. */
  review(path: string, text: string): Promise<boolean | undefined>;
  ask: Ask;
}

const nobody = async () => undefined;
export const NOBODY: Questions = { confirm: nobody, choose: nobody, edit: nobody, review: nobody, ask: nobody };

/** How commands and tools reach their user. Each front end has its own. */
export interface Io extends Questions {
  /** A person is there. */
  readonly isAttended: boolean;
  /** It draws each run that starts, so no reply need say so. */
  readonly showsLaunches?: boolean;

  show(reply: Reply, asJson?: boolean): Promise<void>;
  /** Text that is not ours, such as a diff, ahead of the reply. */
  print(text: string): Promise<void>;
  progress(text: string): void;
  warn(text: string): void;
  fail(message: string, exitCode: number): void;
  /** The person said no. That is no error to them, but a shell must not go on as if it had been done. */
  decline(message: string): void;
  /** For a program's log. A person learns the same from a reply or a card. */
  log(text: string): void;
  /** Shows a verification, with a way to stop it. Without it, each command is a line of progress. */
  watch?: ApplyFrontEnd["watch"] | undefined;

  /** Undefined at once in a conversation, which must not stand still, and is told of the end later. */
  waitFor(run: RunHandle, signal?: AbortSignal): Promise<Outcome | undefined>;
  /** Like `waitFor`, for an onlooker: Ctrl+C ends the wait, and not the run. */
  follow(run: RunHandle): Promise<Outcome | undefined>;
}

/** For a front end that takes a command's reply itself, and has nobody to tell more. */
export const QUIET: Io = {
  ...NOBODY,
  isAttended: false,
  show: nobody,
  print: nobody,
  progress() {},
  warn() {},
  fail() {},
  decline() {},
  log() {},
  waitFor: (run) => run.done,
  follow: (run) => run.done,
};
