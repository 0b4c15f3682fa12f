import type { RetryPolicy } from "../../script/meta.ts";

/** A provider may ask for a longer wait than the policy's, up to this. */
const MAX_RETRY_AFTER_MS = 120_000;

/** The wait after the n-th failure in a row. `chance` is a random number from 0 to 1. */
export function backoffMs(
  { baseDelayMs, maxDelayMs, jitter }: RetryPolicy,
  failures: number,
  chance: number,
  retryAfterMs = 0,
) {
  const delay = Math.min(maxDelayMs, baseDelayMs * 2 ** (failures - 1) * (1 + jitter * (2 * chance - 1)));
  return Math.round(Math.max(delay, Math.min(retryAfterMs, MAX_RETRY_AFTER_MS)));
}
