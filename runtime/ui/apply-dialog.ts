// An apply's questions: a screen in pi's terminal, and plain dialogs elsewhere.
import { lazy } from "../common/lazy.ts";
import { count } from "../common/text.ts";
import type { ApplyQuestion } from "../engine/apply/questions.ts";
import type { AnswerTo } from "../engine/front-end.ts";
import type { Asker } from "./dialogs.ts";
import { applyKeys, changeKeys, excerptOf, factsOf } from "./review-text.ts";
import { printableLine } from "./text.ts";

export const loadReviewScreen = lazy(() => import("./review-screen.ts"));

export async function askAboutApply(
  question: ApplyQuestion,
  { dialogs, screens, print }: Asker,
): Promise<AnswerTo<ApplyQuestion>> {
  if (question.type === "apply_unverified")
    return dialogs.confirm("Apply it unverified?", "Nothing will test these changes before they are written.");
  if (question.type === "comment_text")
    return (await dialogs.input(printableLine(`What should ${question.label} change?`))) ?? "";
  if (question.type === "send_comments")
    return dialogs.confirm(
      `Send ${count(question.unsent, "comment")} to the agents?`,
      "That resumes the run. With no, they are kept, and the changes that you have taken are applied.",
    );
  const { review } = question;
  if (screens) {
    const { reviewChanges } = await loadReviewScreen();
    return question.type === "review_apply"
      ? reviewChanges(screens, review, applyKeys(question.canSplit))
      : reviewChanges(screens, review, changeKeys(question));
  }
  if (review.diff) print(excerptOf(review, "message"));
  const [title, facts] = [printableLine(review.title), factsOf(review).join("\n")];
  if (question.type === "review_apply") return (await dialogs.confirm(title, facts)) ? "yes" : "no";
  const keys = changeKeys(question);
  const label = await dialogs.select(
    `${title}\n${facts}`,
    keys.map(({ label }) => label),
  );
  return keys.find((key) => key.label === label)?.answer ?? "cancel";
}
