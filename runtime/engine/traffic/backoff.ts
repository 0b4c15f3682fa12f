import type { RetryPolicy } from "../../script/meta.ts";

/** The wait after the n-th failure in a row. `chance` is a random number from 0 to 1. */
export function backoffMs({ baseDelayMs, maxDelayMs, jitter }: RetryPolicy, failures: number, chance: number): number {
  const doubled = baseDelayMs * 2 ** Math.min(failures - 1, 64);
  return Math.round(Math.min(maxDelayMs, doubled * (1 + jitter * (2 * chance - 1))));
}
