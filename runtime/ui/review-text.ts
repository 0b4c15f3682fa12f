import { count } from "../common/text.ts";
import type { ApplyAnswers, ApplyQuestion, ChangeChoice, Review } from "../engine/apply/questions.ts";
import { printableLine } from "./text.ts";

/** A screen that scrolls takes more than a message does. */
const MAX_DIFF_LINES = { screen: 5000, message: 600 };
const MAX_DIFF_COLUMNS = 400;

export function excerptOf({ diff, patchesDir }: Review, place: keyof typeof MAX_DIFF_LINES): string {
  const lines = diff.trimEnd().split("\n");
  const shown = lines
    .slice(0, MAX_DIFF_LINES[place])
    .map((line) => (line.length > MAX_DIFF_COLUMNS ? `${line.slice(0, MAX_DIFF_COLUMNS)}… (cut)` : line));
  if (lines.length > shown.length)
    shown.push(`… ${lines.length - shown.length} more lines. The whole patches are in ${patchesDir}`);
  return shown.join("\n");
}

/** The warnings come first. */
export const factsOf = ({ warnings, notes }: Review): string[] =>
  [...warnings.map((warning) => `WARNING: ${warning}`), ...notes].map(printableLine);

/** With no screen the facts come last, where they are seen. */
export const reviewText = (review: Review): string => [excerptOf(review, "message"), "", ...factsOf(review)].join("\n");

export interface Key<Answer> {
  key: string;
  label: string;
  answer: Answer;
}

/** In each list the last is the way out, which Escape and q give too. */
export const applyKeys = (canSplit: boolean): Key<ApplyAnswers["review_apply"]>[] => [
  { key: "y", label: "yes", answer: "yes" },
  ...(canSplit ? [{ key: "c", label: "change by change", answer: "each" } as const] : []),
  { key: "n", label: "no", answer: "no" },
];

export const changeKeys = ({
  isFirst,
  isByAgent,
  unsent,
}: Extract<ApplyQuestion, { type: "review_change" }>): Key<ChangeChoice>[] => [
  { key: "y", label: "take", answer: "take" },
  { key: "n", label: "leave", answer: "leave" },
  ...(isByAgent ? [{ key: "m", label: "comment", answer: "comment" } as const] : []),
  ...(unsent > 0 ? [{ key: "s", label: `send ${count(unsent, "comment")}`, answer: "send" } as const] : []),
  { key: "a", label: "take the rest", answer: "take_rest" },
  ...(isFirst ? [] : [{ key: "b", label: "back", answer: "back" } as const]),
  { key: "q", label: "stop here", answer: "cancel" },
];
