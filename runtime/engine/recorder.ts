import { type Failure, failureOf } from "../common/errors.ts";
import type { Fact, JournalEvent } from "../store/events.ts";
import { applyEvent } from "../store/fold.ts";
import { JournalWriter } from "../store/journal.ts";
import { emptyState } from "../store/state.ts";

/** The only way to change a live run's state: a fact goes to the journal, into the fold, and then to the listeners. */
export class Recorder {
  readonly state = emptyState();
  readonly listeners = new Set<(event: JournalEvent) => void>();
  onFailure: (failure: Failure) => void = () => {};
  readonly #journal: JournalWriter;
  #flushing: NodeJS.Immediate | undefined;

  constructor(journalPath: string) {
    this.#journal = new JournalWriter(journalPath);
  }

  /** The fact reaches the file within this turn of the event loop. */
  record(fact: Fact): void {
    const event = { ...fact, at: Date.now() };
    this.#journal.append(event);
    this.#flushing ??= setImmediate(() => this.#flushOrReport());
    this.#apply(event);
  }

  /** The fact is in the file when this returns, or else the run has been told to fail. */
  commit(fact: Fact): void {
    this.record(fact);
    this.#flushOrReport();
  }

  warn(message: string): void {
    if (!this.state.warnings.has(message)) this.record({ type: "warning", message });
  }

  /** Throws a storage error. */
  flush(): void {
    clearImmediate(this.#flushing);
    this.#flushing = undefined;
    this.#journal.flush();
  }

  /** Writes the last fact. If that cannot be done, the state takes `instead` of it. */
  close(fact: Fact, instead: (failure: Failure) => Fact): void {
    let event = { ...fact, at: Date.now() };
    try {
      this.#journal.append(event);
      this.flush();
    } catch (error) {
      event = { ...instead(failureOf(error)), at: event.at };
    }
    this.#journal.close();
    this.#apply(event);
    this.listeners.clear();
  }

  #apply(event: JournalEvent): void {
    applyEvent(this.state, event);
    for (const listener of this.listeners) listener(event);
  }

  #flushOrReport(): void {
    try {
      this.flush();
    } catch (error) {
      this.onFailure(failureOf(error));
    }
  }
}
