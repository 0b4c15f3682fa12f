// Restrictions, default tools, children and agent files as other runtimes' authors write them, through real pi.
import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { after, beforeEach, describe, test } from "node:test";
import { Lab, script, until } from "../dev/lab/lab.ts";
import { acting, bash, commitFiles, setPolicy, toolResults, writing } from "../dev/lab/repository.ts";
import { TerminalPi } from "../dev/lab/terminal-pi.ts";

const lab = await Lab.open({ after });
commitFiles(lab, { "a.txt": "a\n" });
lab.write(join(lab.agentDir, "mcp.json"), {
  mcpServers: {
    "my-notes": { command: process.execPath, args: [join(import.meta.dirname, "fixtures/policy/mcp-server.mjs")] },
  },
});
const FLAGGED = "---\nname: flagged\ndescription: Only pi knows of it\n---\nBe brief.";
const pi = await lab.rpc(["--approve", "--skill", lab.write("../flagged/SKILL.md", FLAGGED)]);

const ALWAYS = "Always for this exact script";
const ALL_TOOLS = "Give agents all the tools that your policy allows";
const READING = ["find", "grep", "ls", "read"];
const EVERYTHING = ["apply_patch", "bash", "edit", "find", "git", "grep", "ls", "read", "write"];

beforeEach(() => {
  lab.model.reset();
  pi.resetDialogs();
  setPolicy(lab, { shellAllowlist: ["git", "ls", "echo"] });
  rmSync(join(lab.agentDir, "workflow-consents.json"), { force: true });
  rmSync(join(lab.project, ".claude"), { recursive: true, force: true });
});

const define = (name: string, frontmatter: string) =>
  lab.write(`.claude/agents/${name}.md`, `---\n${frontmatter}\n---\nYou are ${name}.\n`);
const toolsOf = (prompt: string) =>
  Object.keys(lab.agentRequests.findLast((request) => request.prompt === prompt)?.tools ?? { "no request": 1 }).sort();
const answerWith = (...answers: string[]) => {
  pi.answer = () => answers.shift();
};
const verdicts = () => toolResults(lab).map((text) => (/The command is refused/.test(text) ? "refused" : text.trim()));

describe("restrictions", () => {
  test("disallowedTools takes a tool away, and a misspelt restriction fails its call", async () => {
    const body = `await agent("p", { disallowedTools: ["Edit", "Bash(rm:*)"] })
      return agent("q", { disallowed_tools: ["Edit"] }).catch((error) => error.message)`;
    const { result, warnings } = await pi.run(script(body), "--tools all");
    assert.deepEqual(toolsOf("p"), ["find", "git", "grep", "ls", "read", "write"]);
    assert.match(warnings.join(), /takes all of bash away/);
    assert.match(result, /The restrictions are disallowedTools and bashCommandClamp/);
  });

  test("bashCommandClamp holds the agent's commands, and not the script's gate", async () => {
    const call = acting([bash("ls a.txt"), bash("echo ran")], { bashCommandClamp: ["Bash(ls:*)"], gate: "echo ok" });
    assert.deepEqual((await pi.run(writing(`return ${call}`))).failures, []);
    assert.deepEqual(verdicts(), ["a.txt", "refused"]);
    assert.match(JSON.stringify(lab.agentRequests[0].body), /must match one of: Bash\(ls:\*\)/);
  });

  test("a rule in --tools holds for a call that names bash itself", async () => {
    await pi.run(script(`return ${acting([bash("echo a b"), bash("echo b")])}`), '--tools "read, Bash(echo a *)"');
    assert.deepEqual(verdicts(), ["a b", "refused"]);
  });

  test("an agent file's rule holds in the sandbox, where a command may be compound", async () => {
    setPolicy(lab, { shellMode: "sandboxed" });
    define("differ", "tools: Read, Bash(git diff:*), Bash(ls:*)");
    const refused = ["git diff; echo ran", "git diff $(echo HEAD)", "git diff > out.txt", "env git diff", "git log"];
    const call = acting(["git diff --quiet 2>&1 && ls a.txt", ...refused].map(bash), { agentType: "differ" });
    await pi.run(writing(`return ${call}`));
    assert.deepEqual(verdicts(), ["a.txt", ...refused.map(() => "refused")]);
  });

  test("patterns give and take an MCP server's tools, and never reach beyond the grant", async () => {
    setPolicy(lab, { extensionTools: ["mcp__my_notes__e*"] });
    const check = `/workflow check ${lab.write("scripts/a.js", script(""))} --json --tools mcp__*`;
    await until(async () => /erase/.test((await pi.command(check)).text), "pi to connect to its MCP server");
    assert.deepEqual((await pi.json(check)).policy.defaultTools, ["mcp__my_notes__erase"]);

    setPolicy(lab, { extensionTools: ["mcp__my_notes__pid"] });
    define("local", "tools: Read, mcp__my_notes__pid\ndisallowedTools: mcp__my-notes__*");
    await pi.run(script(`await agent("local", { agentType: "local" }); await agent("any", { tools: ["mcp__*"] })`));
    assert.deepEqual(toolsOf("local"), ["read"]);
    assert.deepEqual(toolsOf("any"), ["mcp__my_notes__pid"]);
  });

  test("a rule that cannot be enforced is refused before any spend", async () => {
    define("scribe", "tools: Read, Write(docs/**)");
    await assert.rejects(pi.run(writing(`agent("p", { agentType: "scribe" })`)), /cannot be enforced/);
    assert.deepEqual(lab.model.requests, []);
  });
});

