import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { storeAddition } from "../../policy/additions.ts";
import { loadCeiling, POLICY_FILE, PROJECTS_FILE } from "../../policy/ceiling.ts";
import { readJson, writeAtomic, writeJson } from "../../runtime/common/files.ts";
import { git, initRepository } from "../support/checkout.ts";
import { TestEngine } from "../support/engine.ts";

const FIXTURES = join(import.meta.dirname, "../fixtures/policy");
const BODY = `if (args.goes) { await agent("x", { gate: args.gate }); await agent.exec(["make"]) } return "ran"`;
const LAUNCH = { meta: { pi: { permissions: { write: true, shell: true } } }, args: { gate: "npm test" } };
const NEEDED = { permissions: { write: true, shell: true }, shellAllowlist: ["npm", "make"] };

function answering(t, answer: string | undefined, isAttended = true) {
  const engine = new TestEngine(t, { isAttended });
  initRepository(engine.project);
  git(engine.project, "commit", "--allow-empty", "-qm", "start");
  engine.approve = ({ type }) => (type === "raise_ceiling" ? answer : "once");
  return engine;
}

const asked = (engine: TestEngine) => engine.questions.map(({ type }) => type);
const stored = ({ agentDir }: TestEngine, name: string): any => readJson(join(agentDir, name));
const ceilingIn = (project: string, { agentDir }: TestEngine, more = {}) =>
  loadCeiling({ agentDir, project, isTrusted: true, ...more });

test("one question lists all that is missing, and what it allows holds in this project alone", async (t) => {
  const engine = answering(t, "this_project");
  assert.equal((await engine.run(BODY, LAUNCH)).result, "ran");
  assert.match(engine.questions[0].missing.join("\n"), /Write files\n.*Run commands\n.*npm, make$/);
  assert.deepEqual(stored(engine, PROJECTS_FILE).projects, { [engine.project]: NEEDED });
  assert.equal(stored(engine, POLICY_FILE), undefined);
  assert.deepEqual(readdirSync(engine.project), [".git"]);
  assert.equal(ceilingIn(`${engine.project}-2`, engine).permissions.write, false);
  assert.equal(ceilingIn(engine.project, engine, { isWorker: true }).permissions.write, false);

  await engine.run(BODY, LAUNCH);
  assert.deepEqual(asked(engine), ["raise_ceiling", "approve_launch", "approve_launch"]);
  await engine.run(BODY, { ...LAUNCH, args: { gate: "pytest -q" } });
  assert.match(engine.questions[3].missing[0], /^- Start these programs.*: pytest$/);
});

test("allowing it for all adds only what is missing to a version 1 policy", async (t) => {
  const engine = answering(t, "all_projects");
  const before: any = readJson(join(FIXTURES, "workflow-policy-v1.json"));
  writeJson(join(engine.agentDir, POLICY_FILE), before);
  await engine.run(BODY, { ...LAUNCH, inPlace: true });
  assert.deepEqual(stored(engine, POLICY_FILE), {
    ...before,
    shellAllowlist: ["npm", "git", "make"],
    allowInPlace: true,
  });
});

test("the network comes with hosts, unless the user has listed some", async (t) => {
  for (const listed of [[], ["example.org"]]) {
    const engine = answering(t, "this_project");
    writeJson(join(engine.agentDir, POLICY_FILE), { schemaVersion: 1, networkAllowlist: listed });
    await engine.run("return 1", { meta: { pi: { permissions: { network: true } } } });
    assert.deepEqual(ceilingIn(engine.project, engine).hosts, listed.length > 0 ? listed : ["*"]);
  }
});

test("without a person's yes the launch is refused, and nothing is stored", async (t) => {
  for (const engine of [answering(t, "cancel"), answering(t, undefined), answering(t, "all_projects", false)]) {
    await assert.rejects(engine.start(BODY, LAUNCH), /needs the write permission/);
    assert.deepEqual(readdirSync(engine.agentDir), []);
  }
});

test("nothing is offered for a launch that would be refused all the same", async (t) => {
  const engine = answering(t, "all_projects");
  await assert.rejects(engine.start(BODY, { ...LAUNCH, args: { gate: "npm test && ls" } }), /more than one plain/);
  const narrow = (policy: object) =>
    writeJson(join(engine.project, ".pi", POLICY_FILE), { schemaVersion: 1, ...policy });
  narrow({ permissions: { shell: false } });
  await assert.rejects(engine.start(BODY, LAUNCH), /\.pi.workflow-policy.json sets shell to false/);
  narrow({ shellAllowlist: ["make"] });
  await assert.rejects(engine.start(BODY, LAUNCH), /\.pi.workflow-policy.json forbids.*: npm$/s);
  assert.deepEqual(asked(engine), []);
});

test("grants that are given at once are all kept", async (t) => {
  const engine = new TestEngine(t);
  const give = (scope: any) => (name: string) =>
    storeAddition(engine.agentDir, engine.project, scope, { shellAllowlist: [name] });
  await Promise.all([...["a", "b", "c"].map(give("this_project")), ...["d", "e", "f"].map(give("all_projects"))]);
  assert.deepEqual(ceilingIn(engine.project, engine).shell.allowlist?.sort(), [..."abcdef"]);
});

test("a stored file of projects opens whole, and a damaged one denies all and says why", (t) => {
  const engine = new TestEngine(t);
  const text = readFileSync(join(FIXTURES, "workflow-projects-v1.json"), "utf8");
  writeAtomic(join(engine.agentDir, PROJECTS_FILE), `\uFEFF${text.replaceAll("\n", "\r\n")}`);
  assert.partialDeepStrictEqual(ceilingIn("/home/user/shop", engine), {
    permissions: { write: true, shell: true, network: true },
    shell: { allowlist: ["npm"] },
    hosts: ["example.org"],
    extensionTools: ["web_search"],
    allowInPlace: true,
    verification: { user: [["npm", "test"]] },
  });
  assert.deepEqual(ceilingIn("/home/user/other", engine).verification.user, []);
  writeAtomic(join(engine.agentDir, PROJECTS_FILE), text.replace("shellAllowlist", "shellAllowList"));
  const damaged = ceilingIn("/home/user/shop", engine);
  assert.equal(damaged.permissions.write, false);
  assert.match(damaged.problems.join(), /workflow-projects.json.*shellAllowList is not a known key/);
});
