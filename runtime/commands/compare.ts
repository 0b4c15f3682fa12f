import { WorkflowError } from "../common/errors.ts";
import { openRun } from "../store/stored-run.ts";
import { describeComparison } from "../ui/comparison-text.ts";
import { comparisonOf } from "../views/comparison.ts";
import type { Reply } from "./io.ts";
import type { ParsedLine } from "./line.ts";
import { findRun, type Session } from "./session.ts";

export async function compare({ words }: ParsedLine, session: Session): Promise<Reply> {
  const runOf = (reference: string | undefined) => openRun(findRun(reference, session).folder.dir);
  const [first, second] = [runOf(words[0]), runOf(words[1])];
  if (first.record.runId === second.record.runId)
    throw new WorkflowError("usage", `Both name the run ${first.record.runId}. Give two runs.`);
  const view = comparisonOf(first, second);
  return { text: describeComparison(view), view };
}
