import type { RunHandle } from "../engine/handle.ts";
import type { Ask } from "../engine/host.ts";
import type { Outcome } from "../store/outcome.ts";

/**
 * How commands and tools reach their user: through pi's UI (interactive.ts), or through stdout, stderr and the exit
 * code (headless.ts). Each question gives undefined where there is nobody to ask, and its caller says what holds then.
 */
export interface Io {
  /** A person is there, and pi stays open after a command. */
  readonly isAttended: boolean;

  /** A command's answer. `data` is the same for programs: it is what --json prints. */
  answer(text: string, data?: unknown, asJson?: boolean): Promise<void>;
  progress(text: string): void;
  warn(text: string): void;
  fail(message: string, exitCode: number): void;
  /** The person said no. That is no error to them, but a shell must not go on as if it had been done. */
  decline(message: string): void;

  /** These three are for the program that started pi. A person learns the same from an answer or a card. */
  log(text: string): void;
  setExitCode(code: number): void;
  printOutcome(outcome: Outcome, asJson: boolean): Promise<void>;

  /** `attachment` is a long text that is shown ahead of the question. */
  confirm(question: string, details: string, attachment?: string): Promise<boolean | undefined>;
  /** Null if the dialog was closed. */
  choose(question: string, options: string[]): Promise<string | null | undefined>;
  ask: Ask;

  /** A run's end comes by one of these two: pi would exit without the wait, and a conversation must not stand still. */
  waitFor(run: RunHandle, signal?: AbortSignal): Promise<Outcome | undefined>;
  /** Like `waitFor`, for an onlooker: Ctrl+C ends the wait, and not the run. */
  follow(run: RunHandle): Promise<Outcome | undefined>;
  deliver(outcome: Outcome, startsTurn: boolean): void;
  showWidget(): void;
}
