import assert from "node:assert/strict";
import { existsSync, lstatSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type TestContext, test } from "node:test";
import { writeAtomic } from "../../runtime/common/files.ts";
import { changeSetting, settingsPath } from "../../runtime/library/settings-edit.ts";

function placesFor(t: TestContext) {
  const home = mkdtempSync(join(tmpdir(), "workflow-settings-"));
  t.after(() => rmSync(home, { recursive: true }));
  const places = { project: join(home, "project"), agentDir: join(home, "agent"), isTrusted: true };
  for (const folder of [places.agentDir, join(places.project, ".pi")]) mkdirSync(folder, { recursive: true });
  return { home, places, user: settingsPath(places, "user"), project: settingsPath(places, "project") };
}
const read = (path: string) => JSON.parse(readFileSync(path, "utf8"));

test("changes made at once all land, beside unknown fields, in the file that a link leads to", async (t) => {
  const { home, places, user } = placesFor(t);
  writeAtomic(join(home, "dotfile.json"), '\ufeff{\r\n"future": [1], "stallMinutes": 2\r\n}');
  symlinkSync(join(home, "dotfile.json"), user);
  await Promise.all([
    changeSetting(places, "user", "maxAgents", " 50 "),
    changeSetting(places, "user", "enabled", "False"),
    changeSetting(places, "user", "stallMinutes", ""),
  ]);
  assert.deepEqual(
    [read(user), lstatSync(user).isSymbolicLink()],
    [{ future: [1], maxAgents: 50, enabled: false }, true],
  );
});

test("a damaged file is left as it is", async (t) => {
  const { places, user } = placesFor(t);
  for (const damaged of ['{"maxAgents": 5,', "[]"]) {
    writeAtomic(user, damaged);
    await assert.rejects(changeSetting(places, "user", "maxAgents", "9"), /workflows\.json/);
    assert.equal(readFileSync(user, "utf8"), damaged);
  }
});

test("a project's file only lowers a limit, in a trusted project, and inside it", async (t) => {
  const { home, places, project } = placesFor(t);
  await assert.rejects(changeSetting({ ...places, isTrusted: false }, "project", "maxAgents", "9"), /not trusted/);
  await assert.rejects(changeSetting(places, "project", "maxConcurrent", "17"), /only lower maxConcurrent from 16/);
  await assert.rejects(changeSetting(places, "project", "retentionDays", "1"), /cannot set/);
  assert.ok(!existsSync(project));
  await changeSetting(places, "project", "globalMaxConcurrent", "4");
  assert.deepEqual(read(project), { globalMaxConcurrent: 4 });

  rmSync(project);
  symlinkSync(join(home, "elsewhere.json"), project);
  await assert.rejects(changeSetting(places, "project", "maxAgents", "9"), /leads out of the project/);
});
