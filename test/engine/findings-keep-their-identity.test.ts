import assert from "node:assert/strict";
import { cpSync, existsSync, mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import * as fc from "fast-check";
import { PACKAGE_ROOT } from "../../dev/paths.ts";
import { BASELINE_FILE } from "../../runtime/findings/baseline.ts";
import { Reporter } from "../../runtime/findings/report.ts";
import { exitCodeOf } from "../../runtime/store/outcome.ts";
import { put } from "../support/checkout.ts";
import { TestEngine } from "../support/engine.ts";
import { Findings, ORDERS, statesOf } from "../support/findings.ts";

const open = (t) => new Findings(t, { "orders.js": ORDERS }).commit();
const edit = (shop: Findings, from: string | RegExp, to: string) =>
  put(shop.top, "orders.js", ORDERS.replace(from, to));

test("a finding stays known through rewording, a wrong line number and the edits around it", async (t) => {
  const shop = open(t);
  const [{ id }] = await shop.accept([shop.on("select")]);
  const versions = {
    same: ORDERS,
    "lines above": `// Orders\nconst a = 1;\n\n${ORDERS}`,
    "a line just above": ORDERS.replace("  const rows", "  check(user);\n  // Look\n  const rows"),
    "both neighbours": ORDERS.replace("current()", "who()").replace("count(", "tally("),
    "its function's name": ORDERS.replace("findOrder", "orderOf"),
    formatted: `\uFEFF${ORDERS.replaceAll('"', "'").replaceAll(";", "").replaceAll("  ", "\t").replaceAll("\n", "\r\n")}`,
    reordered: ORDERS.split("\n\n").reverse().join("\n\n"),
  };
  for (const [what, text] of Object.entries(versions)) {
    put(shop.top, "orders.js", text);
    for (const off of [-1, 0, 1]) {
      const claim = shop.on("select", { title: `Other words ${off}`, severity: "low" });
      const { findings } = await shop.report([{ ...claim, line: claim.line + off }]);
      assert.deepEqual(
        findings.map((one) => [one.id, one.state]),
        [[id, "known"]],
        `${what}, off by ${off}`,
      );
    }
  }
});

test("a quote puts the line right, so the id is the same with no baseline", async (t) => {
  const shop = open(t);
  const seen = new Set();
  for (const line of [5, 6, 7, 1, 400]) {
    const { findings } = await shop.report([shop.on("select", { line, quote: 'db.query("select * from' })]);
    seen.add(`${findings[0].id} ${findings[0].line}`);
    assert.equal("quote" in findings[0], false);
  }
  assert.match([...seen].join(), /^\w{10} 6$/);
});

test("a different defect in the same place is new, and so is a copy of a known one", async (t) => {
  const shop = open(t);
  await shop.accept([shop.on("select")]);
  assert.deepEqual(statesOf(await shop.report([shop.on("select", { kind: "crash" })])), ["new", "unknown"]);
  assert.deepEqual(statesOf(await shop.report([shop.on("select"), shop.on("select", { title: "More" })])), [
    "new",
    "known",
  ]);
  edit(shop, '"select * from orders where id = " + id', "id");
  assert.deepEqual(statesOf(await shop.report([shop.on("db.query(id")])), ["new", "fixed"], "its line is rewritten");
  edit(shop, "  count(", "  exec(id);\n  count(");
  assert.deepEqual(
    statesOf(await shop.report([shop.on("exec", { quote: "exec(id)" })])),
    ["new", "fixed"],
    "a line beside it",
  );
  edit(shop, "export function findOrder", `${ORDERS.split("\n\n")[1].replace("findOrder", "copy")}\n\n$&`);
  assert.deepEqual(statesOf(await shop.report([shop.on("select")])), ["new", "unknown"], "a copy above it");
});

test("a row of findings that is off by one stays known, and one that is added to it is new", async (t) => {
  const shop = open(t);
  const at = (...lines: number[]) => lines.map((line) => ({ ...shop.on("select"), line, title: `${line}` }));
  await shop.accept(at(4, 5, 6, 7));
  assert.deepEqual(statesOf(await shop.report(at(5, 6, 7, 8))), Array(4).fill("known"));
  edit(shop, "  return rows", "  exec(id);\n$&");
  const { findings } = await shop.report([...at(5, 6, 7), shop.on("exec", { quote: "exec(id)" })]);
  assert.deepEqual([findings[0].state, findings[0].line], ["new", 8]);
});

test("a finding follows its code to another file", async (t) => {
  const shop = open(t);
  const [{ id }] = await shop.accept([shop.on("select")]);
  put(shop.top, "moved.js", ORDERS);
  const there = () => shop.report([shop.on("select", {}, "moved.js")], { covered: ["moved.js"] });
  assert.deepEqual(statesOf(await there()), ["new", "unknown"], "a copy");
  rmSync(join(shop.top, "orders.js"));
  assert.deepEqual(statesOf(await shop.report([], { covered: ["a.js"], missed: ["moved.js"] })), ["unknown"]);
  assert.deepEqual(
    (await there()).findings.map((one) => [one.id, one.state, one.file]),
    [[id, "known", "moved.js"]],
  );
});

test("whatever is inserted, in a file of many equal lines, no new finding is hidden and no old one is lost", async (t) => {
  const shop = open(t);
  const rowOf = (name) => [`  test("${name}", {`, "    errors: [", '      { message: "bad" },', "    ],", "  });"];
  const run = async (names: string[], offs: number[], entries?: object[]) => {
    const text = ["suite(() => {", ...names.flatMap(rowOf), "});"].join("\n");
    const claims = names.map((title, at) => ({
      file: "t.js",
      line: 4 + at * 5 + offs[at % offs.length],
      severity: "low",
      title: "",
      detail: title,
      quote: 'message: "bad"',
    }));
    put(shop.top, BASELINE_FILE, JSON.stringify({ schemaVersion: 1, findings: entries ?? [] }));
    const sources = { mayRead: async () => true, isUnreadable: async () => false, read: async () => text };
    return (await new Reporter(shop.top).report("test", claims as any, { covered: ["t.js"] }, sources)).report.findings;
  };
  const offs = fc.array(fc.integer({ min: -1, max: 1 }), { minLength: 1 });
  const property = fc.asyncProperty(
    fc.array(fc.boolean(), { minLength: 1, maxLength: 30 }),
    offs,
    async (areOld, offs) => {
      const names = areOld.map((isOld, at) => `${isOld ? "known" : "new"} ${at}`);
      const before = await run(
        names.filter((name) => name.startsWith("known")),
        [0],
      );
      const after = await run(names, offs, before);
      assert.equal(after.length, names.length);
      for (const { id, state, detail } of after) {
        assert.equal(state, detail.split(" ")[0]);
        assert.equal(before.find((one) => one.id === id)?.detail, state === "known" ? detail : undefined);
      }
    },
  );
  await fc.assert(property, { seed: 27, numRuns: 30 });
});

test("only a search that would have found it again makes a finding fixed", async (t) => {
  const shop = open(t);
  await shop.accept([shop.on("select")]);
  const cases: [object, string[], number][] = [
    [{}, ["fixed"], 0],
    [{ covered: ["./orders.js"] }, ["fixed"], 0],
    [{ covered: [] }, ["unknown"], 0],
    [{ missed: ["orders.js"] }, ["unknown"], 3],
    [{ gaps: ["Something"], fixedIf: "never" }, ["unknown"], 3],
    [{ fixedIf: "changed" }, ["unknown"], 0],
    [{ focus: "typos" }, [], 0],
  ];
  for (const [options, states, exitCode] of cases) {
    const outcome = await shop.report([], { fixedIf: "unreported", ...options });
    assert.deepEqual([statesOf(outcome), exitCodeOf(outcome)], [states, exitCode], JSON.stringify(options));
  }
  assert.deepEqual(statesOf(await shop.report([])), ["unknown"], "by default, an agent's miss fixes nothing");
  put(shop.top, "orders.js", Buffer.from(`\uFEFF${ORDERS}`, "utf16le"));
  const unread = await shop.report([], { fixedIf: "unreported" });
  assert.deepEqual(
    [statesOf(unread), exitCodeOf(unread), unread.result.coverage.missed],
    [["unknown"], 3, ["orders.js"]],
  );
});

test("a dismissal holds until its function changes, and can be taken back", async (t) => {
  const shop = open(t);
  const first = await shop.report([shop.on("select")]);
  const [{ id }] = first.findings;
  assert.match((await shop.command(`findings dismiss ${id}`)).error, /<reason> is missing/);
  assert.match((await shop.command("findings dismiss 0000000000 No")).error, /no finding "0000000000"/);
  await shop.command(`findings dismiss ${id.slice(0, 6)} "The router makes id a number"`);
  await shop.command(`findings accept ${first.runId}`);
  assert.match(
    (await shop.command("findings")).text,
    /0 new, 1 dismissed\n\w+ +dismissed +high +orders.js:6 About 6 \(The router/,
  );

  put(
    shop.top,
    "orders.js",
    `const a = 1;\n${ORDERS.replace("  const rows", "  // Safe\n$&").replace("audit(", "note(")}`,
  );
  assert.deepEqual(statesOf(await shop.report([shop.on("select")])), ["dismissed"]);
  assert.deepEqual(statesOf(await shop.report([])), ["dismissed"], "when nobody reports it");
  await shop.command(`findings reopen ${id}`);
  assert.deepEqual(statesOf(await shop.report([shop.on("select")])), ["known"]);
  assert.match((await shop.command(`findings reopen ${id}`)).error, /no dismissed finding/);

  await shop.command(["findings", "dismiss", id, "Checked", "above"]);
  edit(shop, "  log(", "  id = raw();\n  log(");
  const lapsed = await shop.report([shop.on("select")], { format: "markdown" });
  assert.deepEqual(
    lapsed.findings.map((one) => [one.id, one.state]),
    [[id, "new"]],
  );
  assert.match(lapsed.result, /changed since it was dismissed as: Checked above/);
  await shop.command("findings accept last");
  assert.deepEqual(statesOf(await shop.report([shop.on("select")])), ["known"]);
});

test("the baseline changes only with news, and survives a merge of two branches", async (t) => {
  const shop = open(t);
  await shop.accept([shop.on("rows[0]", { kind: "crash" })]);
  const before = shop.commit().read(BASELINE_FILE);
  put(shop.top, "orders.js", `// Moved\n${ORDERS}`);
  await shop.accept([shop.on("rows[0]", { kind: "crash", title: "Reworded" })]);
  assert.equal(shop.read(BASELINE_FILE), before);

  for (const [branch, file] of [
    ["one", "x.js"],
    ["two", "y.js"],
  ]) {
    shop.git("checkout", "-qfb", branch, "main");
    put(shop.top, file, `eval(${branch})`);
    await shop.accept([shop.on("eval", {}, file)], { covered: [file] });
    shop.commit();
  }
  assert.throws(() => shop.git("merge", "one"), "both add at the end");
  const merged = await shop.report([shop.on("eval", {}, "x.js"), shop.on("eval", {}, "y.js")], {
    fixedIf: "unreported",
  });
  assert.deepEqual(statesOf(merged), ["known", "known", "fixed"]);
  await shop.command("findings accept last");
  assert.deepEqual(
    JSON.parse(shop.read(BASELINE_FILE)).findings.map(({ file }) => file),
    ["x.js", "y.js"],
  );
});

test("a stored baseline opens as editors save it, and a damaged one is named and left alone", async (t) => {
  const shop = open(t);
  cpSync(join(PACKAGE_ROOT, "test/fixtures/findings/v1.json"), join(shop.top, BASELINE_FILE));
  const stored = shop.read(BASELINE_FILE);
  const claims = [shop.on("select"), shop.on("delete")];
  const { runId } = await shop.report(claims);
  for (const text of [stored, `\uFEFF${stored.replaceAll("\n", "\r\n")}`]) {
    put(shop.top, BASELINE_FILE, text);
    assert.deepEqual(statesOf(await shop.report(claims)), ["known", "dismissed"]);
  }
  const damaged = {
    [stored.slice(0, 99)]: /not valid JSON/,
    '{"schemaVersion":2}': /newer release/,
    [stored.replace("high", "dire")]: /severity must be/,
  };
  for (const [text, cause] of Object.entries(damaged)) {
    put(shop.top, BASELINE_FILE, text);
    assert.match((await shop.report(claims)).error.message, cause);
    assert.match((await shop.command(`findings accept ${runId}`)).error, /workflow-findings.json/);
    assert.equal(shop.read(BASELINE_FILE), text);
  }
});

test("from a subfolder, a finding has the same id and baseline, and SARIF's paths start at the root", async (t) => {
  const shop = new Findings(t, { "api/orders.js": ORDERS, "web.js": "eval(x)" }).commit();
  const claims = [shop.on("select", {}, "api/orders.js"), shop.on("eval", {}, "web.js")];
  const [{ id }] = await shop.accept(claims);
  const inner = new TestEngine(t, { places: { project: join(shop.top, "api"), agentDir: shop.engine.agentDir } });
  const args = [{ ...claims[0], file: "orders.js" }];
  const { findings, result } = await inner.run(
    'return agent.report(args, { covered: ["orders.js"], format: "sarif" })',
    { args },
  );
  assert.deepEqual(
    findings.map((one) => [one.id, one.state, one.file]),
    [[id, "known", "orders.js"]],
  );
  assert.equal(result.runs[0].results[0].locations[0].physicalLocation.artifactLocation.uri, "api/orders.js");
  assert.equal(existsSync(join(shop.top, "api/.pi")), false);
});

test("no secret's text reaches the baseline, SARIF or the outcome, and no hash of a withheld file does", async (t) => {
  const token = `ghp_${"wWPw5k4aXcaT4fNP0UcnZwJUVFk6LO0pINUx"}`;
  const shop = new Findings(t, {
    "orders.js": `const gh = "${token}";\n\n\n\n\nlogin("ada", "correct horse");\n\n\n\n\nconst password = "tr0ub4dor";`,
  }).commit();
  put(shop.top, ".env", "PIN=1234");
  const claims = [
    shop.on("gh", {
      kind: "other",
      title: `Leaks ${token}`,
      detail: `It starts with ${token.slice(0, 14)}…`,
      quote: token,
    }),
    shop.on("login", {
      kind: "secret",
      title: "correct horse is hard-coded",
      reason: "It is `correct horse`, or tr0ub4dor",
    }),
    shop.on("PIN", {}, ".env"),
  ];
  const { findings, result } = await shop.report(claims, { format: "sarif", assessment: `Adds ${token}` });
  await shop.command(["findings", "dismiss", findings[0].id, `${token} is revoked`]);
  await shop.command("findings accept last");
  assert.deepEqual(
    findings.map(({ title }) => title),
    ["Leaks [secret]", "[secret] is hard-coded"],
  );
  assert.doesNotMatch(JSON.stringify([findings, result, shop.read(BASELINE_FILE)]), /wWPw5k|horse|tr0ub|\.env/);
});

test("a report has no secret that an answer, a prompt or the log quotes, also once the code has lost it", async (t) => {
  const token = `ghp_${"wWPw5k4aXcaT4fNP0UcnZwJUVFk6LO0pINUx"}`;
  const lines = [`const gh = "${token}";`, 'login("ada", "correct horse");', 'open("battery staple", "secret");'];
  const shop = new Findings(t, { "orders.js": lines.join("\n\n\n\n") }).commit();
  const claims = [
    shop.on("gh", { kind: "other", quote: lines[0] }),
    shop.on("login", { kind: "secret", title: "correct horse is hard-coded" }),
    shop.on("open", { kind: "secret", quote: lines[2], verdict: "refuted" }),
  ];
  shop.engine.provider = ({ prompt }) => ({ value: prompt === "Audit" ? claims : "Checked" });
  const { runId } = await shop.engine.run(`const claims = await agent("Audit", { schema: { type: "array" } })
    log(claims[1].title)
    await agent("Refute " + JSON.stringify(claims))
    return agent.report(claims, { covered: ["orders.js"] })`);
  put(shop.top, "orders.js", "");
  for (const name of ["report.html", "report.md"]) {
    await shop.command(["report", runId, name]);
    assert.doesNotMatch(shop.read(name), /wWPw5k|horse|staple/, name);
    assert.match(shop.read(name), /\[secret\] is hard-coded/, name);
  }
  assert.match(shop.read("report.html"), /Refute .*"kind":"secret"/s, "the prompt is there, and the page's own words");
});

test("a finding's words are no command to a CI runner that logs them", async (t) => {
  const shop = open(t);
  const { result } = await shop.report([shop.on("select", { detail: "a::b\n::stop-commands::x ##[error]y" })], {
    format: "markdown",
  });
  assert.match(result, /a::b\n {2}:\\:stop-commands::x #\\#\[error]y/);
});

test("--fail-on judges only what is new, and never passes a run that has looked at nothing", async (t) => {
  const shop = open(t);
  shop.engine.save("report.js", 'return agent.report(args, { covered: ["orders.js"] })');
  shop.engine.save("silent.js", "return 1");
  const claims = JSON.stringify([shop.on("select", { severity: "medium" })]);
  const codeOf = async (line: string) => (await shop.command(line)).exitCode;
  assert.equal(await codeOf(`run ./report.js --fail-on high ${claims}`), 0);
  assert.equal(await codeOf(`run ./report.js --fail-on Medium ${claims}`), 6);
  assert.equal(await codeOf("wait last --fail-on low"), 6);
  assert.equal(await codeOf("findings --fail-on low"), 6);
  await shop.command("findings accept last");
  assert.equal(await codeOf("rerun last --fail-on low"), 0);
  assert.equal(await codeOf("run ./silent.js --fail-on high"), 3);
  for (const flags of ["--fail-on dire", "--fail-on high --detach", "src --fail-on high"])
    assert.equal(await codeOf(`run ./silent.js ${flags}`), 2, flags);
});

test("an outcome from another machine can be triaged, but not a dry run's", async (t) => {
  const [there, here] = [open(t), open(t)];
  const outcome = await there.report([there.on("select"), there.on("delete")]);
  mkdirSync(join(here.top, "ci"));
  put(here.top, "ci/outcome.json", JSON.stringify(outcome));
  await here.command(`findings dismiss --from ci/outcome.json ${outcome.findings[1].id} Only admins`);
  assert.match(
    (await here.command(`findings accept ci/outcome.json ${outcome.findings[1].id}`)).text,
    /Recorded 0 new/,
  );
  assert.match((await here.command("findings accept ci/outcome.json")).text, /Recorded 1 new finding and removed 0/);
  assert.deepEqual(statesOf(await here.report([here.on("select"), here.on("delete")])), ["known", "dismissed"]);
  put(here.top, "dry.json", JSON.stringify({ ...outcome, dryRun: {} }));
  put(here.top, "result.json", JSON.stringify(outcome.result));
  assert.match((await here.command("findings accept dry.json")).error, /made up/);
  assert.match((await here.command("findings accept result.json")).error, /not what --json prints/);
});

test("a run's reports add up, and see a triage when it is resumed", async (t) => {
  const shop = open(t);
  await shop.accept([shop.on("select")]);
  shop.engine.provider = () => ({ end: { failure: { kind: "provider", message: "No luck" } } });
  const body = `await agent("fails at first");
    for (const claim of args) await agent.report([claim], { covered: ["orders.js"] })`;
  const first = await shop.engine.run(body, { args: [shop.on("select"), shop.on("delete")] });
  assert.deepEqual([first.status, statesOf(first)], ["completed", ["new", "known"]]);
  await shop.command(`findings dismiss ${first.findings[0].id} Only admins`);
  shop.engine.provider = () => "done";
  const resumed = await shop.engine.resume(first.runId);
  assert.deepEqual(statesOf(await resumed.done), ["known", "dismissed"]);
});
