// The one table of subcommands. Dispatch, help and completion all read it.

import { CHANGE_COMMANDS } from "./changes.ts";
import type { Command, Operand } from "./command.ts";
import { abort, detach, pause, wait } from "./control.ts";
import { FINDINGS_COMMANDS } from "./findings.ts";
import { answer, feedback, followup, rerun, resolve, resume, retry, run } from "./launch.ts";
import { LIBRARY_COMMANDS } from "./library.ts";
import { hasOptionalValue } from "./line.ts";
import { mode } from "./mode.ts";
import { check, compare, list, report, spend, status, ui } from "./read-only.ts";
import { worker } from "./worker.ts";

/** By the headings of the help. */
export const GROUPS = {
  Start: [run, check, list, mode],
  Watch: [status, ui, wait, spend, compare, report],
  "Stop and go on": [pause, abort, detach, resume, rerun, retry, followup, answer],
  "Agents that write": [...CHANGE_COMMANDS, feedback, resolve],
  Findings: FINDINGS_COMMANDS,
  "Keep and share": LIBRARY_COMMANDS,
  Serve: [worker],
};

export const COMMANDS: Command[] = Object.values(GROUPS)
  .flat()
  .map((command) => ({ ...command, flags: { ...command.flags, json: null } }));

type Entry = Omit<Command, "flags" | "run">;

const shown = ({ name, isOptional, repeats }: Operand) => (isOptional ? `[${name}${repeats ? "…" : ""}]` : `<${name}>`);

export const synopsisOf = ({ name, operands, takesArgs, restName = takesArgs ? "args" : "" }: Entry): string =>
  ["/workflow", name, ...operands.map(shown), ...(restName ? [`[${restName}]`] : [])].join(" ");

export function usageOf(command: Command): string {
  const flags = Object.entries(command.flags).map(
    ([name, value]) => `--${name}${value && !hasOptionalValue(value) ? " " : ""}${value ?? ""}`,
  );
  return `Usage: ${synopsisOf(command)}${flags.length > 0 ? `\nFlags: ${flags.join(", ")}` : ""}`;
}

export function listOf(groups: Record<string, Entry[]>): string {
  const wordsOf = (command: Entry) => synopsisOf(command).replace("/workflow ", "");
  const sections = Object.entries(groups).map(([heading, commands]) => {
    const width = Math.max(...commands.map((command) => wordsOf(command).length));
    return [heading, ...commands.map((command) => `  ${wordsOf(command).padEnd(width)}  ${command.summary}`)];
  });
  return sections.flat().join("\n");
}

export const helpText = (): string => `Usage: /workflow <subcommand> [flags] [args]

${listOf(GROUPS)}

/workflow <name> is short for run, as in /workflow audit --max-cost 2 src
A <run> is an id, the start of one, or "last". After a subcommand, --help lists its flags.`;
