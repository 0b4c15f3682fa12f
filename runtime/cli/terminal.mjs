// A dialog as lines on the terminal. It writes to stderr, so that stdout has only the result.
import { createInterface } from "node:readline";

/**
 * The choice that was typed: whole, by its number, or by a start that no other has.
 * @param {string} typed
 * @param {string[]} choices
 * @param {boolean} isNumbered
 */
function choiceOf(typed, choices, isNumbered) {
  if (choices.includes(typed)) return typed;
  if (/^\d+$/.test(typed)) return isNumbered ? choices[Number(typed) - 1] : undefined;
  const start = typed.toLowerCase();
  const begun = choices.filter((choice) => start && choice.toLowerCase().startsWith(start));
  return begun.length === 1 ? begun[0] : begun.find((choice) => choice.length === start.length);
}

/** @type {import("../bridge/protocol.ts").ShowDialog} */
export async function askOnTerminal({ text, choices }, signal) {
  const { stdin, stderr } = process;
  if (stdin.readableEnded) return null;
  // Among choices that are numbers, "2" must not mean the second.
  const isNumbered = !choices?.some((choice) => /^\d+$/.test(choice));
  const rows = (choices ?? []).map((choice, index) => `  ${isNumbered ? `${index + 1}.` : "-"} ${choice}`);
  stderr.write(`\n${[text, ...rows].join("\n")}\n> `);
  // The terminal edits the line itself, and Ctrl+C stays a signal.
  const lines = createInterface({ input: stdin, terminal: false, signal });
  try {
    for await (const line of lines) {
      const answer = choices ? choiceOf(line.trim(), choices, isNumbered) : line;
      if (answer !== undefined) return answer;
      stderr.write(`Type one of the choices${isNumbered ? ", or its number" : ""}.\n> `);
    }
  } catch {
    // The terminal has gone.
  } finally {
    lines.close();
  }
  stderr.write("\n");
  return null;
}
