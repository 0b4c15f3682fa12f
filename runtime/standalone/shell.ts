// A process of our own, whose output and signals are ours to handle.
import { constants } from "node:os";
import { forShell, replyForShell } from "../commands/advice.ts";
import type { Io } from "../commands/io.ts";
import { shellIo } from "../commands/shell-io.ts";
import type { StandaloneSession } from "./session.ts";

/** Its advice names pi-workflow, which is what its reader can type. */
export function ownShellIo(writeStderr = (text: string): unknown => process.stderr.write(text)): Io {
  // A reader that has gone, as after `| head`, is no reason to crash.
  for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});
  const io = shellIo({
    write: (text) => new Promise((written) => process.stdout.write(text, () => written())),
    stderr: Object.create(process.stderr, { write: { value: (text: string) => writeStderr(forShell(text)) } }),
  });
  return { ...io, show: (reply, asJson) => io.show(replyForShell(reply), asJson) };
}

const ENDING_SIGNALS = ["SIGTERM", "SIGHUP"] as const;

/** Does the work, and closes the session. A signal interrupts its run, whose outcome is still shown. A second one kills. */
export async function untilSignalled(session: StandaloneSession, work: () => Promise<void>): Promise<void> {
  const { promise: signalled, resolve } = Promise.withResolvers<NodeJS.Signals>();
  for (const signal of ENDING_SIGNALS) process.once(signal, resolve);
  const done = work();
  const signal = await Promise.race([signalled, done]).catch(async (error) => {
    await session.close();
    throw error;
  });
  if (!signal) return session.close();
  if (await session.interrupt(`Its process got ${signal} while the run was going.`)) await done;
  await session.close();
  process.exit(128 + constants.signals[signal]);
}

/** A server ends in good order, and with 0: service managers take 143 for a failure. */
export function serveUntilSignalled(server: (stopped: Promise<void>) => Promise<void>): Promise<void> {
  return server(
    new Promise((stop) => {
      for (const signal of [...ENDING_SIGNALS, "SIGINT"]) process.removeAllListeners(signal).once(signal, () => stop());
    }),
  );
}
