import { readFileSync, rmSync } from "node:fs";
import { hostname, uptime } from "node:os";
import { join } from "node:path";
import lockfile from "proper-lockfile";
import { codeOf, messageOf, WorkflowError } from "../common/errors.ts";
import { RunFolder } from "./folder.ts";
import type { RunRecord } from "./record.ts";
import type { RunEntry } from "./run-index.ts";
import { isOpen } from "./state.ts";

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

/** A killed process keeps its id until its parent collects it, which in a container may be never. */
const isZombie = (pid: number) =>
  process.platform === "linux" && /\) Z [^)]*$/.test(readFileSync(`/proc/${pid}/stat`, "latin1"));

export function isProcessAlive(pid: number): boolean {
  try {
    return process.kill(pid, 0) && !isZombie(pid);
  } catch (error) {
    return codeOf(error) !== "ESRCH";
  }
}

/** On this machine a dead owner is seen at once, with no wait for its lock to go stale. */
export function hasLiveOwner(folder: RunFolder, { pid, host }: RunRecord["owner"]): boolean {
  const isLocal = host === hostname();
  if (isLocal && !isProcessAlive(pid)) return false;
  // In a container, the pi after a crash often has the very id of the one before.
  const isAnotherProcess = isLocal && pid !== process.pid;
  // A lock from before the machine started is dead, whoever has that id now.
  const stale = isAnotherProcess ? Math.min(STALE_WHILE_ALIVE_MS, uptime() * 1000) : STALE_MS;
  return lockfile.checkSync(folder.dir, { ...lockOptions(folder), stale });
}

/** Without reading its journal. */
export const isGoing = ({ dir, rawRecord: { status, owner } }: Omit<RunEntry, "runId">): boolean =>
  status !== undefined && owner !== undefined && isOpen(status) && hasLiveOwner(new RunFolder(dir), owner);

export const removeDeadLock = (folder: RunFolder): void =>
  rmSync(lockOptions(folder).lockfilePath, { recursive: true, force: true });
