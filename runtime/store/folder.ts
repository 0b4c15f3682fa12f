import { chmodSync, existsSync, mkdirSync, readFileSync, rmSync } from "node:fs";
import { basename, join } from "node:path";
import { replaceJson, sync, syncWithFolders } from "../common/durable.ts";
import { WorkflowError } from "../common/errors.ts";
import { MIB, PRIVATE_FOLDER, readText, writeAtomic, writing } from "../common/files.ts";
import { sha256 } from "../common/hash.ts";
import type { Stored } from "./events.ts";
import { type RunRecord, readRecord } from "./record.ts";
import { announceChange } from "./run-index.ts";

const MAX_INLINE_BYTES = MIB / 4;

interface MadeCall {
  callId: string;
  launch: number;
}

/** The files of one run. Nothing in them points outside the folder for what a resume needs. */
export class RunFolder {
  readonly dir: string;
  readonly #systemMessages = new Map<string, Promise<void>>();
  #recordWritten = Promise.resolve();

  constructor(dir: string) {
    this.dir = dir;
  }

  path(
    name:
      | "workflow.js"
      | "draft.js"
      | "policy.json"
      | "run.json"
      | "journal.jsonl"
      | "result.json"
      | "control.json"
      | "detached.log",
  ): string {
    return join(this.dir, name);
  }

  get agentsDir(): string {
    return join(this.dir, "agents");
  }

  /** Names a call as one launch has made it, among the calls of all launches and runs. */
  qualified({ callId, launch }: MadeCall): string {
    return [basename(this.dir), ...(launch > 1 ? [launch] : []), callId].join("-");
  }

  conversationName(call: MadeCall, attempt: number): string {
    return `${this.qualified(call)}-${attempt}`;
  }

  /** Only the parts that it has inherited have their run's id in the file's name. */
  conversationPath(name: string): string {
    const own = `${basename(this.dir)}-`;
    return join(this.agentsDir, `${name.startsWith(own) ? name.slice(own.length) : name}.jsonl`);
  }

  /** The end of a running command's output. It is gone when the command is, so it is no part of the journal. */
  putTail(callId: string, tail: string): void {
    try {
      if (tail) writeAtomic(this.#tailPath(callId), tail);
      else rmSync(this.#tailPath(callId), { force: true });
    } catch {
      // Only a look at the call goes without. A disk that is full fails the journal's next write.
    }
  }

  tailOf(callId: string): string | undefined {
    return readText(this.#tailPath(callId));
  }

  #tailPath(callId: string): string {
    return join(this.agentsDir, `${callId}.tail`);
  }

  systemMessagePath(hash: string): string {
    return join(this.agentsDir, `system-${hash}.json`);
  }

  /** Written and synced once, however many agents have it. `synced` leaves its folder to the caller. */
  putSystemMessage(text: string): { hash: string; synced: Promise<void> } {
    const hash = sha256(text);
    let synced = this.#systemMessages.get(hash);
    if (!synced) {
      const path = this.systemMessagePath(hash);
      if (!holds(path, text)) writeAtomic(path, text);
      synced = sync(path);
      this.#systemMessages.set(hash, synced);
    }
    return { hash, synced };
  }

  /** The run's private repositories and its patches. */
  get changesDir(): string {
    return join(this.dir, "changes");
  }

  /** Under --economy: the requests that wait for a batch, and the replies that no agent has taken yet. */
  get batchesDir(): string {
    return join(this.dir, "batches");
  }

  /** Its worktrees, while it runs. */
  get workDir(): string {
    return join(this.dir, "work");
  }

  /** Exists only while its changes are being written to the checkout. */
  get applyingPath(): string {
    return join(this.dir, "applying.json");
  }

  /** Has a file for each wait of a detached run that the user has been told of. */
  get announcedDir(): string {
    return join(this.dir, "announced");
  }

  patchPath(changeId: string): string {
    return join(this.changesDir, `${changeId}.patch`);
  }

  /** Also for one that is there: a copy from another machine may be open to others, or lack its empty folders. */
  create(): void {
    writing(this.dir, () => {
      mkdirSync(this.agentsDir, { recursive: true, mode: PRIVATE_FOLDER });
      chmodSync(this.dir, PRIVATE_FOLDER);
    });
  }

  readRecord(): RunRecord {
    return readRecord(this.path("run.json"));
  }

  /** Writes keep their order. */
  writeRecord(record: RunRecord): Promise<void> {
    const written = this.#recordWritten.then(async () => {
      await replaceJson(this.path("run.json"), record);
      announceChange(this.dir);
    });
    this.#recordWritten = written.catch(() => {});
    return written;
  }

  readSource(sourceHash: string): string {
    return readVerified(this.path("workflow.js"), sourceHash);
  }

  /** It is on disk before anything can refer to it. */
  async putText(text: string): Promise<string> {
    const hash = sha256(text);
    const path = this.valuePath(hash);
    if (!holds(path, text)) writeAtomic(path, text);
    await syncWithFolders([path], this.dir);
    return hash;
  }

  valuePath(hash: string): string {
    return join(this.dir, "values", hash);
  }

  getText(hash: string): string {
    return readVerified(this.valuePath(hash), hash);
  }

  async put(value: unknown): Promise<Stored> {
    const json = JSON.stringify(value);
    return Buffer.byteLength(json) > MAX_INLINE_BYTES ? { hash: await this.putText(json) } : { value };
  }

  get(stored: Stored): unknown {
    return "hash" in stored ? JSON.parse(this.getText(stored.hash)) : stored.value;
  }
}

/** A file that is named for its content may still have been damaged. */
const holds = (path: string, text: string) => existsSync(path) && readFileSync(path, "utf8") === text;

function readVerified(path: string, hash: string): string {
  const text = readText(path, { keepBom: true });
  if (text === undefined) throw new WorkflowError("invalid_file", `${path} is missing.`);
  if (sha256(text) !== hash)
    throw new WorkflowError("invalid_file", `${path} has been changed since the run stored it.`);
  return text;
}
