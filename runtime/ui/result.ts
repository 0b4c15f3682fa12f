import { join } from "node:path";
import { clip, headline } from "../common/text.ts";
import type { Outcome, RunView } from "../store/outcome.ts";
import type { Launch } from "./cards.ts";
import { linesOfOutcome, madeUpNote } from "./summary.ts";
import { RESULT_HEADING } from "./text.ts";

const MAX_RESULT_LENGTH = 24_000;
const MAX_LISTED = 100;
const MAX_PARTIAL_LENGTH = 2000;

export const resultTextOf = (result: unknown): string =>
  typeof result === "string" ? result : JSON.stringify(result, null, 2);

/** The outcome for a conversation. Whatever is large is cut, and the text says where the whole is. */
export function resultMessageOf(outcome: Outcome, progress: string[] = [], reader: "person" | "model" = "model") {
  const hasResult = outcome.status === "completed" || outcome.result !== null;
  const pretty = hasResult ? resultTextOf(outcome.result) : "";
  const whole =
    pretty.length > MAX_RESULT_LENGTH && typeof outcome.result !== "string" ? JSON.stringify(outcome.result) : pretty;
  const isCut = whole.length > MAX_RESULT_LENGTH;
  const shown = clip(whole, MAX_RESULT_LENGTH);
  const resultPath = join(outcome.runDir ?? "", "result.json");
  const where = outcome.dryRun ? "--json gives the whole." : `The whole is in ${resultPath}`;
  const note = `The result has ${whole.length} characters and is cut. ${where}`;
  const summary = linesOfOutcome(outcome, reader);
  const lines = [...summary.map(({ text }) => text), ...progress, ...(isCut ? [note] : [])];

  const failures = outcome.failures.slice(0, MAX_LISTED).map(({ partial, value, ...failure }) => ({
    ...failure,
    partial: partial && clip(partial, MAX_PARTIAL_LENGTH),
    value: (JSON.stringify(value) ?? "").length > MAX_PARTIAL_LENGTH ? undefined : value,
  }));
  return {
    content:
      lines.join("\n") + (hasResult ? RESULT_HEADING + [shown, ...madeUpNote(outcome, "above")].join("\n\n") : ""),
    details: {
      ...outcome,
      result: isCut ? shown : outcome.result,
      failures,
      live: outcome.live?.slice(0, MAX_LISTED),
      ...(outcome.findings && { findings: outcome.findings.slice(0, MAX_LISTED), coverage: undefined }),
      isCut,
      resultPath,
      // For the card: one for each line of the content.
      lineColors: summary.flatMap(({ text, color }) => text.split("\n").map(() => color ?? "muted")),
    },
  };
}

export function launchOf({ record: { runId, name, model, resumedFrom }, state }: RunView): Launch {
  const phases = headline([...state.phases.values()].map(({ title }) => title).join(" → "), 300);
  return { runId, name, model, resumedFrom, phases, description: headline(state.description, 300) };
}
