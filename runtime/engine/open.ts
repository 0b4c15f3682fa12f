// The way to a run that exists.
import { basename } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { WorkflowError } from "../common/errors.ts";
import type { Places } from "../library/places.ts";
import type { JournalEvent } from "../store/events.ts";
import type { RunFolder } from "../store/folder.ts";
import { type Outcome, outcomeOf, type RunView } from "../store/outcome.ts";
import { isGoing } from "../store/ownership.ts";
import type { RunRecord } from "../store/record.ts";
import { readRawRecord, runDirsIn } from "../store/run-index.ts";
import { RunReader, type StoredRun, watchRun } from "../store/run-reader.ts";
import { isOpen, type RunState } from "../store/state.ts";
import { amendRun, locateRun, openRun, requireWaiting, stillGoing } from "../store/stored-run.ts";
import { sendToOwner } from "./control/client.ts";
import type { FrontEnd } from "./front-end.ts";
import { parseCommand, type RunCommand, type RunHandle } from "./handle.ts";
import { liveRun } from "./live-runs.ts";
import { recoverRun } from "./recovery.ts";

const READ_EVERY_MS = 250;

const abortWaiting = (dir: string): Promise<void> =>
  amendRun(dir, (run) => {
    requireWaiting(run);
    return [{ type: "questions_closed", message: "The run was aborted." }];
  });

/** A run that has ended, or is going in another process. It follows the journal only while `events` or `done` is awaited. */
class StoredRunHandle implements RunHandle {
  readonly isLiveHere = false;
  readonly isSuperseded = false;
  readonly released = Promise.resolve();
  readonly folder: RunFolder;
  record: RunRecord;
  state: RunState;
  #done: Promise<Outcome> | undefined;

  constructor({ folder, record, state }: RunView) {
    this.folder = folder;
    this.record = record;
    this.state = state;
  }

  get done(): Promise<Outcome> {
    this.#done ??= this.#finalOutcome();
    return this.#done;
  }

  async send(given: RunCommand): Promise<void> {
    const command = parseCommand(given, "The command is malformed");
    this.#refresh();
    if (command.type === "abort" && !command.isSuperseded && this.state.status === "waiting")
      return abortWaiting(this.folder.dir).finally(() => this.#refresh());
    this.#requireOpen();
    const { failure } = await sendToOwner(this, command).catch((error) => {
      // Its end is the likeliest reason for an owner's silence.
      this.#requireOpen();
      throw error;
    });
    this.#refresh();
    if (failure) throw new WorkflowError(failure.kind, failure.message);
  }

  /** The owner writes result.json and run.json after the journal's end, and the next launch writes run.json first. */
  async #finalOutcome(): Promise<Outcome> {
    const { dir } = this.folder;
    const reader = new RunReader(dir);
    for (;;) {
      ({ record: this.record, state: this.state } = reader.read());
      if (!isOpen(this.state.status) && !isGoing({ dir, rawRecord: this.record })) break;
      await sleep(READ_EVERY_MS);
    }
    return outcomeOf(this);
  }

  #refresh(): void {
    const { record, state } = watchRun(this.folder.dir);
    this.record = record;
    this.state = state;
  }

  #requireOpen(): void {
    if (isOpen(this.state.status)) this.#refresh();
    if (isOpen(this.state.status)) return;
    throw new WorkflowError("wrong_state", `The run ${this.record.runId} has already ended: ${this.state.status}.`);
  }

  async *events(from = this.state.eventCount, signal?: AbortSignal): AsyncGenerator<JournalEvent> {
    const reader = new RunReader(this.folder.dir);
    for (let next = from; ; ) {
      const update = reader.read();
      this.record = update.record;
      this.state = update.state;
      yield* [...update.events, ...update.unwritten].slice(Math.max(0, next - update.from));
      // A journal that was replaced is read from its start again, and nothing is given twice.
      next = Math.max(next, update.from + update.events.length);
      if (!isOpen(update.state.status) || signal?.aborted) return;
      await sleep(READ_EVERY_MS);
    }
  }
}

/**
 * The folder of the run with this id or start of an id; by default the project's latest. It reads no journal.
 * Up to format version 2 a detached run got a new id, and its old one stands for that.
 */
export function locate(reference: string | undefined, places: Places): { dir: string; live: RunHandle | undefined } {
  const named = locateRun(places.agentDir, places.project, reference || "last");
  const { detachedAs } = readRawRecord(named);
  const dir = (detachedAs && runDirsIn(places.agentDir).find(({ runId }) => runId === detachedAs)?.dir) || named;
  return { dir, live: liveRun(basename(dir)) };
}

export function handleOf(dir: string): RunHandle {
  const live = liveRun(basename(dir));
  return live?.isLiveHere ? live : new StoredRunHandle(watchRun(dir));
}

export const open = (reference: string | undefined, places: Places): RunHandle =>
  handleOf(locate(reference, places).dir);

/** The run, with all that a dead owner may have left in it stored. A run that is still going is refused. */
export async function openEnded(reference: string | undefined, frontEnd: FrontEnd): Promise<StoredRun> {
  const run = open(reference, frontEnd.places);
  if (isOpen(run.state.status)) throw stillGoing(run);
  await recoverRun(run.folder.dir, frontEnd.warn);
  return openRun(run.folder.dir);
}
