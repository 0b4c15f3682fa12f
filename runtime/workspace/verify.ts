import { resolve } from "node:path";
import type { Ceiling } from "../../policy/ceiling.ts";
import { checkSandbox } from "../agents/shell/sandbox-check.ts";
import { Shell } from "../agents/shell/shell.ts";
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

async function runCommands({ trees, checkout, step, ceiling, agentDir, onStart, signal }: Verification) {
  const { top, prefix } = checkout;
  const { shell: rule, files, worktree: wanted } = ceiling;
  const hosts = ceiling.permissions.network ? ceiling.hosts : [];
  if (rule.isSandboxed) await checkSandbox(agentDir, hosts);
  const { copies } = await surveyCheckout(checkout, wanted.copy);
  const dir = openWorkFolder(agentDir, top);
  const provisions = {
    variables: rule.env,
    checkoutTop: top,
    copies,
    setup: wanted.setup,
    prefix,
    baseTree: step.from,
    bounds: rule.isSandboxed ? { root: resolve(top, prefix), files } : undefined,
  };
  const use = { tree: step.to, isWriter: true, runsCommands: true };
  let shell: Shell | undefined;
  try {
    const { worktree } = await new Worktrees(dir, trees, provisions).lease(use, signal);
    const root = resolve(worktree.top, prefix);
    shell = new Shell({
      // The user has named these commands.
      rule: { ...rule, allowlist: null },
      authority: { root, cwd: root, tools: [], secrets: [], hosts, files, standsFor: resolve(top, prefix) },
      worktree: { top: worktree.top, gitDir: worktree.gitDir },
      agentDir,
      isInUsersPi: true,
    });
    for (const argv of [...ceiling.verification.user, ...ceiling.verification.project]) {
      onStart(argv);
      const { passed, output } = await shell.runCheck(argv, { signal, timeout: TIMEOUT_SECONDS });
      if (!passed)
        throw new WorkflowError(
          "verification",
          `The verification "${argv.join(" ")}" failed, so nothing was changed.\n${output.slice(-4000)}`,
        );
    }
  } finally {
    shell?.close();
    await removeWorkFolder(dir);
  }
}
