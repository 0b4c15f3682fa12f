import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { Lab, until } from "../dev/lab/lab.ts";
import { commitFiles, read, write } from "../dev/lab/repository.ts";
import { TerminalPi } from "../dev/lab/terminal-pi.ts";
import { afterRequests, outage, widthLimit } from "../dev/scripted-model/faults.ts";
import { indexRuns } from "../runtime/store/run-index.ts";

const COUNT = Number(process.env.MIGRATE_FILES ?? 4);
const NAMES = Array.from({ length: COUNT }, (_, index) => `m${index + 1}`);

/** Passes if the index has exactly the migrated modules, and prints their number. */
const TESTS = `const migrated = require("fs").readdirSync("src").filter((file) => require("./src/" + file).value);
require("assert").deepEqual(Object.keys(require("./index.js")).map((name) => name + ".js").sort(), migrated.sort());
console.log(migrated.length);`;

const answer = (args: object) => ({ tool: "StructuredOutput", args });

function migrating({ prompt, turn, messages }) {
  if (prompt.startsWith("Plan")) return { say: "Export a value, and list it in the index." };
  if (prompt.includes("Review the migration")) return answer({ problems: [] });
  if (prompt === "Say OK.") return undefined;
  const name = /the file "src\/(\w+)/.exec(prompt)?.[1];
  const { text } = messages.at(-1);
  if (turn === 0) return write(`src/${name}.js`, `exports.value = "${name}";\n`);
  if (turn === 1) return write("index.js", `// All modules\nexports.${name} = require("./src/${name}.js");\n`);
  if (text.startsWith("Other work has been merged")) return read("index.js");
  if (text.includes("<<<<<<<")) return write("index.js", text.replace(/^[<=>]{7}.*\n/gm, ""));
  return answer({ hasEdited: true, summary: "It exports a value." });
}

test(`from default settings, three dialogs lead to a branch with all ${COUNT} files, which share an index`, async (t) => {
  const lab = await Lab.open(t);
  const modules = Object.fromEntries(NAMES.map((name) => [`src/${name}.js`, `module.exports = "${name}";\n`]));
  commitFiles(lab, { ...modules, "index.js": "// All modules\n", "test.js": TESTS });
  lab.git("config", "user.name", "Ada");
  lab.git("config", "user.email", "ada@example.com");
  lab.model.respond = migrating;
  // After the plan the provider throttles, and it goes down while the writers are at work.
  lab.model.faults.add(afterRequests(COUNT + 2, outage({ ms: 300 })), widthLimit(2));
  const line = '/workflow migrate {"files": "src", "task": "Use named exports", "gate": "node test.js"}';
  const pi = await TerminalPi.launch(lab, { rows: 50, columns: 100, args: [line] });

  await pi.sees(/needs more than you allow/, /Write files/, /arguments: node/, /→ Cancel/);
  await pi.keys("Down", "Enter");
  await pi.sees(/Run the workflow migrate\?/, /Shell: only node/);
  assert.deepEqual(JSON.parse(lab.read(`${lab.agentDir}/workflow-projects.json`)).projects, {
    [lab.project]: { permissions: { write: true, shell: true }, shellAllowlist: ["node"] },
  });
  await pi.keys("Enter");
  await pi.sees(/Migrate by this plan/, /list it in the index/, /Yes/);
  assert.equal(lab.agentRequests.length, 1, "only the plan is paid for before it is approved");
  await pi.keys("Down", "Enter");
  await until(() => indexRuns(lab.agentDir)[0].rawRecord.endedAt, "the run to end", COUNT * 45_000);
  const { result, failures } = JSON.parse(lab.read(`${indexRuns(lab.agentDir)[0].dir}/result.json`));
  assert.deepEqual(failures, []);
  assert.ok(lab.model.traffic.refused > 0, "no request met a fault");
  assert.match(result, new RegExp(`^${COUNT} of ${COUNT} files are done. .node test.js. passes on the whole`));

  t.diagnostic(/\d+ calls completed · .*/.exec(await pi.sees(/\d+ calls completed · /))[0]);
  await pi.enter("/workflow apply last --branch migrated --no-verify");
  await pi.sees(/y yes/);
  await pi.keys("y");
  await until(() => lab.git("branch", "--list", "migrated"), "the branch");
  assert.equal(lab.git("status", "--short"), "", "the checkout is left alone");
  assert.equal(lab.git("rev-list", "--count", "HEAD..migrated"), String(COUNT), "the commits");
  lab.git("switch", "-q", "migrated");
  assert.equal(execFileSync(process.execPath, ["test.js"], { cwd: lab.project, encoding: "utf8" }), `${COUNT}\n`);
});
