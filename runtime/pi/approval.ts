import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { type ConsentSubject, hasConsent, rememberConsent } from "../../policy/consent.ts";
import { messageOf, WorkflowError } from "../common/errors.ts";
import type { ChildApproval } from "../engine/context.ts";
import type { Environment } from "../engine/environment.ts";
import { consentSubjectOf, type LaunchRequest, type Plan, planLaunch } from "../engine/launch/plan.ts";
import type { Script } from "../script/parse.ts";
import { askApproval } from "../ui/approval-dialog.ts";
import { describeChild, describePlan } from "../ui/plan-text.ts";
import { ADJUSTABLE_FLAGS, launchOptionsOf } from "./commands/flags.ts";
import { parseLine } from "./commands/line.ts";
import type { Session } from "./desk.ts";
import { APPROVE_FLAG } from "./names.ts";
import { warn } from "./output.ts";

const declined = () => new WorkflowError("not_approved", "The user did not approve the launch. Nothing has run.");

/** A damaged consent file grants nothing, and says so. */
function isRemembered(ctx: ExtensionContext, { agentDir }: Environment, subject: ConsentSubject): boolean {
  try {
    return hasConsent(agentDir, subject);
  } catch (error) {
    warn(ctx, messageOf(error));
    return false;
  }
}

async function remember(ctx: ExtensionContext, { agentDir }: Environment, subject: ConsentSubject, { meta }: Script) {
  await rememberConsent(agentDir, subject, meta.name).catch((error) =>
    warn(ctx, `It runs now, but the consent is not remembered. ${messageOf(error)}`),
  );
}

const isApprovedWithoutUi = ({ pi }: Session, { by, needsConsent }: LaunchRequest) =>
  !needsConsent && (by === "person" || pi.getFlag(APPROVE_FLAG) === true);

const needsSomeone = (what: string) =>
  new WorkflowError(
    "not_approved",
    `${what} needs approval, and there is no UI to ask in. The user can start pi with --${APPROVE_FLAG}, ` +
      'type /workflow run, or choose "Always for this exact script" once in an interactive pi.',
  );

/** The plan with the flags that the person types, or the same plan if they type none that work. */
async function adjusted(plan: Plan, request: LaunchRequest, env: Environment, ctx: ExtensionContext) {
  const known = Object.entries(ADJUSTABLE_FLAGS).map(([name, value]) => `--${name} ${value ?? ""}`);
  const title = ["Change tools or budget", ...known].join("\n");
  const line = await ctx.ui.input(title, "--tools read,grep,git --budget 50000 --max-cost 2");
  try {
    const { flags, rest } = parseLine(line ?? "", ADJUSTABLE_FLAGS, 0);
    if (rest) throw new WorkflowError("usage", `"${rest}" is not a flag. Type, for example: --max-cost 2`);
    const { caps, tools = request.tools, model = request.model, inPlace = request.inPlace } = launchOptionsOf(flags);
    const changed = { ...request, tools, model, inPlace, approverCaps: { ...request.approverCaps, ...caps } };
    return { request: changed, plan: await planLaunch(changed, env) };
  } catch (error) {
    warn(ctx, messageOf(error));
    return { request, plan };
  }
}

/** Gives the plan that was approved, which the person may have changed. Throws `not_approved` otherwise. */
export async function approve(
  first: Plan,
  asked: LaunchRequest,
  env: Environment,
  session: Session,
  signal?: AbortSignal,
) {
  const { ctx } = session;
  if (!ctx.hasUI && isApprovedWithoutUi(session, asked)) return first;
  const mustAsk = first.liftsPersonsCap || (ctx.hasUI && first.from?.successor !== undefined);
  if (!mustAsk && isRemembered(ctx, env, first.consent)) return first;
  if (!ctx.hasUI) throw needsSomeone(`The workflow ${first.script.meta.name}`);

  let current = { plan: first, request: asked };
  for (;;) {
    const { plan, request } = current;
    const scripts = [plan.script, ...plan.children.values()];
    const title = `Run the workflow ${plan.script.meta.name}?`;
    const question = { title, facts: describePlan(plan, env), scripts, canAdjust: true };
    const choice = await session.desk.widget.giveWayTo(askApproval(ctx, question, signal));
    if (choice === "cancel") throw declined();
    if (choice === "always") await remember(ctx, env, plan.consent, plan.script);
    if (choice !== "adjust") return plan;
    current = await adjusted(plan, request, env, ctx);
  }
}

/** For a child whose name was computed, and which the launch's approval therefore did not cover. */
export function childApprovalFor(
  plan: Plan,
  request: LaunchRequest,
  env: Environment,
  session: Session,
): ChildApproval {
  const { desk } = session;
  const mayRunUnasked = isApprovedWithoutUi(session, request);
  return async (child, signal) => {
    const ctx = await desk.currentContext();
    const subject = consentSubjectOf(child, plan.defaults.grant, env, { childOf: plan.consent });
    if ((!ctx.hasUI && mayRunUnasked) || isRemembered(ctx, env, subject)) return;
    if (!ctx.hasUI) throw needsSomeone(`The child workflow ${child.meta.name}`);
    const title = `${plan.script.meta.name} wants to run the workflow ${child.meta.name}. Run it?`;
    const question = { title, facts: describeChild(child), scripts: [child], canAdjust: false, isUnbidden: true };
    const choice = await desk.widget.giveWayTo(askApproval(ctx, question, signal));
    if (choice === "cancel")
      throw new WorkflowError("not_approved", `The user did not approve the child ${child.meta.name}.`);
    if (choice === "always") await remember(ctx, env, subject, child);
  };
}
