import { Declined, type Failure, failureOf, WorkflowError } from "../common/errors.ts";
import { didYouMean } from "../common/text.ts";
import { refusalOf } from "../store/outcome.ts";
import { argsOf } from "./args.ts";
import { type Command, wordCountOf } from "./command.ts";
import { run } from "./launch.ts";
import { type Line, mentions, parseLine, parseWords, splitLine, unquoteJson, withFlagsLast } from "./line.ts";
import type { Session } from "./session.ts";
import { COMMANDS, helpText, synopsisOf, usageOf } from "./table.ts";

/** The subcommand that the line starts with, and the rest of the line. */
export function findCommand<Kind extends Line>(line: Kind): [Command | undefined, Kind] {
  const [first = "", afterFirst] = splitLine(line);
  const [second, afterSecond] = splitLine(afterFirst);
  const named = (name: string) => COMMANDS.find((command) => command.name === name.toLowerCase());
  const pair = named(`${first} ${second}`);
  return pair ? [pair, afterSecond] : named(first) ? [named(first), afterFirst] : [undefined, line];
}

async function execute(command: Command, given: Line, session: Session): Promise<void> {
  const count = wordCountOf(command);
  const line =
    typeof given === "string" ? parseLine(given, command.flags, count) : parseWords(given, command.flags, count);
  const missing = command.operands.slice(line.words.length).find((operand) => !operand.isOptional);
  if (missing) throw new WorkflowError("usage", `<${missing.name}> is missing.`);
  if (line.rest && !command.takesArgs && !command.restName)
    throw new WorkflowError("usage", `"${line.rest}" is too much.`);
  if ("dry-run" in command.flags && /\s--dry-run\s*$/i.test(line.rest)) {
    const advice = "Put it straight after the name. If it is part of the text, end the text with a full stop.";
    throw new WorkflowError("usage", `--dry-run stands at the end, so the run would be real. ${advice}`);
  }
  const rest = line.isSplit ? line.rest : unquoteJson(line.rest);
  const args = command.takesArgs ? await argsOf({ ...line, rest }, session) : undefined;
  const reply = await command.run({ ...line, rest, args }, session);
  if (reply) await session.io.show(reply, line.flags.has("json"));
}

/** The mistake in a line that has only the first word of some subcommands right, such as "schedule lsit". */
function halfCommandIn(line: Line): Failure | undefined {
  const [first = "", rest] = splitLine(line);
  const start = `${first.toLowerCase()} `;
  const family = COMMANDS.filter(({ name }) => name.startsWith(start));
  if (family.length === 0) return undefined;
  const seconds = family.map(({ name }) => name.slice(start.length));
  const problem = `After "${first}" comes one of: ${seconds.join(", ")}.${didYouMean(splitLine(rest)[0] ?? "", seconds)}`;
  return { kind: "usage", message: [problem, ...family.map(synopsisOf)].join("\n") };
}

/** A word that is no workflow may be a misspelt subcommand. */
function withHelp(failure: Failure, command: Command | undefined, line: Line): Failure {
  if (failure.kind === "usage") return { ...failure, message: `${failure.message}\n${usageOf(command ?? run)}` };
  if (command || failure.kind !== "not_found") return failure;
  const [word = ""] = splitLine(line);
  const nearest = didYouMean(
    word,
    COMMANDS.map(({ name }) => name),
  );
  const message = nearest ? `There is no subcommand or workflow "${word}".${nearest}` : failure.message;
  return { ...failure, message: `${message}\nTo list the subcommands: /workflow help` };
}

const ANY_FLAG = Object.assign({}, ...COMMANDS.map(({ flags }) => flags));

const asksForHelp = (rest: Line) =>
  typeof rest === "string" ? /^(--help|-h)\s*$/i.test(rest) : mentions(rest, "--help", "-h");

/** Never throws: pi would swallow the error and exit with 0. */
export async function runCommand(given: Line, session: Session): Promise<void> {
  const line = typeof given === "string" ? given : withFlagsLast(given, ANY_FLAG);
  if (typeof line === "string" && /^\s*(help|--help|-h|\?)?\s*$/i.test(line))
    return session.io.show({ text: helpText() });
  const [named, rest] = findCommand(line);
  if (named && asksForHelp(rest)) return session.io.show({ text: `${named.summary}.\n${usageOf(named)}` });
  const mistake = !named && halfCommandIn(line);
  if (mistake) return session.io.fail(mistake.message, 2);
  if (Array.isArray(rest) && asksForHelp(rest)) return session.io.show({ text: usageOf(run) });
  const command = named ?? run;
  try {
    await execute(command, rest, session);
  } catch (error) {
    const { io } = session;
    const failure = failureOf(error);
    if (error instanceof Declined) io.decline(error.message);
    else io.fail(withHelp(failure, named, line).message, command.launches || failure.kind === "usage" ? 2 : 1);
    if (command.launches) await io.show({ outcome: refusalOf(failure) }, mentions(rest, "--json"));
  }
}
