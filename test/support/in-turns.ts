import { readdirSync } from "node:fs";
import { after, describe, test } from "node:test";

/**
 * Runs files of tests in this one process, as loading their imports takes longer than most of them do. They take turns,
 * so each has its hooks and the process's environment to itself. To choose tests by name, run their own file.
 */
export async function runInTurns(folder: string, isOurs = (_name: string) => true): Promise<void> {
  for (const name of readdirSync(new URL(`../${folder}`, import.meta.url)).filter(isOurs))
    await new Promise((next) =>
      describe(name, async () => {
        await import(`../${folder}/${name}`).catch((error) => test("loads", () => Promise.reject(error)));
        after(next);
      }),
    );
}
