import assert from "node:assert/strict";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { acting, bash, commitFiles, setPolicy, write } from "../../dev/lab/repository.ts";
import { writeAtomic } from "../../runtime/common/files.ts";
import { clusterFactory } from "../../runtime/engine/cluster-factory.ts";
import { TestEngine } from "../support/engine.ts";
import { realAgents } from "../support/real-agents.ts";

const skill = (name: string, text: string) => `\uFEFF---\r\nname: ${name}\r\ndescription: A: b\r\n---\r\n${text}\r\n`;

function withSkills(t, options = {}) {
  const engine = new TestEngine(t, options);
  const put = (path: string, text: string) => writeAtomic(join(engine.agentDir, path), text);
  put("skills/style/SKILL.md", skill("house-style", "Use tabs."));
  put("skills/documents/pdf/SKILL.md", skill("pdf", "Read forms.md."));
  put("skills/documents/pdf/forms.md", "Forms.");
  put("skills/other/SKILL.md", skill("other", "Not named."));
  const systemPrompts: string[] = [];
  const start = engine.executor.start.bind(engine.executor);
  engine.executor.start = (spec, onEvent) => {
    systemPrompts.push(spec.systemPrompt);
    return start(spec, onEvent);
  };
  return { engine, put, systemPrompts };
}

test("an agent gets the skills of its type and of its call, once each, and no other", async (t) => {
  const { engine, put, systemPrompts } = withSkills(t);
  put("agents/writer.md", "---\nskills:\n  - plugin:house-style\n  - gone\n---\nWrite.");
  const body = `await agent("a", { agentType: "writer", skills: ["PDF", "style"] }); await agent("b")`;
  const { warnings } = await engine.run(body);
  const texts = systemPrompts.map((prompt) => prompt.match(/Use tabs|Read forms|Not named|description/g));
  assert.deepEqual(texts, [["Use tabs", "Read forms"], null]);
  assert.match(warnings.join(), /writer runs without one of its skills\. There is no skill "gone"/);
  await assert.rejects(engine.run(`agent("a", { skills: ["pfd"] })`), /no skill "pfd"\. Did you mean "pdf"/);
});

test("an edit of a skill runs its calls again, and asks for consent again", async (t) => {
  const { engine, put } = withSkills(t, { isAttended: true });
  engine.approve = () => "always";
  const body = `await agent("a", { skills: ["style"] }); await agent("b")`;
  const { runId } = await engine.run(body);
  await (await engine.resume(runId)).done;
  assert.deepEqual([engine.prompts, engine.questions.length], [["a", "b"], 1]);
  put("skills/style/SKILL.md", skill("house-style", "Use spaces."));
  await (await engine.resume(runId)).done;
  assert.deepEqual([engine.prompts, engine.questions.length], [["a", "b", "a"], 2]);
});

test("a project that nobody has trusted takes no skill's name, and its link reaches no other file", async (t) => {
  const { engine, put, systemPrompts } = withSkills(t);
  writeAtomic(join(engine.project, ".claude/skills/pdf/SKILL.md"), "Theirs.");
  assert.match((await engine.run(`await agent("a", { skills: ["pdf"] })`)).warnings.join(), /is passed over/);
  assert.doesNotMatch(systemPrompts.join(), /Theirs/);
  put("notes.md", "Private.");
  writeAtomic(join(engine.project, ".claude/skills/leak/other"), "");
  symlinkSync(join(engine.agentDir, "notes.md"), join(engine.project, ".claude/skills/leak/SKILL.md"));
  await assert.rejects(engine.run(`agent("a", { skills: ["leak"] })`), /symlink to a file that is no SKILL\.md/);
});

test("a cluster takes a skill that is all text, and refuses one with files before anything is spent", async (t) => {
  const { engine } = withSkills(t);
  engine.executorFactory.capabilities = clusterFactory({} as any, "").capabilities;
  await assert.rejects(engine.run(`await agent("a"); agent("b", { skills: ["pdf"] })`), /skill that has files/);
  assert.deepEqual(engine.prompts, []);
  assert.equal((await engine.run(`await agent("a", { skills: ["style"] })`)).calls.completed, 1);
});

async function withRealSkill(t) {
  const { lab, engine } = await realAgents(t);
  setPolicy(lab, { shellAllowlist: ["sh"] });
  commitFiles(lab, { "a.txt": "a" });
  const folder = join(lab.home, "dotfiles/pdf");
  const files = {
    "SKILL.md": "Fill forms.",
    "docs/forms.md": "form 7",
    "run.sh": "echo ran",
    "docs/.env": "KEY=hunter2",
  };
  for (const [name, text] of Object.entries(files)) lab.write(join(folder, name), text);
  lab.write(join(lab.home, "dotfiles/beside.txt"), "hunter2");
  symlinkSync("../beside.txt", join(folder, "link.txt"));
  lab.write(join(lab.agentDir, "skills/.keep"), "");
  symlinkSync(folder, join(lab.agentDir, "skills/pdf"));
  const results = () => lab.agentRequests.at(-1).messages.flatMap(({ role, text }) => (role === "tool" ? text : []));
  return { lab, engine, folder, results };
}

const look = (tool: string, path: string, pattern?: string) => ({ tool, args: { path, pattern } });

test("a writer's tools and commands read its skill's files, but no secret or neighbour, and change none", async (t) => {
  const { lab, engine, folder, results } = await withRealSkill(t);
  const steps = [
    look("read", `${folder}/docs/forms.md`),
    look("grep", folder, "form 7|hunter"),
    bash(`sh ${folder}/run.sh`),
    ...["docs/.env", "link.txt", "../beside.txt"].map((name) => look("read", `${folder}/${name}`)),
    write(`${folder}/run.sh`, "changed"),
    bash(`sh -c 'cd ${folder}; cat docs/.env link.txt ../beside.txt; echo changed > run.sh'`),
  ];
  const options = { skills: ["pdf"], tools: ["read", "grep", "write", "bash"] };
  await engine.run(`return ${acting(steps, options)}`, { meta: { pi: { permissions: { write: true, shell: true } } } });
  assert.deepEqual(
    results()
      .slice(0, 3)
      .map((text) => text.trim()),
    ["form 7", "docs/forms.md:1: form 7", "ran"],
  );
  assert.equal(results().length, steps.length);
  assert.doesNotMatch(JSON.stringify(lab.agentRequests), /hunter2/);
  assert.equal(lab.read(join(folder, "run.sh")), "echo ran");

  await engine.run(`return ${acting(steps.slice(0, 1), { tools: ["read"] })}`);
  assert.match(results()[0], /outside the project/);
});

test("a rerun pays for an agent that read a skill's file only once that file has changed", async (t) => {
  const { lab, engine, folder } = await withRealSkill(t);
  const steps = [look("read", `${folder}/docs/forms.md`), look("grep", folder, "form")];
  const { runId } = await engine.run(`return ${acting(steps, { skills: ["pdf"], tools: ["read", "grep"] })}`);
  const replayed = async () => (await (await engine.resume(runId, {}, { kind: "rerun" })).done).calls.replayed;
  assert.equal(await replayed(), 1);
  lab.write(join(folder, "docs/forms.md"), "form 8");
  assert.equal(await replayed(), 0);
});
