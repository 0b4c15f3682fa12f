// What a person is shown before their checkout is written, and the question.
import { Declined, WorkflowError } from "../../common/errors.ts";
import { count, someOf } from "../../common/text.ts";
import { type Block, GAP } from "../../ui/pager.ts";
import { showReview } from "../../ui/review-screen.ts";
import { printableLine } from "../../ui/text.ts";
import { pathsOf, type Step } from "../../workspace/apply.ts";
import type { Trees } from "../../workspace/trees.ts";
import type { Session } from "../session.ts";
import type { ParsedLine } from "./line.ts";

/** A screen that scrolls takes more than a message does. */
const MAX_DIFF_LINES = { screen: 5000, message: 600 };
const MAX_DIFF_COLUMNS = 400;
/** What is in these folders steers pi and its agents from then on. */
const STEERS_AGENTS = /(^|\/)\.(pi|agents|claude)(\/|$)/i;

export interface Review {
  title: string;
  /** The checkout's root. */
  top: string;
  trees: Trees;
  steps: Step[];
  /** The files in which the steps take the user's uncommitted work away. */
  discarded?: string[];
  /** Lines about the verification. */
  notes?: string[];
  /** Called if nobody can be asked, before --yes counts. It may throw a refusal. */
  checkUnattended?: () => Promise<void>;
}

async function diffOf({ trees, steps }: Review, maxLines: number): Promise<string> {
  let diff = "";
  for (const { from, to } of steps) diff += (await trees.patch(from, to, { isBinary: false })).toString();
  const lines = diff.trimEnd().split("\n");
  const shown = lines
    .slice(0, maxLines)
    .map((line) => (line.length > MAX_DIFF_COLUMNS ? `${line.slice(0, MAX_DIFF_COLUMNS)}… (cut)` : line));
  if (lines.length > maxLines)
    shown.push(`… ${lines.length - maxLines} more lines. The whole patches are in ${trees.dir}`);
  return shown.join("\n");
}

async function factsOf({ top, trees, steps, discarded = [], notes = [] }: Review): Promise<string[]> {
  const paths = await pathsOf(trees, steps);
  const warning = (what: string, files: string[]) =>
    files.length > 0 ? [`WARNING: ${what}: ${someOf(files, 20)}`] : [];
  return [
    ...warning("it takes your uncommitted work out of", discarded),
    ...warning(
      "it changes what pi and its agents load and may do",
      paths.filter((path) => STEERS_AGENTS.test(path)),
    ),
    `${count(paths.length, "file")} in ${top}: ${someOf(paths, 12)}`,
    ...notes,
  ].map(printableLine);
}

async function ask(review: Review, facts: string[], { ctx, io, tracker }: Session): Promise<boolean | undefined> {
  if (ctx.mode !== "tui")
    return io.confirm(review.title, facts.join("\n"), await diffOf(review, MAX_DIFF_LINES.message));
  const lead = facts.map((text): Block => ({ text, color: text.startsWith("WARNING") ? "warning" : "text" }));
  const diff: Block = { text: await diffOf(review, MAX_DIFF_LINES.screen), form: "diff" };
  return tracker.widget.giveWayTo(showReview(ctx.ui, review.title, [...lead, GAP, diff]));
}

/** Shows the change and asks. Where nobody can be asked, it is printed, and `--yes` answers. */
export async function confirmReview(review: Review, { flags }: ParsedLine, session: Session): Promise<void> {
  const facts = await factsOf(review);
  const agrees = await ask(review, facts, session);
  if (agrees) return;
  if (agrees === false) throw new Declined("Nothing was changed.");
  await review.checkUnattended?.();
  await session.io.answer([await diffOf(review, MAX_DIFF_LINES.message), "", ...facts].join("\n"));
  if (!flags.has("yes"))
    throw new WorkflowError("not_approved", "Nothing was changed. To go ahead with no UI, add --yes.");
}
