import { type Failure, failureOf } from "../../common/errors.ts";
import type { RunFolder } from "../../store/folder.ts";

const FLUSH_MS = 250;

/** One attempt's transcript. Messages are gathered for a moment, so that a short attempt is one write. */
export class Transcript {
  readonly #write: (lines: string) => void;
  #pending = "";
  #timer: NodeJS.Timeout | undefined;

  constructor(folder: RunFolder, callId: string, attempt: number, fail: (failure: Failure) => void) {
    this.#write = (lines) => {
      try {
        folder.appendTranscript(callId, attempt, lines);
      } catch (error) {
        fail(failureOf(error));
      }
    };
  }

  add(message: unknown): void {
    this.#pending += `${JSON.stringify(message)}\n`;
    this.#timer ??= setTimeout(() => this.flush(), FLUSH_MS);
  }

  flush(): void {
    clearTimeout(this.#timer);
    const lines = this.#pending;
    [this.#pending, this.#timer] = ["", undefined];
    if (lines) this.#write(lines);
  }
}
