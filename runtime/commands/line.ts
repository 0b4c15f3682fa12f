import { parseDuration } from "../common/duration.ts";
import { WorkflowError } from "../common/errors.ts";
import { didYouMean } from "../common/text.ts";
import type { Answers } from "../engine/dry/given-answers.ts";
import { normalizeArgs } from "../script/args.ts";

/** Each flag's name, and the placeholder of its value; null if it takes none. With "…" it may be repeated. */
export type FlagSet = Record<string, string | null>;
/** With a placeholder in "[=…]" the value may be left out, and so has to follow "=". */
export const hasOptionalValue = (placeholder: string | null | undefined): boolean =>
  typeof placeholder === "string" && placeholder.startsWith("[=");
export type Flags = Map<string, string>;

export interface ParsedLine {
  flags: Flags;
  words: string[];
  /** What follows the words and their flags, exactly as typed. */
  rest: string;
  /** A shell has split it, so any quotes that are left are meant. */
  isSplit?: boolean;
  /** The workflow's args, from `rest`, from --args-file or from a program. */
  args?: unknown;
  /** A program's, in place of --answers. */
  answers?: Answers | undefined;
}

/** As typed in pi, or as a shell has split it. */
export type Line = string | string[];

// Phones and word processors curl quotes, and turn "--" into a long dash.
const WORD = /^(?:"([^"]*)"|'([^']*)'|“([^”]*)”|(\S+))(?:\s+|$)/;
const FLAG = /^(?:--|[—–])([a-z][\w-]*)(?:=|\s+|$)/i;

/** Splits off the first word, which quotes may hold together. */
function firstWord(text: string): [word: string | undefined, rest: string] {
  const match = WORD.exec(text.trimStart());
  return match
    ? [match[1] ?? match[2] ?? match[3] ?? match[4], text.trimStart().slice(match[0].length)]
    : [undefined, ""];
}

