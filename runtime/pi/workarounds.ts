// Every place where the user's pi is used in a way that it does not document. Each names the pi that needs it: "1.10.0"
// is the newest that was tried. pi loads this at start-up, so it imports nothing heavy.
import { existsSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type ExtensionAPI, type ExtensionContext, parseArgs } from "@earendil-works/pi-coding-agent";

/** 1.10.0: an extension is not told pi's own flags, so they are parsed again. */
export const commandLine = () => parseArgs(process.argv.slice(2));

/** 1.10.0: an extension's boolean flag takes the word after it, even if that was meant as the prompt. */
export const hasSwallowedWord = (flag: string): boolean =>
  typeof commandLine().unknownFlags.get(flag) === "string" && process.argv.includes(`--${flag}`);

/** 1.10.0: with no UI, process.stdout.write goes to stderr. The stream's own method still reaches stdout. */
export function writeRealStdout(text: string): Promise<void> {
  const { stdout } = process;
  // A reader that has gone, as after `| head`, is no reason to crash.
  if (stdout.listenerCount("error") === 0) stdout.on("error", () => {});
  return new Promise((resolve) => {
    Object.getPrototypeOf(stdout).write.call(stdout, text, () => resolve());
  });
}

/** 1.10.0: /reload evaluates every module again, and only globalThis is kept. Gives the one value of this name. */
export function keptAcrossReloads<Value>(name: string, create: () => Value): Value {
  const key = Symbol.for(`pi-workflow-runtime.${name}`);
  const globals = globalThis as Record<symbol, Value | undefined>;
  globals[key] ??= create();
  return globals[key];
}

/** 1.10.0: pi takes no message while it is still starting a session. */
export const afterSessionStart = (act: () => void): void => void setImmediate(act);

/** 1.10.0: a renderer cannot ask for a redraw. Clearing a status causes one. */
export const requestRedraw = ({ ui }: ExtensionContext): void => ui.setStatus("workflow-redraw", undefined);

/** Before 1.8.0: there is no appendUsage, and pi's total leaves the runs out. */
export const appendUsage = (pi: ExtensionAPI, ...entry: Parameters<ExtensionAPI["appendUsage"]>): void =>
  void pi.appendUsage?.(...entry);

/** 1.10.0: after SIGTERM pi exits with 143, whatever process.exitCode says. */
export function exitWith(code: number): void {
  process.once("exit", () => {
    process.exitCode = code;
  });
}

/**
 * 1.10.0: pi compiles TypeScript on its main thread when it first loads it, and keeps the result in the temp folder. That
 * takes seconds, so it is done once while pi starts, as for any extension, and not as a freeze in the middle of a session.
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
