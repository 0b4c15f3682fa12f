import { execaSync } from "execa";
import { isProcessAlive } from "../../runtime/store/ownership.ts";

function table() {
  const rows = execaSync("ps", ["-A", "-o", "pid=,ppid=,rss=,stat="]).stdout.trim().split("\n");
  return rows
    .map((row) => row.trim().split(/\s+/))
    .filter(([, , , state]) => !state?.startsWith("Z"))
    .map(([pid, parent, kib]) => ({ pid: Number(pid), parent: Number(parent), megabytes: Number(kib) / 1024 }));
}

/** The ids of the living processes below one. */
export function descendantsOf(pid: number, rows = table()): number[] {
  return rows.filter(({ parent }) => parent === pid).flatMap((child) => [child.pid, ...descendantsOf(child.pid, rows)]);
}

/** Tests ask this many times a second, so it starts no `ps`. */
export const stillAlive = (pids: number[]) => pids.filter(isProcessAlive);

export const megabytesOf = (pid: number) => table().find((row) => row.pid === pid)?.megabytes ?? 0;
