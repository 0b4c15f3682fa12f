import { appendFileSync, rmSync } from "node:fs";
import type { Mark } from "../../agents/turns.ts";
import { syncAll } from "../../common/durable.ts";
import { type Failure, failureOf } from "../../common/errors.ts";
import { PRIVATE_FILE, writing } from "../../common/files.ts";
import type { Files, Start } from "../../store/conversations.ts";
import type { RunFolder } from "../../store/folder.ts";

/** Only the run writes these, whatever a worker sends. */
const OWN_ROLES: unknown[] = ["start", "files"];

/** Replies that come faster share a sync, so a power cut can lose this much of an agent's reading. A kill loses none. */
const MAX_UNSAVED_MS = 5000;

interface Message {
  role?: unknown;
  timestamp?: unknown;
  mark?: Mark;
}

/** One attempt's part of a conversation. What comes in one turn of the event loop is one write. */
export class Transcript {
  readonly name: string;
  /** How many replies and how many of a person's messages it has added to the conversation. */
  replies = 0;
  steers = 0;
  /** Whether it has a file. */
  hasBegun = false;
  /** False if its executor stores no turns. */
  hasMarks = false;
  readonly #folder: RunFolder;
  readonly #path: string;
  readonly #fail: (failure: Failure) => void;
  /** What the next sync has to cover besides the file: its folder, if that has a new file. */
  readonly #newPaths: Set<string>;
  readonly #goesOn: boolean;
  #pending: string;
  #flushing: NodeJS.Immediate | undefined;
  #isSaved = true;
  #hasUnsavedReply = false;
  #savedAt = performance.now();
  #saving: Promise<void> = Promise.resolve();
  #hasFailed = false;

  constructor(folder: RunFolder, name: string, start: Omit<Start, "role">, fail: (failure: Failure) => void) {
    this.name = name;
    this.#folder = folder;
    this.#path = folder.conversationPath(name);
    this.#fail = fail;
    this.#goesOn = start.goesOn === true;
    this.#newPaths = new Set([folder.agentsDir]);
    this.#pending = `${JSON.stringify({ role: "start", content: [], ...start })}\n`;
    // A journal that was cut short to rescue it gives out a name again.
    this.#attempt(() => writing(this.#path, () => rmSync(this.#path, { force: true })));
  }

  get isSaveDue(): boolean {
    return this.#hasUnsavedReply && performance.now() - this.#savedAt >= MAX_UNSAVED_MS;
  }

  add(given: unknown): void {
    const message: Message = Object(given);
    if (OWN_ROLES.includes(message.role)) return;
    if (message.mark && message.role === "assistant") this.replies++;
    if (message.role === "assistant" || message.role === "compacted") this.#hasUnsavedReply = true;
    if (message.mark) this.hasMarks = true;
    this.steers += Number(message.mark?.steers) || 0;
    this.#attempt(() => this.#append(message.role === "system" ? this.#storeApart(message) : message));
  }

  /** An attempt that has gone on may end with nothing to add, and its conversation must still be there. */
  async close(): Promise<void> {
    if (this.#goesOn && !this.hasBegun) [this.hasBegun, this.#isSaved] = [true, false];
    await this.save();
  }

  addFiles(files: Omit<Files, "role">): void {
    this.#append({ role: "files", content: [], ...files });
  }

  /** Settles when all that was added is on disk, or else the run has been told to fail. */
  save(): Promise<void> {
    if (this.#isSaved) return this.#saving;
    this.#isSaved = true;
    this.#hasUnsavedReply = false;
    this.#savedAt = performance.now();
    this.flush();
    this.#includeInSaving(syncAll([this.#path, ...this.#newPaths]));
    this.#newPaths.clear();
    return this.#saving;
  }

  #includeInSaving(syncing: Promise<void>): void {
    const synced = syncing.catch((error) => this.#fail(failureOf(error)));
    this.#saving = this.#saving.then(() => synced);
  }

  #storeApart({ timestamp, mark, ...shared }: Message): object {
    const { hash, synced } = this.#folder.putSystemMessage(JSON.stringify(shared));
    this.#includeInSaving(synced);
    this.#newPaths.add(this.#folder.agentsDir);
    return { role: "system", content: [], hash, timestamp, mark };
  }

  #append(line: object): void {
    this.#pending += `${JSON.stringify(line)}\n`;
    this.#isSaved = false;
    this.hasBegun = true;
    this.#flushing ??= setImmediate(() => this.flush());
  }

  /** What was added then outlives this process. */
  flush(): void {
    clearImmediate(this.#flushing);
    const lines = this.#pending;
    [this.#pending, this.#flushing] = ["", undefined];
    if (lines)
      this.#attempt(() => writing(this.#path, () => appendFileSync(this.#path, lines, { mode: PRIVATE_FILE })));
  }

  /** After a failure it writes no more, so that the conversation has no gap. */
  #attempt(write: () => void): void {
    try {
      if (!this.#hasFailed) write();
    } catch (error) {
      this.#hasFailed = true;
      this.#fail(failureOf(error));
    }
  }
}
