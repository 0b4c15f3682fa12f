import assert from "node:assert/strict";
import { join } from "node:path";
import { after, beforeEach, describe, test } from "node:test";
import { Lab, script, until } from "../../dev/lab/lab.ts";
import { BUNDLED } from "../../runtime/library/places.ts";
import { ownPi } from "../support/own-pi.ts";

const lab = await Lab.open({ after });
const pi = await ownPi(lab, ["--approve"]);
beforeEach(() => {
  lab.model.reset();
  lab.settings({});
  lab.write(".pi/workflows.json", {});
});

const save = (path, name, body = "", meta = {}) => lab.write(path, script(body, { name, ...meta }));
const resultOf = async (name) => (await pi.finish(`/workflow ${name}`)).result;

describe("discovery", () => {
  test("a project's audit wins over the bundled one only if a person trusts it, and an edit counts at once", async () => {
    for (const version of [1, 2]) {
      save(".pi/workflows/audit.js", "audit", `return ${version}`);
      assert.equal(await resultOf("audit"), version);
    }
    const { path, warnings } = await lab.json("/workflow check --json audit");
    assert.equal(path, join(BUNDLED, "audit.js"));
    assert.match(warnings.join(), /\.pi\/workflows\/audit\.js is passed over/);
  });

  test("a .mjs file with a BOM, CRLF and a comment gives the clean one's result", async () => {
    const source = `\uFEFF// A comment\n${script("return `a\nb`", { name: "windows" })}`.replaceAll("\n", "\r\n");
    lab.write(".agents/workflows/windows.mjs", source);
    assert.equal(await resultOf("Windows"), "a\nb");
  });

  test("under .claude meta.name alone counts, and a name that is a subcommand needs run", async () => {
    save(".claude/workflows/status.workflow.js", "status", 'return "ours"');
    assert.equal(await resultOf("run status"), "ours");
  });

  test("a mistake gets the nearest match and the usage", async () => {
    save(".pi/workflows/twin.js", "twin");
    for (const [line, expected] of [
      ["lsit", /Did you mean "list"\?\nTo list the subcommands: \/workflow help$/],
      ["run twim", /Did you mean "twin"\?/],
      ["run", /<name\|path> is missing\.\nUsage: \/workflow run/],
      ["run twin --concurrency 0", /from 1 to 256.*Usage:/s],
      ["list all", /"all" is too much/],
      ["run gone.js", /There is no file .*gone\.js/],
    ] as const) {
      const { text, isError } = await pi.command(`/workflow ${line}`);
      assert.match(text, expected);
      assert.equal(isError, true);
    }
    assert.match((await pi.command("/workflow help")).text, /^Start\n {2}run <name\|path> .*^ {2}worker /ms);
    assert.match((await pi.command("/workflow check --help")).text, /^Do all that.*\nUsage: \/workflow check/);
  });
});

describe("settings", () => {
  const check = () => pi.json(`/workflow check --json ${save("wide.js", "wide", "", { pi: { maxConcurrency: 99 } })}`);

  test("a misspelt field refuses the launch and shows in the list, and a script cannot raise a limit", async () => {
    lab.settings({ maxAgents: "7", timeoutMinute: 1 });
    await assert.rejects(check(), /workflows\.json: .*Did you mean "timeoutMinutes"/);
    assert.match((await pi.json("/workflow list --json")).warnings[0], /no setting "timeoutMinute"/);
    lab.settings({ maxAgents: "7" });
    const { limits } = await check();
    assert.deepEqual([limits.concurrency, limits.maxAgents], [16, 7]);
  });

  test("a project can only lower a limit", async () => {
    lab.settings({ maxConcurrent: 8, maxAgents: 10 });
    lab.write(".pi/workflows.json", { maxConcurrent: 2, maxAgents: 11, modelAliases: { a: "b" } });
    const { limits, warnings } = await check();
    assert.deepEqual([limits.concurrency, limits.maxAgents], [2, 10]);
    assert.match(warnings.join("\n"), /maxAgents is ignored.*only lower.*\n.*modelAliases is ignored/);
  });

  test("globalMaxConcurrent holds over all runs, and --concurrency within one", async () => {
    lab.settings({ globalMaxConcurrent: 3 });
    const { promise, resolve } = Promise.withResolvers<undefined>();
    lab.model.respond = () => promise;
    const line = (name, flags) => pi.lineFor(script(`await parallel([1, 2, 3, 4].map(() => agent("${name}")))`), flags);
    const first = await pi.start(line("a", "--concurrency 1"));
    await until(() => lab.model.open === 1);
    const second = await pi.start(line("b", ""));
    await until(() => lab.model.open === 3);
    assert.deepEqual(
      lab.agentRequests.map(({ prompt }) => prompt),
      ["a", "b", "b"],
    );
    resolve(undefined);
    for (const runId of [first, second]) assert.equal((await pi.outcome(runId)).calls.completed, 4);
    assert.equal(lab.model.peak, 3);
  });

  test("an untrusted project's workflows and settings are not read, and enabled: false takes the tools away", async () => {
    lab.settings({ enabled: false });
    lab.write(".pi/workflows.json", { maxAgents: "broken" });
    save(".pi/workflows/own.js", "own");
    const untrusted = await lab.rpc(["--no-approve"]);
    const { workflows, skipped, warnings } = await untrusted.json("/workflow list --json");
    assert.deepEqual([workflows.filter(({ source }) => source === "project"), warnings], [[], []]);
    assert.match(skipped[0].reason, /not trusted/);

    await assert.rejects(untrusted.start("/workflow audit"), /Workflows are off/);
    await untrusted.request({ type: "prompt", message: "hello" });
    const { tools } = await until(() => lab.model.requests[0]);
    assert.deepEqual(
      Object.keys(tools).filter((name) => name.startsWith("workflow")),
      [],
    );
  });
});
