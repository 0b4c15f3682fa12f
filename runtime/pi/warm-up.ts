import { existsSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

/**
 * pi compiles TypeScript on its main thread when it first loads it, and keeps the result in the temp folder. That takes
 * seconds, so it is done once while pi starts, as for any extension, and not as a freeze in the middle of a session.
 */
export async function compileOnce(loadEverything: () => Promise<unknown>): Promise<void> {
  const { ino, mtimeMs } = statSync(new URL("../../package.json", import.meta.url));
  const marker = join(tmpdir(), `pi-workflow-runtime-${ino}-${Math.round(mtimeMs)}.compiled`);
  if (existsSync(marker)) return;
  try {
    writeFileSync(marker, "", { flag: "wx" });
  } catch {
    // Another pi is at it, or nothing can be kept here anyway.
    return;
  }
  await loadEverything();
}
