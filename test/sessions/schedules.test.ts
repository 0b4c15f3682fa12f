import assert from "node:assert/strict";
import { mkdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { after, beforeEach, test } from "node:test";
import { Lab, script, until } from "../../dev/lab/lab.ts";
import { afterRequests, usageLimit } from "../../dev/scripted-model/faults.ts";
import { manyTurns } from "../../dev/scripted-model/script.ts";
import { ownPi } from "../support/own-pi.ts";

const lab = await Lab.open({ after });
lab.env.TZ = "Asia/Tokyo";
const pi = await ownPi(lab);

const FILE = join(lab.agentDir, "workflow-schedules.json");
const RUN_DUE = "/workflow schedule run-due";
const HOUR = 3_600_000;
const stored = () => JSON.parse(lab.read(FILE));
const prompts = () => lab.agentRequests.map(({ prompt }) => prompt);
const save = (name: string, body: string, meta = {}) =>
  lab.write(join(lab.agentDir, `workflows/${name}.js`), script(body, { name, ...meta }));
const entry = (scheduleId: string, more = {}) => ({
  schemaVersion: 1,
  scheduleId,
  workflowName: "note",
  args: scheduleId,
  enabled: true,
  nextRunAt: "2020-01-01T00:00:00.000Z",
  ...more,
});

async function consentTo(name: string) {
  pi.answer = () => "Always for this exact script";
  await pi.finish(`/workflow run ${name}`);
  pi.resetDialogs();
}

/** run-due in the pi that has a UI, to the end of the runs that it starts. */
async function runDueHere() {
  const report = await pi.json(`${RUN_DUE} --json`);
  for (const { status, runId } of report.entries) if (status === "started") await pi.outcome(runId);
  return report.entries;
}
const statusesOf = (entries: any[]) => entries.map(({ scheduleId, status }) => `${scheduleId} ${status}`);

save("note", 'return agent(JSON.stringify(args ?? "none"))');
save("unapproved", 'return agent("unapproved")');
await consentTo("note");
beforeEach(() => {
  rmSync(FILE, { force: true });
  lab.model.reset();
  pi.resetDialogs();
});

test("add, list and remove; a time with no zone is local, and the list shows the zone", async () => {
  assert.equal((await pi.command("/workflow schedule list")).text, "There are no schedules.");
  const added = await pi.command('/workflow schedule add début NOTE 2999-01-31T09:00 {"a": 1}');
  assert.doesNotMatch(added.text, /consent/);
  const expected = entry("début", { args: { a: 1 }, nextRunAt: "2999-01-31T00:00:00.000Z", cwd: lab.project });
  assert.deepEqual(stored(), [expected]);
  pi.answer = () => false;
  // Half a day from now in Tokyo, so that it cannot fall due during the test.
  const hour = String((new Date().getUTCHours() + 9 + 12) % 24).padStart(2, "0");
  const unapproved = await pi.command(
    `/workflow schedule add daily unapproved "0 ${hour} * * *" --max-cost 2 some text`,
  );
  assert.match(unapproved.text, /remembered consent.*\/workflow run unapproved --max-cost 2 some text$/);
  await pi.command("/workflow schedule add often note 6h");
  const { text } = await pi.command("/workflow schedule list");
  assert.match(text, /début \(once\).*Next: 2999-01-31 09:00 Asia\/Tokyo \(GMT\+9\)/s);
  const daily = String.raw`daily \(cron "0 ${hour} \* \* \*" in Asia/Tokyo\).*Next: \S+ ${hour}:00 Asia`;
  assert.match(text, new RegExp(String.raw`${daily}.*often \(every 6h\)`, "s"));
  assert.equal((await pi.command(RUN_DUE)).text, "Nothing is due.");

  save("typed", "return 1", { pi: { inputSchema: { type: "object", required: ["path"] } } });
  const before = lab.read(FILE);
  const mistakes = {
    "add x nope 6h": /no workflow "nope"/,
    "add x ./note.js 6h": /is a path/,
    "add ../x note 6h": /<id> takes/,
    "add x note 0 9 * * *": /cron line in quotes/,
    "add x note 6h src --max-cost 2": /--max-cost stands after the args/,
    "add x typed 6h {}": /args\.path is missing/,
    "add DAILY note 1h": /Nothing was changed/,
    "remove dialy": /Did you mean "daily"/,
  };
  pi.answer = () => false;
  for (const [line, message] of Object.entries(mistakes)) {
    assert.match((await pi.command(`/workflow schedule ${line}`)).text, message);
  }
  assert.equal(lab.read(FILE), before);

  pi.resetDialogs();
  await pi.command("/workflow schedule add daily note 1d");
  await pi.command("/workflow schedule remove Often");
  assert.deepEqual(
    stored().map(({ scheduleId, intervalMs }: any) => [scheduleId, intervalMs]),
    [
      ["début", undefined],
      ["daily", 24 * HOUR],
    ],
  );
});

test("after years offline, each due entry of a stored version 1 file launches once", async () => {
  const fixture = readFileSync(join(import.meta.dirname, "..", "fixtures/sharing/schedules-v1.json"), "utf8");
  lab.write(FILE, `\uFEFF${fixture.replaceAll("\n", "\r\n")}`);
  const entries = await runDueHere();
  assert.deepEqual(statusesOf(entries), ["hourly started", "nightly started", "once started"]);
  assert.deepEqual(prompts().sort(), ['"night"', '"none"', '{"text":"café"}']);

  const [hourly, nightly, once, ...others] = stored();
  const wait = ({ nextRunAt, lastRunAt }: any) => Date.parse(nextRunAt) - Date.parse(lastRunAt);
  assert.ok(hourly.nextRunAt.endsWith(":10:00.000Z") && wait(hourly) > 0 && wait(hourly) <= HOUR);
  assert.ok(nightly.nextRunAt.endsWith("T02:00:00.000Z") && wait(nightly) > 0 && wait(nightly) <= 24 * HOUR);
  assert.deepEqual([once.enabled, once.lastRunId, others], [false, entries[2].runId, JSON.parse(fixture).slice(3)]);
  const { runDir } = await pi.outcome(nightly.lastRunId);
  assert.equal(JSON.parse(lab.read(join(runDir, "run.json"))).caps.person.maxCostUsd, 2);
});

test("with a UI it confirms and then asks the usual approval; a no leaves the entry due", async () => {
  const entries = [entry("a", { workflowName: "unapproved" })];
  lab.write(FILE, entries);
  pi.answer = () => false;
  await pi.command(RUN_DUE);
  pi.answer = ({ method }) => (method === "confirm" ? true : "Cancel");
  assert.match((await pi.command(RUN_DUE)).text, /a: Refused, and still due\. You did not approve it/);
  assert.deepEqual(
    [pi.dialogs.map(({ method }) => method), stored(), prompts()],
    [["confirm", "confirm", "select"], entries, []],
  );
  pi.resetDialogs();
  assert.deepEqual(statusesOf(await runDueHere()), ["a started"]);
  assert.equal((await pi.command(RUN_DUE)).text, "Nothing is due.");
});

test("add takes consent from the person or from --consent, never from --yes, and starts no run", async () => {
  for (const name of ["asked", "flagged", "unasked"]) save(name, `return agent("${name}")`);
  await pi.command("/workflow schedule add asked asked 1h --max-cost 2 some text");
  assert.match(pi.dialogs[0].title, /Always let this exact script of asked run/);
  await lab.pi([
    "-p",
    "/workflow schedule add flagged flagged 1h --consent",
    "/workflow schedule add unasked unasked 1h --yes",
  ]);
  assert.deepEqual(prompts(), []);

  lab.write(
    FILE,
    stored().map((added: object) => ({ ...added, nextRunAt: "2020-01-01T00:00:00.000Z" })),
  );
  const { entries } = await lab.json(`${RUN_DUE} --json`);
  assert.deepEqual(statusesOf(entries), ["asked completed", "flagged completed", "unasked refused"]);
});

test("from cron: only remembered consent counts, and a refused or broken entry is kept and blocks no other", async () => {
  lab.write(".pi/workflows/local.js", script("return `local ${args}`", { name: "local" }));
  await consentTo("local");
  const cwd = lab.project;
  const kept = [
    entry("unapproved", { workflowName: "unapproved", cwd }),
    entry("gone", { cwd: join(lab.home, "gone") }),
    entry("flag", { cwd, flags: { maxcost: "1" } }),
    entry("time", { nextRunAt: "soon" }),
    entry("key", { interval: 1000 }),
    entry("GONE"),
    null,
  ];
  lab.write(FILE, [...kept, entry("x", { workflowName: "local", cwd }), entry("y", { cwd, note: "mine" })]);
  const flags = ["--approve-workflows", "-p", `${RUN_DUE} --yes`];
  const { exitCode, stdout, stderr } = (await lab.pi(flags, { cwd: lab.home })) as any;
  assert.deepEqual([exitCode, prompts()], [2, ['"y"']]);
  assert.match(stdout, /^x: The workflow local completed.*\nlocal x\ny: The workflow note completed.*\nok$/m);
  const reasons = [
    /unapproved: Refused, and still due\. With no UI it runs only with remembered consent/,
    /gone: Refused.*is not a folder/,
    /flag: Refused.*Did you mean "max-cost"/,
    /workflow-schedules\.json, schedule time: \[3\]\.nextRunAt must be an ISO time/,
    /\[4\]\.interval is not a known key/,
    /\[5\]\.scheduleId is that of an earlier entry/,
    /\[6\] must be object/,
  ];
  for (const reason of reasons) assert.match(stderr, reason);
  assert.deepEqual([stored().slice(0, -2), stored().at(-1).note], [kept, "mine"]);

  await pi.command("/workflow schedule remove time");
  assert.equal((await pi.json("/workflow schedule list --json")).problems.length, 3);
  lab.write(FILE, "[{");
  assert.match((await pi.command("/workflow schedule add x note 1h")).text, /schedules\.json is not valid JSON/);
  assert.equal(lab.read(FILE), "[{");
});

test("from cron: a run that meets a usage limit fails, is not launched again, and resumes from its turn", async () => {
  lab.write("README.md", "A project");
  lab.model.respond = manyTurns(3);
  const lift = lab.model.faults.add(afterRequests(2, usageLimit({ resetsInMs: HOUR })));
  lab.write(FILE, [entry("nightly", { cwd: lab.project, intervalMs: 24 * HOUR })]);
  const { exitCode, stderr } = await lab.print(RUN_DUE);
  const [{ lastRunId, nextRunAt }] = stored();
  assert.deepEqual([exitCode, Date.parse(nextRunAt) > Date.now()], [1, true]);
  assert.ok(stderr.includes(`resume ${lastRunId}`), stderr);
  lift();
  const { status } = await lab.json(`/workflow resume ${lastRunId} --json`);
  const turns = lab.agentRequests.filter(({ outcome }) => outcome !== "refused").map(({ turn }) => turn);
  assert.deepEqual({ status, turns }, { status: "completed", turns: [0, 1, 2, 3] });
});

test("another folder's workflows are read only if pi would trust that folder", async () => {
  const cwd = join(lab.home, "shop");
  lab.write(join(cwd, ".pi/workflows/till.js"), script("return 1", { name: "till" }));
  mkdirSync(join(cwd, ".pi/extensions"));
  lab.write(FILE, [entry("a", { workflowName: "till", cwd })]);
  assert.match((await runDueHere())[0].message, /is not read, as the project is not trusted/);
  lab.write(join(lab.agentDir, "trust.json"), { [cwd]: true });
  lab.write(join(cwd, ".pi/workflows.json"), { enabled: false });
  assert.match((await runDueHere())[0].message, /Workflows are off in .*shop/);
  lab.write(join(cwd, ".pi/workflows.json"), {});
  assert.deepEqual(statusesOf(await runDueHere()), ["a started"]);
});

test("a schedule keeps its project's children and limits", async () => {
  const cwd = join(lab.home, "farm");
  lab.write(join(cwd, ".pi/workflows/herd.js"), script('return workflow("cow")', { name: "herd" }));
  lab.write(join(cwd, ".pi/workflows/cow.js"), script('return "moo"', { name: "cow" }));
  lab.write(join(cwd, ".pi/workflows.json"), { maxConcurrent: 2 });
  lab.write(FILE, [entry("a", { workflowName: "herd", cwd })]);
  const [{ runId }] = await runDueHere();
  assert.equal((await pi.outcome(runId)).result, "moo");
  assert.match(pi.dialogs[1].title, /2 at once/);
});

test("two pi processes share the due entries, each launches once, and the exit code is the gravest", async () => {
  lab.write(FILE, [entry("a", { intervalMs: 3e11 }), entry("b"), entry("c")]);
  // Neither can finish its first entry before the other has one too.
  lab.model.respond = async ({ prompt }) => {
    await until(() => prompts().length >= 2);
    return prompt === '"a"' ? { status: 400 } : undefined;
  };
  const both = await Promise.all([lab.json(`${RUN_DUE} --json`), lab.json(`${RUN_DUE} --json`)]);
  assert.deepEqual(prompts().sort(), ['"a"', '"b"', '"c"']);
  assert.deepEqual(both.map(({ exitCode }) => exitCode).sort(), [0, 3]);
  const launched = both.flatMap(({ entries }) => entries).filter(({ outcome }) => outcome);
  assert.deepEqual(
    launched.map(({ runId }) => runId).sort(),
    stored()
      .map(({ lastRunId }: any) => lastRunId)
      .sort(),
  );
});

test("an entry whose last run is still going stays due", async () => {
  const release = Promise.withResolvers<undefined>();
  lab.model.respond = () => release.promise;
  const lastRunId = await pi.start("/workflow note");
  lab.write(FILE, [entry("a", { intervalMs: HOUR, lastRunId })]);
  assert.deepEqual(statusesOf(await runDueHere()), ["a still_running"]);
  release.resolve(undefined);
  await pi.outcome(lastRunId);
  assert.deepEqual(statusesOf(await runDueHere()), ["a started"]);
});

test("a pi that dies holding a claim loses no entry, and launches none twice", async () => {
  const doomed = await lab.rpc();
  const { runDir, runId } = await doomed.finish("/workflow note");
  lab.write(FILE, [entry("a", { workflowName: "unapproved" })]);
  doomed.answer = ({ method }) => method === "confirm" || new Promise(() => {});
  const waiting = doomed.command(RUN_DUE).catch(() => {});
  await until(() => doomed.dialogs.length === 2);
  const [{ claim }] = stored();
  assert.deepEqual(statusesOf(await runDueHere()), ["a taken"]);

  doomed.child.kill("SIGKILL");
  await waiting;
  assert.deepEqual(statusesOf(await runDueHere()), ["a started"]);
  assert.deepEqual(prompts(), ['"none"', "unapproved"]);

  // The file as it is if that pi dies just after its run has begun.
  const { createdAt } = JSON.parse(lab.read(join(runDir, "run.json")));
  lab.write(FILE, [entry("b", { claim: { ...claim, at: createdAt } })]);
  const [report] = await runDueHere();
  assert.deepEqual([report.status, report.runId, prompts().length], ["already_launched", runId, 2]);
  assert.deepEqual(stored(), [entry("b", { enabled: false, lastRunAt: createdAt, lastRunId: runId })]);
});
