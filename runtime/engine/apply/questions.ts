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
 * are undecided. "send" ends the review with its comments. A further choice needs a member here, a case in `chooseEach`, and a row in ui/review-text.ts.
 */
export type ChangeChoice = "take" | "leave" | "comment" | "send" | "back" | "take_rest" | "cancel";

export type ApplyQuestion =
  /** With `canSplit`, the answer may be "each": to go through the changes one by one. */
  | { type: "review_apply"; review: Review; canSplit: boolean }
  | { type: "review_change"; review: Review; isFirst: boolean; isByAgent: boolean; unsent: number }
  | { type: "comment_text"; label: string }
  | { type: "send_comments"; unsent: number }
  | { type: "apply_unverified" };

export interface ApplyAnswers {
  review_apply: "yes" | "no" | "each";
  review_change: ChangeChoice;
  comment_text: string;
  send_comments: boolean;
  apply_unverified: boolean;
}
