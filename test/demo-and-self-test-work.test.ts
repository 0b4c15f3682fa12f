import assert from "node:assert/strict";
import { existsSync, mkdirSync, readdirSync, rmSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { after, beforeEach, test } from "node:test";
import { execa } from "execa";
import { Lab } from "../dev/lab/lab.ts";
import { PACKAGE_ROOT } from "../dev/paths.ts";

const lab = await Lab.open({ after });
beforeEach(() => lab.model.reset());
// The user has another copy of the package, and a model that an extension provides.
const copy = join(lab.home, "installed");
lab.write(join(copy, "package.json"), { name: "pi-workflow-runtime", pi: { extensions: ["./index.ts"] } });
lab.write(join(copy, "index.ts"), `export { default } from ${JSON.stringify(join(PACKAGE_ROOT, "index.ts"))}`);
lab.write(
  join(lab.agentDir, "extensions/provider.js"),
  `export default (pi) => pi.registerProvider("own", ${JSON.stringify(lab.model.providerConfig([{ id: "mine" }]))})`,
);
lab.write(join(lab.agentDir, "settings.json"), { packages: [copy], defaultProvider: "own", defaultModel: "mine" });

const temp = join(lab.home, "temp");
mkdirSync(temp);
const demo = (...args) =>
  execa(process.execPath, ["--import", "tsx", "dev/demo.ts", ...args], {
    cwd: PACKAGE_ROOT,
    env: { ...lab.env, TMPDIR: temp },
    extendEnv: false,
  });

test("the demo's story fits a screen, its bills bear it out, and it leaves only its report", async () => {
  const files = () => readdirSync(lab.agentDir, { recursive: true }).sort();
  const before = files();
  const { stdout } = await demo();
  const [opening, killed, resumed, second, page] = stdout.split(/^\d\. /m);
  // npm prints four lines before it.
  assert.ok(4 + stdout.split("\n").length < 60, stdout);
  assert.match(opening, /The model is scripted/);
  assert.doesNotMatch(killed, /completed/);
  assert.match(resumed, /was interrupted.*Resumed .*went on from turn 1 \(audit:src\/payments\.js\)/s);
  assert.match(resumed, /Audited 12 of 12 files. Findings: 1 confirmed.*## New\n.*`src\/orders\.js:4` SQL injection/s);
  assert.doesNotMatch(resumed, /Ran live: .*audit:src\/(addresses|orders)/);

  assert.deepEqual(second.match(/(?<=Ran live: .*\().*(?=\))/g), ["audit:src/refunds.js", "verify:src/refunds.js"]);
  assert.match(second, /Findings: 1 new, 1 known.* 2 confirmed.*## New\n[^\n]*`src\/refunds\.js:9`.*## Known/s);
  const [whole, again] = [resumed, second].map((part) => Number(/tokens · \$([\d.]+)/.exec(part)[1]));
  assert.ok(again > 0 && again < whole / 4, `$${again} after $${whole}`);

  const report = /Wrote the report to (.+)/.exec(page)[1];
  assert.match(lab.read(report), /The query is not awaited/);
  assert.deepEqual(
    readdirSync(temp).filter((name) => name.startsWith("workflow-")),
    [basename(dirname(report))],
  );
  assert.deepEqual([files(), lab.model.requests], [before, []]);
});

test("--live uses the user's model and agent directory, with the package installed there", async () => {
  const { stdout, stderr } = await demo("--live", "runtime/compare");
  assert.match(stdout, /^# Audit of runtime\/compare/);
  assert.doesNotMatch(stderr, /scripted/);
  assert.deepEqual([...new Set(lab.model.requests.map(({ model }) => model))], ["mine"]);
  assert.ok(existsSync(join(lab.agentDir, "workflow-runs")));
});

test("/workflow-test passes on the scripted model, asks before using the user's, and can fail", async () => {
  const pi = await lab.rpc(["-e", join(PACKAGE_ROOT, "dev/workflow-test-extension.ts")]);
  const { text } = await pi.command("/workflow-test --keep");
  const kept = /^The self-test passed, with the scripted model\.\nKept: (.+)$/.exec(text)?.[1];
  assert.ok(kept && existsSync(join(kept, "project/.pi/workflows/self-test.js")), text);
  rmSync(kept, { recursive: true });

  pi.answer = () => false;
  assert.match((await pi.command("/workflow-test --real")).text, /Nothing has run.*own\/mine/);
  assert.match((await pi.command("/workflow-test --kep")).text, /Did you mean "--keep".*Usage/s);
  assert.deepEqual(lab.model.requests, []);

  // This model guesses, and reads no file.
  const failed = await pi.command("/workflow-test --real --confirm-real");
  assert.match(failed.text, /The self-test failed, with your model\.\nExpected: .*\nGot: .*"sample"/);
  assert.deepEqual([failed.isError, pi.dialogs.length, lab.model.requests.length], [true, 1, 3]);
});
