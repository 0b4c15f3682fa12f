// The part of a launch that concerns the user's code and commands.
import { existsSync } from "node:fs";
import { PERMISSIONS } from "../../../policy/ceiling.ts";
import { type Grant, hasWorkspace } from "../../../policy/grant.ts";
import { WorkflowError } from "../../common/errors.ts";
import { lazy } from "../../common/lazy.ts";
import { someOf } from "../../common/text.ts";
import type { Fact } from "../../store/events.ts";
import type { RunFolder } from "../../store/folder.ts";
import type { Base } from "../../workspace/base.ts";
import type { Checkout } from "../../workspace/checkout.ts";
import type { Workspace } from "../../workspace/workspace.ts";
import type { Environment } from "../environment.ts";
import type { ExecutorFactory } from "../executor-factory.ts";
import type { Continuation } from "./past.ts";

const loadWorkspace = lazy(() => import("../../workspace/workspace.ts"));
const loadSandbox = lazy(() => import("../../agents/shell/sandbox-check.ts"));

/** Workers share no disk with the user, so even a run that only reads needs a snapshot. The sandbox is theirs to have. */
async function checkRemoteSite({ project, executorFactory }: Environment): Promise<Checkout> {
  return (await loadWorkspace()).inspectCheckout(project, (why) => {
    const { message } = executorFactory.refusal(
      `Agents on ${executorFactory.name} work on a git snapshot, but ${why}.`,
    );
    return new WorkflowError("workspace", message);
  });
}

/** Refuses a grant that this machine or this project cannot honour. Gives the checkout, if the run will snapshot it. */
export async function checkSite(grant: Grant, env: Environment): Promise<Checkout | undefined> {
  if (env.executorFactory.remote) return checkRemoteSite(env);
  const checkout = hasWorkspace(grant) ? await (await loadWorkspace()).inspectCheckout(env.project) : undefined;
  if (grant.shell?.isSandboxed) await (await loadSandbox()).checkSandbox(env.agentDir, grant.hosts);
  return checkout;
}

/** Whether a resume has lost the snapshot that its run worked on, or no longer works on one. */
export function hasLostBase({ kind, run }: Continuation, grant: Grant): boolean {
  return (
    kind === "resume" &&
    run.state.changes.base !== undefined &&
    !(hasWorkspace(grant) && existsSync(run.folder.changesDir))
  );
}

interface PreparedBase {
  base: Base;
  /** Gives none for a run that only reads. */
  openWorkspace(folder: RunFolder, commit: (fact: Fact) => void): Workspace | undefined;
}

export async function takeSnapshot(
  checkout: Checkout,
  grant: Grant,
  from: Continuation | undefined,
  env: Environment,
): Promise<PreparedBase> {
  const resumed = from?.kind === "resume" ? from.run : undefined;
  const { prepareBase, Workspace } = await loadWorkspace();
  const base = await prepareBase(checkout, env.agentDir, env.ceiling, resumed);
  return {
    base,
    openWorkspace: (folder, commit) =>
      hasWorkspace(grant) ? new Workspace(base, folder, grant, env.agentDir, commit) : undefined,
  };
}

export function describeAuthority(grant: Grant, cluster: ExecutorFactory["remote"]): string[] {
  const { permissions, defaultTools, shell, hosts, extensionTools, worktree } = grant;
  const granted = PERMISSIONS.filter((permission) => permissions[permission]);
  const programs = shell?.allowlist ? `only ${shell.allowlist.join(", ") || "no program"}` : "any command";
  return [
    `${granted.length > 0 ? granted.join(", ") : "read-only, inside the project"}. Default tools: ${defaultTools.join(", ") || "none"}`,
    cluster &&
      `The project's code and the prompts go to the cluster at ${cluster.address} (queue "${cluster.queue}"), whose workers run the agents.`,
    hasWorkspace(grant) && "Agents work in private worktrees. Your checkout changes only on /workflow apply.",
    shell && `Shell: ${programs}, ${shell.isSandboxed ? "in the OS sandbox" : "with no OS sandbox"}.`,
    shell?.env && `Commands get these variables: ${shell.env.join(", ")}`,
    shell?.isSandboxed && shell.read && `Commands can also read ${shell.read.join(", ")}`,
    hasWorkspace(grant) &&
      !cluster &&
      worktree?.setup.length &&
      `Set-up: ${worktree.setup.map((argv) => argv.join(" ")).join("; ")}`,
    hosts && `Hosts: ${hosts.join(", ") || "none"}`,
    extensionTools && `Extension tools: ${extensionTools.join(", ")}`,
  ].filter((line) => typeof line === "string");
}

export const UNSANDBOXED = "UNSANDBOXED: a command can read your secrets and change any file that you can.";

export function cautionsAbout(grant: Grant, from: Continuation | undefined): string[] {
  const changesInPlace = grant.inPlace && (grant.permissions.write || grant.permissions.shell);
  const calls = from?.kind === "resume" ? [...from.run.state.calls.values()] : [];
  const unfinished = calls.filter((call) => call.isWriter && call.attempts > 0 && call.status !== "completed");
  return [
    ...(changesInPlace ? ["IN PLACE: agents change your checkout directly, with no review and no undo."] : []),
    ...(grant.shell && !grant.shell.isSandboxed ? [UNSANDBOXED] : []),
    ...(unfinished.length > 0
      ? [
          `Unfinished calls that write or run commands go on from their stored turns, or start again: ${someOf(
            unfinished.map(({ label }) => label),
            10,
          )}.`,
        ]
      : []),
  ];
}
