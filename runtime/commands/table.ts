// The one table of subcommands. Dispatch, help and completion all read it.

import { CHANGE_COMMANDS } from "./changes.ts";
import type { Command, Operand } from "./command.ts";
import { abort, detach, pause, wait } from "./control.ts";
import { FINDINGS_COMMANDS } from "./findings.ts";
import { answer, feedback, followup, rerun, resolve, resume, retry, run } from "./launch.ts";
import { LIBRARY_COMMANDS } from "./library.ts";
import { mode } from "./mode.ts";
import { check, compare, list, report, spend, status, ui } from "./read-only.ts";
import { worker } from "./worker.ts";

export const COMMANDS: Command[] = [
  run,
  list,
  status,
  spend,
  ui,
  wait,
  check,
  pause,
  resume,
  rerun,
  retry,
  followup,
  feedback,
  resolve,
  answer,
  abort,
  detach,
  ...CHANGE_COMMANDS,
  ...FINDINGS_COMMANDS,
  ...LIBRARY_COMMANDS,
  compare,
  report,
  mode,
  worker,
].map((command) => ({ ...command, flags: { ...command.flags, json: null } }));

type Entry = Omit<Command, "flags" | "run">;

const shown = ({ name, isOptional, repeats }: Operand) => (isOptional ? `[${name}${repeats ? "…" : ""}]` : `<${name}>`);

export const synopsisOf = ({ name, operands, takesArgs, restName = takesArgs ? "args" : "" }: Entry): string =>
  ["/workflow", name, ...operands.map(shown), ...(restName ? [`[${restName}]`] : [])].join(" ");

export function usageOf(command: Command): string {
  const flags = Object.entries(command.flags).map(([name, value]) => `--${name}${value ? ` ${value}` : ""}`);
  return `Usage: ${synopsisOf(command)}${flags.length > 0 ? `\nFlags: ${flags.join(", ")}` : ""}`;
}

export function listOf(commands: Entry[]): string {
  const width = Math.max(...commands.map((command) => synopsisOf(command).length));
  return commands.map((command) => `${synopsisOf(command).padEnd(width)}  ${command.summary}`).join("\n");
}

export const helpText = (): string =>
  `${listOf(COMMANDS)}\n/workflow <name> [args] is short for run. A <run> is an id, the start of one, or "last".`;
