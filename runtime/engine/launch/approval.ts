// Who must agree before a script runs: remembered consent, a person, or where there is nobody, whoever started the process.
import { type ConsentSubject, hasConsent, rememberConsent } from "../../../policy/consent.ts";
import { Declined, messageOf, WorkflowError } from "../../common/errors.ts";
import type { Script } from "../../script/parse.ts";
import type { Environment } from "../environment.ts";
import type { Adjustment, Host } from "../host.ts";
import { consentSubjectOf, type LaunchRequest, type Plan, planLaunch } from "./plan.ts";

/** Throws unless a child that was not covered by the run's approval may run. `onAsking` precedes a person's wait. */
export type ChildApproval = (child: Script, signal: AbortSignal, onAsking: () => void) => Promise<void>;

/** A damaged consent file grants nothing, and says so. */
function isRemembered(subject: ConsentSubject, host: Host): boolean {
  try {
    return hasConsent(host.places.agentDir, subject);
  } catch (error) {
    host.warn(messageOf(error));
    return false;
  }
}

async function remember(subject: ConsentSubject, { meta }: Script, host: Host): Promise<void> {
  await rememberConsent(host.places.agentDir, subject, meta.name).catch((error) =>
    host.warn(`It runs now, but the consent is not remembered. ${messageOf(error)}`),
  );
}

/** Where nobody can be asked, a command that a person gave is its own approval. */
export const mayRunUnasked = ({ by, needsConsent }: LaunchRequest, host: Host) =>
  !needsConsent && (by === "person" || host.approvesWorkflows);

const needsSomeone = (what: string) =>
  new WorkflowError(
    "not_approved",
    `${what} needs approval, and there is no UI to ask in. The user can start pi with --approve-workflows, ` +
      'type /workflow run, or choose "Always for this exact script" once in an interactive pi.',
  );

const adjusted = (request: LaunchRequest, { caps, tools, model, inPlace }: Adjustment): LaunchRequest => ({
  ...request,
  tools: tools ?? request.tools,
  model: model ?? request.model,
  inPlace: inPlace ?? request.inPlace,
  approverCaps: { ...request.approverCaps, ...caps },
});

/** Gives the plan that was approved, which the person may have changed. Throws `not_approved` otherwise. */
export async function approveLaunch(
  plan: Plan,
  request: LaunchRequest,
  env: Environment,
  host: Host,
  signal?: AbortSignal,
): Promise<Plan> {
  const hasConsented = !plan.liftsPersonsCap && isRemembered(plan.consent, host);
  // A run that was already continued would pay again for what its successor finished, so a person is told first.
  if (hasConsented && !plan.from?.successors.length) return plan;
  for (;;) {
    const answer = await host.ask({ type: "approve_launch", plan, project: env.project }, signal);
    if (answer === undefined) {
      if (hasConsented || mayRunUnasked(request, host)) return plan;
      throw needsSomeone(`The workflow ${plan.script.meta.name}`);
    }
    if (answer === "cancel")
      throw new Declined(
        `${request.by === "person" ? "You" : "The user"} did not approve the launch. Nothing has run.`,
      );
    if (answer === "always") await remember(plan.consent, plan.script, host);
    if (typeof answer === "string") return plan;
    try {
      const changed = adjusted(request, answer);
      plan = await planLaunch(changed, env);
      request = changed;
    } catch (error) {
      host.warn(messageOf(error));
    }
  }
}

/** For a child whose name was computed, and which the launch's approval therefore did not cover. */
export function childApprovalFor(plan: Plan, runsUnasked: boolean, env: Environment, host: Host): ChildApproval {
  return async (child, signal, onAsking) => {
    const subject = consentSubjectOf(child, plan.defaults.grant, env, { childOf: plan.consent });
    if (isRemembered(subject, host)) return;
    if (env.isAttended && !env.isDetached) onAsking();
    const answer = await host.ask({ type: "approve_child", parent: plan.script, child }, signal);
    if (answer === undefined && !runsUnasked) throw needsSomeone(`The child workflow ${child.meta.name}`);
    if (answer === "cancel") throw new Declined(`The user did not approve the child ${child.meta.name}.`);
    if (answer === "always") await remember(subject, child, host);
  };
}
