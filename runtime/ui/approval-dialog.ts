import { lazy } from "../common/lazy.ts";
import type { Asker } from "./dialogs.ts";
import { type ApprovalChoice, type ApprovalDialog, CHOICES, type Decision, factLines } from "./plan-text.ts";
import { printable, printableLine } from "./text.ts";

const loadScreen = lazy(() => import("./approval-screen.ts"));

const SWITCH_LABELS = { off: "Give agents all the tools that your policy allows", on: "Let agents only read" };

function choicesOf({ canAdjust, toolSwitch }: ApprovalDialog): ApprovalChoice[] {
  const choices = CHOICES.filter(([, choice]) => canAdjust || choice !== "adjust");
  return toolSwitch ? choices.toSpliced(-1, 0, [SWITCH_LABELS[toolSwitch], "switch_tools"]) : choices;
}

/** Closing the dialog is Cancel. */
export async function askApproval(
  { dialogs, screens }: Asker,
  question: ApprovalDialog,
  signal?: AbortSignal,
): Promise<Decision> {
  const { title, facts, scripts } = question;
  const choices = choicesOf(question);
  if (screens) return (await loadScreen()).showApproval(screens, question, choices, signal);
  // A terminal has a key for it.
  if (question.canAdjust) choices.splice(-1, 0, ["Forecast the cost with a dry run", "forecast"]);
  const labels = choices.map(([label]) => label);
  for (;;) {
    const picked = await dialogs.select([printableLine(title), "", ...factLines(facts)].join("\n"), labels, { signal });
    const choice = choices.find(([label]) => label === picked)?.[1] ?? "cancel";
    if (choice !== "view") return choice;
    for (const { path, text } of scripts)
      await (dialogs.view?.(printableLine(path), printable(text)) ??
        dialogs.editor(`${printableLine(path)} (for reading: edits are not kept)`, printable(text)));
  }
}
