import { WorkflowError } from "../../common/errors.ts";
import { didYouMean } from "../../common/text.ts";
import { normalizeArgs } from "../../script/args.ts";

/** Each flag's name, and the placeholder of its value; null if it takes none. */
export type FlagSet = Record<string, string | null>;
export type Flags = Map<string, string>;

export interface ParsedLine {
  flags: Flags;
  words: string[];
  /** What follows the words and their flags, exactly as typed. */
  rest: string;
}

// Phones and word processors curl quotes, and turn "--" into a long dash.
const WORD = /^(?:"([^"]*)"|'([^']*)'|“([^”]*)”|(\S+))(?:\s+|$)/;
const FLAG = /^(?:--|[—–])([a-z][\w-]*)(?:=|\s+|$)/i;

/** Splits off the first word, which quotes may hold together. */
export function firstWord(text: string): [word: string | undefined, rest: string] {
  const match = WORD.exec(text.trimStart());
  return match
    ? [match[1] ?? match[2] ?? match[3] ?? match[4], text.trimStart().slice(match[0].length)]
    : [undefined, ""];
}

/** JSON in the quotes that a shell would need. Other text keeps its quotes. */
export function unquoteJson(text: string): string {
  const inner = /^'([[{].*)'$/s.exec(text)?.[1];
  return inner !== undefined && normalizeArgs(inner) !== inner ? inner : text;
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
      if (!Object.hasOwn(known, name)) {
        const nearest = didYouMean(
          `--${name}`,
          Object.keys(known).map((other) => `--${other}`),
        );
        throw new WorkflowError(
          "usage",
          `There is no flag --${name} here.${nearest} If it is part of the args, put "--" before them.`,
        );
      }
      parsed.rest = parsed.rest.slice(flag[0].length);
      if (known[name] === null && flag[0].endsWith("=")) throw new WorkflowError("usage", `--${name} takes no value.`);
      const value = known[name] === null ? "" : takeWord();
      if (value === undefined || value.startsWith("--"))
        throw new WorkflowError("usage", `--${name} needs a value: ${known[name]}.`);
      parsed.flags.set(name, value);
    } else if (parsed.words.length < wordCount) {
      parsed.words.push(takeWord() as string);
    } else {
      break;
    }
  }
  return parsed;
}
