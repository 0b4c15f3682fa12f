import { readdirSync, readFileSync } from "node:fs";
import { after, describe, test } from "node:test";

const urlOf = (path: string) => new URL(`../${path}`, import.meta.url);

/** To start a process costs in proportion to its parent's memory, so those who start thousands keep to themselves. */
export const usesGit = (path: string) =>
  /support\/(checkout|findings)\.ts|lab\/repository\.ts/.test(readFileSync(urlOf(path), "utf8"));

/**
 * Runs files of tests in this one process, as loading their imports takes longer than most of them do. They take turns,
 * so each has its hooks and the process's environment to itself. To choose tests by name, run their own file.
 */
export async function runInTurns(folder: string, isOurs = (_path: string) => true): Promise<void> {
  const paths = readdirSync(urlOf(folder)).map((name) => `${folder}/${name}`);
  for (const path of paths.filter(isOurs))
    await new Promise((next) =>
      describe(path, async () => {
        await import(`../${path}`).catch((error) => test("loads", () => Promise.reject(error)));
        after(next);
      }),
    );
}
