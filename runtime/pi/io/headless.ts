// pi -p and --mode json: nobody is there, and pi exits when the command is done.
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Io } from "../../commands/io.ts";
import type { RunHandle } from "../../engine/handle.ts";
import { askNobody } from "../../engine/host.ts";
import { exitCodeOf, type Outcome } from "../../store/outcome.ts";
import { isOpen } from "../../store/state.ts";
import { followProgress } from "../../ui/progress.ts";
import { resultTextOf } from "../../ui/result.ts";
import { describeOutcome } from "../../ui/summary.ts";
import { printable } from "../../ui/text.ts";
import { OUTPUT_MESSAGE, RESULT_MESSAGE } from "../names.ts";
import { writeRealStdout } from "../workarounds.ts";

function writeStdout(text: string): Promise<void> {
  const line = text.endsWith("\n") ? text : `${text}\n`;
  return writeRealStdout(process.stdout.isTTY ? printable(line) : line);
}

const writeStderr = (text: string): void => void process.stderr.write(`${printable(text)}\n`);

function setExitCode(code: number): void {
  process.exitCode = code;
}

function fail(message: string, exitCode: number): void {
  writeStderr(message);
  setExitCode(exitCode);
}

async function follow(run: RunHandle, progress: NodeJS.WriteStream): Promise<Outcome> {
  if (isOpen(run.state.status)) await followProgress(run, progress);
  const outcome = await run.done;
  setExitCode(exitCodeOf(outcome));
  return outcome;
}

async function waitFor(run: RunHandle, progress: NodeJS.WriteStream, signal?: AbortSignal): Promise<Outcome> {
  const abort = () => void run.send({ type: "abort" });
  // A second Ctrl+C finds no listener, and ends pi at once.
  process.once("SIGINT", abort);
  signal?.addEventListener("abort", abort);
  const outcome = await follow(run, progress);
  process.off("SIGINT", abort);
  signal?.removeEventListener("abort", abort);
  return outcome;
}

export function headlessIo(pi: ExtensionAPI, ctx: ExtensionContext, progress: NodeJS.WriteStream = process.stderr): Io {
  const sendToJsonStream = (customType: string, content: string, details: unknown) =>
    pi.sendMessage({ customType, content, display: true, details }, { triggerTurn: false });
  return {
    isAttended: false,
    async answer(text, data, asJson = false) {
      const shown = asJson ? JSON.stringify(data, null, 2) : printable(text);
      if (ctx.mode === "print") await writeStdout(shown);
      else sendToJsonStream(OUTPUT_MESSAGE, shown, data);
    },
    progress: writeStderr,
    warn: writeStderr,
    fail,
    decline: (message) => fail(message, 2),
    log: writeStderr,
    setExitCode,
    async printOutcome(outcome, asJson) {
      if (ctx.mode === "json") sendToJsonStream(RESULT_MESSAGE, describeOutcome(outcome).join("\n"), outcome);
      else if (asJson) await writeStdout(JSON.stringify(outcome, null, 2));
      else if (outcome.status === "completed" || outcome.result !== null)
        await writeStdout(resultTextOf(outcome.result));
    },
    confirm: async () => undefined,
    choose: async () => undefined,
    ask: askNobody,
    waitFor: (run, signal) => waitFor(run, progress, signal),
    follow: (run) => follow(run, progress),
    deliver() {},
    showWidget() {},
  };
}
