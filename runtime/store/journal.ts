import { appendFileSync, closeSync, openSync, readFileSync, truncateSync } from "node:fs";
import { messageOf, WorkflowError } from "../common/errors.ts";
import { PRIVATE_FILE, writing } from "../common/files.ts";
import { type JournalEvent, parseEvent } from "./events.ts";

const NEWLINE = 0x0a;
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
    if (this.#descriptor !== undefined) this.#pending += `${JSON.stringify(event)}\n`;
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

function readBytes(path: string): Buffer {
  try {
    return readFileSync(path);
  } catch (error) {
    throw new WorkflowError("invalid_file", `Cannot read ${path}: ${messageOf(error)}`);
  }
}

/** A torn last line is dropped. Any other damage is an error that names the file and the line. */
export function readJournal(path: string): JournalEvent[] {
  const bytes = readBytes(path);
  const events: JournalEvent[] = [];
  const callIds = new Set<string>();
  for (let start = 0, number = 1; start < bytes.length; number++) {
    const newline = bytes.indexOf(NEWLINE, start);
    const line = bytes.subarray(start, newline < 0 ? undefined : newline);
    start = newline < 0 ? bytes.length : newline + 1;
    let value: unknown;
    try {
      const text = decoder.decode(line);
      if (!text.trim()) continue;
      value = JSON.parse(text);
    } catch (error) {
      if (newline < 0) break;
      throw new WorkflowError("invalid_file", `${path}:${number} is damaged: ${messageOf(error)}`);
    }
    const event = parseEvent(value, `${path}:${number} is damaged`);
    if (event.type === "call_queued") callIds.add(event.callId);
    else if ("callId" in event && !callIds.has(event.callId))
      throw new WorkflowError("invalid_file", `${path}:${number} is damaged: no earlier line queues ${event.callId}.`);
    events.push(event);
  }
  // Else a journal that has been emptied would pass for a run that did nothing, and a resume would pay for it all.
  if (events[0]?.type !== "run_started")
    throw new WorkflowError("invalid_file", `${path} is damaged: it does not begin with run_started.`);
  return events;
}

/** Makes a dead run's journal fit to be appended to: its last line is either finished or dropped. */
export function mendJournalTail(path: string): void {
  const bytes = readBytes(path);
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
