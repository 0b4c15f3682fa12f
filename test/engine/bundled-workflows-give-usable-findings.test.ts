import assert from "node:assert/strict";
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Ajv } from "ajv";
import addFormats from "ajv-formats";
import { commitFiles } from "../../dev/lab/repository.ts";
import { PACKAGE_ROOT } from "../../dev/paths.ts";
import { accept, dismissed, editBaseline } from "../../runtime/findings/baseline.ts";
import { readScript } from "../../runtime/script/parse.ts";
import { openRun } from "../../runtime/store/stored-run.ts";
import { resultCard } from "../../runtime/ui/cards.ts";
import { resultMessageOf } from "../../runtime/ui/result.ts";
import { describeOutcome } from "../../runtime/ui/summary.ts";
import { comparisonOf } from "../../runtime/views/comparison.ts";
import { Checkout, put } from "../support/checkout.ts";
import { TestEngine } from "../support/engine.ts";
import { Findings, ORDERS, statesOf } from "../support/findings.ts";
import { PRICE } from "../support/memory-executor.ts";
import { realAgents } from "../support/real-agents.ts";
import { playShop, SHOP } from "../support/shop.ts";

const finding = (line: number, more = {}) => ({ line, severity: "high", title: `At ${line}`, detail: "Harm", ...more });
const places = (findings) => findings.map(({ file, line }) => `${file}:${line}`);

const run = (engine: TestEngine, name: string, args?: unknown, launch = {}): Promise<any> =>
  engine.run("", { script: readScript(join(PACKAGE_ROOT, `workflows/${name}.js`)), args, reuse: false, ...launch });

/** Agents that report these findings for each file, or for the whole, and confirm every claim. */
function reporting(byFile: Record<string, object[]>, whole: object[] = []) {
  const confirmed = { verdict: "confirmed", reason: "Traced" };
  return ({ prompt }) => {
    if (prompt.startsWith("Try to refute each"))
      return {
        value: { verdicts: [...prompt.matchAll(/"id": (\d+)/g)].map(([, id]) => ({ id: Number(id), ...confirmed })) },
      };
    if (prompt.startsWith("Try to refute")) return { value: confirmed };
    if (prompt.startsWith("Judge")) return { value: { assessment: "It holds together.", findings: whole } };
    if (prompt.startsWith("List")) return { value: { files: ["elsewhere.ts"] } };
    return { value: { findings: byFile[/the file "(.*?)"/.exec(prompt)[1]] ?? [] } };
  };
}

function project(t, files: Record<string, string | Buffer>, byFile = {}) {
  const engine = new TestEngine(t, { provider: reporting(byFile) });
  for (const [path, content] of Object.entries(files)) put(engine.project, path, content);
  return engine;
}

function assertValidSarif(log: unknown) {
  const path = join(PACKAGE_ROOT, "test/fixtures/sarif/sarif-2.1.0-rtm.5.json");
  // Ajv does not know draft 4, which differs from draft 7 in this schema only by these two keys.
  const { $schema: _draft, id: _id, ...schema } = JSON.parse(readFileSync(path, "utf8"));
  const validate = addFormats.default(new Ajv({ strict: false, unicodeRegExp: false })).compile(schema);
  assert.ok(validate(log), JSON.stringify(validate.errors));
  assert.equal(validate({ version: "2.1.0", runs: [{ results: [] }] }), false, "the schema refuses nothing");
}

