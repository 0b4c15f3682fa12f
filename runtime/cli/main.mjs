// The subcommands of /workflow, from a shell.
import { VERSION } from "../bridge/arguments.mjs";
import { callPi } from "../bridge/call-pi.mjs";
import { HELP } from "./help.mjs";
import { askOnTerminal } from "./terminal.mjs";

/** @type {NodeJS.Signals[]} */
const PASSED_ON = ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGWINCH"];

/**
 * Gives the exit code.
 * @param {import("../bridge/arguments.mjs").Arguments} given
 */
export async function main({ words, piFlags, asksForHelp, asksForVersion, hasYes }) {
  const subject = words.find((word) => !word.startsWith("-"));
  const isHelp = asksForHelp ? !subject || subject === "mcp" : words.length === 0 || words.join() === "help";
  if (asksForVersion || isHelp) {
    console.log(asksForVersion ? VERSION : HELP);
    return 0;
  }
  const pi = callPi(
    {
      type: "command",
      words: words[0] === "help" ? ["--help", ...words.slice(1)] : words,
      hasYes,
      canAsk: Boolean(process.stdin.isTTY && process.stderr.isTTY),
    },
    { piFlags, stdout: 1, showDialog: askOnTerminal },
  );
  for (const signal of PASSED_ON) process.on(signal, () => pi.kill(signal));
  const { exitCode, problem } = await pi.ended;
  if (problem) console.error(problem);
  return exitCode;
}
