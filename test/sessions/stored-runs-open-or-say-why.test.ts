// fixtures/runs-v1 was written by version 1 of the format, and must open for good. Never make it again to pass a test.
import assert from "node:assert/strict";
import { once } from "node:events";
import {
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  utimesSync,
} from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { after, beforeEach, test } from "node:test";
import { execa } from "execa";
import { Lab, script, until } from "../../dev/lab/lab.ts";
import { fingerprint } from "../../dev/lab/repository.ts";
import { fanOut, numbered, promptsOf } from "../../dev/lab/runs.ts";
import { PI_CLI } from "../../dev/paths.ts";
import { FORMAT_VERSION } from "../../runtime/store/format-version.ts";
import { removeExpiredRuns } from "../../runtime/store/retention.ts";
import { indexRuns } from "../../runtime/store/run-index.ts";
import { acknowledgeRun, amendRun } from "../../runtime/store/stored-run.ts";
import { sourceOf } from "../../runtime/ui/inspector/source.ts";
import { ownPi } from "../support/own-pi.ts";

const FIXTURE = join(import.meta.dirname, "..", "fixtures", "runs-v1");
const RESULT = { winner: "fast", length: 264_000, child: { note: "the note\n", count: { n: 3 } } };

const lab = await Lab.open({ after });
lab.settings({ retentionDays: 100_000 });
const pi = await ownPi(lab);
const runs = join(lab.agentDir, "workflow-runs");
beforeEach(() => {
  lab.model.reset();
  rmSync(runs, { recursive: true, force: true });
});

/** Copies the stored run in under that id, with these changes to its run.json. */
function install(runId: string, record?: object) {
  const dir = join(runs, "session", runId);
  cpSync(join(FIXTURE, "run"), dir, { recursive: true });
  const path = join(dir, "run.json");
  if (record) lab.write(path, { ...JSON.parse(lab.read(path)), runId, project: lab.project, ...record });
  return dir;
}
const edit = (path: string, change: (text: string) => string | Uint8Array) => lab.write(path, change(lab.read(path)));

/** The stored run as it was just before its last call ended. */
function installUnfinished(runId: string, owner: object) {
  const dir = install(runId, { status: "running", endedAt: undefined, owner });
  edit(join(dir, "journal.jsonl"), (text) => text.slice(0, text.lastIndexOf('{"type":"call_ended"') + 30));
  mkdirSync(join(dir, "owner.lock"));
  return dir;
}
const statusOf = async (runId: string) => (await pi.json(`/workflow status ${runId} --json`)).status;

test("a stored version 1 run opens, and replays with no request for its finished calls", async () => {
  install("n4j84ncc");
  const { status, result, failures } = await pi.json("/workflow status n4j --json");
  assert.deepEqual([status, result, failures[0].label], ["completed", { ...RESULT, last: null }, "Fail"]);
  const resumed = await pi.finish("/workflow resume n4j");
  assert.deepEqual([resumed.result, promptsOf(lab)], [{ ...RESULT, last: "ok" }, ["Fail"]]);
  assert.match(resumed.warnings[0], /\/home\/user\/project, is gone/);

  assert.equal(statSync(resumed.runDir).mode & 0o077, 0, "others can enter a run that was copied in");

  const { runDir } = await pi.finish("/workflow rerun n4j");
  for (const name of ["", ...readdirSync(runDir, { recursive: true, encoding: "utf8" })])
    assert.equal(statSync(join(runDir, name)).mode & 0o077, 0, `others can read ${name}`);
});

test("it has no conversation to follow up on, and says what to do instead", async () => {
  install("stored", {});
  await assert.rejects(pi.start("/workflow followup stored c1 Again"), /not stored.*\/workflow retry stored c1/);
  assert.deepEqual(promptsOf(lab), []);
});

test("its recorded reads still hold for a rerun, and a changed script diverges", async () => {
  const dir = install("stored", {});
  lab.write("note.txt", "the note\n");
  await pi.finish("/workflow rerun stored");
  assert.deepEqual(promptsOf(lab), ["Fail"]);

  lab.model.reset();
  lab.write("child.js", script("return 'another child'"));
  const changed = lab.write("changed.js", lab.read(join(dir, "workflow.js")).replace("at length", "briefly"));
  const { result } = await pi.finish(`/workflow resume stored --script ${changed}`);
  assert.deepEqual(result, { winner: "fast", length: 2, child: "another child", last: "ok" });
  assert.deepEqual(promptsOf(lab), ["Write briefly", "Fail"]);
});

