// A script's question, as a choice, a yes or no, or an editor.
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { lazy } from "../common/lazy.ts";
import type { UserQuestion } from "../engine/host.ts";
import { choicesOf } from "../script/answer.ts";
import type { QuestionDialog } from "./question-screen.ts";
import { describeAnswer } from "./summary.ts";
import { printable, printableLine } from "./text.ts";

const loadScreen = lazy(() => import("./question-screen.ts"));

function dialogOf({ workflow, runId, callId, question, schema, refused }: UserQuestion): QuestionDialog {
  const choices = choicesOf(schema)?.map(([answer]) => ({ label: printableLine(answer) || '""', answer }));
  return {
    title: printableLine(`${workflow} asks (${runId} ${callId})`),
    text: printable(question),
    notes: schema === undefined || choices ? [] : ["", printableLine(`The answer is ${describeAnswer(schema)}.`)],
    choices,
    draft: refused?.text ?? "",
    problem: refused && printableLine(refused.problem),
  };
}

/** Null if the dialog is dismissed, or the signal closes it. */
export async function askUser(
  { ui, mode }: ExtensionContext,
  question: UserQuestion,
  signal?: AbortSignal,
): Promise<string | null> {
  const dialog = dialogOf(question);
  if (mode === "tui") return (await loadScreen()).showQuestion(ui, dialog, signal);
  const { title, text, notes, choices, draft, problem } = dialog;
  const heading = [title, "", text, ...notes, ...(problem ? ["", problem] : [])].join("\n");
  // pi's confirm cannot tell "no" from a dismissal, and its editor cannot be closed from here.
  if (!choices) return (await ui.input(heading, draft, { signal })) ?? null;
  const labels = choices.map(({ label }) => label);
  const picked = await ui.select(heading, labels, { signal });
  return choices.find(({ label }) => label === picked)?.answer ?? null;
}
