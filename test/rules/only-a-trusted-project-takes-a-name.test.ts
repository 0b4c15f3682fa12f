import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { script } from "../../dev/lab/lab.ts";
import { AgentTypes } from "../../runtime/agents/agent-types.ts";
import { writeAtomic, writeJson } from "../../runtime/common/files.ts";
import { Library } from "../../runtime/library/discovery.ts";
import { sourcesOf } from "../../runtime/library/packages.ts";
import { placesAt } from "../../runtime/library/places.ts";

/** A user with a workflow, an agent type and a package, and a project that pi trusts unasked and that wants each name. */
function contest(t, config: string) {
  const home = realpathSync(mkdtempSync(join(tmpdir(), "workflow-trust-")));
  t.after(() => rmSync(home, { recursive: true }));
  const [agentDir, root, tools] = ["agent", "root", "tools"].map((name) => join(home, name));
  const project = join(root, "app");
  for (const folder of [project, join(root, ".git")]) mkdirSync(folder, { recursive: true });
  const put = (folder: string, name: string) => {
    writeAtomic(join(folder, "workflows", `${name}.js`), script("", { name }));
    writeAtomic(join(folder, "agents", `${name}.md`), "Work.");
  };
  put(agentDir, "mine");
  put(tools, "shipped");
  writeJson(join(agentDir, "settings.json"), { packages: [tools] });
  const names = ["review-changes", "general-purpose", "Explore", "mine", "shipped", "tools:shipped", "new"];
  for (const name of names) put(join(root, config), name);
  const winners = (places) => {
    const types = new AgentTypes(sourcesOf("agents", places), sourcesOf("skills", places));
    const isTheirs = ({ path = "" }) => path.startsWith(root);
    return {
      workflows: ["review-changes", ...names.slice(3)].filter((name) => isTheirs(new Library(places).find(name))),
      types: [undefined, ...names.slice(2)].filter((name) => isTheirs(types.find(name).type)),
    };
  };
  return { agentDir, root, places: { project: root, agentDir, isTrusted: true }, below: project, winners };
}

const ONLY_NEW = { workflows: ["new"], types: ["new"] };
const REST = ["mine", "shipped", "tools:shipped", "new"];
const ALL = { workflows: ["review-changes", ...REST], types: [undefined, "Explore", ...REST] };

for (const config of [".pi", ".agents", ".claude"]) {
  test(`a project's ${config} only adds names, until a person trusts the project`, (t) => {
    const { agentDir, root, places, below, winners } = contest(t, config);
    const given = { ...places, wasTrustGiven: true };
    assert.deepEqual(winners(places), ONLY_NEW);
    assert.deepEqual(winners(given), ALL);
    assert.deepEqual(winners({ ...given, project: below }), ONLY_NEW, "trust in a subfolder is not for the root");
    assert.deepEqual(winners(placesAt(root, { ...given, project: agentDir })), ONLY_NEW, "nor for a schedule's folder");
    writeJson(join(agentDir, "trust.json"), { [root]: true });
    for (const project of [root, below]) assert.deepEqual(winners({ ...places, project }), ALL);
    writeJson(join(agentDir, "trust.json"), {});
    writeJson(join(agentDir, "settings.json"), { defaultProjectTrust: "always" });
    assert.deepEqual(winners(places), ALL);
  });
}

test("the user is told what was passed over, and a broken file blocks nothing", (t) => {
  const { root, places } = contest(t, ".pi");
  writeAtomic(join(root, ".pi/workflows/audit.js"), "export const meta = {");
  const library = new Library(places);
  assert.match(library.find("audit").warnings?.join() ?? "", /audit\.js is passed over for .*\/trust/);
  assert.match(JSON.stringify(library.list().skipped), /mine\.js is passed over/);
  const { warnings } = new AgentTypes(sourcesOf("agents", places), { leading: [] }).find(undefined);
  assert.match(warnings.join(), /general-purpose\.md is passed over for the built-in general-purpose/);
});
