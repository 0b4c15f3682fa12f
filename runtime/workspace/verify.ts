import { join } from "node:path";
import type { Ceiling } from "../../policy/ceiling.ts";
import { Processes, verdictOf } from "../agents/shell/processes.ts";
import { redirected } from "../agents/shell/redirect.ts";
import { runSandboxed } from "../agents/shell/sandbox-cli.ts";
import { Declined, WorkflowError } from "../common/errors.ts";
import { type Checkout, surveyCheckout } from "./checkout.ts";
import type { Step, Trees } from "./trees.ts";
import { openWorkFolder, removeWorkFolder } from "./work-folder.ts";
import { Worktrees } from "./worktrees.ts";

const TIMEOUT_SECONDS = 3600;

export interface Verification {
  trees: Trees;
  checkout: Checkout;
  step: Step;
  ceiling: Ceiling;
  agentDir: string;
  /** The commands' environment. They run the agents' code, so it must hold no key. */
  env: Record<string, string>;
  onStart(argv: string[]): void;
  signal?: AbortSignal;
}

/** Runs the ceiling's commands on the merged result, away from the checkout. Throws `verification` at the first to fail. */
export async function verify(verification: Verification): Promise<void> {
  const { signal } = verification;
  await runCommands(verification).catch((error) => {
    if (!signal?.aborted) throw error;
  });
  if (signal?.aborted) throw new Declined("The verification was stopped. Nothing was changed.");
}

async function runCommands({ trees, checkout, step, ceiling, agentDir, env: given, onStart, signal }: Verification) {
  const { top, prefix } = checkout;
  const { copies } = await surveyCheckout(checkout, ceiling.worktree.copy);
  const dir = openWorkFolder(agentDir, top);
  const provisions = { agentDir, checkoutTop: top, copies, setup: ceiling.worktree.setup, prefix, baseTree: step.from };
  const use = { tree: step.to, isWriter: true, runsCommands: true };
  let processes: Processes | undefined;
  try {
    const { worktree } = await new Worktrees(dir, trees, provisions).lease(use, signal);
    const env = redirected(given, top, worktree.top);
    const unconfined = new Processes(env);
    processes = unconfined;
    const cwd = join(worktree.top, prefix);
    const confinement = {
      agentDir,
      env,
      folder: worktree.top,
      cwd,
      hosts: ceiling.permissions.network ? ceiling.hosts : [],
    };
    for (const argv of [...ceiling.verification.user, ...ceiling.verification.project]) {
      onStart(argv);
      const { passed, output } = await verdictOf((onData) => {
        const options = { onData, signal, timeout: TIMEOUT_SECONDS };
        return ceiling.shell.isSandboxed
          ? runSandboxed(argv, confinement, options)
          : unconfined.run(argv, cwd, options);
      });
      if (!passed)
        throw new WorkflowError(
          "verification",
          `The verification "${argv.join(" ")}" failed, so nothing was changed.\n${output.slice(-4000)}`,
        );
    }
  } finally {
    processes?.close();
    await removeWorkFolder(dir);
  }
}
