// Who must agree before a script runs: remembered consent, a person, or where there is nobody, whoever started the process.
import { type ConsentSubject, hasConsent, rememberConsent, subjectsCovering } from "../../../policy/consent.ts";
import { ALL_TOOLS } from "../../../policy/tools.ts";
import { Declined, messageOf, WorkflowError } from "../../common/errors.ts";
import { hashJson } from "../../common/hash.ts";
import type { Script } from "../../script/parse.ts";
import type { Outcome } from "../../store/outcome.ts";
import type { Environment } from "../environment.ts";
import type { Adjustment, FrontEnd } from "../front-end.ts";
import { consentSubjectOf, type LaunchRequest, type Plan, planLaunch } from "./plan.ts";
import { asksForAllTools } from "./undeclared.ts";

/** The run that waits for a child's approval. */
export interface ChildAsker {
  signal: AbortSignal;
  /** Precedes a person's wait. */
  onAsking(): void;
  /** Asks as agent.askUser() does, so that any of the user's processes can answer. */
  askAnywhere(): Promise<boolean>;
}

/** Throws unless a child that was not covered by the run's approval may run. */
export type ChildApproval = (child: Script, asker: ChildAsker) => Promise<void>;

/** A damaged consent file grants nothing, and says so. */
function isRemembered(subject: ConsentSubject, { defaults }: Plan, frontEnd: FrontEnd): boolean {
  try {
    return hasConsent(frontEnd.places.agentDir, ...subjectsCovering(subject, defaults.grant));
  } catch (error) {
    frontEnd.warn(messageOf(error));
    return false;
  }
}

async function remember(subject: ConsentSubject, { meta }: Script, frontEnd: FrontEnd): Promise<void> {
  await rememberConsent(frontEnd.places.agentDir, subject, meta.name).catch((error) =>
    frontEnd.warn(`It runs now, but the consent is not remembered. ${messageOf(error)}`),
  );
}

/** Where nobody can be asked, a command that a person gave is its own approval. */
export const mayRunUnasked = ({ by, needsConsent }: LaunchRequest, frontEnd: FrontEnd) =>
  !needsConsent && (by === "person" || frontEnd.approvesWorkflows);

const needsSomeone = (what: string) =>
  new WorkflowError(
    "not_approved",
    `${what} needs approval, and there is no UI to ask in. The user can start pi with --approve-workflows, ` +
      'type /workflow run, or choose "Always for this exact script" once in an interactive pi.',
  );

const adjusted = (
  request: LaunchRequest,
  { caps, tools, model, phaseModels, escalateTo, economy, inPlace }: Adjustment,
): LaunchRequest => ({
  ...request,
  tools: tools ?? request.tools,
  model: model ?? request.model,
  escalateTo: escalateTo ?? request.escalateTo,
  economy: economy ?? request.economy,
  phaseModels: [...(request.phaseModels ?? []), ...(phaseModels ?? [])],
  inPlace: inPlace ?? request.inPlace,
  approverCaps: { ...request.approverCaps, ...caps },
});

/**
 * Stands for the choice to switch this launch to all tools, and covers no launch itself. Without it, a consent that was
 * given for --tools would reach launches that lack the flag.
 */
const switchSubjectOf = ({ consent }: Plan): ConsentSubject => ({
  ...consent,
  inputsHash: hashJson({ allToolsFor: consent.inputsHash }),
});

/** The launch with all tools, if a person has switched it so and said "always". */
async function switchedLaunch(proposed: Plan, asked: LaunchRequest, env: Environment, frontEnd: FrontEnd) {
  if (asked.tools || proposed.toolSwitch !== "off" || !isRemembered(switchSubjectOf(proposed), proposed, frontEnd))
    return undefined;
  const request = { ...asked, tools: ALL_TOOLS };
  try {
    return { request, plan: await planLaunch(request, env) };
  } catch (error) {
    frontEnd.warn(`You chose all tools for this script, but its agents can only read. ${messageOf(error)}`);
    return undefined;
  }
}

const SWITCH_NOT_COVERED =
  "You chose all tools for this script, but with other args or another policy, so its agents can only read. " +
  "To give them all, launch with --tools all.";

/** Gives the plan that was approved, which the person may have changed. Throws `not_approved` otherwise. */
export async function approveLaunch(
  proposed: Plan,
  asked: LaunchRequest,
  env: Environment,
  frontEnd: FrontEnd,
  runDry: (plan: Plan) => Promise<Outcome>,
  signal?: AbortSignal,
): Promise<Plan> {
  const switched = await switchedLaunch(proposed, asked, env, frontEnd);
  if (switched && isRemembered(switched.plan.consent, switched.plan, frontEnd)) return switched.plan;
  const hasConsented = !proposed.liftsPersonsCap && isRemembered(proposed.consent, proposed, frontEnd);
  // A run that was already continued would pay again for what its successor finished, so a person is told first.
  if (hasConsented && !proposed.from?.successors.length) return proposed;
  let { plan, request } = switched ?? { plan: proposed, request: asked };
  let dryRun: Outcome | undefined;
  for (;;) {
    const answer = await frontEnd.ask({ type: "approve_launch", plan, project: env.project, dryRun }, signal);
    if (answer === undefined) {
      if (!hasConsented && !mayRunUnasked(request, frontEnd))
        throw needsSomeone(`The workflow ${plan.script.meta.name}`);
      if (switched) frontEnd.warn(SWITCH_NOT_COVERED);
      return proposed;
    }
    if (answer === "cancel")
      throw new Declined(
        `${request.by === "person" ? "You" : "The user"} did not approve the launch. Nothing has run.`,
      );
    if (answer === "always") await remember(plan.consent, plan.script, frontEnd);
    if (answer === "always" && !switched && !asked.tools && asksForAllTools(request))
      await remember(switchSubjectOf(proposed), plan.script, frontEnd);
    if (answer === "once" || answer === "always") return plan;
    try {
      if (answer === "forecast") {
        dryRun = await runDry(plan);
        continue;
      }
      const changed = adjusted(request, answer);
      plan = await planLaunch(changed, env);
      request = changed;
      dryRun = undefined;
    } catch (error) {
      frontEnd.warn(messageOf(error));
    }
  }
}

/** For a child whose name was computed, and which the launch's approval therefore did not cover. */
export function childApprovalFor(
  plan: Plan,
  runsUnasked: boolean,
  env: Environment,
  frontEnd: FrontEnd,
): ChildApproval {
  return async (child, { signal, onAsking, askAnywhere }) => {
    const subjectUnder = (childOf: ConsentSubject) => consentSubjectOf(child, plan.defaults.grant, env, { childOf });
    const subject = subjectUnder(plan.consent);
    const parents = subjectsCovering(plan.consent, plan.defaults.grant);
    if (parents.some((parent) => isRemembered(subjectUnder(parent), plan, frontEnd))) return;
    if (env.isDetached && runsUnasked) return;
    if (env.isAttended) onAsking();
    const answer = await (env.isDetached
      ? askAnywhere().then((agrees) => (agrees ? "once" : "cancel"))
      : frontEnd.ask({ type: "approve_child", parent: plan.script, child }, signal));
    if (answer === undefined && !runsUnasked) throw needsSomeone(`The child workflow ${child.meta.name}`);
    if (answer === "cancel") throw new Declined(`The user did not approve the child ${child.meta.name}.`);
    if (answer === "always") await remember(subject, child, frontEnd);
  };
}
