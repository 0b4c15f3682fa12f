import { lazy } from "../common/lazy.ts";
import type { Reply } from "./io.ts";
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
  choices?(session: Session, earlier: string[]): Choice[] | Promise<Choice[]>;
}

export const wordCountOf = ({ operands }: Command): number =>
  operands.at(-1)?.repeats ? Number.POSITIVE_INFINITY : operands.length;

export interface Command {
  /** One or two words. */
  name: string;
  summary: string;
  operands: Operand[];
  /** Every command takes --json too. */
  flags: FlagSet;
  /** The rest of the line is the workflow's args. */
  takesArgs?: boolean;
  /** The rest of the line is a text of this name. */
  restName?: string;
  /** A failure is a refusal: with --json, stdout gets an outcome that says so. */
  launches?: boolean;
  /** Throws a `WorkflowError` if it cannot be done. */
  run(line: ParsedLine, session: Session): Promise<Reply | undefined>;
}

/** A command's body that is loaded when it first runs, so that `status` does not pay for the others. */
export function deferred<Name extends string>(
  load: () => Promise<Record<NoInfer<Name>, Command["run"]>>,
  name: Name,
): Command["run"] {
  const loaded = lazy(load);
  return async (line, session) => (await loaded())[name](line, session);
}
