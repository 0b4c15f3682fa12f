// The policy's verification commands, as an apply shows, waives and runs them.
import type { Ceiling } from "../../../policy/ceiling.ts";
import { hasConsent, rememberConsent } from "../../../policy/consent.ts";
import { shellEnvironment } from "../../../policy/shell-env.ts";
import { WorkflowError } from "../../common/errors.ts";
import { hashJson } from "../../common/hash.ts";
import { listed, waysBack } from "../../workspace/cautions.ts";
import type { Step } from "../../workspace/trees.ts";
import { verify } from "../../workspace/verify.ts";
import type { Job } from "./request.ts";
import { declined } from "./review.ts";

export const hasCommands = ({ verification }: Ceiling): boolean =>
  verification.user.length + verification.project.length > 0;

export function describeVerification({ verification: { user, project }, shell }: Ceiling): string[] {
  const where = shell.isSandboxed ? "in the OS sandbox" : "UNSANDBOXED";
  const rows = [
    ...user.map((argv) => `  ${JSON.stringify(argv)}`),
    ...project.map((argv) => `  ${JSON.stringify(argv)} (from the project's policy)`),
  ];
  return rows.length > 0
    ? [`Verified first, on a copy, ${where}:`, ...rows]
    : ["There is no verification command. /workflow-setup adds one."];
}

/** A line, if the commands may not be testing the changed code. */
export async function doubtsAbout(job: Job, step: Step): Promise<string[]> {
  if (!hasCommands(job.ceiling)) return [];
  const ways = await waysBack(job.site, step, shellEnvironment(process.env, job.ceiling.shell.env).env);
  return listed("a test that goes through one of these runs your checkout's code, not the changed code", ways);
}

/** A project's file is trusted without a question, so its commands run only once the user has had them on screen. */
export async function checkCommandsSeen({ ceiling, places: { agentDir, project }, request }: Job): Promise<void> {
  const commands = ceiling.verification.project;
  const subject = { project, sourceHash: "", policyHash: hashJson(commands), inputsHash: "verificationCommands" };
  if (commands.length === 0 || hasConsent(agentDir, subject)) return;
  await rememberConsent(agentDir, subject, "the project's verification commands");
  if (!request.yes) return;
  const lines = [
    "The project's policy has verification commands that you have not seen. Nothing has run.",
    ...describeVerification(ceiling),
    "To accept them, give the command again.",
  ];
  throw new WorkflowError("not_approved", lines.join("\n"));
}

/** With no command, goes on only if that is waived. */
export async function checkWaiver({ ceiling, request, frontEnd }: Job): Promise<void> {
  if (hasCommands(ceiling)) {
    if (request.noVerify)
      frontEnd.warn("--no-verify is only for when there is no verification command. The policy's commands run.");
    return;
  }
  const agrees = request.noVerify || (await frontEnd.ask({ type: "apply_unverified" }));
  if (agrees === false) throw declined();
  if (agrees) return;
  const message = "Nothing was changed. With no verification command, add --no-verify to apply it unverified.";
  throw new WorkflowError("not_approved", message);
}

export async function runVerification(job: Job, step: Step): Promise<void> {
  const { site, ceiling, frontEnd } = job;
  if (hasCommands(ceiling)) await frontEnd.watch((view) => verify({ ...site, ...view, step, ceiling }));
}
