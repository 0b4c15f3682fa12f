// The OS sandbox for the user's own pi. As a library it would take over pi's signals, so here it is a subprocess.

import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { shellEnvironment } from "../../../policy/shell-env.ts";
import { quoteForShell } from "../../../policy/shell-rule.ts";
import { WorkflowError } from "../../common/errors.ts";
import { writeJson } from "../../common/files.ts";
import { headline } from "../../common/text.ts";
import { type CommandOptions, Processes, verdictOf } from "./processes.ts";
import { fileRules, networkRules, withPreamble } from "./sandbox-rules.ts";

const PROBE_TIMEOUT_SECONDS = 60;

export interface Confinement {
  agentDir: string;
  env: Record<string, string>;
  /** The one folder that may be written. */
  folder: string | undefined;
  cwd: string;
  hosts: readonly string[];
}

export async function runSandboxed(
  argv: readonly string[],
  { agentDir, env, folder, cwd, hosts }: Confinement,
  options: CommandOptions,
) {
  const cli = join(dirname(createRequire(import.meta.url).resolve("@anthropic-ai/sandbox-runtime")), "cli.js");
  const scratch = realpathSync(mkdtempSync(join(tmpdir(), "pi-workflow-")));
  const [settings, tempDir] = [join(scratch, "sandbox.json"), mkdtempSync(join(scratch, "tmp-"))];
  // BUN_BE_BUN makes a pi that is a Bun binary run a script.
  const processes = new Processes({ ...env, BUN_BE_BUN: "1" });
  try {
    writeJson(settings, {
      network: networkRules(hosts),
      filesystem: fileRules([folder ?? tempDir, tempDir], agentDir),
    });
    const command = `unset BUN_BE_BUN; cd ${quoteForShell(cwd)} && ${argv.map(quoteForShell).join(" ")}`;
    return await processes.run(
      [process.execPath, cli, "--settings", settings, "-c", withPreamble(command, tempDir, hosts)],
      scratch,
      options,
    );
  } finally {
    processes.close();
    rmSync(scratch, { recursive: true, force: true });
  }
}

let hasWorked = false;

/** Throws unless a command really runs in the sandbox on this machine. */
export async function checkSandbox(agentDir: string): Promise<void> {
  if (hasWorked) return;
  const confinement = {
    agentDir,
    env: shellEnvironment(process.env, agentDir),
    folder: undefined,
    cwd: "/",
    hosts: [],
  };
  const { passed, output } = await verdictOf((onData) =>
    runSandboxed(["true"], confinement, { onData, timeout: PROBE_TIMEOUT_SECONDS }),
  );
  hasWorked = passed;
  if (passed) return;
  const fix =
    'On Linux it needs bubblewrap, socat and ripgrep. Install them, or set shellMode to "simple" with /workflow-setup.';
  throw new WorkflowError(
    "policy_denied",
    `shellMode is "sandboxed", but the OS sandbox cannot start: ${headline(output, 400)} ${fix}`,
  );
}
