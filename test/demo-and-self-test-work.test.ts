import assert from "node:assert/strict";
import { existsSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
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

const demo = (...args) =>
  execa(process.execPath, ["--import", "tsx", "dev/demo.ts", ...args], {
    cwd: PACKAGE_ROOT,
    env: lab.env,
    extendEnv: false,
  });

test("the demo audits real files, says that its model is scripted, and leaves the agent directory alone", async () => {
  const files = () => readdirSync(lab.agentDir, { recursive: true }).sort();
  const before = files();
  const { stdout, stderr } = await demo("runtime/common");
  assert.match(stderr, /The model is scripted.*The workflow audit completed/s);
  const count = readdirSync(join(PACKAGE_ROOT, "runtime/common")).length;
  assert.match(stdout, new RegExp(`Audited ${count} of ${count} files`));
  const [, path, line, code] = /`(\S+):(\d+)` .*\n {2}`(.*)`/.exec(stdout);
  assert.equal(lab.read(join(PACKAGE_ROOT, path)).split("\n")[line - 1].trim(), code);
  assert.deepEqual([files(), lab.model.requests], [before, []]);
});

test("--live uses the user's model and agent directory, with the package installed there", async () => {
  const { stdout, stderr } = await demo("--live");
  assert.match(stdout, /^# Audit of/);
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
