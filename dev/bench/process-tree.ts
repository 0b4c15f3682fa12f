// The CPU and memory of a process and all below it, from Linux's /proc.
import { readdirSync, readFileSync } from "node:fs";

const TICK_MS = 10;
const PAGES_PER_MB = 256;
const SAMPLE_MS = 50;

function orNothing<T>(read: () => T[]): T[] {
  try {
    return read();
  } catch {
    // The process or thread ended meanwhile.
    return [];
  }
}

const childrenOf = (pid: number) =>
  orNothing(() => readdirSync(`/proc/${pid}/task`))
    .flatMap((task) => orNothing(() => readFileSync(`/proc/${pid}/task/${task}/children`, "utf8").split(" ")))
    .filter(Boolean)
    .map(Number);

const treeOf = (pid: number): number[] => [pid, ...childrenOf(pid).flatMap(treeOf)];

/** `cpuMs` includes the children that have ended and been waited for. */
export function measureTree(root: number) {
  const stats = treeOf(root).flatMap((pid) =>
    orNothing(() => [readFileSync(`/proc/${pid}/stat`, "utf8").split(") ").at(-1)?.split(" ").map(Number) ?? []]),
  );
  const sum = (...fields: number[]) =>
    stats.reduce((total, stat) => fields.reduce((part, field) => part + (stat[field] ?? 0), total), 0);
  return {
    processes: stats.length,
    cpuMs: sum(11, 12, 13, 14) * TICK_MS,
    megabytes: Math.round(sum(21) / PAGES_PER_MB),
  };
}

/** What this process's children, and theirs, had used when they were waited for. */
export function endedChildrenCpuMs(): number {
  const stat = readFileSync("/proc/self/stat", "utf8").split(") ").at(-1)?.split(" ") ?? [];
  return (Number(stat[13]) + Number(stat[14])) * TICK_MS;
}

export const handlesOf = (pid: number) => ({
  files: readdirSync(`/proc/${pid}/fd`).length,
  threads: readdirSync(`/proc/${pid}/task`).length,
});

export interface Cost {
  cpuMs: number;
  wallMs: number;
  peakMb: number;
}

/** What the tree uses while `work` goes on. Memory is the sum of resident sizes, so shared pages count in each process. */
export async function costOf(root: number, work: () => Promise<unknown>): Promise<Cost> {
  const [before, began] = [measureTree(root), performance.now()];
  let peakMb = 0;
  const sample = () => {
    peakMb = Math.max(peakMb, measureTree(root).megabytes);
  };
  const sampler = setInterval(sample, SAMPLE_MS);
  await work().finally(() => clearInterval(sampler));
  sample();
  return { cpuMs: measureTree(root).cpuMs - before.cpuMs, wallMs: Math.round(performance.now() - began), peakMb };
}
