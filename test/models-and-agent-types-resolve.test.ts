import assert from "node:assert/strict";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { after, beforeEach, describe, test } from "node:test";
import { Lab, script } from "../dev/lab/lab.ts";
import { readAgentDefinition } from "../runtime/agents/agent-definition.ts";

const models = [{ id: "main" }, { id: "small" }, { id: "deep-thinker", reasoning: true }, { id: "out-of-scope" }];
const lab = await Lab.open({ after }, { models });
const providerExtension = (name) => {
  const config = { ...lab.model.providerConfig([{ id: `${name}-model` }]), apiKey: `${name}-key` };
  return `export default (pi) => pi.registerProvider("${name}", ${JSON.stringify(config)})`;
};
lab.write(join(lab.agentDir, "extensions/installed.js"), providerExtension("installed"));
lab.write("given.js", providerExtension("given"));
const scope = "main,small,deep-thinker,installed/*,given/*";
const pi = await lab.rpc([
  "--approve",
  "-e",
  "given.js",
  "--models",
  scope,
  "--model",
  "scripted/main",
  "--api-key",
  "typed-key",
]);
beforeEach(() => {
  lab.model.reset();
  lab.settings({ modelAliases: { Opus: "scripted/deep-thinker", haiku: "small", stale: "gone" } });
  pi.resetDialogs();
});

/** Makes one call for each set of options, and gives the requests in that order. */
async function requestsFor(options: object[], meta = {}, flags = "") {
  lab.model.reset();
  const body = `await parallel(${JSON.stringify(options)}.map((options, index) => () => agent(String(index), options)))`;
  assert.deepEqual((await pi.run(script(body, meta), flags)).failures, []);
  return lab.agentRequests.toSorted((a, b) => Number(a.prompt) - Number(b.prompt));
}

async function refusalOf(options: object) {
  const { text, isError } = await pi.command(
    pi.lineFor(script(`await agent("a")\nagent("b", ${JSON.stringify(options)})`)),
  );
  assert.deepEqual([isError, pi.dialogs, lab.model.requests], [true, [], []]);
  return text;
}

const choiceOf = ({ model, body }) => [model, body.reasoning_effort].filter(Boolean).join(" ");

describe("models", () => {
  test("exact, fuzzy and aliased names, with thinking clamped to the model", async () => {
    const rows: [object, string][] = [
      [{}, "main"],
      [{ model: "inherit" }, "main"],
      [{ model: "scripted/small", effort: "high" }, "small"],
      [{ model: " THINKER ", thinking: "low" }, "deep-thinker low"],
      [{ model: "opus", effort: "max" }, "deep-thinker high"],
      [{ model: "opus", effort: "Low", thinking: "inherit", isolation: "none" }, "deep-thinker low"],
      [{ model: "opus:low" }, "deep-thinker low"],
      [{ model: "opus[1m]", thinking: "off" }, "deep-thinker"],
    ];
    const requests = await requestsFor(rows.map(([options]) => options));
    assert.deepEqual(
      requests.map(choiceOf),
      rows.map(([, choice]) => choice),
    );
  });

  test("a call's model wins over its phase's, and that over --model, which a person may take from any scope", async () => {
    const meta = { phases: [{ title: "Cheap", model: "haiku" }] };
    const requests = await requestsFor(
      [{ phase: "Cheap", model: "main" }, { phase: "Cheap" }, {}],
      meta,
      "--model out-of",
    );
    assert.deepEqual(requests.map(choiceOf), ["main", "small", "out-of-scope"]);
    assert.match(pi.dialogs[0].title, /Model: +scripted\/out-of-scope, scripted\/small/);
  });

  test("a model with no match is refused before any spend, with the fix", async () => {
    assert.match(
      await refusalOf({ model: "sonnet" }),
      /:3:1: No model matches "sonnet".*set modelAliases in .*workflows\.json/,
    );
    assert.match(await refusalOf({ model: "stale" }), /"stale", which modelAliases turns into "gone"/);
    for (const model of ["out-of-scope", "scripted/made-up"])
      assert.match(await refusalOf({ model }), /No model matches/);
    await assert.rejects(pi.run(script("", { phases: [{ title: "A", model: "sonnet" }] })), /No model matches/);
  });

  test("one that only a branch may use is a warning before approval", async () => {
    const body = `const MODELS = { cheap: "haiku", dear: "fable" };
      const model = args?.model ?? MODELS.dear;
      await agent("p", { model });
      await agent("p", { model: args ? "sonnet" : MODELS.cheap, agentType: args === "x" && "Explor" })`;
    const { models, warnings } = await pi.json(`/workflow check --json ${lab.write("branches.js", script(body))}`);
    assert.deepEqual(models, ["scripted/main", "scripted/small"]);
    assert.deepEqual(
      warnings.map((warning) => /^A call with (.*) will fail if it is reached/.exec(warning)?.[1]),
      ['model "fable"', 'model "sonnet"', 'agentType "Explor"'],
    );
  });

  test("providers from an installed extension, from -e and with --api-key each get their own key", async () => {
    const requests = await requestsFor([{ model: "installed-model" }, { model: "given-model" }, {}]);
    assert.deepEqual(
      requests.map(({ model, authorization }) => `${model} ${authorization}`),
      ["installed-model Bearer installed-key", "given-model Bearer given-key", "main Bearer typed-key"],
    );
  });
});