test("an audit covers exactly the source files, and says which it left out", async (t) => {
  const others = ["src/.env", "src/logo.PNG", "src/notes.md", "src/package-lock.json", "src/vendor/lib.js"];
  const paths = ["src/Dockerfile", "src/[id]/page.tsx", "src/out.js", "top.ts", ...others];
  const engine = project(t, { ".gitignore": "out.js", ...Object.fromEntries(paths.map((path) => [path, "x"])) });
  const { result } = await run(engine, "audit", { path: "src", format: " JSON " });
  assert.deepEqual(result.coverage, { files: 2, covered: 2, gaps: [], missed: [], leftOut: others.slice(1) });
  assert.equal(engine.prompts.length, 2, "one agent a file, and none for the list");

  const counts = [
    [undefined, 3],
    ["./src/", 2],
    ["@src", 2],
    [join(engine.project, "src"), 2],
    [{ dir: "src", focus: "leaks" }, 2],
    ["src/[id]", 1],
    ["src/notes.md", 1],
    ["src/vendor", 1],
    ["top.ts src/[id]", 2],
    ["top.ts, src/notes.md", 2],
    ["!src", 1],
    [["src", "top.ts", "!**/*.tsx"], 2],
    [{ path: ["**/*.{ts,tsx}", "!src/[id]"] }, 1],
  ];
  for (const [args, files] of counts)
    assert.match((await run(engine, "audit", args)).result, new RegExp(`Audited ${files} of ${files} `), `${args}`);
  assert.match((await run(engine, "audit", "nowhere")).error.message, /no source files in nowhere/);
  assert.match((await run(engine, "audit", "src nowhere")).error.message, /no files in nowhere/);
  for (const format of ["xml", "constructor", 3])
    assert.match((await run(engine, "audit", { format })).error.message, /formats are markdown, json and sarif/);
});

