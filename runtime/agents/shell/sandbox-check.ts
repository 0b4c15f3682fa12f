// Whether the OS sandbox works here. Only trying it tells: a container or AppArmor may forbid what is installed.
import { existsSync, mkdtempSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { messageOf, WorkflowError } from "../../common/errors.ts";
import { headline } from "../../common/text.ts";
import { verdictOf } from "./processes.ts";
import { Shell } from "./shell.ts";
import { programOnPath } from "./toolchains.ts";

const TIMEOUT_SECONDS = 60;
const APPARMOR_SWITCH = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";
const WITHOUT =
  'To give commands all your powers instead, set "shellMode": "unsandboxed" in your own workflow-policy.json, ' +
  "or with /workflow-setup.";

interface Machine {
  platform: string;
  has(program: string): boolean;
  isRestrictedByAppArmor: boolean;
  isContainer: boolean;
}

const thisMachine = (): Machine => ({
  platform: process.platform,
  has: (program) => programOnPath(program) !== undefined,
  isRestrictedByAppArmor: existsSync(APPARMOR_SWITCH) && readFileSync(APPARMOR_SWITCH, "utf8").trim() === "1",
  isContainer: ["/.dockerenv", "/run/.containerenv"].some((mark) => existsSync(mark)),
});

const install = (name: string) => `Install ${name}: sudo apt-get install ${name}, or the same with dnf or pacman.`;

export function fixFor({ platform, has, isRestrictedByAppArmor, isContainer }: Machine): string {
  if (platform === "darwin") return "On macOS it cannot start inside another sandbox. Start pi from a plain terminal.";
  if (platform !== "linux") return "It needs Linux or macOS. On Windows, run pi in WSL 2.";
  if (!has("bwrap")) return install("bubblewrap");
  if (isContainer) {
    const options = ["seccomp", "apparmor", "systempaths"].map((name) => `--security-opt ${name}=unconfined`);
    return `This container forbids it. Start the container with ${options.join(" ")}.`;
  }
  return isRestrictedByAppArmor
    ? "AppArmor forbids it. Run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0, or give bwrap a profile with userns."
    : "It needs user namespaces. Run: sudo sysctl -w kernel.unprivileged_userns_clone=1 user.max_user_namespaces=15000.";
}

const refusal = (why: string, fix: string) =>
  new WorkflowError(
    "policy_denied",
    `Commands run in the OS sandbox, which cannot start here: ${why} ${fix} ${WITHOUT}`,
  );

async function tryCommand(agentDir: string): Promise<{ passed: boolean; output: string }> {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "pi-workflow-")));
  const authority = { root, cwd: root, tools: [], secrets: [], standsFor: root };
  const worktree = { top: root, gitDir: root };
  const shell = new Shell({ rule: { allowlist: null, isSandboxed: true }, authority, worktree, agentDir });
  try {
    return await verdictOf((onData) => shell.runProgram(["true"], { onData, timeout: TIMEOUT_SECONDS }));
  } catch (error) {
    return { passed: false, output: messageOf(error) };
  } finally {
    shell.close();
    rmSync(root, { recursive: true, force: true });
  }
}

let hasWorked = false;

/** Throws unless a command really runs in the sandbox on this machine, and could reach those hosts. */
export async function checkSandbox(agentDir: string, hosts: readonly string[] = []): Promise<void> {
  if (!hasWorked) {
    const { passed, output } = await tryCommand(agentDir);
    if (!passed) throw refusal(headline(output, 400).replace(/\.?$/, "."), fixFor(thisMachine()));
    hasWorked = true;
  }
  if (hosts.length > 0 && process.platform === "linux" && !thisMachine().has("socat"))
    throw refusal("it reaches hosts through socat.", install("socat"));
}
