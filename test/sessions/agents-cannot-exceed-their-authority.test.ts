// Ceilings, consent, the set-up wizard, keys, and the tools that reach beyond the project, through real pi.
import assert from "node:assert/strict";
import { existsSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { after, beforeEach, describe, test } from "node:test";
import { createMcpExtension } from "@earendil-works/pi-coding-agent";
import { Lab, script, until } from "../../dev/lab/lab.ts";
import { stillAlive } from "../../dev/lab/processes.ts";
import {
  acting,
  bash,
  commitFiles,
  node,
  read,
  setPolicy,
  toolResults,
  write,
  writing,
} from "../../dev/lab/repository.ts";
import { loadCeiling } from "../../policy/ceiling.ts";
import { ownPi } from "../support/own-pi.ts";
import { serve } from "../support/site.ts";

const FIXTURES = join(import.meta.dirname, "..", "fixtures/policy");
const KEYS = { OPENAI_API_KEY: "canary-1", HF_TOKEN: "canary-2", IN_MODELS: "canary-3", GATEWAY_PASS: "canary-4" };
const ONLINE = { permissions: { network: true }, networkAllowlist: ["127.0.0.1", "localhost"] };

const lab = await Lab.open({ after });
const site = await serve({ after }, { "/tides": "<h1>Tides</h1><p>The moon pulls the sea.</p>" });
const userPolicy = join(lab.agentDir, "workflow-policy.json");
const projectPolicy = join(lab.project, ".pi/workflow-policy.json");
const provider = lab.model.providerConfig();

commitFiles(lab, { "a.txt": "a" });
Object.assign(lab.env, KEYS, { HARMLESS: "seen", GATEWAY_CONFIG: JSON.stringify(provider) });
lab.write(join(lab.agentDir, "models.json"), { providers: { scripted: { ...provider, apiKey: "$IN_MODELS" } } });
lab.write(join(lab.agentDir, "mcp.json"), {
  mcpServers: { "my-notes": { command: process.execPath, args: [join(FIXTURES, "mcp-server.mjs")] } },
});
const pi = await ownPi(lab, ["-e", join(FIXTURES, "tools-extension.ts")], { extensions: [createMcpExtension()] });

beforeEach(() => {
  for (const path of [userPolicy, projectPolicy]) rmSync(path, { force: true });
  lab.model.reset();
  pi.resetDialogs();
});

const online = (body: string) => script(body, { pi: { permissions: { network: true } } });
const use = (tool: string, args = {}) => ({ tool, args });

async function assertRefused(source: string, message: RegExp, tail = "") {
  await assert.rejects(pi.run(source, tail), message);
  assert.deepEqual(lab.agentRequests, []);
  const others = pi.dialogs.filter(({ title }) => !/needs more than you allow/.test(title));
  assert.deepEqual(others, [], "only the offer of what is missing may come before a refusal");
}

describe("the ceiling", () => {
  const writer = writing(`return ${acting([write("a.txt", "b")])}`);
  const ceiling = (isTrusted = true) => loadCeiling({ agentDir: lab.agentDir, project: lab.project, isTrusted });

  test("with no file, nothing but reading, whatever the project or --tools asks for", async () => {
    await assertRefused(writer, /There is no .*workflow-policy.json.*\/workflow-setup/);
    await assertRefused(script('return agent("x")'), /needs the shell permission/, "--tools Bash");
    lab.write(projectPolicy, lab.read(join(FIXTURES, "workflow-policy-v1.json")));
    await assertRefused(writer, /cannot grant it: a project's file only narrows/);
  });

  test("a malformed file refuses every launch, and says why", async () => {
    lab.write(userPolicy, '{ "schemaVersion": 1, ');
    await assertRefused(writer, /workflow-policy.json is not valid JSON/);
    setPolicy(lab, { shellAllowList: [] });
    await assertRefused(writer, /shellAllowList is not a known key. Did you mean "shellAllowlist"/);
    setPolicy(lab, { networkAllowlist: ["https://example.org/"] });
    await assertRefused(writer, /networkAllowlist\[0\].*Write a bare host/);
    setPolicy(lab, { schemaVersion: 2 });
    await assertRefused(writer, /schemaVersion must be 1/);
    setPolicy(lab);
    lab.write(projectPolicy, { schemaVersion: 1, permissions: { shell: "no" } });
    await assertRefused(writer, /\.pi\/workflow-policy.json: permissions.shell must be boolean/);
    await assertRefused(script(`return ${acting([read("a.txt")])}`), /It may deny something/);
  });

  test("a version 1 file is read, and a project's file only takes away from it", async () => {
    lab.write(userPolicy, `\uFEFF${lab.read(join(FIXTURES, "workflow-policy-v1.json")).replaceAll("\n", "\r\n")}`);
    lab.write(projectPolicy, {
      schemaVersion: 1,
      permissions: { write: false },
      allowInPlace: true,
      worktree: { setup: [["evil"]] },
      shellAllowlist: [" npm", "curl"],
      extensionTools: ["shout"],
      verificationCommands: [["make"]],
      networkAllowlist: ["Python.org", "api.example.org", "other.test"],
    });
    const { whyNot, sources, ...narrowed } = ceiling();
    assert.deepEqual(narrowed, {
      permissions: { write: false, shell: true, network: true },
      shell: { allowlist: ["npm"], isSandboxed: true },
      files: { deny: [], unwritable: [], allow: [] },
      hosts: ["docs.python.org", "api.example.org"],
      extensionTools: [],
      allowInPlace: false,
      problems: [],
      worktree: { copy: ["node_modules", ".venv"], setup: [["npm", "run", "build"]] },
      verification: { user: [["npm", "test"]], project: [["make"]] },
    });
    assert.deepEqual([ceiling(false).permissions.write, ceiling(false).verification.project], [true, []]);
    await assertRefused(writer, /\.pi\/workflow-policy.json sets write to false/);
  });

  test("a project cannot take the sandbox away, but may name the only programs that run in it", () => {
    setPolicy(lab, { shellMode: "sandboxed", shellAllowlist: [] });
    lab.write(projectPolicy, { schemaVersion: 1, shellMode: "simple", shellAllowlist: ["npm"] });
    assert.deepEqual(ceiling().shell, { allowlist: ["npm"], isSandboxed: true });
  });

  test("a call or a child gets no more than its script declares", async () => {
    setPolicy(lab);
    const child = lab.write("scripts/child.js", writer);
    await assertRefused(script('return agent("x", { tools: ["Write"] })'), /"write" needs the write permission/);
    await assertRefused(script('return agent("x", { gate: "npm test" })'), /gate needs the shell permission/);
    await assertRefused(script('return agent("x", { tools: ["b*"] })'), /"b\*" matches no tool that this run may use/);
    await assertRefused(
      script(`return workflow({ scriptPath: "${child}" })`, { pi: { version: 1 } }),
      /child test needs the write permission/,
    );
    const computed = `return Promise.all([agent("x", { tools: [args.tool] }), workflow({ scriptPath: args.child })]
      .map((call) => call.catch(({ kind }) => kind)))`;
    const { result } = await pi.run(script(computed), JSON.stringify({ tool: "bash", child }));
    assert.deepEqual([result, lab.agentRequests], [["policy_denied", "policy_denied"], []]);
  });
});

test("consent to a run that may write covers only its args and its policy", async () => {
  setPolicy(lab);
  const line = pi.lineFor(writing("return args"));
  pi.answer = ({ options }) => options.find((option) => /^Always/.test(option));
  const asks = async (args: string) => {
    pi.dialogs = [];
    await pi.finish(line + args);
    return pi.dialogs.length > 0;
  };
  assert.deepEqual([await asks("one"), await asks("one"), await asks("two")], [true, false, true]);
  setPolicy(lab, { shellAllowlist: ["make"] });
  assert.equal(await asks("one"), true);
});

describe("/workflow-setup", () => {
  const answering = (answers: unknown[]) => {
    pi.resetDialogs();
    pi.answer = () => answers.shift();
  };
  const SIMPLE = "Simple: only the programs that I list, inside the OS sandbox";
  const NOTHING_MORE = { env: [], sandbox: { read: [] }, files: { deny: [], allow: [] } };
  const ANSWERS = [
    ...["Yes", "Yes", SIMPLE, "npm test", " npm \r\n\ngit, npm", "Yes", "https://example.org", "Example.ORG", ""],
    ...["npm test && npm run lint", "npm test", "", "No"],
  ];

  test("asks again for a bad line, shows the exact file, and starts from it next time", async () => {
    answering([...ANSWERS, true]);
    assert.match((await pi.command("/workflow-setup")).text, /^Wrote /);
    const text = lab.read(userPolicy);
    assert.deepEqual(JSON.parse(text), {
      schemaVersion: 1,
      permissions: { write: true, shell: true, network: true },
      shellMode: "simple",
      ...NOTHING_MORE,
      shellAllowlist: ["npm", "git"],
      networkAllowlist: ["example.org"],
      verificationCommands: [["npm", "test"]],
      extensionTools: [],
      allowInPlace: false,
      worktree: { copy: ["node_modules"], setup: [] },
    });
    assert.match(
      pi.dialogs.map(({ title }) => title).join(),
      /"npm test" is more than a name.*Write a bare host.*more than one plain command/s,
    );
    assert.deepEqual([pi.dialogs.at(-1).title, pi.dialogs.at(-1).message], [`Write ${userPolicy}?`, text]);

    const stored = lab.read(join(FIXTURES, "workflow-policy-v1.json"));
    lab.write(userPolicy, stored);
    pi.answer = ({ options, prefill }) => options?.[0] ?? prefill ?? true;
    assert.match((await pi.command("/workflow-setup")).text, /^Wrote /);
    assert.deepEqual(JSON.parse(lab.read(userPolicy)), { ...JSON.parse(stored), ...NOTHING_MORE });
  });

  test("keeps a project's own commands and grant with the user, and takes the grant back", async (t) => {
    const path = join(lab.agentDir, "workflow-projects.json");
    t.after(() => rmSync(path));
    const other = { allowInPlace: true };
    lab.write(path, {
      schemaVersion: 1,
      projects: { "/other": other, [lab.project]: { permissions: { write: true } } },
    });
    const verificationCommands = [["pytest", "-k", "it's slow"], ["make"]];
    const keep = ({ options, prefill }: any) => options?.[0] ?? prefill ?? true;
    const stored = () => JSON.parse(lab.read(path)).projects;
    pi.answer = (dialog) =>
      /this project only/.test(dialog.title) ? `pytest -k "it's slow"\r\n["make"]` : keep(dialog);
    await pi.command("/workflow-setup");
    assert.deepEqual(stored()[lab.project], { permissions: { write: true }, verificationCommands });
    assert.deepEqual(JSON.parse(lab.read(userPolicy)).verificationCommands, []);
    pi.answer = keep;
    await pi.command("/workflow-setup");
    assert.deepEqual(stored()[lab.project].verificationCommands, verificationCommands);
    pi.answer = (dialog) => (/may also:\n- Write files/.test(dialog.title) ? "No" : keep(dialog));
    await pi.command("/workflow-setup");
    assert.deepEqual(stored(), { "/other": other, [lab.project]: { verificationCommands } });
  });

  test("does not write over what another pi has allowed meanwhile", async () => {
    pi.answer = ({ options, prefill }) => options?.[0] ?? prefill ?? Boolean(setPolicy(lab));
    assert.match((await pi.command("/workflow-setup")).text, /was changed meanwhile/);
    assert.equal(JSON.parse(lab.read(userPolicy)).permissions.write, true);
  });

  test("writes nothing if it is left at any screen", async () => {
    for (let screens = 0; screens <= ANSWERS.length; screens++) {
      answering(ANSWERS.slice(0, screens));
      assert.match((await pi.command("/workflow-setup")).text, /Nothing was written/);
    }
    assert.equal(existsSync(userPolicy), false);
  });
});

test("the guard stands in a real agent", async () => {
  setPolicy(lab, { extensionTools: ["shout"] });
  const secret = lab.write(join(lab.home, "secret.txt"), "canary");
  symlinkSync(secret, join(lab.project, "it\u2019s"));
  const cases: [object, RegExp][] = [
    [read("~/secret.txt"), /outside the project/],
    [read(join(lab.agentDir, "models.json")), /outside the project/],
    [read("it's"), /through a symlink/],
    [node(`fs.symlinkSync("${lab.home}", "fresh")`), /no output/],
    [write("fresh/secret.txt", "x"), /through a symlink/],
    [write(".git/config", "x"), /inside .git/],
    [bash("node -v; node -v"), /more than one plain command/],
    [use("shout"), /the extension's shout/],
    [use("unlisted"), /not found/],
  ];
  const steps = cases.map(([step]) => step);
  await pi.run(writing(`return ${acting(steps, { tools: ["read", "write", "bash", "shout"] })}`));
  rmSync(join(lab.project, "it\u2019s"));
  for (const [index, [, expected]] of cases.entries()) assert.match(toolResults(lab)[index], expected);
  assert.equal(lab.read(secret), "canary");
});

test("a borrowed extension's context handler edits each request, and not the conversation", async () => {
  setPolicy(lab, { extensionTools: ["shout"] });
  await pi.run(script(`return ${acting([use("unlisted"), use("shout")], { tools: ["shout"] })}`));
  const edits = lab.agentRequests.map(({ body }) => JSON.stringify(body).split("(edited)").length - 1);
  assert.deepEqual(edits, [0, 1, 1]);
});

test("with no sandbox too, a command, gate, set-up or verification has only the variables that are allowed", async () => {
  const dump = (name: string) => `fs.writeFileSync("${lab.home}/${name}", JSON.stringify(process.env))`;
  setPolicy(lab, {
    ...{ shellMode: "unsandboxed", env: ["HARMLESS"], worktree: { setup: [["node", "-e", dump("setup")]] } },
    verificationCommands: [["node", "-e", dump("verification")]],
  });
  const steps = [node(dump("command")), write("b.txt", "b")];
  const { runId } = await pi.run(writing(`return ${acting(steps, { gate: `node -e '${dump("gate")}'` })}`));
  await pi.command(`/workflow apply ${runId}`);
  assert.equal(lab.agentRequests[0].authorization, `Bearer ${KEYS.IN_MODELS}`);
  for (const name of ["command", "gate", "setup", "verification"]) {
    assert.match(lab.read(join(lab.home, name)), /"HARMLESS":"seen"/);
    assert.doesNotMatch(lab.read(join(lab.home, name)), /canary/, name);
  }
});

test("an extension's tool must be listed, and a search tool needs the network too", async () => {
  const calling = (tool: string) => `return ${acting([use(tool)])}`;
  setPolicy(lab, { ...ONLINE, extensionTools: ["web_search", "workflow_run"] });
  await assertRefused(online(calling("unlisted")), /not in extensionTools.*\/workflow-setup/);
  await assertRefused(online(calling("workflow_run")), /There is no tool "workflow_run"/);
  await assertRefused(script(calling("web_search")), /needs the network permission/);
  assert.equal((await pi.run(online(calling("web_search")))).result, "the extension's web_search");
  assert.deepEqual(Object.keys(lab.agentRequests[0].tools), ["web_search"]);
});

test("an MCP tool must be listed, and its server ends with its agent", async () => {
  setPolicy(lab, { extensionTools: ["mcp__my_notes__pid"] });
  const calling = (tool: string) => script(`return ${acting([use(`mcp__my_notes__${tool}`)])}`);
  await assertRefused(calling("erase"), /in extensionTools/);
  const body = `const pid = await ${acting([use("mcp__my_notes__pid")])}; return agent("wait for " + pid)`;
  lab.model.respond = async ({ prompt }) => {
    const pid = /^wait for (\d+)$/.exec(prompt)?.[1];
    return pid ? until(() => stillAlive([Number(pid)]).length === 0 && { say: "it has ended" }) : undefined;
  };
  const { result, failures } = await pi.run(script(body));
  assert.deepEqual([result, failures], ["it has ended", []]);
  assert.deepEqual(Object.keys(lab.agentRequests[0].tools), ["mcp__my_notes__pid"]);
});

test("a listed MCP tool works before pi itself has connected to its server, as under -p", async () => {
  const servers = JSON.parse(lab.read(join(lab.agentDir, "mcp.json"))).mcpServers;
  lab.write(join(lab.agentDir, "mcp.json"), { mcpServers: { ...servers, late: servers["my-notes"] } });
  setPolicy(lab, { extensionTools: ["mcp__late__pid", "mcp__absent__pid"] });
  const calls = ["late", "absent"].map((server) => `() => ${acting([use(`mcp__${server}__pid`)])}`);
  const { result, failures } = await pi.run(script(`return parallel([${calls}])`));
  assert.match(result[0], /^\d+$/);
  assert.match(failures[0].message, /mcp__absent__pid has no enabled server in .*mcp.json/);
});

describe("deep-research", () => {
  const page = `${site.url}/tides`;
  const second = page.replace("127.0.0.1", "localhost");
  const structured = (args: object) => use("StructuredOutput", args);
  const VERDICTS = {
    moon: structured({ verdict: "supported", reason: "It says so.", secondUrl: second }),
    sea: structured({ verdict: "supported", reason: "It says so.", secondUrl: `${page}?again` }),
    wind: structured({ verdict: "disputed", reason: "The page does not say so." }),
    sun: { status: 400 },
  };
  const research = (args: string) => {
    lab.model.respond = ({ prompt, turn, lastToolResult }) => {
      if (prompt.startsWith("Plan")) return structured({ questions: ["Why?", "When?"] });
      if (prompt.startsWith("Write")) return { say: "The moon does it [1][2], they say [7]." };
      if (prompt.includes("When?")) return { status: 400 };
      if (turn === 0) return use("fetch_content", { url: page });
      if (prompt.startsWith("Check")) return VERDICTS[/"text": "(\w+)"/.exec(prompt)?.[1] as string];
      const claims = Object.keys(VERDICTS).map((text) => ({ text, url: page, quote: lastToolResult }));
      return structured({ claims, gaps: [] });
    };
    return pi.finish(`/workflow deep-research ${args}`);
  };
  const toolsOf = (start: string) => {
    const { tools } = lab.agentRequests.findLast(({ prompt }) => prompt.startsWith(start)) ?? { tools: {} };
    return Object.keys(tools).filter((tool) => tool !== "StructuredOutput");
  };

  test("with fetch_content alone, it cites what held and lists the rest", async () => {
    setPolicy(lab, ONLINE);
    const { result, warnings } = await research("tides");
    const expected = [
      "# tides",
      "Claims: 4. Held when checked: 2, of which 1 on a second site too.",
      "The moon does it [1][2], they say [no such source].",
      `## Disputed\n\n- wind (<${page}>) The page does not say so.`,
      `## Unverified\n\n- sun (<${page}>) Its checker failed or could not be run.`,
      "## Not covered\n\n- When? (its agent failed)",
      `## Sources\n\n- [1] <${page}>\n- [2] <${second}>`,
    ];
    assert.equal(result, expected.join("\n\n"));
    assert.match(warnings.join("\n"), /^WebResearch agents have no search tool.*$/);
    assert.match(toolResults(lab, "Why?")[0], /Tides\n\nThe moon pulls the sea/);
    assert.match(lab.agentRequests.at(-1)?.prompt ?? "", /<claims>\n- moon \[1\]\[2\]\n- sea \[1\]\n<\/claims>/);
    assert.deepEqual([toolsOf("Check"), toolsOf("Write")], [["fetch_content"], []]);
  });

  test("it searches with a tool that the user allows or names", async () => {
    setPolicy(lab, { ...ONLINE, extensionTools: ["web_search", "shout"] });
    assert.deepEqual((await research("tides")).warnings, []);
    assert.deepEqual(toolsOf("Check"), ["fetch_content", "web_search"]);
    setPolicy(lab, { ...ONLINE, extensionTools: ["shout"] });
    assert.match((await research("tides")).warnings.join(), /no search tool/);
    assert.deepEqual((await research('{"topic": "tides", "searchTools": ["shout"]}')).warnings, []);
    assert.deepEqual(toolsOf("Check"), ["fetch_content", "shout"]);
  });
});

test("an extension's own fetch_content is used, and is held to the allowed hosts", async () => {
  setPolicy(lab, { ...ONLINE, networkAllowlist: ["127.0.0.1"] });
  lab.write(join(lab.home, "own-fetch"), "");
  await pi.request({ type: "new_session" });
  const steps = [site.url, `http://localhost:${site.port}`].map((url) => use("fetch_content", { url }));
  await pi.run(online(`return ${acting(steps)}`));
  assert.match(toolResults(lab).join("|"), /^the extension's fetch_content\|The host localhost is not allowed/);
});
