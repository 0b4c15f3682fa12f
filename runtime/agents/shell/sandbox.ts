// The OS sandbox inside an agent host, where it is started once and serves every command.
import { SandboxManager, type SandboxRuntimeConfig } from "@anthropic-ai/sandbox-runtime";
import { isHostAllowed, normalizeHost } from "../../../policy/hosts.ts";
import { messageOf, WorkflowError } from "../../common/errors.ts";
import { networkRules } from "./sandbox-rules.ts";

let started: { hosts: string; ready: Promise<void> } | undefined;

/** The sandbox has one network filter for the process, so the pool gives a host only agents with the same hosts. */
export async function startSandbox(hosts: readonly string[]): Promise<void> {
  const ask = async ({ host }: { host: string }) => {
    const name = normalizeHost(host);
    return name !== undefined && isHostAllowed(name, hosts);
  };
  const filesystem = { denyRead: [], allowWrite: [], denyWrite: [] };
  started ??= {
    hosts: hosts.join(),
    ready: SandboxManager.initialize({ network: networkRules(hosts), filesystem }, ask),
  };
  try {
    if (started.hosts !== hosts.join()) throw new Error("this agent host filters for another run");
    await started.ready;
  } catch (error) {
    throw new WorkflowError("policy_denied", `The OS sandbox did not start: ${messageOf(error)}`);
  }
}

export async function inSandbox<T>(
  command: string,
  filesystem: SandboxRuntimeConfig["filesystem"],
  run: (argv: string[]) => Promise<T>,
) {
  const { argv } = await SandboxManager.wrapWithSandboxArgv(command, undefined, { filesystem });
  try {
    return await run(argv);
  } finally {
    SandboxManager.cleanupAfterCommand();
  }
}
