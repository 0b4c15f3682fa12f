import type { AutocompleteItem } from "@earendil-works/pi-tui";
import { type Choice, wordCountOf } from "../commands/command.ts";
import { findCommand } from "../commands/dispatch.ts";
import { run } from "../commands/launch.ts";
import { parseLine } from "../commands/line.ts";
import { RUN, SCRIPT } from "../commands/operands.ts";
import { COMMANDS } from "../commands/table.ts";
import { headline } from "../common/text.ts";
import { printable, quoted } from "../ui/text.ts";
import type { PiSession } from "./session.ts";

const MAX_CHOICES = 50;

/** The flags whose values can be listed. */
const VALUES: Record<string, ((session: PiSession) => Choice[]) | undefined> = {
  model: ({ ctx }) => ctx.modelRegistry.getAvailable().map(({ provider, id, name }) => [`${provider}/${id}`, name]),
  replay: () => [["prefix", "Run everything live from the first call that differs"]],
};

const asOneWord = ([word, description]: Choice): Choice => [quoted(word), description];

async function choicesAfter(before: string, partial: string, session: PiSession): Promise<Choice[]> {
  const typed = before.trimStart().replace(/\s+/g, " ").toLowerCase();
  const subcommands = COMMANDS.filter(({ name }) => `${name} `.startsWith(typed) && name.length > typed.length);
  const words = subcommands.map(({ name, summary }): Choice => [name.slice(typed.length), summary]);
  // A workflow that gives way to a subcommand needs "run".
  if (!typed)
    return [...words, ...(await SCRIPT.choices(session)).filter(([name]) => !findCommand(name)[0]).map(asOneWord)];
  if (words.length > 0) return words;

  const [command = run, rest] = findCommand(before);
  const flagValues = VALUES[/--([\w-]+)\s+$/.exec(typed)?.[1] ?? ""];
  if (flagValues) return flagValues(session);
  const line = parseLine(rest, command.flags, wordCountOf(command));
  if (line.rest) return [];
  if (partial.startsWith("-")) {
    const unused = Object.entries(command.flags).filter(([name]) => !line.flags.has(name));
    return unused.map(([name, value]) => [`--${name}`, value ?? ""]);
  }
  const operand = command.operands[line.words.length] ?? command.operands.find(({ repeats }) => repeats);
  const choices = (await operand?.choices?.(session, line.words)) ?? [];
  return choices.filter(([word]) => !operand?.repeats || !line.words.includes(word)).map(asOneWord);
}

/** pi replaces all that was typed after the command with the chosen value. */
async function complete(
  typed: string,
  choicesFor: (before: string, partial: string) => Promise<Choice[]>,
): Promise<AutocompleteItem[] | null> {
  const before = typed.slice(0, typed.search(/\S*$/));
  const partial = typed.slice(before.length).toLowerCase();
  try {
    const matches = (await choicesFor(before, partial)).filter(([word]) =>
      [word, word.replace(/^["']/, "")].some((form) => form.toLowerCase().startsWith(partial)),
    );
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

export const completeCommand = (typed: string, session: PiSession) =>
  complete(typed, (before, partial) => choicesAfter(before, partial, session));

export const completeRun = (typed: string, session: PiSession) =>
  complete(typed, async (before) => (before.trim() ? [] : RUN.choices(session)));
