// The subcommands of /workflow, from a shell.
import { parseArgs } from "node:util";
import { forShell } from "../commands/advice.ts";
import { runCommand } from "../commands/dispatch.ts";
import { recoverAtStart } from "../commands/startup.ts";
import { messageOf } from "../common/errors.ts";
import { lazy } from "../common/lazy.ts";
import { packageVersion } from "../common/version.ts";
import { openSession } from "../standalone/session.ts";
import { ownShellIo, serveUntilSignalled, untilSignalled } from "../standalone/shell.ts";
import { help, MCP_USAGE } from "./help.ts";

const loadTerminal = lazy(() => import("./terminal.ts"));

type ServeMcp = (options: { trustFlag: boolean | undefined; approvesWorkflows: boolean }) => Promise<void>;

/** What pi-workflow takes for itself. The rest is read by the table of subcommands. */
function readOwnFlags(all: string[]) {
  const { values, positionals, tokens } = parseArgs({ args: all, strict: false, tokens: true });
  const trust = tokens.filter((token) => token.kind === "option" && /^--(no-)?approve$/.test(all[token.index] ?? ""));
  const last = trust.at(-1);
  return {
    words: all.filter((_word, index) => !trust.some((token) => token.index === index)),
    subject: positionals[0],
    trustFlag: last && all[last.index] === "--approve",
    asksForHelp: values.help === true || tokens.some(({ kind, index }) => kind === "option" && all[index] === "-h"),
    values,
  };
}

/** Sets the exit code. */
export async function main(all: string[], serveMcp: ServeMcp): Promise<void> {
  const { words, subject, trustFlag, asksForHelp, values } = readOwnFlags(all);
  if (values.version === true) return console.log(packageVersion());
  if (words.length === 0 || words.join() === "help" || (asksForHelp && !subject)) return console.log(help());
  const isAttended = process.stderr.isTTY && process.stdin.isTTY;
  if (subject === "mcp") {
    const odd = words.find((word) => word !== "mcp" && word !== "--approve-workflows");
    if (asksForHelp) return console.log(MCP_USAGE);
    if (odd !== undefined) return ownShellIo().fail(`"${odd}" is too much.\n${MCP_USAGE}`, 2);
    return serveMcp({ trustFlag, approvesWorkflows: values["approve-workflows"] === true });
  }
  const io = isAttended ? (await loadTerminal()).terminalIo(values.yes === true) : ownShellIo();
  try {
    const session = openSession({
      cwd: process.cwd(),
      trustFlag,
      io,
      reword: forShell,
      serve: serveUntilSignalled,
      stdin: () => process.stdin,
    });
    await untilSignalled(session, async () => {
      for (const { text } of await recoverAtStart(session.places)) io.warn(text);
      await runCommand(words[0] === "help" ? ["--help", ...words.slice(1)] : words, session);
    });
  } catch (error) {
    io.fail(messageOf(error), 2);
  }
}
