import { setTimeout as sleep } from "node:timers/promises";

/** Waits for a condition, and gives its value. The limit only ends a test that has failed; it measures nothing. */
export async function until<T>(condition: () => T | Promise<T>, what = String(condition), limitMs = 60_000) {
  const began = Date.now();
  for (let waitedMs = 0; waitedMs < limitMs; waitedMs = Date.now() - began) {
    const value = await condition();
    if (value) return value as NonNullable<T>;
    // Looking costs too, so the longer it has taken, the less often.
    await sleep(Math.min(10 + waitedMs / 20, 200));
  }
  throw new Error(`Gave up waiting for ${what}`);
}