/** Quotes around the whole of a text only hold it together. */
export function unquoted(text: string): string {
  const [word = "", rest] = firstWord(text);
  return /^["'“]/.test(text) && rest === "" ? word : text;
}

/** JSON in the quotes that a shell would need, even if it has such a quote inside. */
export function unquoteJson(text: string): string {
  const inner = /^'([[{].*)'$/s.exec(text)?.[1];
  return inner !== undefined && normalizeArgs(inner) !== inner ? inner : text;
}

function flagValueOf(name: string, known: FlagSet, hasEquals: boolean, takeWord: () => string | undefined): string {
  if (!Object.hasOwn(known, name)) throw noSuchFlag(`--${name}`, known);
  if (known[name] === null && hasEquals) throw new WorkflowError("usage", `--${name} takes no value.`);
  const value = known[name] === null || (hasOptionalValue(known[name]) && !hasEquals) ? "" : takeWord();
  if (value === undefined || value.startsWith("--"))
    throw new WorkflowError("usage", `--${name} needs a value: ${known[name]}.`);
  return value;
}

/** The values of a flag that may be repeated stand on a line each. */
function setFlag(flags: Flags, known: FlagSet, name: string, value: string): void {
  const earlier = known[name]?.endsWith("…") ? flags.get(name) : undefined;
  flags.set(name, earlier === undefined ? value : `${earlier}\n${value}`);
}

/** Or it would become the args, and the launch would have no deadline. */
function refuseLooseValue(name: string, known: FlagSet, next: string | undefined): void {
  if (hasOptionalValue(known[name]) && next !== undefined && parseDuration(next) !== undefined)
    throw new WorkflowError("usage", `Write --${name}=${next}, with "=".`);
}

function noSuchFlag(typed: string, known: FlagSet): WorkflowError {
  const nearest = didYouMean(
    typed,
    Object.keys(known).map((other) => `--${other}`),
  );
  const advice = 'If it is part of the args, put "--" before them.';
  return new WorkflowError("usage", `There is no flag ${typed} here.${nearest} ${advice}`);
}

/** Flags stand before, between or straight after the first `wordCount` words. "--" ends them. */
export function parseLine(line: string, known: FlagSet, wordCount: number): ParsedLine {
  const parsed: ParsedLine = { flags: new Map(), words: [], rest: line.trim() };
  const takeWord = () => {
    const [word, rest] = firstWord(parsed.rest);
    parsed.rest = rest;
    return word;
  };
  let takesFlags = true;
  while (parsed.rest) {
    const flag = takesFlags ? FLAG.exec(parsed.rest) : null;
    if (takesFlags && /^--(\s|$)/.test(parsed.rest)) {
      takeWord();
      takesFlags = false;
    } else if (flag) {
      const name = (flag[1] as string).toLowerCase();
      parsed.rest = parsed.rest.slice(flag[0].length);
      if (!flag[0].endsWith("=")) refuseLooseValue(name, known, firstWord(parsed.rest)[0]);
      setFlag(parsed.flags, known, name, flagValueOf(name, known, flag[0].endsWith("="), takeWord));
    } else if (parsed.words.length < wordCount) {
      parsed.words.push(takeWord() as string);
    } else {
      break;
    }
  }
  return parsed;
}

const SHELL_FLAG = /^(?:--|[—–])([a-z][\w-]*)(?:=(.*))?$/is;

/** A shell's arguments: flags stand anywhere before "--", and the words after the first `wordCount` are the rest. */
export function parseWords(given: string[], known: FlagSet, wordCount: number): ParsedLine {
  const flags: Flags = new Map();
  const words: string[] = [];
  const left = given.values();
  for (const word of left) {
    const [, typed, value] = SHELL_FLAG.exec(word) ?? [];
    const name = typed?.toLowerCase();
    const takeValue = () => value ?? left.next().value;
    if (name && value === undefined) refuseLooseValue(name, known, given[given.indexOf(word) + 1]);
    if (word === "--") words.push(...left);
    else if (name) setFlag(flags, known, name, flagValueOf(name, known, value !== undefined, takeValue));
    else if (/^--?[a-z][\w-]*(=|$)|^--[a-z][\w-]* \S+$/i.test(word)) throw noSuchFlag(word, known);
    else words.push(word);
  }
  return { flags, words: words.slice(0, wordCount), rest: words.slice(wordCount).join(" "), isSplit: true };
}

/** The same arguments with the flags behind the other words, which may name the subcommand that says which are known. */
export function withFlagsLast(given: string[], anyKnown: FlagSet): string[] {
  const end = given.includes("--") ? given.indexOf("--") : given.length;
  const [words, flags]: [string[], string[]] = [[], []];
  let isValue = false;
  for (const [at, word] of given.slice(0, end).entries()) {
    const [, name, value] = SHELL_FLAG.exec(word) ?? [];
    (isValue || name || word === "-h" ? flags : words).push(word);
    const placeholder = anyKnown[name?.toLowerCase() ?? ""];
    isValue = value === undefined && typeof placeholder === "string";
    if (hasOptionalValue(placeholder)) isValue &&= parseDuration(given[at + 1] ?? "") !== undefined;
  }
  return [...words, ...flags, ...given.slice(end)];
}

/** Like `firstWord`, for either kind of line. */
export const splitLine = <Kind extends Line>(line: Kind) =>
  (typeof line === "string" ? firstWord(line) : [line[0], line.slice(1)]) as [word: string | undefined, rest: Kind];

/** Whether one of these flags, which take no value, stands in a line that need not parse. */
export function mentions(line: Line, ...flags: string[]): boolean {
  const words = typeof line === "string" ? line.split(/\s+/) : line;
  const end = words === line && words.includes("--") ? words.indexOf("--") : words.length;
  return words.slice(0, end).some((word) => flags.includes(word.toLowerCase()));
}
