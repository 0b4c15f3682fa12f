// What an apply shows a person, and asks them.

export interface Review {
  title: string;
  /** What may do harm, each on one line. */
  warnings: string[];
  /** The files, what the diff does not show, and the verification. */
  notes: string[];
  diff: string;
  /** Where the whole patches are, for a diff that is too long to show. */
  patchesDir: string;
}

/**
 * What becomes of the change on screen. "back" shows the one before it again, and "take_rest" takes it and all that
 * follow. A further choice needs a member here, a case in `chooseEach`, and a row in ui/review-text.ts.
 */
export type ChangeChoice = "take" | "leave" | "follow_up" | "back" | "take_rest" | "cancel";

export type ApplyQuestion =
  /** With `canSplit`, the answer may be "each": to go through the changes one by one. */
  | { type: "review_apply"; review: Review; canSplit: boolean }
  | { type: "review_change"; review: Review; isFirst: boolean; isByAgent: boolean }
  | { type: "follow_up_text"; label: string }
  | { type: "apply_unverified" };

export interface ApplyAnswers {
  review_apply: "yes" | "no" | "each";
  review_change: ChangeChoice;
  follow_up_text: string;
  apply_unverified: boolean;
}