test("a stored version 1 consent still covers its script", async (t) => {
  install("stored", {});
  const consents = readFileSync(join(FIXTURE, "workflow-consents.json"), "utf8");
  const path = lab.write(join(lab.agentDir, "workflow-consents.json"), consents.replace("/home/user", lab.home));
  t.after(() => rmSync(path));
  pi.resetDialogs();
  await pi.finish("/workflow resume stored");
  assert.deepEqual(pi.dialogs, []);
});

const DAMAGE: [file: string, change: ((text: string) => string | Uint8Array) | null, RegExp][] = [
  ["run.json", (text) => text.slice(0, 50), /not valid JSON/],
  ["run.json", (text) => text.replace('"model":"scripted/main",', ""), /is damaged: model is missing/],
  ["run.json", null, /is missing/],
  ["journal.jsonl", (text) => text.replace('"phase",', '"phase"'), /:3 is damaged/],
  ["journal.jsonl", (text) => text.replace('"phase",', '"faze",'), /:3 is damaged: unknown type "faze"/],
  ["journal.jsonl", (text) => Buffer.from(text.replace('"fast"', '"f\xffst"'), "latin1"), /:\d+ is damaged/],
  ["journal.jsonl", (text) => text.replace(/.*"call_queued".*\n/, ""), /no earlier line queues c1/],
  ["journal.jsonl", (text) => text.replaceAll("\n", "\r"), /:1 is damaged: .*after JSON/],
  ["journal.jsonl", () => "", /does not begin with run_started/],
  ["journal.jsonl", null, /Cannot read/],
  ["workflow.js", (text) => `${text}// edited`, /has been changed/],
  ["policy.json", () => "[]", /must be object/],
];

test("a damaged run gives an error that names the file, spends nothing, and hides no other run", async () => {
  install("sound", {});
  symlinkSync("loop", join(runs, "loop"));
  for (const [file, change, message] of DAMAGE) {
    const dir = install("damaged", {});
    const path = join(dir, file);
    if (change) edit(path, change);
    else rmSync(path);
    const { text, isError } = await pi.command("/workflow resume damaged");
    assert.ok(isError && text.includes(path), text);
    assert.match(text, message);
    const listed = (await pi.json("/workflow list --json")).runs.map(({ runId }: any) => runId);
    assert.deepEqual(listed.sort(), ["damaged", "sound"]);
  }
  assert.deepEqual(promptsOf(lab), []);
});

const NEWER = FORMAT_VERSION + 1;
const LONG_AGO = "2001-01-01T00:00:00.000Z";
test("a damaged value is named, and only its call runs again", async () => {
  const dir = install("damaged", {});
  const path = join(dir, "values", readdirSync(join(dir, "values")).sort()[0]);
  edit(path, (text) => text.slice(1));
  const { warnings } = await pi.finish("/workflow resume damaged");
  assert.ok(warnings.join().includes(`${path} has been changed`), warnings.join());
  assert.deepEqual(promptsOf(lab).sort(), ["Fail", "Write at length"]);
});

const WRITTEN_BY_NEWER: Record<string, (text: string) => string> = {
  "run.json": (text) => JSON.stringify({ ...JSON.parse(text), formatVersion: NEWER, model: { shape: "unknown" } }),
  "journal.jsonl": (text) => `${text}{"type":"invented_later","at":1,"formatVersion":${NEWER}}\n`,
};

for (const [file, change] of Object.entries(WRITTEN_BY_NEWER)) {
  test(`a run whose ${file} is of a newer version says so, and nothing removes or rewrites it`, async () => {
    const old = { createdAt: LONG_AGO, endedAt: LONG_AGO, status: "running", owner: { pid: 1, host: "example" } };
    const [dir, expired] = [install("newer", old), install("expired", old)];
    edit(join(dir, file), change);
    const before = fingerprint(dir);
    for (const command of ["status", "resume", "rerun", "apply", "worktrees", "cleanup", "report"]) {
      const { text, isError } = await pi.command(`/workflow ${command} newer`);
      assert.ok(isError && text.includes(`${join(dir, file)} was written by a newer version`), `${command}: ${text}`);
      assert.doesNotMatch(text, /damaged/);
    }
    assert.match((await pi.command("/workflow list")).text, /^ *newer .*written by a newer version/m);
    await assert.rejects(
      acknowledgeRun(dir).then(() => amendRun(dir, () => [])),
      /written by a newer version/,
    );
    await removeExpiredRuns(indexRuns(lab.agentDir), 30);
    assert.ok(!existsSync(expired), "retention removes a run of that age");
    assert.deepEqual(fingerprint(dir), before);
    assert.deepEqual(promptsOf(lab), []);
  });
}

