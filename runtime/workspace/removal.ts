import { rm } from "node:fs/promises";
import { execa } from "execa";
import { onDisk } from "./names.ts";

/** A command may leave files that their owner cannot read or folders that cannot be changed, as Go's module cache is. */
export async function despiteLocks<T>(folder: string, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch {
    await execa("chmod", ["-R", "u+rwX", folder], { reject: false });
    return work();
  }
}

const WHOLLY = { recursive: true, force: true, maxRetries: 3 };

export const removeFolder = (path: string): Promise<void> => despiteLocks(path, () => rm(path, WHOLLY));

export const removeBelow = (top: string, path: string): Promise<void> =>
  despiteLocks(top, () => rm(onDisk(top, path), WHOLLY));
