import { readdirSync, readFileSync } from "node:fs";
import { AGENT_HOST_MARK } from "../host-protocol.ts";

/** Ends a process's whole group, and the process itself in case it leads none. */
export function killGroup(pid: number): void {
  for (const target of [-pid, pid]) {
    try {
      process.kill(target, "SIGKILL");
    } catch {
      // It has ended already.
    }
  }
}

/**
 * Ends every process whose environment has this mark, or one that extends it. That finds the daemon that left its
 * group, and the commands of a host that was killed. Only Linux shows environments.
 */
export function sweep(mark: string): void {
  if (process.platform !== "linux") return;
  for (const pid of readdirSync("/proc")
    .map(Number)
    .filter((id) => id > 0)) {
    try {
      if (readFileSync(`/proc/${pid}/environ`).includes(`${AGENT_HOST_MARK}=${mark}/`)) killGroup(pid);
    } catch {
      // It is someone else's, or has ended.
    }
  }
}
