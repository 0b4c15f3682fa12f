// Chromium on the page, with real agents, tools, gates and git. One browser serves the whole file.
import assert from "node:assert/strict";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, afterEach, before, describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { CHROMIUM, launchBrowser, NO_CHROMIUM } from "../dev/browser.ts";
import { Lab, plan, script, until } from "../dev/lab/lab.ts";
import { startUi } from "../dev/lab/page.ts";
import { commitFiles, setPolicy } from "../dev/lab/repository.ts";
import { dismiss } from "../runtime/commands/triage.ts";
import { readBaseline } from "../runtime/findings/baseline.ts";
import { outcomeOf } from "../runtime/store/outcome.ts";
import { readReview } from "../runtime/store/review.ts";
import { openRun } from "../runtime/store/stored-run.ts";
import { renderReport } from "../runtime/web/report.ts";
import { assertUsable, pressByKeyboard, serve } from "./support/page.ts";
import { realAgents } from "./support/real-agents.ts";

const HOSTILE = `</script><img src=x onerror="document.title='hit'"> ![a](http://127.0.0.1:9/a.png) [b](javascript:x) \u202e`;
const WRITES = { pi: { permissions: { write: true, shell: true } } };

describe("the page", { skip: !CHROMIUM && NO_CHROMIUM }, () => {
  let lab, engine, browser, server, page, usualReply;
  const cleanUps: (() => unknown)[] = [];
  /** Script errors, broken content policies, and requests to anywhere else. */
  const faults: string[] = [];

  async function newTab(address: string) {
    const tab = await browser.contexts()[0].newPage();
    tab.on("pageerror", (error) => faults.push(String(error)));
    tab.on("console", (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()));
    tab.on("request", (request) => new URL(request.url()).host === new URL(address).host || faults.push(request.url()));
    await tab.goto(address);
    return tab;
  }
  const visit = (path: string) => page.evaluate(`location.hash = "#/${path}"`);
  const sees = (text: string | RegExp, tab = page) => tab.getByText(text).filter({ visible: true }).first().waitFor();
  const button = (name: string | RegExp, tab = page) => tab.getByRole("button", { name, exact: true });
  const choose = (name: string, tab = page) =>
    tab.getByRole("dialog").getByRole("button", { name, exact: true }).click();
  const rows = (list: string) => page.getByRole("list", { name: list, exact: true }).getByRole("listitem");
  const hasStatus = (status: string) =>
    page.getByRole("heading", { level: 1 }).getByText(status, { exact: true }).waitFor();
  const ended = (dir: string, launches: number) =>
    until(() => {
      const run = openRun(dir);
      return run.record.endedAt && run.state.earlierLaunches.length === launches - 1 && outcomeOf(run);
    });

  before(async () => {
    ({ lab, engine } = await realAgents({ after: (cleanUp) => cleanUps.push(cleanUp) }));
    usualReply = lab.model.respond;
    commitFiles(lab, {
      "a.js": "let a = 1;\n",
      "b.js": "let b = 1;\n",
      "c.js": "let c = 1;\n",
      "d.js": "let d = 1;\n",
    });
    for (const key of ["name", "email"]) lab.git("config", `user.${key}`, "ada");
    setPolicy(lab);
    [browser, server] = await Promise.all([launchBrowser(), serve(engine)]);
    await browser.newContext({ viewport: { width: 1280, height: 900 } });
    page = await newTab(server.ticketedAddressOf());
  });
  afterEach(() => {
    lab.model.respond = usualReply;
    assert.deepEqual(faults.splice(0), []);
  });
  after(async () => {
    await browser?.close();
    await server?.close();
    for (const cleanUp of cleanUps) await cleanUp();
  });

  test("a new run shows up by itself, and is paused, steered, skipped, searched and aborted", async () => {
    await sees("No runs yet");
    assert.doesNotMatch(page.url(), /ticket|token/);
    await assertUsable(page);
    const held = Promise.withResolvers();
    lab.model.respond = ({ prompt, turn, messages }) => {
      if (prompt === "steered") return turn === 0 ? held.promise : { say: `Heard: ${messages.at(-1).text}` };
      return prompt === "broken" ? { status: 400, error: "No such thing" } : new Promise(() => {});
    };
    const body = `return parallel(["broken", "steered", "skipped", "stuck", "last"].map((label) => () => agent(label, { label })))`;
    const run = await engine.start(body, { meta: { name: "live" }, caps: { concurrency: 3 } });
    await rows("Runs")
      .getByRole("link", { name: /live.*running/ })
      .click();
    await page.getByRole("link", { name: /^Calls/ }).click();
    await button("Failed 1").click();
    assert.match(await rows("Calls").innerText(), /broken/);
    await button("Running 3").waitFor();
    await button("Waiting 1").click();
    await rows("Calls").getByText("last").click();
    await sees("It is waiting for a slot");

    await button("Pause").click();
    await hasStatus("paused");
    assert.equal(run.state.status, "paused");
    await button("All 5").click();
    await page.getByLabel("Search calls").fill("steered");
    await rows("Calls").getByText("steered").click();
    await page.getByLabel(/A message/).fill("Be brief");
    await button("Steer").click();
    await sees("Your message, on its way");
    await assertUsable(page);
    held.resolve({ say: "At length" });
    await sees("Heard: Be brief");
    await sees(/^\d[\d.]*m?s · \d+ tokens · \$0\.\d{4}$/);

    await button("Resume").click();
    await visit(`runs/${run.record.runId}/calls/c3`);
    await button("Skip").click();
    await choose("Skip the call");
    await until(() => run.state.tally.skipped === 1);
    await button("Abort").click();
    await choose("Abort the run");
    await hasStatus("cancelled");
    assert.deepEqual(
      [...run.state.calls.values()].map(({ status }) => status),
      ["failed", "completed", "skipped", "cancelled", "cancelled"],
    );
  });

  test("by keyboard alone, a question is answered from the home page, and a run goes on under a higher cap", async () => {
    const asking = await engine.run(
      `return agent.askUser("Which channel?", { schema: { enum: ["stable", "beta"] } })`,
      { meta: { name: "asking" } },
    );
    const body = `return parallel([1, 2, 3, 4].map((n) => () => agent("Part " + n)))`;
    const capped = await engine.run(body, { meta: { name: "capped" }, caps: { maxCostUsd: 0.01, concurrency: 1 } });
    assert.equal(capped.status, "budget_exhausted");
    await page.keyboard.press("h");
    await sees("It has reached its cap");
    assert.match(await rows("By workflow").filter({ hasText: "capped" }).innerText(), /capped \$0\.00[1-9]/);
    await assertUsable(page);
    await pressByKeyboard(page, page.getByRole("link", { name: /Which channel/ }));
    await pressByKeyboard(page, button("beta"));
    await pressByKeyboard(page, button("Run once"));
    assert.equal((await ended(asking.runDir, 2)).result, "beta");

    await page.keyboard.press("h");
    await pressByKeyboard(page, page.getByRole("link", { name: /reached its cap/ }));
    for (const cap of ["lots", "$2"]) {
      await pressByKeyboard(page, button("Resume with a higher cap"));
      await page.getByLabel("Cap in dollars").waitFor();
      await page.keyboard.type(`${cap}\n`);
      if (cap === "lots") await sees(/must be dollars above 0/);
    }
    await sees("Run the workflow capped?");
    // A key that was meant for something else approves nothing, and a reload does not lose the question.
    await page.keyboard.press("Enter");
    await page.reload();
    assert.match(
      await page.getByRole("dialog").innerText(),
      /Resumes\s.*Model\s+scripted\/main.*Authority.*Budget\s+\$2\.00/s,
    );
    await assertUsable(page);
    await pressByKeyboard(page, button("Run once"));
    assert.equal((await ended(capped.runDir, 2)).calls.completed, 4);
    await hasStatus("completed");
  });

  test("a failed call is retried and followed up, each only once it is approved", async () => {
    lab.model.respond = () => ({ status: 400, error: "Not today" });
    const { runId, runDir } = await engine.run(`return agent("Write", { label: "author" })`);
    lab.model.respond = ({ messages }) => ({ say: `On: ${messages.at(-1).text}` });
    await visit(`runs/${runId}`);
    await sees(/Not today/);
    await assertUsable(page);
    await page.getByRole("link", { name: "author" }).click();
    await button("Retry").click();
    await choose("Cancel");
    await sees(/did not approve the launch/);
    assert.equal(openRun(runDir).state.earlierLaunches.length, 0);
    await button("Retry").click();
    await choose("Run once");
    await sees("On: Write");
    await hasStatus("completed");
    await page.getByLabel(/A follow-up/).fill("--shorter");
    await button("Follow up").click();
    await choose("Run once");
    assert.equal((await ended(runDir, 3)).result, "On: --shorter");
    await sees("On: --shorter");
  });

  test("changes are marked and commented on in two tabs, through a restart, sent back in one resume, applied and undone", async () => {
    lab.model.respond = ({ prompt: path, messages, turn }) => {
      const value = path === "d.js" ? "(" : turn === 0 ? 2 : 3;
      return messages.at(-1).role === "tool"
        ? { say: "Done" }
        : { tool: "write", args: { path, content: `let ${path[0]} = ${value};\n` } };
    };
    const body = `return parallel(["a.js", "b.js", "c.js", "d.js"].map((file) => () =>
      agent(file, { label: file, tools: ["write"], gate: file === "a.js" ? "node --check a.js" : undefined })))`;
    const { runId, runDir } = await engine.run(body, { meta: WRITES });
    const stored = () => readReview({ dir: runDir });
    await visit(`runs/${runId}`);
    await sees("The gate passed: node --check a.js");
    await page.locator(".line.added .hljs-keyword", { hasText: "let" }).waitFor();
    await page.keyboard.press("y");
    await pressByKeyboard(page, button("Comment on removed line 1 of b.js"));
    await page.keyboard.type("Keep");
    await page.reload();
    await page.getByLabel("What should the agent change?").press("End");
    await page.keyboard.type(" this");
    await assertUsable(page);
    await page.keyboard.press("Control+Enter");

    const other = await newTab(page.url());
    await sees("Keep this", other);
    await until(() => stored().comments.length === 1);
    await other.getByRole("link", { name: /^c\.js/ }).click();
    await button("Comment on line 1 of c.js", other).click();
    await server.close();
    await sees("The server has stopped.", other);
    await other.keyboard.type("Make it 3");
    await button("Save the comment", other).click();
    await page.getByRole("link", { name: /^d\.js/ }).click();
    await button("Leave").click();
    await sees(/keeps your 2 unsaved edits/);
    await other.close();
    const before = server.addressOf();
    server = await serve(engine, server.port);
    await sees("This browser is not signed in.");
    const third = await newTab(server.addressOf(runId));
    await until(() => stored().comments.length === 2);
    await third.goto(before);
    await third.close();
    assert.deepEqual(
      stored().marks.map(({ changeId, mark }) => `${changeId} ${mark}`),
      ["d1 take", "d4 leave"],
    );

    await button("Send 2 comments").click();
    await choose("Run once");
    await ended(runDir, 2);
    const told = lab.agentRequests
      .map(({ messages }) => messages.at(-1).text)
      .filter((text) => text.startsWith("About"));
    assert.deepEqual(told.sort(), [
      "About b.js, line 1 of the old file, which you removed:\n> let b = 1;\nKeep this",
      "About c.js, line 1:\n> let c = 2;\nMake it 3",
    ]);
    await page.getByRole("link", { name: /^c\.js/ }).click();
    await sees(/Sent · on an earlier version/);
    await sees("let c = 3;");
    await button("Take").click();

    await button("Apply…").click();
    await choose("Continue");
    await sees(`Apply 2 changes of ${runId}?`);
    await sees(/There is no verification command/);
    await assertUsable(page);
    await choose("Yes");
    await sees("Apply it unverified?");
    await choose("Yes");
    await sees(/Applied, unverified, 2 changes/);
    assert.deepEqual(
      ["a", "b", "c", "d"].map((name) => lab.read(`${name}.js`).at(-3)),
      ["2", "1", "3", "1"],
    );
    await button("Undo the apply").click();
    await choose("Yes");
    await sees(/Undid the apply/);
    assert.equal(lab.git("status", "--short"), "");

    async function applyToBranch(check: string) {
      setPolicy(lab, { verificationCommands: [["node", "-e", check]] });
      await button("Apply…").click();
      await page.getByLabel("All 3 that you have not left").check();
      await page.getByLabel("A branch").check();
      await page.getByLabel("Name of the branch").fill("better");
      await choose("Continue");
      await choose("Yes");
    }
    await applyToBranch("setInterval(() => {}, 1000)");
    await sees(/^Verifying: node/);
    await button("Stop").click();
    await sees(/The verification was stopped/);
    await applyToBranch("0");
    await sees(/Verified and applied 3 changes/);
    assert.equal(lab.git("diff", "--name-only", "main", "better"), "a.js\nb.js\nc.js");
  });

  test("findings are triaged beside their code, by keyboard and in bulk, into the baseline that the commands use", async () => {
    const code = ["eval(input);", 'connect("hunter2-hunter2");', "sleep(1000);", "retry(forever);"];
    lab.write("app.js", `${code.join("\n")}\n`);
    for (const command of ["add app.js", "commit -qm App"]) lab.git(...command.split(" "));
    const claims = [
      { line: 3, severity: "low", title: "Sleeps" },
      { line: 1, severity: "high", title: "Runs its input", kind: "injection" },
      { line: 2, severity: "medium", title: "Holds a password", kind: "secret" },
      { line: 4, severity: "low", title: "Never gives up" },
    ].map((claim) => ({ ...claim, file: "app.js" }));
    lab.model.respond = () => ({ say: JSON.stringify(claims) });
    const { runId, runDir } = await engine.run(
      `return agent.report(JSON.parse(await agent("Look")), { covered: ["app.js"] })`,
      { meta: { name: "auditor" } },
    );
    const baseline = () =>
      readBaseline(lab.project)
        .map(({ title, dismissal }) => `${title}: ${dismissal}`)
        .sort();
    lab.write("app.js", `// Moved down\n${code.slice(0, 3).join("\n")}\n`);
    await visit("");
    await page.getByRole("link", { name: /4 new findings, 1 of high severity/ }).click();
    assert.match(await page.locator(".line.flagged").innerText(), /^2\s+eval\(input\);$/);
    await page.keyboard.press("a");
    await page.locator(".line.flagged", { hasText: 'connect("[secret]");' }).waitFor();
    await button("Known 1").waitFor();
    await page.keyboard.press("d");
    await page.getByLabel("Reason").waitFor();
    await page.keyboard.type("Only in tests\n");
    await button("Dismissed 1").waitFor();
    await page.getByLabel("Severity").selectOption("low");
    await rows("Findings").getByText("Never gives up").click();
    await sees(/^as of \w+; it has changed since/);
    await page.keyboard.press("*");
    await assertUsable(page);
    await button("Dismiss 2…").click();
    await page.keyboard.type("By design\n");
    await sees(/^Dismissed 2 findings/);
    await rows("Findings").getByText("Sleeps").click();
    await button("Reopen").click();
    await button("Known 1").waitFor();
    assert.deepEqual(baseline(), [
      "Holds a password: Only in tests",
      "Never gives up: By design",
      "Runs its input: undefined",
      "Sleeps: undefined",
    ]);

    const html = await renderReport(openRun(runDir), engine.host.places);
    assert.deepEqual([html.includes("sleep(1000)"), html.includes("hunter2")], [true, false]);
    const { id } = readBaseline(lab.project).find(({ title }) => title === "Sleeps");
    await rows("Findings").getByText("Sleeps").click();
    await dismiss({ words: [id], flags: new Map([["from", runId]]), rest: "From the terminal" }, engine.host);
    await sees("From the terminal");
    await visit("");
    await rows("Runs").first().waitFor();
    await page.getByText(/^\d+ new finding/).waitFor({ state: "detached" });
  });

  test("a list of objects is sorted, filtered and downloaded, and two runs are compared", async () => {
    const body = `const answers = await parallel(["a", "b", "c"].map((label) => () => agent(label, { label, schema: { type: "object", properties: { team: { type: "string" } } } })))
      return Array.from({ length: 5000 }, (_, n) => (n === 3 ? null : { n, price: String(n - 7.5), note: n === 4999 ? "=1+1" : "", ...answers[n % 3] }))`;
    lab.model.respond = ({ prompt }) => ({ tool: "StructuredOutput", args: { team: `team ${prompt}` } });
    const first = await engine.run(body, { meta: { name: "sorter" } });
    await visit("");
    await rows("Runs").filter({ hasText: "sorter" }).waitFor();
    await visit(`runs/${first.runId}`);
    await sees("No answer");
    lab.model.respond = ({ prompt }) => ({
      tool: "StructuredOutput",
      args: { team: `team ${prompt.replace("c", "x")}` },
    });
    const second = await engine.run(body, { meta: { name: "sorter" } });
    const top = () => page.getByRole("row").nth(1).innerText();
    await button("price").click();
    assert.match(await top(), /^1\s+0\s+-7\.5/);
    await button("price").click();
    assert.match(await top(), /^5000\s/);
    await page.locator(".sheet .rows").evaluate((list) => list.scrollTo(0, list.scrollHeight));
    await sees("No answer");
    await page.getByLabel("Column to filter by").selectOption("price");
    await page.getByLabel("Filter rows").fill("991.5");
    await sees("5 of 5,000 rows");
    await assertUsable(page);
    const [download] = await Promise.all([page.waitForEvent("download"), button("Download CSV").click()]);
    assert.deepEqual(
      lab
        .read(await download.path())
        .split("\r\n")
        .slice(0, 3),
      ["\ufeffn,price,note,team", "4999,4991.5,'=1+1,team b", "3999,3991.5,,team a"],
    );

    // The list that the page has from before lacks the second run.
    const slowly = (route) => sleep(300).then(() => route.continue());
    await page.route("**/api/home", slowly, { times: 1 });
    await button("Compare…").click();
    await choose("Compare");
    await sees(/^2 of 3 · 66\.7%/);
    assert.ok(page.url().endsWith(`${first.runId}/${second.runId}`));
    assert.deepEqual(await page.locator("mark").allInnerTexts(), ["team c", "team x"]);
    await assertUsable(page);
  });

  test("two audits are compared by their findings, and one that only one has leads to its code", async () => {
    const both = { file: "a.js", line: 1, severity: "low", title: "In both" };
    const body = `const schema = { type: "object", properties: { findings: { type: "array" } } }
      return agent.report((await agent("Look", { schema })).findings)`;
    const audit = async (...findings: object[]) => {
      lab.model.respond = () => ({ tool: "StructuredOutput", args: { findings } });
      return (await engine.run(body)).runId;
    };
    const [first, second] = [await audit(both), await audit(both, { ...both, file: "b.js", title: "In one" })];
    await visit(`compare/${first}/${second}`);
    await sees("findings: 2, of which 1 not in the other answer");
    assert.deepEqual(await page.locator("mark").allInnerTexts(), ["file: b.js", "title: In one"]);
    assert.equal(await page.getByRole("link", { name: /In both/ }).count(), 0);
    await assertUsable(page);
    await page.getByRole("link", { name: /In one/ }).click();
    await page.locator(".flagged", { hasText: "let b" }).waitFor();
  });

  test("a report is the same page in one file that can do nothing, and what agents wrote stays text", async () => {
    lab.write("note.txt", "What only the agent has read");
    const steps = plan(
      { tool: "read", args: { path: "note.txt" } },
      { tool: "write", args: { path: "x.html", content: HOSTILE } },
      { say: `**Found**\n\n${HOSTILE}` },
    );
    const text = JSON.stringify(HOSTILE);
    const body = `phase(${text}); log(${text}); return agent(${JSON.stringify(steps)}, { label: ${text}, tools: ["read", "write"] })`;
    const { runId, runDir } = await engine.run(body, { meta: { ...WRITES, description: HOSTILE }, args: HOSTILE });
    const html = await renderReport(openRun(runDir), engine.host.places);
    assert.ok(!html.includes("What only the agent has read"));
    const file = await newTab(pathToFileURL(lab.write(join(lab.home, "report.html"), html)).href);
    await visit(`runs/${runId}`);
    for (const tab of [page, file]) {
      for (const [name, shown] of [
        ["Overview", /\[image: a\].*b \(javascript:x\)/],
        ["Changes", HOSTILE.replace("\u202e", "\\u202e")],
        ["Log", /<img src=x/],
        ["Calls", /<img src=x/],
      ] as const) {
        await tab.getByRole("navigation").getByRole("link", { name }).click();
        await tab.locator("[aria-current=page]", { hasText: name }).waitFor();
        await sees(shown, tab);
        assert.equal(await tab.locator("main :is(img, script, a:not([href^='#/']))").count(), 0);
        if (tab === file) assert.equal(await button(/Take|Apply|Comment|Resume/, tab).count(), 0);
      }
      await tab.keyboard.press("j");
      await sees("note.txt", tab);
      assert.notEqual(await tab.title(), "hit");
    }
    assert.equal(await file.locator("textarea").count(), 0);
    await assertUsable(file);
    await file.close();
  });

  test("a run that is damaged or missing says so, and hides no other", async () => {
    const { runId, runDir } = await engine.run("return 1", { meta: { name: "fragile" } });
    await visit(`runs/${runId}`);
    await hasStatus("completed");
    writeFileSync(join(runDir, "run.json"), "{");
    await sees(/run\.json is not valid JSON/);
    await page.keyboard.press("h");
    await rows("Runs").filter({ hasText: "unreadable" }).waitFor();
    await rows("Runs").filter({ hasText: "capped" }).waitFor();
    await visit("runs/nothing");
    await sees('There is no run "nothing"');
  });

  test("pi-workflow ui opens a browser with no token in sight, and resumes another project's run through real pi", async (t) => {
    const real = await Lab.open(t);
    const launched = await real.bin([
      "run",
      real.write("ask.js", script(`return agent(await agent.askUser("What now?"))`)),
      "--json",
    ]);
    const { runId, runDir } = JSON.parse(String(launched.stdout));
    const opened = join(real.home, "opened");
    real.env.BROWSER = join(real.home, "browser");
    writeFileSync(real.env.BROWSER, `#!/bin/sh\necho "$1" > ${opened}.new; mv ${opened}.new ${opened}\n`, {
      mode: 0o755,
    });
    const ui = await startUi(real, [runId, "--port", "0"], real.home);
    await until(() => existsSync(opened));
    assert.doesNotMatch(real.read(opened), /token/);
    const tab = await newTab(real.read(opened).trim());
    await tab.getByLabel("Your answer").fill(plan({ say: "From the page" }));
    await button("Answer", tab).click();
    await choose("Run once", tab);
    await sees(/^From the page$/, tab);
    assert.equal((await ended(runDir, 2)).result, "From the page");
    assert.equal(await ui.stop("SIGINT"), 0);
    await sees("The server has stopped.", tab);
  });
});
