// The engine's questions as pi's dialogs.

import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { ALL_TOOLS, DEFAULT_TOOLS } from "../../../policy/tools.ts";
import { ADJUSTABLE_FLAGS, launchOptionsOf } from "../../commands/flags.ts";
import { parseLine } from "../../commands/line.ts";
import { messageOf, WorkflowError } from "../../common/errors.ts";
import { lazy } from "../../common/lazy.ts";
import type { Adjustment, AnswerTo, Question } from "../../engine/host.ts";
import { askApproval } from "../../ui/approval-dialog.ts";
import { askToRaiseCeiling } from "../../ui/ceiling-dialog.ts";
import { describeChild, describeDryRun, describePlan } from "../../ui/plan-text.ts";
import { askUser } from "../../ui/question-dialog.ts";
import type { Widget } from "../../ui/widget.ts";

const loadApplyQuestions = lazy(() => import("./apply-questions.ts"));

/** Flags that cannot be read change nothing. */
async function askAdjustment({ ui }: ExtensionContext, warn: (text: string) => void): Promise<Adjustment> {
  const known = Object.entries(ADJUSTABLE_FLAGS).map(([name, value]) => `--${name} ${value ?? ""}`);
  const title = ["Change tools or budget", ...known].join("\n");
  const line = await ui.input(title, "--tools read,grep,git --budget 50000 --max-cost 2");
  try {
    const { flags, rest } = parseLine(line ?? "", ADJUSTABLE_FLAGS, 0);
    if (rest) throw new WorkflowError("usage", `"${rest}" is not a flag. Type, for example: --max-cost 2`);
    return launchOptionsOf(flags);
  } catch (error) {
    warn(messageOf(error));
    return { caps: {} };
  }
}

export async function askInDialog(
  question: Question,
  ctx: ExtensionContext,
  widget: Widget,
  warn: (text: string) => void,
  signal?: AbortSignal,
): Promise<AnswerTo<Question>> {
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
      const choice = await widget.giveWayTo(askApproval(ctx, dialog, signal));
      if (choice === "switch_tools") return { caps: {}, tools: plan.toolSwitch === "on" ? DEFAULT_TOOLS : ALL_TOOLS };
      return choice === "adjust" ? askAdjustment(ctx, warn) : choice;
    }
    case "raise_ceiling":
      return widget.giveWayTo(askToRaiseCeiling(ctx.ui, question, signal));
    case "approve_child": {
      const { parent, child } = question;
      const dialog = {
        title: `${parent.meta.name} wants to run the workflow ${child.meta.name}. Run it?`,
        facts: describeChild(child),
        scripts: [child],
        canAdjust: false,
        isMidRun: true,
      };
      const choice = await widget.giveWayTo(askApproval(ctx, dialog, signal));
      return choice === "once" || choice === "always" ? choice : "cancel";
    }
    case "ask_user": {
      const { runId, callId } = question;
      const answer = await widget.giveWayTo(askUser(ctx, question, signal));
      if (answer === null && !signal?.aborted) warn(`The question stays open: /workflow answer ${runId} ${callId}`);
      return answer;
    }
    case "review_apply":
    case "review_change":
    case "follow_up_text":
    case "apply_unverified":
      return (await loadApplyQuestions()).askAboutApply(question, ctx);
    case "take_over":
      return ctx.ui.confirm(
        `The run ${question.runId} is still going`,
        "End it and start over from its journal? Finished calls are kept; those under way go on from their last turn.",
        { signal },
      );
  }
}
