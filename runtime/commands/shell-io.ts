// Stdout, stderr and the exit code, for pi-workflow and for pi -p. The process exits when the command is done.
import { lazy } from "../common/lazy.ts";
import type { RunHandle } from "../engine/handle.ts";
import { exitCodeOf, type Outcome } from "../store/outcome.ts";
import { isOpen } from "../store/state.ts";
import { resultTextOf } from "../ui/result.ts";
import { describeOutcome, madeUpNote } from "../ui/summary.ts";
import { printable } from "../ui/text.ts";
import { type Io, NOBODY, type Reply, viewOf } from "./io.ts";

const loadProgress = lazy(() => import("../ui/progress.ts"));

export interface Shell {
  /** Settles when the text has left. */
  write(text: string): Promise<void>;
  stderr: NodeJS.WriteStream;
}

export function shellIo({ write, stderr }: Shell): Io {
  const log = (text: string) => void stderr.write(`${printable(text)}\n`);
  const writeLine = (text: string) =>
    write(`${process.stdout.isTTY ? printable(text) : text}`.replace(/(?<!\n)$/, "\n"));

  function fail(message: string, exitCode: number): void {
    log(message);
    process.exitCode = exitCode;
  }

  /** Stdout gets the result alone, so that it can be piped. */
  async function showOutcome(outcome: Outcome, asJson: boolean): Promise<void> {
    if (outcome.status !== "refused") log(describeOutcome(outcome).join("\n"));
    if (asJson) await writeLine(JSON.stringify(outcome, null, 2));
    else if (outcome.status === "completed" || outcome.result !== null) await writeLine(resultTextOf(outcome.result));
    for (const note of madeUpNote(outcome, "above")) log(note);
  }

  async function show(reply: Reply, asJson = false): Promise<void> {
    const exitCode = reply.exitCode ?? ("outcome" in reply ? exitCodeOf(reply.outcome) : undefined);
    if (exitCode !== undefined) process.exitCode = exitCode;
    if ("outcome" in reply) await showOutcome(reply.outcome, asJson);
    else await writeLine(asJson ? JSON.stringify(viewOf(reply), null, 2) : printable(reply.text));
  }

  async function follow(run: RunHandle): Promise<Outcome> {
    if (isOpen(run.state.status)) await (await loadProgress()).followProgress(run, stderr);
    return run.done;
  }

  async function waitFor(run: RunHandle, signal?: AbortSignal): Promise<Outcome> {
    const abort = () => void run.send({ type: "abort" });
    // A second Ctrl+C finds no listener, and ends the process at once.
    process.once("SIGINT", abort);
    signal?.addEventListener("abort", abort);
    const outcome = await follow(run);
    process.off("SIGINT", abort);
    signal?.removeEventListener("abort", abort);
    return outcome;
  }

  return {
    ...NOBODY,
    isAttended: false,
    show,
    print: (text) => writeLine(printable(text)),
    progress: log,
    warn: log,
    fail,
    decline: (message) => fail(message, 2),
    log,
    waitFor,
    follow,
  };
}
