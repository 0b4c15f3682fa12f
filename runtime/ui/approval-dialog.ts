import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Script } from "../script/parse.ts";
import { type Fact, factLines } from "./plan-text.ts";
import { printable, printableLine } from "./text.ts";

export interface Question {
  title: string;
  facts: Fact[];
  scripts: Script[];
  canAdjust: boolean;
}

const CHOICES = new Map([
  ["Run once", "once"],
  ["Always for this exact script", "always"],
  ["View script", "view"],
  ["Change tools or budget", "adjust"],
  ["Cancel", "cancel"],
] as const);

/** Closing the dialog is Cancel. */
export async function askApproval(
  { ui }: ExtensionContext,
  { title, facts, scripts, canAdjust }: Question,
  signal?: AbortSignal,
) {
  const labels = [...CHOICES].filter(([, choice]) => canAdjust || choice !== "adjust").map(([label]) => label);
  for (;;) {
    const label = await ui.select([printableLine(title), "", ...factLines(facts)].join("\n"), labels, { signal });
    const choice = CHOICES.get(label as (typeof labels)[number]) ?? "cancel";
    if (choice !== "view") return choice;
    for (const { path, text } of scripts)
      await ui.editor(`${printableLine(path)} (for reading: edits are not kept)`, printable(text));
  }
}