describe("agent types", () => {
  const define = (path, frontmatter, body = "Be careful.") => lab.write(path, `---\n${frontmatter}\n---\n\n${body}\n`);
  const toolsOf = ({ tools }) => Object.keys(tools).sort().join();

  test("every folder is read, and the first one wins", async () => {
    const folders = [".pi", ".agents", ".claude", lab.agentDir, join(lab.home, ".claude")];
    for (const [rank, folder] of folders.entries()) {
      for (let type = 0; type <= rank; type++)
        lab.write(`${folder}/agents/nested/type-${type}.md`, `From folder ${rank}.`);
    }
    const requests = await requestsFor(folders.map((_, type) => ({ agentType: `type-${type}` })));
    for (const [rank, { system }] of requests.entries()) assert.ok(system.startsWith(`From folder ${rank}.`));
  });

  test("Claude Code's definitions work as people write them", async () => {
    const description =
      'description: Use it when: asked. <example>\nContext: a PR\nuser: "review"\n- a point\n</example>';
    define(
      ".claude/agents/a.md",
      `name: Code Reviewer\n${description}\ntools: Read, Glob, Bash(npm test: *), TodoWrite\ncolor: red`,
    );
    lab.write(
      ".claude/agents/b.md",
      "\uFEFF--- \r\nName: b\r\nmodel: inherit\r\ntools:\r\n- Grep\r\n- LS # lists\r\n---\r\nB.",
    );
    define(".claude/agents/c.md", 'tools: *\ndisallowedTools: ["Grep"]\nmodel: opus\neffort: Low\nmaxTurns: "3"');
    define(".claude/agents/d.md", "tools:\n  # inherits\nhooks:\n  PreToolUse:\n    - matcher: Bash");
    const [a, b, c, d, explore] = await requestsFor([
      { agentType: "my-plugin:code_reviewer", schema: { type: "integer" } },
      { agentType: "B", model: "small" },
      { agentType: "c", model: "small", thinking: "high", maxTurns: 9 },
      { agentType: "d" },
      { agentType: "explore" },
    ]);
    assert.deepEqual([a, b, c, d, explore].map(toolsOf), [
      "StructuredOutput,find,read",
      "grep,ls",
      "find,ls,read",
      "find,grep,ls,read",
      "find,grep,ls,read",
    ]);
    assert.deepEqual([b, c].map(choiceOf), ["small", "deep-thinker low"]);
    assert.match(c.system, /^Be careful\..*You have 3 turns/s);
    assert.match((await pi.command(`/workflow status last`)).text, /Code Reviewer runs without bash/);
  });

  test("frontmatter that is no valid YAML is read as it was meant", () => {
    const rows: [string, object][] = [
      ["name: Reviewer: strict", { name: "Reviewer: strict" }],
      ["  name: a\n  model: 'haiku' # cheap\n  tools:\n    - Read", { name: "a", model: "haiku", tools: ["read"] }],
      ["tools:\n\t- Read\n\t- Glob", { tools: ["read", "find"] }],
      ['tools: "Read", "Grep"', { tools: ["read", "grep"] }],
      ["tools: Bash(echo (x), a: b),\n  LS", { tools: ["bash(echo (x), a: b)", "ls"] }],
      ["tools: *, Read", { tools: ["*", "read"] }],
      ["tools: []\nmodel:\nhooks:\n  model: other", { tools: [], model: undefined }],
    ];
    for (const [frontmatter, expected] of rows) {
      const { type } = readAgentDefinition(define("sloppy.md", frontmatter));
      assert.deepEqual(Object.fromEntries(Object.keys(expected).map((key) => [key, type[key]])), expected, frontmatter);
    }
    const { type } = readAgentDefinition(define("sloppy.md", "tools:\n  bash: false"));
    assert.match(String(type), /sloppy\.md: tools must be array/);
  });

  test("a misspelt or broken type is refused before any spend, with the fix", async () => {
    assert.match(await refusalOf({ agentType: "Explor" }), /Did you mean "Explore"\? Known: .*general-purpose/);
    define(".pi/agents/turns.md", "max_turns: many");
    assert.match(await refusalOf({ agentType: "turns" }), /turns\.md: max_turns must be integer/);
    define(".pi/agents/costly.md", "model: sonnet");
    assert.match(await refusalOf({ agentType: "costly" }), /costly\.md: No model matches "sonnet"/);
    lab.write(".pi/agents/blank.md", "");
    assert.match(await refusalOf({ agentType: "blank" }), /blank\.md: it is empty/);
    symlinkSync(join(lab.agentDir, "models.json"), join(lab.project, ".pi/agents/keys.md"));
    assert.match(await refusalOf({ agentType: "keys" }), /keys\.md: it is a symlink to a file that is not Markdown/);
  });
});
