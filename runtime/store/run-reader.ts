// Reads a run that is not live in this process, and changes nothing.
import { statSync } from "node:fs";
import type { EndStatus, FactOf, JournalEvent } from "./events.ts";
import { applyEvent, closingFacts } from "./fold.ts";
import { RunFolder } from "./folder.ts";
import { JournalReader, type NewEvents } from "./journal.ts";
import type { RunView } from "./outcome.ts";
import { hasLiveOwner } from "./ownership.ts";
import type { RunRecord } from "./record.ts";
import { isOpen, type RunState } from "./state.ts";

export interface StoredRun extends RunView {
  events: JournalEvent[];
  /** The end that a dead owner never wrote. It is part of `state`, but not yet of the journal. */
  unwritten: JournalEvent[];
  /** How much of the journal has been read. */
  journalBytes: number;
}

/** A run as it is now. Its `events` are only those that are new since the read before. */
export type RunUpdate = StoredRun & NewEvents;

type Closed = Pick<StoredRun, "state" | "unwritten">;

function endingOf({ status, error }: RunRecord, folder: RunFolder): FactOf<"run_ended"> {
  // run.json has an ending of its own if it was the journal that could not be written.
  if (!isOpen(status) && error) return { type: "run_ended", status: status as EndStatus, error };
  const message = isOpen(status)
    ? "pi ended while the run was going."
    : `${folder.path("journal.jsonl")} is damaged: its end is missing, and what that held is lost.`;
  return { type: "run_ended", status: "interrupted", error: { kind: "interrupted", message } };
}

/** On a copy, as the journal may still go on: its owner may only have been suspended. */
function close(open: RunState, record: RunRecord, folder: RunFolder): Closed {
  const state = structuredClone(open);
  const unwritten = [...closingFacts(state), endingOf(record, folder)].map((fact) => ({
    ...fact,
    at: state.updatedAt,
  }));
  for (const event of unwritten) applyEvent(state, event);
  return { state, unwritten };
}

/** Follows one run. A read costs what was appended since the last. If the owner has died, the run shows as interrupted. */
export class RunReader {
  readonly #folder: RunFolder;
  readonly #journal: JournalReader;
  #record: { stamp: string; value: RunRecord } | undefined;
  #closed: Closed | undefined;

  constructor(dir: string) {
    this.#folder = new RunFolder(dir);
    this.#journal = new JournalReader(this.#folder.path("journal.jsonl"));
  }

  read(): RunUpdate {
    const folder = this.#folder;
    const record = this.#readRecord();
    // Asked before the journal is read, so that an owner who ends in between is not taken for dead.
    const isLive = isOpen(record.status) && hasLiveOwner(folder, record.owner);
    const { from, events } = this.#journal.read();
    const { state, bytes: journalBytes } = this.#journal;
    const run = { folder, record, from, events, state, journalBytes, unwritten: [] };
    if (events.length > 0) this.#closed = undefined;
    if (isLive || !isOpen(state.status)) return run;
    // A new owner is in run.json before the old one lets go, and before it writes to the journal.
    const latest = this.#readRecord();
    if (latest !== record) return { ...run, record: latest };
    this.#closed ??= close(state, record, folder);
    return { ...run, ...this.#closed };
  }

  /** run.json holds the args, which may be large, so it is parsed only when it has changed. */
  #readRecord(): RunRecord {
    const stamp = stampOf(this.#folder.path("run.json"));
    if (stamp && this.#record?.stamp === stamp) return this.#record.value;
    this.#record = { stamp, value: this.#folder.readRecord() };
    this.#closed = undefined;
    return this.#record.value;
  }
}

function stampOf(path: string): string {
  try {
    const { ino, size, mtimeMs } = statSync(path);
    return `${ino} ${size} ${mtimeMs}`;
  } catch {
    // Reading the file says why.
    return "";
  }
}

const MAX_WATCHED = 8;
/** The least recently read comes first. */
const watched = new Map<string, RunReader>();

/** For callers that ask again and again, and keep no reader: it keeps one while the run is going. */
export function watchRun(dir: string): RunView {
  const reader = watched.get(dir) ?? new RunReader(dir);
  watched.delete(dir);
  const { folder, record, state } = reader.read();
  if (isOpen(state.status)) watched.set(dir, reader);
  for (const stale of [...watched.keys()].slice(0, -MAX_WATCHED)) watched.delete(stale);
  return { folder, record, state };
}
