import type { Review } from "../engine/apply/questions.ts";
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
