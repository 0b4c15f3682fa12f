// A command's questions, as JSON for the page's dialog.
import { askingThrough } from "../commands/dialogs.ts";
import type { Questions } from "../commands/io.ts";
import type { Ask, Question } from "../engine/front-end.ts";
import type { Dialogs } from "../ui/dialogs.ts";
import { describeChild, describePlan, type Fact } from "../ui/plan-text.ts";
import { printableLine } from "../ui/text.ts";

export interface Prompt {
  title: string;
  facts?: Fact[];
  warnings?: string[];
  notes?: string[];
  diff?: string;
  scripts?: { path: string; text: string }[];
  /** The ways to go on. The page adds the way out. */
  choices: string[];
}

/** Gives the choice, or undefined if the person takes the way out. */
export type Show = (prompt: Prompt, signal?: AbortSignal) => Promise<string | undefined>;

function plainDialogs(show: Show): Dialogs {
  const promptOf = (text: string, choices: string[]): Prompt => {
    const [title = "", ...notes] = text.split("\n").filter(Boolean);
    return { title, notes, choices };
  };
  return {
    select: (text, choices, options) => show(promptOf(text, choices), options?.signal),
    confirm: async (title, text, options) =>
      (await show(promptOf(`${title}\n${text}`, ["Yes"]), options?.signal)) === "Yes",
    // Whatever needs a text gets it with the action.
    input: async () => undefined,
    editor: async () => undefined,
  };
}

export function askingOnPage(show: Show, warn: (text: string) => void): Questions {
  const plain = askingThrough({ dialogs: plainDialogs(show), inFront: (dialog) => dialog, print() {}, warn });

  async function approve(title: string, facts: Fact[], sources: NonNullable<Prompt["scripts"]>, signal?: AbortSignal) {
    const shown = facts.filter(([, text]) => text).map(([label, text]): Fact => [label, printableLine(text)]);
    const scripts = sources.map(({ path, text }) => ({ path, text }));
    return (await show({ title, facts: shown, scripts, choices: ["Run once"] }, signal)) ? "once" : "cancel";
  }

  async function ask(question: Question, signal?: AbortSignal) {
    switch (question.type) {
      case "approve_launch": {
        const { plan, project } = question;
        const scripts = [plan.script, ...plan.children.values()];
        return approve(`Run the workflow ${plan.script.meta.name}?`, describePlan(plan, project), scripts, signal);
      }
      case "approve_child": {
        const { parent, child } = question;
        const title = `${parent.meta.name} wants to run the workflow ${child.meta.name}. Run it?`;
        return approve(title, describeChild(child), [child], signal);
      }
      case "review_apply": {
        const { title, warnings, notes, diff } = question.review;
        const lines = { warnings: warnings.map(printableLine), notes: notes.map(printableLine) };
        return (await show({ title, ...lines, diff, choices: ["Yes"] }, signal)) ? "yes" : "no";
      }
      // As if nobody were there: the refusal then says how to allow it in pi.
      case "raise_ceiling":
        return undefined;
      // It stays open, and the run's page shows it.
      case "ask_user":
        return null;
      default:
        return plain.ask(question, signal);
    }
  }
  return { ...plain, ask: ask as Ask };
}
