// Where words go in each of pi's four modes.
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Failure } from "../common/errors.ts";
import { printable } from "../ui/text.ts";
import { OUTPUT_MESSAGE } from "./names.ts";

/** The session that is current. Both parts throw once pi has replaced it. */
export interface Binding {
  pi: ExtensionAPI;
  ctx: ExtensionContext;
}

/** pi has pointed process.stdout.write at stderr. The stream's own method still reaches stdout. */
export function writeStdout(text: string): Promise<void> {
  const { stdout } = process;
  const line = text.endsWith("\n") ? text : `${text}\n`;
  // A reader that has gone, as after `| head`, is no reason to crash.
  if (stdout.listenerCount("error") === 0) stdout.on("error", () => {});
  return new Promise((resolve) => {
    Object.getPrototypeOf(stdout).write.call(stdout, stdout.isTTY ? printable(line) : line, () => resolve());
  });
}

export const writeStderr = (text: string): void => void process.stderr.write(`${printable(text)}\n`);

/** A command's answer. `data` is the same for programs: it is what --json prints. */
export async function answer({ pi, ctx }: Binding, text: string, data?: unknown, asJson = false): Promise<void> {
  const shown = asJson ? JSON.stringify(data, null, 2) : printable(text);
  if (ctx.mode === "print") return writeStdout(shown);
  if (ctx.hasUI) return ctx.ui.notify(ctx.mode === "tui" ? printable(shown) : shown, "info");
  pi.sendMessage({ customType: OUTPUT_MESSAGE, content: shown, display: true, details: data }, { triggerTurn: false });
}

export function warn(ctx: ExtensionContext, text: string): void {
  if (ctx.hasUI) ctx.ui.notify(printable(text), "warning");
  else writeStderr(text);
}

export function complain(ctx: ExtensionContext, { message }: Failure, exitCode: number): void {
  if (ctx.hasUI) {
    ctx.ui.notify(printable(message), "error");
    return;
  }
  writeStderr(message);
  process.exitCode = exitCode;
}
