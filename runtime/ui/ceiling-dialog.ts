// The offer of what a launch needs beyond the ceiling.

import type { AnswerTo, Question } from "../engine/front-end.ts";
import type { Dialogs } from "./dialogs.ts";
import { printableLine } from "./text.ts";

type Offer = Extract<Question, { type: "raise_ceiling" }>;

/** Cancel comes first, so that neither a stray Enter nor a client that takes the first choice allows anything. */
const CHOICES = new Map<string, AnswerTo<Offer>>([
  ["Cancel", "cancel"],
  ["Allow in this project", "this_project"],
  ["Allow in all projects", "all_projects"],
]);

export async function askToRaiseCeiling(
  dialogs: Dialogs,
  { workflow, project, missing }: Offer,
  signal?: AbortSignal,
): Promise<AnswerTo<Offer>> {
  const lines = [
    `${workflow} needs more than you allow. Let workflow agents do this?`,
    "",
    ...missing,
    "",
    `Project: ${project}`,
    "It holds for later workflows too. /workflow-setup takes it back.",
  ];
  const label = await dialogs.select(lines.map((line) => printableLine(line)).join("\n"), [...CHOICES.keys()], {
    signal,
  });
  return CHOICES.get(label ?? "") ?? "cancel";
}
