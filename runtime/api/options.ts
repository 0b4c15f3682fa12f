// A program's options as the flags of a command, so that both are checked by the same rules.
import type { Command } from "../commands/command.ts";
import { type Flags, hasOptionalValue, type ParsedLine } from "../commands/line.ts";
import { messageOf, WorkflowError } from "../common/errors.ts";
import { didYouMean } from "../common/text.ts";
import type { LaunchOptions } from "./types.js";

/** They are about a terminal or its exit code, or take a value here in place of a file. */
const ONLY_TYPED = ["json", "yes", "fail-on", "args-file", "answers"];
const DURATIONS = ["timeout", "wait", "economy"];

const optionFor = (flag: string) =>
  flag === "max-cost" ? "maxCostUsd" : flag.replace(/-(.)/g, (_all, letter) => letter.toUpperCase());

export const optionsOf = ({ flags }: Command): Map<string, string> =>
  new Map(Object.keys(flags).flatMap((flag) => (ONLY_TYPED.includes(flag) ? [] : [[optionFor(flag), flag]])));

function typed(option: string, flag: string, value: unknown): string {
  if (typeof value === "string") return value;
  if (Array.isArray(value) && flag === "tools") return value.join(",");
  if (Array.isArray(value) && flag === "phase-model") return value.join("\n");
  if (typeof value !== "number") throw new WorkflowError("usage", `${option} cannot be ${JSON.stringify(value)}.`);
  const digits = value.toLocaleString("en-US", { useGrouping: false, maximumFractionDigits: 20 });
  return DURATIONS.includes(flag) && value !== 0 ? `${digits}ms` : digits;
}

function asJson(value: unknown, name: string): unknown {
  try {
    return value === undefined ? undefined : JSON.parse(JSON.stringify(value));
  } catch (error) {
    throw new WorkflowError("invalid_args", `${name} must be JSON: ${messageOf(error)}`);
  }
}

/** An option that is not known is refused: a misspelt cap must not be dropped in silence. */
export function lineOf(command: Command, words: string[], options: LaunchOptions): ParsedLine {
  const { args, answers, signal: _signal, onEvent: _onEvent, ...rest } = options;
  const known = optionsOf(command);
  const flags: Flags = new Map();
  if (words.some((word) => typeof word !== "string" || !word))
    throw new WorkflowError("usage", `<${command.operands.at(-1)?.name}> must be a text.`);
  for (const [option, value] of Object.entries(rest)) {
    const flag = known.get(option);
    if (!flag)
      throw new WorkflowError("usage", `There is no option ${option}.${didYouMean(option, [...known.keys()])}`);
    if (value === undefined) continue;
    const isSwitch =
      command.flags[flag] === null || (hasOptionalValue(command.flags[flag]) && typeof value === "boolean");
    if (!isSwitch) flags.set(flag, typed(option, flag, value));
    else if (typeof value !== "boolean") throw new WorkflowError("usage", `${option} must be true or false.`);
    else if (value) flags.set(flag, "");
  }
  if (
    answers !== undefined &&
    typeof answers !== "function" &&
    (typeof answers !== "object" || !answers || Array.isArray(answers))
  )
    throw new WorkflowError("usage", "answers must be an object of answers by label, or a function.");
  return { words, flags, rest: "", isSplit: true, args: asJson(args, "args"), answers };
}

/** A refusal names a flag, and the program's author has written an option. */
export function inOptionsTerms(message: string, command: Command): string {
  return message.replace(/(?<![\w-])--([a-z-]+)/g, (all, flag) => (flag in command.flags ? optionFor(flag) : all));
}
