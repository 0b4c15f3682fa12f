// A script's question, as a choice, a yes or no, or an editor.

import { lazy } from "../common/lazy.ts";
import type { UserQuestion } from "../engine/front-end.ts";
import { choicesOf, draftOf } from "../script/answer.ts";
import type { Asker } from "./dialogs.ts";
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
    draft: refused?.text ?? printable(draftOf(schema)),
    problem: refused && printableLine(refused.problem),
  };
}

/** Null if the dialog is dismissed, or the signal closes it. */
export async function askUser(
  { dialogs, screens }: Asker,
  question: UserQuestion,
  signal?: AbortSignal,
): Promise<string | null> {
  const dialog = dialogOf(question);
  if (screens) return (await loadScreen()).showQuestion(screens, dialog, signal);
  const { title, text, notes, choices, draft, problem } = dialog;
  const heading = [title, "", text, ...notes, ...(problem ? ["", problem] : [])].join("\n");
  // pi's confirm cannot tell "no" from a dismissal, and its editor cannot be closed from here.
  if (!choices) return (await dialogs.input(heading, draft, { signal })) ?? null;
  const labels = choices.map(({ label }) => label);
  const picked = await dialogs.select(heading, labels, { signal });
  return choices.find(({ label }) => label === picked)?.answer ?? null;
}
