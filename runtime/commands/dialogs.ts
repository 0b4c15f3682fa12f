// The questions of the engine and of commands, as dialogs.

import { ALL_TOOLS, DEFAULT_TOOLS } from "../../policy/tools.ts";
import { messageOf, WorkflowError } from "../common/errors.ts";
import type { Adjustment, AnswerTo, Ask, Question } from "../engine/front-end.ts";
import { askAboutApply, loadReviewScreen } from "../ui/apply-dialog.ts";
import { askApproval } from "../ui/approval-dialog.ts";
import { askToRaiseCeiling } from "../ui/ceiling-dialog.ts";
import type { Asker } from "../ui/dialogs.ts";
import { describeChild, describeDryRun, describePlan } from "../ui/plan-text.ts";
import { askUser } from "../ui/question-dialog.ts";
import { printable } from "../ui/text.ts";
import { ADJUSTABLE_FLAGS, launchOptionsOf } from "./flags.ts";
import type { Questions } from "./io.ts";
import { parseLine } from "./line.ts";

/** Flags that cannot be read change nothing. */
async function askAdjustment({ dialogs, warn }: Asker): Promise<Adjustment> {
  const known = Object.entries(ADJUSTABLE_FLAGS).map(([name, value]) => `--${name} ${value ?? ""}`);
  const title = ["Change tools or budget", ...known].join("\n");
  const line = await dialogs.input(title, "--tools read,grep,git --budget 50000 --max-cost 2");
  try {
    const { flags, rest } = parseLine(line ?? "", ADJUSTABLE_FLAGS, 0);
    if (rest) throw new WorkflowError("usage", `"${rest}" is not a flag. Type, for example: --max-cost 2`);
    return launchOptionsOf(flags);
  } catch (error) {
    warn(messageOf(error));
    return { caps: {} };
  }
}

async function askInDialog(question: Question, asker: Asker, signal?: AbortSignal): Promise<AnswerTo<Question>> {
  const { dialogs, inFront, warn } = asker;
  switch (question.type) {
    case "approve_launch": {
      const { plan, project, dryRun } = question;
      const dialog = {
        title: `Run the workflow ${plan.script.meta.name}?`,
        facts: [...describeDryRun(dryRun), ...describePlan(plan, project)],
        scripts: [plan.script, ...plan.children.values()],
        canAdjust: true,
        toolSwitch: plan.toolSwitch,
      };
      const choice = await inFront(askApproval(asker, dialog, signal));
      if (choice === "switch_tools") return { caps: {}, tools: plan.toolSwitch === "on" ? DEFAULT_TOOLS : ALL_TOOLS };
      return choice === "adjust" ? askAdjustment(asker) : choice;
    }
    case "raise_ceiling":
      return inFront(askToRaiseCeiling(dialogs, question, signal));
    case "approve_child": {
      const { parent, child } = question;
      const dialog = {
        title: `${parent.meta.name} wants to run the workflow ${child.meta.name}. Run it?`,
        facts: describeChild(child),
        scripts: [child],
        canAdjust: false,
        isMidRun: true,
      };
      const choice = await inFront(askApproval(asker, dialog, signal));
      return choice === "once" || choice === "always" ? choice : "cancel";
    }
    case "ask_user": {
      const { runId, callId } = question;
      const answer = await inFront(askUser(asker, question, signal));
      if (answer === null && !signal?.aborted) warn(`The question stays open: /workflow answer ${runId} ${callId}`);
      return answer;
    }
    case "review_apply":
    case "review_change":
    case "comment_text":
    case "send_comments":
    case "apply_unverified":
      return askAboutApply(question, asker);
    case "take_over":
      return dialogs.confirm(
        `The run ${question.runId} is still going`,
        "End it and start over from its journal? Finished calls are kept; those under way go on from their last turn.",
        { signal },
      );
  }
}

export function askingThrough(asker: Asker): Questions {
  const { dialogs, screens } = asker;
  function confirm(question: string, details: string, attachment?: string) {
    if (attachment !== undefined) asker.print(attachment);
    return dialogs.confirm(printable(question), printable(details));
  }
  return {
    confirm,
    choose: async (question, options) => (await dialogs.select(printable(question), options)) ?? null,
    edit: (title, text) => dialogs.editor(printable(title), text),
    async review(path, text) {
      if (!screens) return confirm(`Write ${path}?`, text);
      return asker.inFront((await loadReviewScreen()).reviewFile(screens, path, text));
    },
    ask: ((question, signal) => askInDialog(question, asker, signal)) as Ask,
  };
}
