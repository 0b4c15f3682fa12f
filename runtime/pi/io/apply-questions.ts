// An apply's questions as pi's dialogs: a screen in the terminal, and plain ones over RPC.
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { ApplyQuestion } from "../../engine/apply/questions.ts";
import type { AnswerTo } from "../../engine/host.ts";
import { applyKeys, changeKeys, reviewChanges } from "../../ui/review-screen.ts";
import { excerptOf, factsOf } from "../../ui/review-text.ts";
import { printable, printableLine } from "../../ui/text.ts";

export async function askAboutApply(
  question: ApplyQuestion,
  { ui, mode }: ExtensionContext,
): Promise<AnswerTo<ApplyQuestion>> {
  if (question.type === "apply_unverified")
    return ui.confirm("Apply it unverified?", "Nothing will test these changes before they are written.");
  if (question.type === "follow_up_text")
    return (await ui.input(printableLine(`Follow-up to ${question.label}`))) ?? "";
  const { review } = question;
  if (mode === "tui")
    return question.type === "review_apply"
      ? reviewChanges(ui, review, applyKeys(question.canSplit))
      : reviewChanges(ui, review, changeKeys(question));
  if (review.diff) ui.notify(printable(excerptOf(review, "message")), "info");
  const [title, facts] = [printableLine(review.title), factsOf(review).join("\n")];
  if (question.type === "review_apply") return (await ui.confirm(title, facts)) ? "yes" : "no";
  const keys = changeKeys(question);
  const label = await ui.select(
    `${title}\n${facts}`,
    keys.map(({ label }) => label),
  );
  return keys.find((key) => key.label === label)?.answer ?? "cancel";
}
