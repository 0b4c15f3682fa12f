import { appendFileSync, closeSync, openSync, readFileSync, truncateSync } from "node:fs";
import { codeOf, messageOf, WorkflowError } from "../common/errors.ts";
import { PRIVATE_FILE, writing } from "../common/files.ts";
import { type JournalEvent, parseEvent } from "./events.ts";
import { applyEvent } from "./fold.ts";
import { FORMAT_VERSION, refuseNewer } from "./format-version.ts";
import { type Line, LineReader, NEWLINE } from "./line-reader.ts";
import { emptyState, isOpen } from "./state.ts";

const decoder = new TextDecoder("utf-8", { fatal: true });

/** Appends events in order. What is flushed survives the death of the process. */
export class JournalWriter {
  readonly #path: string;
  #descriptor: number | undefined;
  #pending = "";

  constructor(path: string) {
    this.#path = path;
    this.#descriptor = writing(path, () => openSync(path, "a", PRIVATE_FILE));
  }

  append(event: JournalEvent): void {
    const line = event.type === "run_started" ? { ...event, formatVersion: FORMAT_VERSION } : event;
    if (this.#descriptor !== undefined) this.#pending += `${JSON.stringify(line)}\n`;
  }

  /** After a failure it writes no more, so that a half-written line stays the last, where readers drop it. */
  flush(): void {
    const [descriptor, lines] = [this.#descriptor, this.#pending];
    this.#pending = "";
    if (descriptor === undefined || !lines) return;
    try {
      writing(this.#path, () => appendFileSync(descriptor, lines));
    } catch (error) {
      this.close();
      throw error;
    }
  }

  close(): void {
    if (this.#descriptor !== undefined) closeSync(this.#descriptor);
    this.#descriptor = undefined;
  }
}

function reading<T>(path: string, read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw codeOf(error) ? new WorkflowError("invalid_file", `Cannot read ${path}: ${messageOf(error)}`) : error;
  }
}

export interface NewEvents {
  /** The position of the first. It is 0 again if the file was replaced, and then earlier events no longer count. */
  from: number;
  events: JournalEvent[];
}

/** A journal's state, kept up to date from the bytes that were appended since the last read. */
export class JournalReader {
  /** It changes in place, and is a new object after the file was replaced. */
  state = emptyState();
  readonly #path: string;
  readonly #lines: LineReader;
  #unreported: JournalEvent[] = [];

  constructor(path: string) {
    this.#path = path;
    this.#lines = new LineReader(path, () => {
      this.state = emptyState();
      this.#unreported = [];
    });
  }

  /** A torn last line waits. Any other damage is an error that names the file and the line, until it is repaired. */
  read(): NewEvents {
    reading(this.#path, () => this.#lines.read((line) => this.#take(line)));
    if (this.state.eventCount === 0) throw this.#noStart();
    const events = this.#unreported.splice(0);
    return { from: this.state.eventCount - events.length, events };
  }

  #take({ number, bytes, isWhole }: Line): boolean {
    const where = `${this.#path}:${number}`;
    let value: unknown;
    try {
      const text = decoder.decode(bytes).trimEnd();
      if (!text) return isWhole;
      value = JSON.parse(text);
    } catch (error) {
      // A run has its first line before it can be found, so that one is never torn.
      if (!isWhole && this.state.eventCount > 0) return false;
      throw new WorkflowError("invalid_file", `${where} is damaged: ${messageOf(error)}`);
    }
    refuseNewer(value, this.#path);
    const event = parseEvent(value, `${where} is damaged`);
    if (this.state.eventCount === 0 && event.type !== "run_started") throw this.#noStart();
    const isUnknown = event.type !== "call_queued" && "callId" in event && !this.state.calls.has(event.callId);
    // An owner that was taken for dead may write on after the run's end, and the fold ignores that.
    if (isUnknown && isOpen(this.state.status))
      throw new WorkflowError("invalid_file", `${where} is damaged: no earlier line queues ${event.callId}.`);
    applyEvent(this.state, event);
    this.#unreported.push(event);
    return true;
  }

  /** Else a journal that has been emptied would pass for a run that did nothing, and a resume would pay for it all. */
  #noStart(): WorkflowError {
    return new WorkflowError("invalid_file", `${this.#path} is damaged: it does not begin with run_started.`);
  }
}

/** Makes a dead run's journal fit to be appended to: its last line is either finished or dropped. */
export function repairLastLine(path: string): void {
  const bytes = reading(path, () => readFileSync(path));
  const whole = bytes.lastIndexOf(NEWLINE) + 1;
  if (whole === bytes.length) return;
  try {
    JSON.parse(decoder.decode(bytes.subarray(whole)));
  } catch {
    writing(path, () => truncateSync(path, whole));
    return;
  }
  writing(path, () => appendFileSync(path, "\n"));
}
