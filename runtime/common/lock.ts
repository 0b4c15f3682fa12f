import { mkdirSync } from "node:fs";
import { dirname } from "node:path";
import lockfile from "proper-lockfile";
import { messageOf, WorkflowError } from "./errors.ts";
import { PRIVATE_FOLDER, writing } from "./files.ts";

/** Runs `work` while no other pi process may change `path`. It waits long enough to outlast a dead holder. */
export async function withLock<T>(path: string, work: () => T | Promise<T>): Promise<T> {
  writing(path, () => mkdirSync(dirname(path), { recursive: true, mode: PRIVATE_FOLDER }));
  const release = await lockfile
    .lock(path, {
      realpath: false,
      stale: 5000,
      retries: { retries: 40, minTimeout: 20, maxTimeout: 500 },
      // The default handler throws from a timer, which would end pi.
      onCompromised: () => {},
    })
    .catch((error) => {
      throw new WorkflowError("storage", `Cannot lock ${path}: ${messageOf(error)}.`, { cause: error });
    });
  try {
    return await work();
  } finally {
    await release().catch(() => {});
  }
}
