import type { AutocompleteItem } from "@earendil-works/pi-tui";
import { headline } from "../../../policy/support/text.ts";
import { printable } from "../../ui/text.ts";
import type { Session } from "../desk.ts";
import { type Choice, wordCountOf } from "./command.ts";
import { findCommand } from "./dispatch.ts";
import { run } from "./launching.ts";
import { parseLine } from "./line.ts";
import { SCRIPT } from "./operands.ts";
import { COMMANDS } from "./table.ts";

const MAX_CHOICES = 50;

function choicesAfter(before: string, partial: string, session: Session): Choice[] {
  const typed = before.trimStart().toLowerCase();
  const subcommands = COMMANDS.filter(({ name }) => `${name} `.startsWith(typed) && name.length > typed.length);
  const words = subcommands.map(({ name, summary }): Choice => [name.slice(typed.length), summary]);
  if (!typed) return [...words, ...SCRIPT.choices(session)];
  if (words.length > 0) return words;

  const [command = run, rest] = findCommand(before);
  const line = parseLine(rest, command.flags, wordCountOf(command));
  if (line.rest) return [];
  if (partial.startsWith("-")) return Object.entries(command.flags).map(([name, value]) => [`--${name}`, value ?? ""]);
  const operand = command.operands[line.words.length] ?? command.operands.find(({ repeats }) => repeats);
  return operand?.choices?.(session, line.words) ?? [];
}

/** pi replaces all that was typed after the command with the chosen value. */
export function completeCommand(typed: string, session: Session): AutocompleteItem[] | null {
  const before = typed.slice(0, typed.search(/\S*$/));
  const partial = typed.slice(before.length).toLowerCase();
  try {
    const matches = choicesAfter(before, partial, session).filter(([word]) => word.toLowerCase().startsWith(partial));
    // With nothing left to add, a list would only swallow the Enter that is meant to send the line.
    if (matches.length === 0 || matches.some(([word]) => word.toLowerCase() === partial)) return null;
    return matches.slice(0, MAX_CHOICES).map(([word, description]) => ({
      value: `${before}${printable(word)}`,
      label: printable(word),
      description: printable(headline(description, 100)),
    }));
  } catch {
    // Half a line is often not a valid one.
    return null;
  }
}
