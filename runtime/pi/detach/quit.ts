// The offer to detach the runs that quitting pi would interrupt.
import { createInterface } from "node:readline/promises";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { messageOf } from "../../common/errors.ts";
import { someOf } from "../../common/text.ts";
import type { RunHandle } from "../../engine/handle.ts";
import { printableLine } from "../../ui/text.ts";
import { hasReleasedTerminal } from "../workarounds.ts";

/** An extension can end pi too, with nobody there. */
const ANSWER_WAIT_MS = 60_000;

const say = (line: string) => process.stdout.write(`${printableLine(line)}\n`);

/** Ctrl+C, Ctrl+D and silence are a no. */
async function confirm(question: string): Promise<boolean> {
  const terminal = createInterface({ input: process.stdin, output: process.stdout });
  const closed = new AbortController();
  terminal.once("close", () => closed.abort());
  terminal.on("error", () => closed.abort());
  const timer = setTimeout(() => closed.abort(), ANSWER_WAIT_MS);
  const answer = await terminal
    .question(`${printableLine(question)} [y/N] `, { signal: closed.signal })
    .catch(() => "");
  clearTimeout(timer);
  terminal.close();
  return /^\s*y(es)?\s*$/i.test(answer);
}

async function detach(run: RunHandle): Promise<void> {
  try {
    await run.send({ type: "detach" });
    say(`${run.record.name} goes on. To follow it: /workflow wait ${run.record.runId}`);
  } catch (error) {
    say(messageOf(error));
  }
}

export async function offerToDetach(runs: RunHandle[], ctx: ExtensionContext): Promise<void> {
  if (runs.length === 0 || !hasReleasedTerminal(ctx)) return;
  const names = someOf(runs.map(({ record }) => record.name));
  if (!(await confirm(`Still going: ${names}. Detach, and go on without pi?`))) return;
  say("Waiting for the replies that are on their way…");
  await Promise.all(runs.map(detach));
}
