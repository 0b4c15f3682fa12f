// Dialogs as lines on the terminal. They go to stderr, so that stdout has only the result.
import { createInterface } from "node:readline";
import { forShell } from "../commands/advice.ts";
import { askingThrough } from "../commands/dialogs.ts";
import type { Io } from "../commands/io.ts";
import { ownShellIo } from "../standalone/shell.ts";
import type { Dialogs } from "../ui/dialogs.ts";
import { printable } from "../ui/text.ts";

const ERASE_LINE = "\r\x1b[2K";

/** The choice that was typed: whole, by its number, or by a start that no other has. */
function choiceOf(typed: string, choices: string[], isNumbered: boolean): string | undefined {
  if (choices.includes(typed)) return typed;
  if (/^\d+$/.test(typed)) return isNumbered ? choices[Number(typed) - 1] : undefined;
  const start = typed.toLowerCase();
  const begun = choices.filter((choice) => start && choice.toLowerCase().startsWith(start));
  return begun.length === 1 ? begun[0] : begun.find((choice) => choice.length === start.length);
}

/** Reads lines until `take` makes an answer of one. Undefined at Ctrl+D, or if the signal closes it. */
async function read(prompt: string, take: (line: string) => string | undefined, signal?: AbortSignal) {
  const { stdin, stderr } = process;
  if (stdin.readableEnded || signal?.aborted) return undefined;
  stderr.write(`${process.env.TERM === "dumb" ? "" : ERASE_LINE}\n${printable(prompt)}\n> `);
  // The terminal edits the line itself, and Ctrl+C stays a signal.
  const lines = createInterface({ input: stdin, terminal: false, signal });
  try {
    for await (const line of lines) {
      const answer = take(line);
      if (answer !== undefined) return answer;
      stderr.write("> ");
    }
  } catch {
    // The terminal has gone.
  } finally {
    lines.close();
  }
  stderr.write("\n");
  return undefined;
}

function select(title: string, choices: string[], signal?: AbortSignal) {
  // Among choices that are numbers, "2" must not mean the second.
  const isNumbered = !choices.some((choice) => /^\d+$/.test(choice));
  const rows = choices.map((choice, index) => `  ${isNumbered ? `${index + 1}.` : "-"} ${choice}`);
  function take(line: string): string | undefined {
    const choice = choiceOf(line.trim(), choices, isNumbered);
    if (choice === undefined) process.stderr.write(`Type one of the choices${isNumbered ? ", or its number" : ""}.\n`);
    return choice;
  }
  return read([forShell(title), ...rows].join("\n"), take, signal);
}

function editLines(title: string, text = "") {
  const typed: string[] = [];
  const how = text
    ? `Now:\n${text}\nEnter keeps these. Or type all the lines anew, or "-" for none, and end with an empty one.`
    : "End with an empty line.";
  return read(`${title}\n${how}`, (line) => {
    if (line.trim() === "-") return "";
    if (line.trim()) return void typed.push(line);
    return typed.length > 0 ? typed.join("\n") : text;
  });
}

/** With `hasYes`, only a script's questions are asked. For the rest, the rules of a shell with nobody at it hold. */
export function terminalIo(hasYes: boolean): Io {
  let held: string[] | undefined;
  let queue: Promise<unknown> = Promise.resolve();
  // Progress would overwrite what is being typed. The totals, which are redrawn in place, need not be kept.
  const shell = ownShellIo((text) => (held ? text.includes("\n") && held.push(text) : process.stderr.write(text)));

  function inTurn<Answer>(dialog: () => Promise<Answer>): Promise<Answer> {
    const answer = queue.then(async () => {
      held = [];
      return dialog().finally(() => {
        process.stderr.write((held ?? []).join(""));
        held = undefined;
      });
    });
    queue = answer;
    return answer;
  }

  const print = (text: string) => void process.stderr.write(`${printable(text)}\n`);
  const dialogs: Dialogs = {
    select: (title, choices, options) => inTurn(() => select(title, choices, options?.signal)),
    confirm: async (title, text, options) =>
      (await dialogs.select(`${title}\n${text}`, ["Yes", "No"], options)) === "Yes",
    input: (title, _placeholder, options) => inTurn(() => read(title, (line) => line, options?.signal)),
    editor: (title, text) => inTurn(() => editLines(title, text)),
    view: (title, text) => inTurn(() => read(`${title}\n\n${text}\nEnter goes back.`, (line) => line)),
  };
  const questions = askingThrough({ dialogs, inFront: (dialog) => dialog, print, warn: shell.warn });
  if (!hasYes) return { ...shell, ...questions, isAttended: true };
  const ask: Io["ask"] = (question, signal) => (question.type === "ask_user" ? questions : shell).ask(question, signal);
  return { ...shell, ask, isAttended: true };
}
