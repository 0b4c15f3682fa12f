import { statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

/** pi gives a refresh 15 seconds. */
const LONGEST_REFRESH_MS = 20_000;

/**
 * Settles once no OAuth refresh is under way. The provider may have spent the old token already, so a process that ends
 * before it has saved the new one logs the user out. pi holds the lock of auth.json for just that time, and the lock,
 * unlike a message, can be seen while a host is too busy to speak.
 */
export async function credentialsSaved(agentDir: string): Promise<void> {
  const lockedAt = () => statSync(join(agentDir, "auth.json.lock"), { throwIfNoEntry: false })?.mtimeMs ?? 0;
  const deadline = Date.now() + LONGEST_REFRESH_MS;
  // An old lock is one that a dead process left.
  while (Date.now() < Math.min(deadline, lockedAt() + LONGEST_REFRESH_MS)) await sleep(25);
}
