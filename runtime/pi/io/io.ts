import type { Io } from "../../commands/io.ts";
import type { Outcome } from "../../store/outcome.ts";

/** Through pi's UI (interactive.ts), or through stdout, stderr and the exit code (headless.ts). */
export interface PiIo extends Io {
  /** For the model's tools, which have no reply to carry it. */
  setExitCode(code: number): void;
  /** Tells a conversation of a run's end. */
  deliver(outcome: Outcome, startsTurn: boolean): void;
  showWidget(): void;
}
