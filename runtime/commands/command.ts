import type { FlagSet, ParsedLine } from "./line.ts";
import type { Session } from "./session.ts";

export type Choice = [word: string, description: string];

/** One word of a command. */
export interface Operand {
  name: string;
  isOptional?: boolean;
  /** It takes all the words that are left. */
  repeats?: boolean;
  /** What completes it, given the words before it. */
  choices?(session: Session, earlier: string[]): Choice[];
}

export const wordCountOf = ({ operands }: Command): number =>
  operands.at(-1)?.repeats ? Number.POSITIVE_INFINITY : operands.length;

export interface Command {
  /** One or two words. */
  name: string;
  summary: string;
  operands: Operand[];
  flags: FlagSet;
  /** The rest of the line is the workflow's args. */
  takesArgs?: boolean;
  /** What the rest of the line is instead. */
  restName?: string;
  /** A failure is a refusal: with --json, stdout gets an outcome that says so. */
  launches?: boolean;
  run(line: ParsedLine, session: Session): Promise<void>;
}