describe("a script with no meta.pi", () => {
  test('approval says that its agents only read, one choice changes that, and "always" remembers it', async () => {
    const line = pi.lineFor(script(`return agent("p")`));
    answerWith(ALL_TOOLS, ALWAYS);
    await pi.finish(line);
    assert.match(pi.dialogs[0].title, /The agents of test can only read\.$/m);
    assert.match(pi.dialogs[1].title, /Authority: write, shell/);

    lab.model.reset();
    await pi.finish(line);
    assert.equal(pi.dialogs.length, 2, "it was asked again");
    assert.deepEqual(toolsOf("p"), EVERYTHING);
  });

  test("in a terminal, Ctrl+T switches to all tools and back, and a typed letter does not", async () => {
    const terminal = await TerminalPi.open(lab);
    await terminal.enter(pi.lineFor(script(`return agent("p")`)));
    await terminal.sees(/can only read/, /your policy allows \(ctrl\+t\)/);
    await terminal.keys("C-t");
    await terminal.sees(/Authority write, shell/, /only read \(ctrl\+t\)/);
    await terminal.keys("C-t");
    await terminal.sees(/Authority read-only/);
    await terminal.keys("t", "C-t");
    await terminal.sees(/Authority write, shell/);
    await terminal.keys("Enter");
    await until(() => lab.agentRequests.length > 0);
    assert.deepEqual(toolsOf("p"), EVERYTHING);
  });

  test("with no UI, the outcome of one from .claude warns that its agents only read", async () => {
    lab.write(".claude/workflows/theirs.js", script(`return agent("p")`, { name: "theirs" }));
    const { warnings } = await lab.json("/workflow run theirs --json");
    assert.match(warnings.join(), /agents of theirs can only read\. In Claude Code they could .*--tools all/);
  });

  test("it asks for what its literal children declare, within the ceiling, and gains nothing itself", async () => {
    define("fetcher", "tools: Read, WebFetch");
    const child = script(`return agent("kid", { agentType: "fetcher" })`, {
      name: "kid",
      pi: { permissions: { network: true } },
    });
    lab.write(".claude/workflows/kid.js", child);
    const parent = script(`await workflow("kid"); await agent("parent", { agentType: "fetcher" })`);
    await assert.rejects(pi.run(parent), /The child kid needs the network permission.*does not allow network/);

    setPolicy(lab, { permissions: { network: true } });
    await pi.run(parent);
    assert.match(pi.dialogs.at(-1).title, /For the child kid: network/);
    assert.deepEqual(toolsOf("kid"), ["fetch_content", "read"]);
    assert.deepEqual(toolsOf("parent"), ["read"]);
    const check = (source: string) => pi.json(`/workflow check --json ${lab.write("scripts/b.js", source)}`);
    assert.equal((await check(script(`workflow("deep-research", "tides")`))).policy.permissions.network, true);
    await assert.rejects(check(script(`workflow("kid")`, { pi: { maxAgents: 5 } })), /its parent's meta\.pi/);
  });
});

describe("agent files", () => {
  test("skills come from .claude and from pi, and the approval names them", async () => {
    lab.write(".claude/skills/style/SKILL.md", "Use tabs.");
    define("writer", "skills: style, flagged");
    await pi.run(script(`return agent("p", { agentType: "writer" })`));
    assert.match(lab.agentRequests[0].system, /Use tabs\..*Be brief\./s);
    assert.match(pi.dialogs[0].title, /Skills: .*style\/SKILL\.md, .*flagged\/SKILL\.md/);
  });

  test("general-purpose.md is the default type, and max_turns: 0 sets no limit", async () => {
    define("general-purpose", "tools: Read\nmax_turns: 0");
    await pi.run(script(`return agent("p")`));
    assert.deepEqual(toolsOf("p"), ["read"]);
    assert.match(lab.agentRequests[0].system, /^You are general-purpose/);
    assert.doesNotMatch(lab.agentRequests[0].system, /You have \d+ turn/);
  });

  test("a type that is switched off is refused, and leaves the built-in default", async () => {
    define("general-purpose", "tools: Read\nenabled: false");
    await assert.rejects(pi.run(script(`agent("p", { agentType: "general-purpose" })`)), /is off: .*enabled: false/);
    await pi.run(script(`return agent("p")`));
    assert.deepEqual(toolsOf("p"), READING);
  });

  test("isolation: worktree keeps the agent's change apart", async () => {
    define("loner", "isolation: worktree");
    const steps = [{ tool: "write", args: { path: "b.txt", content: "b" } }];
    const { runId } = await pi.run(writing(`return ${acting(steps, { agentType: "loner" })}`));
    assert.match((await pi.command(`/workflow worktrees ${runId}`)).text, /d1 .*apart/);
  });
});
