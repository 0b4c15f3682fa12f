import { appendFileSync, closeSync, fstatSync, openSync, readFileSync, truncateSync } from "node:fs";
import { codeOf, messageOf, WorkflowError } from "../common/errors.ts";
import { MIB, PRIVATE_FILE, writing } from "../common/files.ts";
import { type JournalEvent, parseLine, type Repeat } from "./events.ts";
import { applyEvent } from "./fold.ts";
import { FORMAT_VERSION, refuseNewer } from "./format-version.ts";
import { type Line, LineReader, NEWLINE } from "./line-reader.ts";
import { RepeatExpander, RepeatFinder } from "./repeats.ts";
import { emptyState, isOpen } from "./state.ts";

const decoder = new TextDecoder("utf-8", { fatal: true });

/** Appends events in order. What is flushed survives the death of the process. */
export class JournalWriter {
  readonly #path: string;
  readonly #repeats: RepeatFinder;
  #descriptor: number | undefined;
  #size: number;
  #pending = "";
  #repeat: Repeat | undefined;

  /** `earlier` are the journal's events so far, for a launch that may repeat them. */
  constructor(path: string, earlier: readonly JournalEvent[] = []) {
    this.#path = path;
    this.#repeats = new RepeatFinder(earlier);
    this.#descriptor = writing(path, () => openSync(path, "a", PRIVATE_FILE));
    this.#size = fstatSync(this.#descriptor).size;
  }

  /** It is time to flush: a string cannot grow without end. */
  get isFull(): boolean {
    return this.#pending.length > MIB;
  }

  /** Gives whether the journal holds the like already, so that nothing is lost with it. */
  append(event: JournalEvent): boolean {
    const { at, type } = event;
    const step = this.#repeats.find(event);
    const repeat = this.#repeat;
    if (repeat && step === repeat.from + repeat.count) {
      Object.assign(repeat, { count: repeat.count + 1, at });
      return true;
    }
    this.#endRepeat();
    const isLaunch = type === "run_started" || type === "run_continued";
    if (step === undefined) this.#add(isLaunch ? { ...event, formatVersion: FORMAT_VERSION } : event);
    else this.#repeat = { type: "repeat", from: step, count: 1, at };
    return step !== undefined;
  }

  /** After a failure it writes no more, so that a half-written line stays the last, where readers drop it. */
  flush(): void {
    this.#endRepeat();
    const [descriptor, lines] = [this.#descriptor, Buffer.from(this.#pending)];
    this.#pending = "";
    if (descriptor === undefined || lines.length === 0) return;
    try {
      writing(this.#path, () => {
        // An owner that was taken for dead must not write into the launch that has come after it.
        if (fstatSync(descriptor).size !== this.#size) throw new Error("another process has written to it");
        appendFileSync(descriptor, lines);
      });
      this.#size += lines.length;
    } catch (error) {
      this.close();
      throw error;
    }
  }

  close(): void {
    if (this.#descriptor !== undefined) closeSync(this.#descriptor);
    this.#descriptor = undefined;
  }

  #add(line: JournalEvent | Repeat): void {
    if (this.#descriptor !== undefined) this.#pending += `${JSON.stringify(line)}\n`;
  }

  #endRepeat(): void {
    if (this.#repeat) this.#add(this.#repeat);
    this.#repeat = undefined;
  }
}

function reading<T>(path: string, read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw codeOf(error)
      ? new WorkflowError("invalid_file", `Cannot read ${path}: ${messageOf(error)}`, { cause: error })
      : error;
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
  #repeats = new RepeatExpander();
  #unreported: JournalEvent[] = [];

  constructor(path: string) {
    this.#path = path;
    this.#lines = new LineReader(path, () => {
      this.state = emptyState();
      this.#repeats = new RepeatExpander();
      this.#unreported = [];
    });
  }

  get bytes(): number {
    return this.#lines.offset;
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
      throw new WorkflowError("invalid_file", `${where} is damaged: ${messageOf(error)}`, { cause: error });
    }
    refuseNewer(value, this.#path);
    const line = parseLine(value, `${where} is damaged`);
    if (this.state.eventCount === 0 && line.type !== "run_started") throw this.#noStart();
    const { calls, earlier, status } = this.state;
    const known = line.type === "call_replayed" ? earlier : calls;
    const isUnknown = line.type !== "call_queued" && "callId" in line && !known.has(line.callId);
    // Up to version 2, an owner that was taken for dead could write on after the run's end. The fold ignores that.
    if (isUnknown && isOpen(status))
      throw new WorkflowError("invalid_file", `${where} is damaged: no earlier line queues ${line.callId}.`);
    const events = this.#repeats.eventsOf(line);
    if (!events) throw new WorkflowError("invalid_file", `${where} is damaged: it repeats lines that are missing.`);
    for (const event of events) {
      applyEvent(this.state, event);
      this.#unreported.push(event);
    }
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
