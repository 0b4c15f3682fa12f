// shellMode "simple": an allowed program, then literal words, and nothing else.
import { parse, type Statement, type Word, type WordPart } from "unbash";
import { WorkflowError } from "../runtime/common/errors.ts";

const MAX_COMMAND_LENGTH = 100_000;
/** The parser takes seconds over thousands of nested ones, and all the agents of a host would wait. */
const MAX_SUBSTITUTIONS = 200;

export const describeShellRule = (allowlist: readonly string[]): string =>
  `Each command is one program and literal arguments. The programs: ${allowlist.join(", ") || "none"}. ` +
  "There is no shell: no pipes, ;, &&, redirects, $variables, $(…), unquoted globs, ~, comments, A=b or cd.";

const isLiteral = (part: WordPart): boolean =>
  part.type === "Literal" ||
  part.type === "SingleQuoted" ||
  (part.type === "DoubleQuoted" && part.parts.every(isLiteral));

export const quoteForShell = (word: string): string => `'${word.replaceAll("'", `'\\''`)}'`;

/** Why the word is not literal text. */
export function faultIn(word: Word): string | undefined {
  const odd = word.parts?.find((part) => !isLiteral(part));
  if (odd) return `${odd.text} would be expanded`;
  // The parser takes an unclosed "$[" for text.
  const unquoted = word.parts?.filter(({ type }) => type !== "SingleQuoted") ?? [word];
  if (unquoted.some(({ text }) => text.replace(/\\./gs, "_").includes("$["))) return "$[ would be expanded";
  return word.text.startsWith("~") ? "~ would be expanded" : undefined;
}

/** The line's statements, of which there is at least one, or what is wrong with it. */
export function statementsOf(line: string): readonly Statement[] | string {
  if (line.length > MAX_COMMAND_LENGTH || line.includes("\0")) return "it is too long or is not text";
  if (line.split(/[$<>][({]/).length > MAX_SUBSTITUTIONS) return "it has too many of $( and its like, quoted or not";
  const { commands, errors } = parse(line);
  if (errors?.length) return `it does not parse: ${errors[0]?.message}`;
  return commands.length > 0 ? commands : "it is empty";
}

/** The command's words, or what is wrong with it. */
function parseWords(command: string): Word[] | string {
  const statements = statementsOf(command);
  if (typeof statements === "string") return statements;
  const [statement, ...others] = statements as [Statement, ...Statement[]];
  const simple = statement.command;
  if (others.length > 0 || statement.background || simple.type !== "Command")
    return "it is more than one plain command";
  if (!simple.name || simple.prefix.length > 0) return "something stands before the program";
  const words = [simple.name, ...simple.suffix];
  if (!words.every((word) => word.type === "Word")) return "it has a redirect or an assignment";
  // Whatever the parser passed over, such as a comment or a ";", lies between the words.
  const gaps = [...words, undefined].map((word, index) => command.slice(words[index - 1]?.end ?? 0, word?.pos));
  const stray = gaps.find((gap) => !/^(?:[ \t]|\\\n)*$/.test(gap));
  return stray ? `it has "${stray.trim()}" outside its words` : (words.map(faultIn).find(Boolean) ?? words);
}

export function wordsOf(command: string): Word[] | string {
  try {
    return parseWords(command.trim());
  } catch {
    return "it does not parse";
  }
}

const refusal = (why: string, allowlist: readonly string[]) =>
  new WorkflowError(
    "policy_denied",
    `The command is refused: ${why}. ${describeShellRule(allowlist)} (shellAllowlist and shellMode in workflow-policy.json)`,
  );

/** "./bin/test" is "bin/test", but "./test" is not "test". */
export const isListed = (program: string, allowlist: readonly string[]): boolean =>
  allowlist.some((entry) => entry.replace(/^\.\/(?=.*\/)/, "") === program.replace(/^\.\/(?=.*\/)/, ""));

/** The rule for a command that is words already. With no allowlist, any program may run. */
export function checkProgram([program = ""]: readonly string[], allowlist: readonly string[] | null): void {
  if (allowlist && !isListed(program, allowlist)) throw refusal(`${program} is not an allowed program`, allowlist);
}

/** The argv to start, with no shell in between. Throws `policy_denied` with the rule. */
export function checkSimpleCommand(command: string, allowlist: readonly string[]): [string, ...string[]] {
  const words = wordsOf(command);
  if (typeof words === "string") throw refusal(words, allowlist);
  const [program, ...rest] = words as [Word, ...Word[]];
  checkProgram([program.text], allowlist);
  return [program.value, ...rest.map(({ value }) => value)];
}
