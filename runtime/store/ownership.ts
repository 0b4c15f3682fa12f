import { rmSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import lockfile from "proper-lockfile";
import { codeOf, messageOf, WorkflowError } from "../../policy/support/errors.ts";
import type { RunFolder } from "./folder.ts";
import type { RunRecord } from "./record.ts";

const STALE_MS = 20_000;
/** A pi that exists but is suspended, as after Ctrl+Z, renews no lock. Only a reused process id makes this wait wrong. */
const STALE_WHILE_ALIVE_MS = 60 * 60_000;

export const thisOwner = (): RunRecord["owner"] => ({ pid: process.pid, host: hostname() });

const lockOptions = (folder: RunFolder) => ({ realpath: false, lockfilePath: join(folder.dir, "owner.lock") });

/** Holds a live run's lock, and gives the function that lets it go. */
export function takeOwnership(folder: RunFolder, onLost: () => void): () => void {
  try {
    const release = lockfile.lockSync(folder.dir, { ...lockOptions(folder), stale: STALE_MS, onCompromised: onLost });
    return () => {
      try {
        release();
      } catch {
        // It was lost already.
      }
    };
  } catch (error) {
    throw new WorkflowError("storage", `Cannot lock ${folder.dir}: ${messageOf(error)}`);
  }
}

function exists(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) === "EPERM";
  }
}

/** On this machine a dead owner is seen at once, with no wait for its lock to go stale. */
export function hasLiveOwner(folder: RunFolder, { pid, host }: RunRecord["owner"]): boolean {
  const isLocal = host === hostname();
  if (isLocal && !exists(pid)) return false;
  // In a container, the pi after a crash often has the very id of the one before.
  const stale = isLocal && pid !== process.pid ? STALE_WHILE_ALIVE_MS : STALE_MS;
  return lockfile.checkSync(folder.dir, { ...lockOptions(folder), stale });
}

export const removeDeadLock = (folder: RunFolder): void =>
  rmSync(lockOptions(folder).lockfilePath, { recursive: true, force: true });
