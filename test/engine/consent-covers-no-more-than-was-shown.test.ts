import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { execaSync } from "execa";
import { readAgentDefinition } from "../../runtime/agents/agent-definition.ts";
import { hashJson } from "../../runtime/common/hash.ts";
import { consentViewOf } from "../../runtime/engine/call/call-tools.ts";
import { TestEngine } from "../support/engine.ts";

const ONE = `return agent("a")`;
const READING = ["read", "grep", "find", "ls"];
const SWITCH = { caps: {}, tools: ["all"] };

function engineWith(t: any, permissions: object, answers: unknown[]) {
  const engine = new TestEngine(t, { isAttended: true });
  const allow = (more: object) => {
    const policy = { schemaVersion: 1, permissions: { ...permissions, ...more }, allowInPlace: true };
    writeFileSync(join(engine.agentDir, "workflow-policy.json"), JSON.stringify(policy));
  };
  allow({});
  engine.approve = () => answers.shift();
  const toolsOfRun = async (launch = {}) => {
    await engine.run(ONE, launch);
    return engine.requests.at(-1)?.spec.tools;
  };
  return { engine, allow, toolsOfRun };
}

test("a consent that was given for --tools all does not reach a launch without it", async (t) => {
  const { engine, toolsOfRun } = engineWith(t, { network: true }, ["always", "once"]);
  assert.deepEqual(await toolsOfRun({ tools: ["all"] }), [...READING, "git", "fetch_content"]);
  assert.deepEqual(await toolsOfRun(), READING);
  assert.equal(engine.questions.length, 2);
});

test("a remembered switch to all tools asks again when the ceiling grows, and reads only if nobody answers", async (t) => {
  const { engine, allow, toolsOfRun } = engineWith(t, { network: true }, [SWITCH, "always", undefined]);
  for (const args of [["init"], ["commit", "--allow-empty", "-m", "start"]])
    execaSync("git", ["-c", "user.name=T", "-c", "user.email=t@example.com", ...args], { cwd: engine.project });
  await toolsOfRun();
  assert.ok((await toolsOfRun())?.includes("fetch_content"), "the switch was not remembered");
  assert.equal(engine.questions.length, 2);

  allow({ write: true });
  assert.deepEqual(await toolsOfRun(), READING);
  assert.equal(engine.questions[2].plan.defaults.grant.permissions.write, true, "the question lost the switch");
  assert.match(engine.warnings.join(), /its agents can only read/);
});

test("the switch is offered only where it would give a script that declares nothing more", async (t) => {
  const { engine, allow } = engineWith(t, {}, []);
  engine.approve = () => "once";
  const offerFor = async (body: string, meta = {}) => {
    await engine.run(body, { meta });
    const { toolSwitch, authority } = engine.questions.at(-1).plan;
    return { toolSwitch, isSaid: /can only read/.test(authority.join()) };
  };
  assert.deepEqual(await offerFor(ONE), { toolSwitch: undefined, isSaid: true });
  allow({ network: true });
  assert.deepEqual(await offerFor(ONE), { toolSwitch: "off", isSaid: true });
  assert.deepEqual(await offerFor(ONE, { pi: { version: 1 } }), { toolSwitch: undefined, isSaid: false });
  assert.deepEqual(await offerFor(`await agent("a", { tools: [] })`), { toolSwitch: undefined, isSaid: false });
});

test("a call with another clamp is not replayed, and one whose clamp has no bash to hold is", async (t) => {
  const { engine } = engineWith(t, { shell: true }, []);
  engine.approve = () => "once";
  const body = `await agent("reader", { bashCommandClamp: args }); await agent("runner", { tools: ["Bash"], bashCommandClamp: args })`;
  const meta = { pi: { permissions: { shell: true } } };
  const { runId } = await engine.run(body, { meta, inPlace: true });
  await (await engine.resume(runId, { args: ["Bash(ls)"] })).done;
  assert.deepEqual(
    engine.requests.map(({ prompt }) => prompt),
    ["reader", "runner", "runner"],
  );
});

test("an agent file counts in a consent as it did in 0.1.0, unless what is now read of it bears on the run", (t) => {
  const path = join(new TestEngine(t).project, "a.md");
  const reads = { permissions: { write: false, shell: false, network: false } };
  const runs = { permissions: { ...reads.permissions, shell: true } };
  const borrows = { ...reads, extensionTools: ["mcp__a__b"] };
  // Each with the fields that 0.1.0 read from it, and a grant under which it now means something else.
  for (const [frontmatter, released, grant] of [
    ["tools: Read, Bash(a:*), Bash(b)\nmaxTurns: 3", { tools: ["read", "bash"], maxTurns: 3 }, runs],
    ["tools: mcp__a__*\ndisallowedTools: Bash(rm:*)", { tools: ["mcp__a__*"], disallowedTools: ["bash"] }, borrows],
    ["tools: all\npermissionMode: plan", {}, runs],
    ["isolation: worktree\nmodel: inherit", {}, runs],
    ["extensions: false", {}, borrows],
  ] as const) {
    writeFileSync(path, `---\n${frontmatter}\n---\nWork.`);
    const hashUnder = (given: any) => hashJson(consentViewOf(readAgentDefinition(path).type as any, given, new Map()));
    const stored = hashJson({ name: "a", path, instructions: "Work.", ...released });
    assert.equal(hashUnder(reads), stored, `a consent was lost: ${frontmatter}`);
    assert.notEqual(hashUnder(grant), stored, `a consent covers what it did not: ${frontmatter}`);
  }
  writeFileSync(path, "---\ntools: Bash(a)\ndisallowedTools: Bash\n---\nWork.");
  const { commands }: any = consentViewOf(readAgentDefinition(path).type as any, runs as any, new Map());
  assert.equal(commands, undefined, "a rule for a tool that the agent never has cost a consent");
});