test("a finding past the end of its file is dropped and counted, and no agent is paid to refute it", async (t) => {
  const files = { "a.ts": "one\r\ntwo\r\n", "b.ts": "one", "latin.c": Buffer.from([0xe9]) };
  const engine = project(t, files, { "a.ts": [finding(3), finding(2)], "b.ts": [finding(2)], "latin.c": [finding(1)] });
  const { result } = await run(engine, "audit", { format: "json" });
  assert.deepEqual(places(result.findings), ["a.ts:2", "latin.c:1"]);
  assert.deepEqual(places(result.dropped), ["a.ts:3", "b.ts:2"]);
  assert.equal(engine.prompts.filter((prompt) => prompt.startsWith("Try")).length, 2);
  assert.match((await run(engine, "audit")).result, /2 confirmed.*2 dropped.*\n\n## New\n\n- \*\*high\*\* `a.ts:2`/);
});

test("a finding in a Latin-1 or very large file is kept and is no failure, and one in a file that is gone is dropped", async (t) => {
  const checkout = new Checkout(t, { "old.txt": "" }).commit();
  const files = { "big.c": "x".repeat(4 * 1024 * 1024 + 1), "latin.c": Buffer.from([0xe9]), "gone.c": "x" };
  const answer = reporting(Object.fromEntries(Object.keys(files).map((path) => [path, [finding(1)]])));
  checkout.engine.provider = (request) => {
    if (request.prompt.includes('"gone.c"')) rmSync(join(checkout.top, "gone.c"), { force: true });
    return answer(request);
  };
  for (const name of ["audit", "review-changes"]) {
    for (const [path, content] of Object.entries(files)) put(checkout.top, path, content);
    const { result, failures } = await run(checkout.engine, name, { format: "json" });
    assert.deepEqual(places(result.findings), ["big.c:1", "latin.c:1"], name);
    assert.deepEqual([places(result.dropped), failures], [["gone.c:1"], []], name);
  }
});

test("calls that the budget cuts take one line, and what was found before is kept", async (t) => {
  const files = Object.fromEntries(Array.from({ length: 40 }, (_, index) => [`f${index + 10}.ts`, "x"]));
  const checkout = new Checkout(t, { "old.txt": "" }).commit();
  for (const path of Object.keys(files)) put(checkout.top, path, "x");
  checkout.engine.provider = reporting({ "f10.ts": [finding(1)] });
  checkout.engine.settings = { maxConcurrent: 1 };
  for (const name of ["audit", "review-changes"]) {
    const outcome = await run(checkout.engine, name, undefined, { caps: { maxTokens: 3000 } });
    assert.equal(outcome.status, "budget_exhausted", name);
    assert.match(
      outcome.result,
      /`f10.ts:1`.*## Not covered\n\n- The budget ran out before .* and \d+ more(\n\nLeft out|$)/s,
    );
    assert.equal(describeOutcome(outcome).filter((line) => line.startsWith("Failed")).length, 1, name);
  }
});

test("an audit under a cap worth a third of its files confirms the findings of most that it pays for", async (t) => {
  const names = Array.from({ length: 24 }, (_, index) => `f${index + 10}.ts`);
  const each = (value) => Object.fromEntries(names.map((name) => [name, value]));
  const engine = project(t, each("x"));
  const answer = reporting(each([finding(1)]));
  engine.provider = (request) => ({ ...answer(request), usage: { costUsd: 1 } });
  engine.executor.estimateInput = () => 1_000_000 / PRICE.input;
  const { status, result, totalUsage } = await run(engine, "audit", { format: "json" }, { caps: { maxCostUsd: 16 } });
  const confirmed = result.findings.filter(({ verdict }) => verdict === "confirmed");
  assert.deepEqual([status, totalUsage.costUsd <= 16], ["budget_exhausted", true]);
  assert.ok(confirmed.length >= 6, `${confirmed.length} confirmed for $${totalUsage.costUsd}`);
});

test("both workflows give valid SARIF, with each level and each gap", async (t) => {
  const checkout = new Checkout(t, { "old.txt": "" }).commit();
  for (const path of ["a b#1.ts", "lost.ts"]) put(checkout.top, path, "1\n2\n3\n");
  const answer = reporting({
    "a b#1.ts": ["low", "high", "medium"].map((severity, at) => finding(at + 1, { severity })),
  });
  const failure = { kind: "provider", message: "No luck" } as any;
  checkout.engine.provider = (request) => (request.prompt.includes("lost.ts") ? { end: { failure } } : answer(request));
  for (const name of ["audit", "review-changes"]) {
    const { result } = await run(checkout.engine, name, { format: "sarif" });
    assertValidSarif(result);
    const [{ results, invocations }] = result.runs;
    assert.deepEqual(
      results.map(({ level }) => level),
      ["error", "warning", "note"],
    );
    assert.deepEqual(results[0].locations[0].physicalLocation, {
      artifactLocation: { uri: "a%20b%231.ts" },
      region: { startLine: 2 },
    });
    assert.equal(invocations[0].executionSuccessful, true, "GitHub rejects the file otherwise");
    assert.equal(invocations[0].toolExecutionNotifications[0].message.text, "lost.ts: its agent failed");
  }
});

test("a gap closes no alert of an upload that had none, and the next full one closes what the gap left open", async (t) => {
  const shop = new Findings(t, { "a.ts": "eval(a)", "b.ts": "eval(b)", "c.ts": "eval(c)" }).commit();
  const byFile = { "a.ts": [finding(1, { kind: "injection" })] };
  const failure = { kind: "provider", message: "No luck" } as any;
  /** As GitHub keeps alerts: those of the latest upload in each category. */
  const categories = new Map();
  async function upload(lost = "none") {
    shop.engine.provider = (request) =>
      request.prompt.includes(lost) ? { end: { failure } } : reporting(byFile)(request);
    const { result } = await run(shop.engine, "audit", { format: "sarif" });
    assertValidSarif(result);
    for (const { automationDetails, results, tool } of result.runs) {
      assert.deepEqual(
        tool.driver.rules.map(({ id }) => id),
        [...new Set(results.map(({ ruleId }) => ruleId))].sort(),
      );
      categories.set(
        automationDetails.id,
        results.map((one) => one.partialFingerprints.primaryLocationLineHash),
      );
    }
    return [...new Set([...categories.values()].flat())].sort();
  }
  await upload("c.ts");
  await shop.command("findings accept last");
  assert.equal((await upload("a.ts")).length, 1, "an accepted one");
  byFile["b.ts"] = [finding(1, { kind: "crash" })];
  const both = await upload();
  assert.deepEqual([both.length, await upload("b.ts")], [2, both], "one that was never accepted");
  put(shop.top, "a.ts", "parse(a)");
  byFile["a.ts"] = [];
  assert.equal((await upload()).length, 1);
});

test("an audit has the verifier check what its auditor forgot, and gives it the team's reasons", async (t) => {
  const shop = new Findings(t, { "orders.js": ORDERS }).commit();
  const [select, remove] = [finding(6, { kind: "injection" }), finding(13, { kind: "injection" })];
  const audit = (claims) => {
    shop.engine.provider = reporting({ "orders.js": claims });
    return run(shop.engine, "audit");
  };
  const { findings } = await audit([select, remove]);
  const asked = shop.engine.prompts;
  await shop.command("findings accept last");
  put(shop.top, "another.js", "x");
  await audit([select, remove]);
  assert.deepEqual(
    shop.engine.prompts.slice(2).filter((prompt) => !prompt.includes("another.js")),
    asked,
    "the same calls",
  );

  await shop.command(`findings dismiss ${findings[1].id} Only "admins" can`);
  const forgetful = await audit([]);
  assert.deepEqual(statesOf(forgetful), ["known", "dismissed"]);
  assert.match(shop.engine.prompts.at(-1), /"At 6".*"dismissal":"Only \\"admins\\" can"/s);
  assert.match(forgetful.result, /Against the baseline: 0 new, 1 known, 1 dismissed/);
  put(shop.top, "orders.js", ORDERS.replace("  const rows", "  id = Number(id);\n$&"));
  assert.deepEqual(statesOf(await audit([])), ["dismissed", "fixed"]);
});

test("accepting an audit's findings makes nothing run again, and a dismissal only its verifier", async (t) => {
  const { lab, engine } = await realAgents(t);
  commitFiles(lab, SHOP);
  lab.model.respond = (request) =>
    request.turn === 1 ? { tool: "grep", args: { pattern: "orders|id" } } : playShop(request);
  const audit = () => run(engine, "audit", "src", { reuse: undefined });
  const { findings } = await audit();
  await editBaseline(lab.project, (entries) => accept(entries, findings));
  assert.deepEqual([statesOf(await audit()), lab.model.requests.length], [["known"], 5 * 3]);
  await editBaseline(lab.project, (entries) => entries.set(findings[0].id, dismissed(findings[0], "No", lab.project)));
  assert.deepEqual(
    (await audit()).live.map(({ label }) => label),
    ["verify:src/orders.js"],
  );
});

test("a comparison of two audits pairs the verdicts on the same line", async (t) => {
  const engine = project(t, { "a.js": "one\ntwo\nthree\nfour\n" }, { "a.js": [finding(1), finding(4)] });
  const first = await run(engine, "audit");
  engine.provider = reporting({ "a.js": [finding(4)] });
  const { differences } = comparisonOf(openRun(first.runDir), openRun((await run(engine, "audit")).runDir));
  assert.deepEqual(
    differences.flatMap(({ id }) => id ?? []),
    [1],
  );
});

test("an audit does source code first, and neither workflow has a limit of its own", async (t) => {
  const order = ["lib/z.js", "tools/b.js", "docs/a.js", "lib/a.test.js", "tests/a.js", ".editorconfig", "lib/a.yml"];
  const small = project(t, Object.fromEntries(order.map((path) => [path, "x"])));
  await run(small, "audit");
  assert.deepEqual(
    small.prompts.map((prompt) => /"(.*?)"/.exec(prompt)[1]),
    order,
  );

  const checkout = new Checkout(t, { "old.txt": "" }).commit();
  for (let at = 659; at >= 0; at--) {
    put(checkout.top, `f${at}.ts`, "x\n".repeat(20));
    if (at === 120) checkout.commit();
  }
  checkout.engine.provider = reporting({ "f0.ts": Array.from({ length: 20 }, (_, at) => finding(at + 1)) });
  for (const [name, files] of Object.entries({ audit: 660, "review-changes": 120 })) {
    const { result } = await run(checkout.engine, name, { format: "json" });
    assert.deepEqual([result.coverage.covered, result.coverage.gaps, result.findings.length], [files, [], 20], name);
  }
});

test("a review judges the whole change, and keeps only findings at places that exist", async (t) => {
  const checkout = new Checkout(t, { "user.ts": "1\n2\n", "gone.ts": "" }).commit();
  checkout.git("rm", "-q", "gone.ts");
  const named = ["./user.ts", "invented.ts", "../outside.ts", "/absolute.ts", "*.ts", ""];
  const whole = [...named.map((file) => finding(2, { file })), finding(3, { file: "user.ts" })];
  checkout.engine.provider = reporting({}, whole);
  const { result, failures } = await run(checkout.engine, "review-changes", { format: "json" });
  assert.deepEqual(places(result.findings), ["user.ts:2"]);
  assert.equal(result.dropped.length, 6);
  assert.equal(result.assessment, "It holds together.");
  assert.deepEqual(failures, []);
});

test("a review takes a revision, a range or a focus", async (t) => {
  const checkout = new Checkout(t, { "old.ts": "" }).commit();
  checkout.engine.provider = reporting({});
  const review = async (args?) => (await run(checkout.engine, "review-changes", args)).result;
  assert.match(await review(), /^Nothing to review/);
  checkout.git("checkout", "-qb", "topic");
  put(checkout.top, "committed.ts", "x");
  checkout.commit();
  for (const range of ["main...HEAD", "main..", "HEAD~1..@", "main", { revision: "main", focus: "leaks" }])
    assert.match(await review(range), /Reviewed 1 of 1 files.*as a whole\n\nIt holds together./s, `${range}`);
  put(checkout.top, "untracked.ts", "x");
  assert.match(await review("missing error handling"), /Reviewed 1 of 1 files.*Focus: missing error handling/s);
  assert.match(await review("main"), /Reviewed 2 of 2 files/);
  assert.match(await review("main...HEAD"), /Uncommitted work is outside the range: untracked.ts/);
  checkout.git("branch", "other");
  assert.match(await review("main...other"), /Reviewed 1 of 1 files.*An agent listed the files/s);
  assert.match((await run(checkout.engine, "review-changes", "mian")).error.message, /no commit, branch or tag "mian"/);
});

test("a reviewer is shown the branch's work, and not what its base has gained since", async (t) => {
  const checkout = new Checkout(t, { "old.ts": "" }).commit();
  checkout.git("branch", "topic");
  put(checkout.top, "later-on-main.ts", "later");
  checkout.commit().git("checkout", "-q", "topic");
  put(checkout.top, "committed.ts", "x");
  checkout.commit();
  put(checkout.top, "old.ts", "uncommitted");
  checkout.engine.provider = reporting({});
  const seen = { main: ["committed.ts", "old.ts"], "main..HEAD": ["committed.ts"], HEAD: ["old.ts"] };
  for (const [revision, expected] of Object.entries(seen)) {
    await run(checkout.engine, "review-changes", revision);
    const prompt = checkout.engine.prompts.findLast((text) => text.startsWith("Judge"));
    const named = [.../^Start with .*? summary/ms.exec(prompt)[0].matchAll(/revision "(.*?)"/g)];
    const files = named.flatMap(([, each]) => checkout.git("diff", "--name-only", each).trim().split("\n"));
    assert.deepEqual(files, expected, revision);
  }
});

test("the result card shows the findings first, and the cost after them", async (t) => {
  const engine = project(t, { "a.ts": "x" }, { "a.ts": [finding(1)] });
  const message = resultMessageOf(await run(engine, "audit", { format: "json" }));
  const theme: any = { fg: (_color, text) => text, bg: (_color, text) => text, bold: (text) => text };
  const card = resultCard(message, { expanded: true }, theme).render(100).join("\n");
  assert.match(card, /The workflow audit completed. Run: \w+\s+\{\s+"findings".*\}\s+6 calls completed · /s);
});

test("a line of the card has the colour of what it tells, whatever its words", async (t) => {
  const outcome = await new TestEngine(t).run(`await agent("a"); throw new Error("first\\nWarning: second")`);
  const theme: any = { fg: (color, text) => `${color}:${text}`, bg: (_color, text) => text, bold: (text) => text };
  const message = resultMessageOf({ ...outcome, warnings: ["third\nFailed fourth"] });
  const card = resultCard(message, { expanded: true }, theme).render(200).join("\n");
  assert.match(
    card,
    /error:Error .*first\s+error:Warning: second\s+warning:Warning: third\s+warning:Failed f.*\s+muted:A plain resume.* --script <path>/,
  );
});

test("deep-research says before approval that it has no search tool", async (t) => {
  const ceiling = { permissions: { network: true }, networkAllowlist: ["localhost"] };
  const engine = new TestEngine(t, { ceiling, isAttended: true });
  engine.approve = () => "cancel";
  await assert.rejects(run(engine, "deep-research", "tides", { by: "model" }));
  assert.match(engine.questions[0].plan.warnings.join(), /no search tool.*extensionTools/);
  assert.deepEqual(engine.prompts, []);
});
