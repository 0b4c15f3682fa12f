// Commands in the real OS sandbox, with no pi and no run around them.
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { execaSync } from "execa";
import { loadCeiling } from "../../policy/ceiling.ts";
import { Shell } from "../../runtime/agents/shell/shell.ts";

/** A home with a repository in it. `env` is this process's until the test ends. */
export function homeWithProject(t: { after(cleanUp: () => unknown): void }, env: Record<string, string> = {}) {
  const home = realpathSync(mkdtempSync(join(tmpdir(), "workflow-home-")));
  const [project, agentDir] = [join(home, "project"), join(home, "agent")];
  for (const folder of [project, agentDir]) mkdirSync(folder);
  const before = { ...process.env };
  Object.assign(process.env, { HOME: home, ...env });
  t.after(() => {
    for (const name of Object.keys(process.env)) if (!(name in before)) delete process.env[name];
    Object.assign(process.env, before);
    rmSync(home, { recursive: true, force: true });
  });
  const git = (...args: string[]) =>
    execaSync("git", ["-c", "user.name=Test", "-c", "user.email=test@example.com", ...args], { cwd: project }).stdout;
  git("init", "-q");

  function write(files: Record<string, string | Uint8Array | object>, mode = 0o644) {
    for (const [path, content] of Object.entries(files)) {
      const file = resolve(project, path);
      mkdirSync(dirname(file), { recursive: true });
      const isData = typeof content === "string" || content instanceof Uint8Array;
      writeFileSync(file, isData ? content : JSON.stringify(content), { mode });
    }
  }
  function commit(files: Parameters<typeof write>[0]) {
    write(files);
    git("add", "-f", "--", ...Object.keys(files));
    git("commit", "-qm", "commit");
  }
  function ceiling(policy?: object) {
    if (policy) write({ [join(agentDir, "workflow-policy.json")]: { schemaVersion: 1, ...policy } });
    return loadCeiling({ agentDir, project, isTrusted: true });
  }
  /** In place, as the policy allows it. */
  async function gate(command: string, policy: object = { shellMode: "sandboxed" }) {
    const { shell: rule, files } = ceiling(policy);
    const authority = { root: project, cwd: project, tools: [], secrets: [], files };
    const shell = new Shell({ rule, authority, worktree: undefined, agentDir });
    return shell.runGate(command, new AbortController().signal).finally(() => shell.close());
  }
  return { home, project, agentDir, git, write, commit, ceiling, gate };
}
