import { EventEmitter, on } from "node:events";
import { sync } from "../common/durable.ts";
import { type Failure, failureOf, WorkflowError } from "../common/errors.ts";
import type { Fact, JournalEvent } from "../store/events.ts";
import { applyEvent, foldEvents } from "../store/fold.ts";
import { JournalReader, JournalWriter } from "../store/journal.ts";
import type { RunState } from "../store/state.ts";

/** What a launch only repeats takes one line for each write, and nothing is lost with it. So it waits this long. */
const REPEATS_WAIT_MS = 500;

/** The only way to change a live run's state: a fact goes to the journal, into the fold, and then to those who follow it. */
export class Recorder {
  readonly state: RunState;
  onFailure: (failure: Failure) => void = () => {};
  /** Nothing reads its journal after a power cut, so it is never synced. */
  isTemporary = false;
  readonly #path: string;
  readonly #journal: JournalWriter;
  readonly #emitter = new EventEmitter().setMaxListeners(0);
  #failure: Failure | undefined;
  #isClosed = false;
  #flushing: NodeJS.Immediate | undefined;
  #flushingRepeats: NodeJS.Timeout | undefined;

  /** `earlier` are all the events that the journal has. */
  constructor(journalPath: string, earlier: readonly JournalEvent[] = []) {
    this.#path = journalPath;
    this.#journal = new JournalWriter(journalPath, earlier);
    this.state = foldEvents(earlier);
  }

  /** A new fact reaches the file within this turn of the event loop. */
  record(fact: Fact): void {
    const event = { ...fact, at: Date.now() };
    const isRepeat = this.#journal.append(event);
    if (this.#journal.isFull) this.#flushOrReport();
    else if (isRepeat) this.#flushingRepeats ??= setTimeout(() => this.#flushOrReport(), REPEATS_WAIT_MS).unref();
    else this.#flushing ??= setImmediate(() => this.#flushOrReport());
    this.#apply(event);
  }

  /** A new fact is in the file when this returns, or else the run has been told to fail. */
  commit(fact: Fact): void {
    this.record(fact);
    if (this.#flushing) this.#flushOrReport();
  }

  /** For a fact that something is given up for, as a worktree is for its stored change. */
  commitOrThrow(fact: Fact): void {
    this.commit(fact);
    if (this.#failure) throw new WorkflowError("storage", this.#failure.message);
  }

  /** Settles when every fact so far would survive a power cut, or else the run has been told to fail. */
  async save(): Promise<void> {
    if (this.isTemporary) return;
    this.#flushOrReport();
    await sync(this.#path).catch((error) => this.#report(error));
  }

  /** The events from this position on. Those that follow are kept from this call until they are read. */
  events(from = this.state.eventCount): AsyncIterable<JournalEvent> {
    const hasPast = from < this.state.eventCount;
    if (hasPast) this.#flushOrReport();
    const past = hasPast ? new JournalReader(this.#path).read().events.slice(from) : [];
    const coming = this.#isClosed ? [] : on(this.#emitter, "event", { close: ["close"] });
    return (async function* () {
      yield* past;
      for await (const [event, position] of coming) if (position >= from) yield event;
    })();
  }

  warn(message: string): void {
    if (!this.state.warnings.has(message)) this.record({ type: "warning", message });
  }

  /** Throws a storage error. */
  flush(): void {
    clearImmediate(this.#flushing);
    clearTimeout(this.#flushingRepeats);
    [this.#flushing, this.#flushingRepeats] = [undefined, undefined];
    this.#journal.flush();
  }

  /** Writes the last fact. If that cannot be done, the state takes `instead` of it. */
  end(fact: Fact, instead: (failure: Failure) => Fact): void {
    let event = { ...fact, at: Date.now() };
    try {
      this.#journal.append(event);
      this.flush();
    } catch (error) {
      event = { ...instead(failureOf(error)), at: event.at };
    }
    this.#apply(event);
    this.close();
  }

  /** What is not flushed is dropped, and so is whatever comes later. */
  close(): void {
    this.#journal.close();
    this.#isClosed = true;
    this.#emitter.emit("close");
  }

  #apply(event: JournalEvent): void {
    const position = this.state.eventCount;
    applyEvent(this.state, event);
    this.#emitter.emit("event", event, position);
  }

  #flushOrReport(): void {
    try {
      this.flush();
    } catch (error) {
      this.#report(error);
    }
  }

  #report(error: unknown): void {
    this.#failure = failureOf(error);
    this.onFailure(this.#failure);
  }
}
