// Which process a live run belongs to, and whether that process is still there.
import { execFileSync } from "node:child_process";
import { readFileSync, rmSync } from "node:fs";
import { hostname, uptime } from "node:os";
import { join } from "node:path";
import lockfile from "proper-lockfile";
import { codeOf, messageOf, WorkflowError } from "../common/errors.ts";
import { writeJson } from "../common/files.ts";
import { RunFolder } from "./folder.ts";
import type { Owner } from "./record.ts";
import { launchMarkIn, type RunEntry } from "./run-index.ts";
import { isOpen } from "./state.ts";

const STALE_MS = 20_000;
/** For a process whose start is not known. One that is suspended renews no lock, but its id may also have been reused. */
const STALE_WHILE_ALIVE_MS = 60 * 60_000;

/** The fields after the program's name, which may hold spaces. */
const statOf = (pid: number) =>
  readFileSync(`/proc/${pid}/stat`, "latin1")
    .replace(/^.*\) /s, "")
    .split(" ");

/** Undefined where the system does not tell, as on Windows. */
function startOf(pid: number): string | undefined {
  try {
    if (process.platform === "linux")
      return `${readFileSync("/proc/sys/kernel/random/boot_id", "latin1").trim()} ${statOf(pid)[19]}`;
    const options = { env: { LC_ALL: "C", TZ: "UTC" }, encoding: "utf8", stdio: "pipe" } as const;
    return execFileSync("/bin/ps", ["-o", "lstart=", "-p", String(pid)], options).trim();
  } catch {
    return undefined;
  }
}

export const thisProcess = (): Owner => ({ pid: process.pid, host: hostname(), started: startOf(process.pid) });

export const markLaunching = (dir: string): void => writeJson(launchMarkIn(dir), thisProcess());

export const unmarkLaunching = (dir: string): void => rmSync(launchMarkIn(dir), { force: true });

const lockOptions = (folder: RunFolder, { lockId }: Owner) => ({
  realpath: false,
  lockfilePath: join(folder.dir, lockId ? `owner-${lockId}.lock` : "owner.lock"),
});

export interface Ownership {
  owner: Owner;
  /** Settles if the lock is taken away or removed. */
  lost: Promise<void>;
  release(): void;
}

/** It counts once run.json names its `owner`. */
export function takeOwnership(folder: RunFolder, lockId?: string): Ownership {
  const owner = { ...thisProcess(), lockId };
  const lost = Promise.withResolvers<void>();
  const options = lockOptions(folder, owner);
  try {
    const unlock = lockfile.lockSync(options.lockfilePath, {
      ...options,
      stale: STALE_MS,
      onCompromised: () => lost.resolve(),
    });
    const release = () => {
      try {
        unlock();
      } catch {
        // It was lost already.
      }
    };
    return { owner, lost: lost.promise, release };
  } catch (error) {
    throw new WorkflowError("storage", `Cannot lock ${folder.dir}: ${messageOf(error)}`, { cause: error });
  }
}

export function isProcessAlive(pid: number): boolean {
  try {
    // A killed process keeps its id until its parent collects it, which in a container may be never.
    return process.kill(pid, 0) && !(process.platform === "linux" && statOf(pid)[0] === "Z");
  } catch (error) {
    return codeOf(error) !== "ESRCH";
  }
}

/** Known only of a process on this machine. */
export const hasDied = ({ pid, host, started }: Owner): boolean =>
  host === hostname() && (!isProcessAlive(pid) || (started !== undefined && (startOf(pid) ?? started) !== started));

/** On this machine the process itself tells: a lock also goes stale while the machine sleeps. */
export function hasLiveOwner(folder: RunFolder, owner: Owner): boolean {
  const isFresherThan = (stale: number) => lockfile.checkSync(folder.dir, { ...lockOptions(folder, owner), stale });
  if (owner.host !== hostname()) return isFresherThan(STALE_MS);
  if (!isProcessAlive(owner.pid)) return false;
  if (isFresherThan(STALE_MS)) return true;
  if (owner.started !== undefined) return !hasDied(owner) && isFresherThan(Number.POSITIVE_INFINITY);
  // In a container, the pi after a crash often has the very id of the one before. So may any process after a restart.
  return owner.pid !== process.pid && isFresherThan(Math.min(STALE_WHILE_ALIVE_MS, uptime() * 1000));
}

/** Without reading its journal. */
export const isGoing = ({ dir, rawRecord: { status, owner } }: Omit<RunEntry, "runId">): boolean =>
  status !== undefined && owner !== undefined && isOpen(status) && hasLiveOwner(new RunFolder(dir), owner);

export const removeDeadLock = (folder: RunFolder, owner: Owner): void =>
  rmSync(lockOptions(folder, owner).lockfilePath, { recursive: true, force: true });
