// The one table of subcommands. Dispatch, help and completion all read it.

import { CHANGE_COMMANDS } from "./changes.ts";
import type { Command, Operand } from "./command.ts";
import { abort, pause } from "./controlling.ts";
import { KEEPING_COMMANDS } from "./keeping.ts";
import { rerun, resume, retry, run } from "./launching.ts";
import { check, list, status } from "./looking.ts";
import { SCREEN_COMMANDS } from "./screens.ts";
import { worker } from "./worker.ts";

export const COMMANDS: Command[] = [
  run,
  list,
  status,
  check,
  pause,
  resume,
  rerun,
  retry,
  abort,
  ...CHANGE_COMMANDS,
  ...KEEPING_COMMANDS,
  ...SCREEN_COMMANDS,
  worker,
];

const shown = ({ name, isOptional, repeats }: Operand) => (isOptional ? `[${name}${repeats ? "…" : ""}]` : `<${name}>`);

export const synopsisOf = ({ name, operands, takesArgs }: Command): string =>
  ["/workflow", name, ...operands.map(shown), ...(takesArgs ? ["[args]"] : [])].join(" ");

export function usageOf(command: Command): string {
  const flags = Object.entries(command.flags).map(([name, value]) => `--${name}${value ? ` ${value}` : ""}`);
  return `Usage: ${synopsisOf(command)}${flags.length > 0 ? `\nFlags: ${flags.join(", ")}` : ""}`;
}

export function helpText(): string {
  const width = Math.max(...COMMANDS.map((command) => synopsisOf(command).length));
  const rows = COMMANDS.map((command) => `${synopsisOf(command).padEnd(width)}  ${command.summary}`);
  return [...rows, '/workflow <name> [args] is short for run. A <run> is an id, the start of one, or "last".'].join(
    "\n",
  );
}
