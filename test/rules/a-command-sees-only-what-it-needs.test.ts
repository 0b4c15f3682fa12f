// Under the real OS sandbox. Every target is a file, a socket or a loopback server made here.
import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { describe, test } from "node:test";
import { SandboxManager } from "@anthropic-ai/sandbox-runtime";
import { wrapCommandWithSandboxMacOS } from "@anthropic-ai/sandbox-runtime/dist/sandbox/macos-sandbox-utils.js";
import * as fc from "fast-check";
import { isNowAllowed } from "../../policy/lacking.ts";
import { shellEnvironment } from "../../policy/shell-env.ts";
import { fixFor } from "../../runtime/agents/shell/sandbox-check.ts";
import { configOf } from "../../runtime/agents/shell/sandbox-rules.ts";
import { homeWithProject } from "../support/commands.ts";

describe("a command sees only what it needs", () => {
  test("the default mode has one program, in the sandbox, and only the user can do without that", (t) => {
    const { ceiling, write } = homeWithProject(t);
    assert.deepEqual(ceiling({ shellAllowlist: ["node"] }).shell, { allowlist: ["node"], isSandboxed: true });
    write({ ".pi/workflow-policy.json": { schemaVersion: 1, shellMode: "unsandboxed", env: ["NPM_TOKEN"] } });
    assert.deepEqual(ceiling().shell, { allowlist: ["node"], isSandboxed: true });
    assert.equal(ceiling({ shellMode: "unsandboxed" }).shell.isSandboxed, false);
    write({ ".pi/workflow-policy.json": { schemaVersion: 1, shellMode: "simple" } });
    assert.equal(ceiling().shell.isSandboxed, true);
  });

  test("the home folder, other projects and the checkout's secrets are hidden, until the policy shows one", async (t) => {
    const { home, write, commit, git, gate } = homeWithProject(t);
    commit({ "a.txt": "tracked", ".gitignore": ".env\n" });
    git("remote", "add", "origin", "https://me:canary@example.com/a.git");
    write({ ".env": "KEY=canary", "../.aws/credentials": "canary", "../other/a.txt": "canary", "../data/b": "shown" });
    const prying = "cat a.txt .env .git/config ~/.aws/credentials ../other/a.txt ~/data/b; git status --short; exit 1";
    const { output, lacking } = await gate(prying);
    assert.match(output, /^tracked/);
    assert.doesNotMatch(output, /canary|shown|fatal/);
    assert.deepEqual(lacking?.read, [join(home, "data/b")]);
    const wider = await gate(prying, { shellMode: "sandboxed", sandbox: { read: ["~/data"] } });
    assert.match(wider.output, /shown/);
    assert.doesNotMatch(wider.output, /canary/);
    assert.equal(isNowAllowed(output, { allowlist: null, isSandboxed: true, read: ["~/data"] }), true);
    assert.equal(isNowAllowed(output, { allowlist: null, isSandboxed: true, read: ["~/else"] }), false);
  });

  test("a socket from outside is not reached, even in a folder that is shown, and its own is", async (t) => {
    const { home, project, write, gate } = homeWithProject(t);
    write({
      "../run/.keep": "",
      "dial.js": `require("net").connect(process.argv[2]).on("connect", () => process.exit(0))`,
      "own.js": `const path = require("os").tmpdir() + "/own.sock";
        require("net").createServer().listen(path, () => require("net").connect(path, () => process.exit(0)))`,
    });
    let connections = 0;
    const policy = { shellAllowlist: ["node"], sandbox: { read: ["~/run"] } };
    for (const address of [join(home, "agent.sock"), join(home, "run/agent.sock"), join(project, "dev.sock"), 0]) {
      const server = createServer(() => connections++).listen(address ? address : { port: 0, host: "127.0.0.1" });
      t.after(() => server.close());
      await once(server, "listening");
      const target = address || (server.address() as any).port;
      if (!address && process.platform !== "linux") continue;
      assert.equal((await gate(`node dial.js ${target}`, policy)).passed, false, String(target));
    }
    assert.equal(connections, 0);
    assert.deepEqual(await gate("node own.js", policy), { passed: true, output: "" });
  });

  test("a denied file is hidden though git tracks it, and one that may not be edited stays as it is", async (t) => {
    const { project, commit, write, gate } = homeWithProject(t);
    commit({ "people/a.csv": "canary", LICENSE: "text" });
    write({ ".claude/settings.json": { permissions: { deny: ["Edit(LICENSE)"] } } });
    const policy = { shellMode: "sandboxed", files: { deny: ["people/"] } };
    const { output } = await gate("cat LICENSE people/a.csv; echo x > LICENSE; echo x > made", policy);
    assert.match(output, /^text/);
    assert.doesNotMatch(output, /canary/);
    assert.deepEqual(
      [readFileSync(join(project, "LICENSE"), "utf8"), existsSync(join(project, "made"))],
      ["text", true],
    );
  });

  test("a variable passes only if it is known to be harmless or the policy names it", async () => {
    const names = fc
      .stringMatching(/^[A-Z]{2,8}_(URL|KEY|TOKEN|DSN|PASS|PATH|[A-Z]{5})$/)
      .filter((name) => !/^LC_/.test(name));
    await fc.assert(
      fc.property(names, (name) => {
        const given = { PATH: "/bin:.", LANG: "C", CI: "1", [name]: "canary", HTTPS_PROXY: "http://me:canary@proxy" };
        assert.deepEqual(shellEnvironment(given).env, { PATH: "/bin", LANG: "C", CI: "1" });
        assert.equal(shellEnvironment(given, [name]).env[name], "canary");
      }),
      { seed: 22 },
    );
  });

  test("a failure names the withheld variables that its output names, and never their values", async (t) => {
    const { write, gate } = homeWithProject(t, { DATABASE_URL: "canary", OTHER_TOKEN: "canary" });
    write({ "check.js": `if (!process.env.DATABASE_URL) { console.error("Set DATABASE_URL"); process.exit(2); }` });
    const { output, lacking } = await gate("node check.js", { shellAllowlist: ["node"] });
    assert.match(output, /withheld: DATABASE_URL\./);
    assert.deepEqual(lacking, { env: ["DATABASE_URL"], read: [] });
    assert.equal((await gate("node check.js", { shellAllowlist: ["node"], env: ["DATABASE_URL"] })).passed, true);
    assert.equal(isNowAllowed(output, { allowlist: null, isSandboxed: true, env: ["DATABASE_*"] }), true);
    assert.equal(isNowAllowed(output, { allowlist: null, isSandboxed: true, env: ["OTHER_TOKEN"] }), false);
  });

  for (const shellMode of ["simple", "unsandboxed"])
    test(`a command that dies of SIGKILL gives 137: ${shellMode}`, async (t) => {
      const policy = { shellMode, shellAllowlist: ["node"] };
      const { output } = await homeWithProject(t).gate(`node -e "process.kill(process.pid, 'SIGKILL')"`, policy);
      assert.match(output, /\(exit code 137\)$/);
    });

  test("where the sandbox cannot start, the fix is this machine's", () => {
    const linux = { platform: "linux", has: () => true, isRestrictedByAppArmor: false, isContainer: false };
    assert.match(fixFor({ ...linux, has: () => false }), /apt-get install bubblewrap/);
    assert.match(fixFor({ ...linux, isRestrictedByAppArmor: true }), /apparmor_restrict_unprivileged_userns=0/);
    assert.match(fixFor({ ...linux, isRestrictedByAppArmor: true, isContainer: true }), /--security-opt seccomp/);
    assert.match(fixFor(linux), /user namespaces/);
    assert.match(fixFor({ ...linux, platform: "win32" }), /WSL 2/);
  });

  test("macOS gets a profile that hides the users' folders, and allows only the command's own sockets", () => {
    const view = {
      ...{ writable: ["/private/tmp/w1/app"], shown: ["/Users/me/.cargo/bin"], hidden: ["/Users/me"] },
      ...{ unwritable: [], gitConfigs: [], links: [], original: "/Users/me/app" },
    };
    const config = configOf({ view, hosts: [], tempDir: "/private/tmp/own" }, [], "darwin");
    SandboxManager.updateConfig(config);
    const { allowUnixSockets, allowAllUnixSockets, allowLocalBinding } = config.network;
    const profile = wrapCommandWithSandboxMacOS({
      ...{ command: "true", needsNetworkRestriction: true, allowUnixSockets, allowAllUnixSockets, allowLocalBinding },
      readConfig: SandboxManager.getFsReadConfig(),
      writeConfig: SandboxManager.getFsWriteConfig(),
    });
    const rule = (head: string) =>
      profile
        .split("\n(")
        .filter((text) => text.startsWith(head))
        .join();
    assert.match(rule("deny file-read*"), /"\/Users"/);
    assert.match(rule("allow file-read*\n"), /\.cargo\/bin.*w1\/app.*tmp\/own/s);
    assert.doesNotMatch(rule("allow file-write*"), /Users\/me/);
    assert.match(rule("allow network-bind"), /local ip.*subpath "\/private\/tmp\/own"/s);
    const reached = rule("allow network-outbound").match(/"[^"]*"/g);
    assert.deepEqual(reached, ['"localhost:*"', '"/private/tmp/own"', '"/private/tmp/w1/app"']);
  });
});