test("the inspector's list says that a run is of a newer version", () => {
  install("newer", { formatVersion: NEWER });
  const [{ status }] = sourceOf({ project: lab.project, agentDir: lab.agentDir }, () => undefined).runs();
  assert.equal(status, "written by a newer version");
});

test("a journal and a run.json that an editor saved with a BOM and CRLF read the same", async () => {
  const dir = install("saved", {});
  for (const name of ["journal.jsonl", "run.json"])
    edit(join(dir, name), (text) => `\uFEFF${text.replaceAll("\n", "\r\n")}\r\n`);
  assert.deepEqual((await pi.finish("/workflow resume saved")).result, { ...RESULT, last: "ok" });
});

test("a torn last line is dropped, and resuming completes the dead run's files", async () => {
  const dir = installUnfinished("torn", { pid: 1, host: "example" });
  assert.equal(await statusOf("torn"), "running", "its lock is fresh");
  utimesSync(join(dir, "owner.lock"), new Date(Date.now() - 60_000), new Date(Date.now() - 60_000));
  assert.equal(await statusOf("torn"), "interrupted");
  await pi.finish("/workflow resume torn");
  const endings = lab.journal(dir).flatMap(({ type, status }) => (type === "run_ended" ? status : []));
  assert.deepEqual([promptsOf(lab), endings], [["Fail"], ["interrupted", "completed"]]);
  assert.ok(!readdirSync(dir).includes("owner.lock"));
});

test("an owner that was killed but never collected is dead", { skip: process.platform !== "linux" }, async (t) => {
  const parent = execa("sh", ["-c", "sleep 600 & echo $!; exec sleep 600"], { reject: false });
  t.after(() => parent.kill());
  const pid = Number(String(await once(parent.stdout, "data")));
  // Until its exec, the shell would collect the child.
  await until(() => readFileSync(`/proc/${parent.pid}/cmdline`, "utf8").startsWith("sleep"));
  installUnfinished("zombie", { pid, host: hostname() });
  const whileAlive = await statusOf("zombie");
  process.kill(pid, "SIGKILL");
  await until(() => readFileSync(`/proc/${pid}/stat`, "utf8").includes(") Z "));
  assert.deepEqual([whileAlive, await statusOf("zombie")], ["running", "interrupted"]);
});

test("a run that cannot be stored is refused before anything is spent", async () => {
  lab.write(runs, "a file, where a folder should be");
  const { text, isError } = await pi.command(pi.lineFor(fanOut(["a"])));
  assert.ok(isError && text.includes(`Cannot write ${runs}`), text);
  assert.deepEqual(promptsOf(lab), []);
});

test("a disk that fills up fails the run clearly, and what was stored is not paid for again", async () => {
  lab.model.respond = () => ({ words: 25_000 / 4 });
  const line = `/workflow run ${lab.write("big.js", fanOut(numbered(100)))} --json --concurrency 2`;
  // No file may grow past 512 KiB, or 1 MiB in a shell that counts in larger blocks.
  const limited = ["-c", 'ulimit -f 1024 && exec "$@"', "sh", process.execPath];
  // The limit also sends a signal, which a full disk does not.
  const deaf = lab.write("deaf.cjs", 'process.on("SIGXFSZ", () => {})');
  // Node writes its cache of compiled code as it exits, and that may be over the limit too.
  const env = { ...lab.env, NODE_DISABLE_COMPILE_CACHE: "1" };
  const options = { cwd: lab.project, env, extendEnv: false, reject: false, stdin: "ignore" } as const;
  const { exitCode, signal, stdout, stderr } = await execa("sh", [...limited, "-r", deaf, PI_CLI, "-p", line], options);
  assert.equal(exitCode, 1, `${signal} ${stderr}`);
  const { runId, error, calls } = JSON.parse(stdout);
  assert.equal(error.kind, "storage");
  assert.match(error.message, /^Cannot write .*journal.jsonl/);
  assert.ok(lab.agentRequests.length <= calls.completed + 2 && calls.cancelled > 50);

  const stored = await pi.json(`/workflow status ${runId} --json`);
  assert.deepEqual([stored.status, stored.error.kind, stored.calls.completed > 10], ["failed", "storage", true]);
  lab.model.reset();
  const resumed = await pi.finish(`/workflow resume ${runId}`);
  assert.equal(resumed.status, "completed");
  // A reply that the journal had no room for may still be in its transcript.
  const kept = resumed.live.filter(({ fromTurn }) => fromTurn).length;
  assert.equal(lab.agentRequests.length, 100 - stored.calls.completed - kept);
});
