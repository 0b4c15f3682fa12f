// Outside pi the package has none of pi's code, so it has these rules of its own. Each is held to the real one.
import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { calculateCost } from "@earendil-works/pi-ai";
import {
  DefaultPackageManager,
  hasTrustRequiringProjectResources,
  loadProjectContextFiles,
  ModelRuntime,
  ProjectTrustStore,
  resolveCliModel,
  SettingsManager,
} from "@earendil-works/pi-coding-agent";
import * as fc from "fast-check";
import { matchModel } from "../../runtime/agents/model-match.ts";
import { modelName } from "../../runtime/agents/models.ts";
import { listPriceOf } from "../../runtime/engine/budget/pricing.ts";
import { contextFilesBelow } from "../../runtime/library/context-files.ts";
import { installedPackagesOf } from "../../runtime/library/packages.ts";
import { needsTrust, storedTrust } from "../../runtime/library/trust.ts";

function folderWith(t, files: Record<string, string> = {}) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "workflow-rules-")));
  t.after(() => rmSync(root, { recursive: true }));
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), text);
  }
  return root;
}

async function listedModels(t) {
  const home = folderWith(t);
  const runtime = await ModelRuntime.create({ authPath: join(home, "auth.json"), modelsPath: join(home, "m.json") });
  return [...runtime.getModels()];
}

test("a name means the model that pi's --model would choose", async (t) => {
  const all = await listedModels(t);
  const providers = [...new Set(all.map(({ provider }) => provider))];
  const names = fc
    .tuple(fc.constantFrom(...all), fc.nat(12), fc.integer({ min: 2, max: 60 }), fc.boolean(), fc.boolean())
    .chain(([model, from, length, hasProvider, isWhole]) => {
      const part = isWhole ? model.id : model.id.slice(from, from + length) || model.name;
      const name = hasProvider ? `${model.provider}/${part}` : part;
      const others = fc.subarray(providers, { maxLength: 3 });
      return fc.tuple(fc.constantFrom(name, name.toUpperCase(), `${name}:high`), others, fc.constant(model.provider));
    });
  const agree = fc.property(names, ([name, others, own]) => {
    const models = all.filter(({ provider }) => provider === own || others.includes(provider));
    const modelRuntime: any = { getModels: () => models, hasConfiguredAuth: () => true };
    const { model, thinkingLevel, error } = resolveCliModel({ cliModel: name, modelRuntime });
    const theirs = models.includes(model) ? [modelName(model), thinkingLevel] : error?.match(/ambiguous/)?.[0];
    const ours = matchModel(name, models);
    assert.deepEqual(typeof ours === "object" ? [modelName(ours.model), ours.thinking] : ours, theirs);
  });
  await fc.assert(agree, { seed: 1, numRuns: 1500 });
});

test("a list price is pi's, in every tier", async (t) => {
  const all = await listedModels(t);
  const tiered = all.filter(({ cost }) => cost.tiers);
  const amount = fc.nat(400_000);
  const usages = fc.record({ input: amount, output: amount, cacheRead: amount, cacheWrite: amount });
  const agree = fc.property(fc.oneof(fc.constantFrom(...all), fc.constantFrom(...tiered)), usages, (model, usage) => {
    const { total } = calculateCost(model, { ...usage, cost: {} } as any);
    assert.ok(Math.abs(listPriceOf(model, { ...usage, costUsd: 0 }) - total) < 1e-9 * Math.max(1, Math.abs(total)));
  });
  await fc.assert(agree, { seed: 1, numRuns: 300 });
});

test("a folder needs trust, and has it, as pi says", (t) => {
  const own = "settings.json mcp.json extensions/a skills/a prompts/a themes/a SYSTEM.md APPEND_SYSTEM.md workflows/a";
  const names = [...own.split(" ").map((name) => `.pi/${name}`), ".agents/skills/a", ".claude/workflows/a"];
  const root = folderWith(t, Object.fromEntries(names.map((name, index) => [`p${index}/${name}`, ""])));
  const agentDir = join(root, "agent");
  const store = new ProjectTrustStore(agentDir);
  store.set(join(root, "p0"), true);
  store.set(join(root, "p0", "below"), false);
  store.set(join(root, "p1"), true);
  symlinkSync(join(root, "p1"), join(root, "link"));
  for (const top of ["link", ...names.map((_, index) => `p${index}`)]) {
    mkdirSync(join(root, top, "below"), { recursive: true });
    for (const folder of [join(root, top), join(root, top, "below")]) {
      const theirs = [hasTrustRequiringProjectResources(folder), store.get(folder) ?? undefined];
      assert.deepEqual([needsTrust(folder), storedTrust(folder, agentDir)], theirs, folder);
    }
  }
});

test("a package is looked for where pi installs it", (t) => {
  const sources = `npm:plain npm:@scope/name@^1.2 npm:own@file:/a/b.tgz git:github.com/o/r git:github.com/o/r@v1
    https://github.com/o/r.git git:git@github.com:o/r.git@main ssh://git@example.com:2222/o/r git:github:o/r git:o/r
    https://gitlab.com/group/sub/r git:https://example.com/o/r@a/b git:git://127.0.0.1:9418/o/r git:localhost/o/r
    https://www.github.com/o/r ./near ../agent/near`.split(/\s+/);
  const folders = `npm/node_modules/plain npm/node_modules/@scope/name npm/node_modules/own git/github.com/o/r near
    git/example.com/o/r git/gitlab.com/group/sub/r git/127.0.0.1/o/r git/localhost/o/r`.split(/\s+/);
  const cwd = folderWith(t, Object.fromEntries(folders.map((folder) => [`agent/${folder}/package.json`, "{}"])));
  const agentDir = join(cwd, "agent");
  for (const entry of [...sources, { source: "npm:plain", skills: [] }]) {
    writeFileSync(join(agentDir, "settings.json"), JSON.stringify({ packages: [entry] }));
    const manager = new DefaultPackageManager({
      cwd,
      agentDir,
      settingsManager: SettingsManager.create(cwd, agentDir),
    });
    const theirs = manager.listConfiguredPackages().flatMap(({ installedPath }) => installedPath ?? []);
    assert.deepEqual(installedPackagesOf(agentDir, true), theirs, JSON.stringify(entry));
  }
});

test("a folder has the context files that pi would give there", (t) => {
  const project = folderWith(t, {
    "AGENTS.md": "top",
    "a/CLAUDE.md": "\uFEFFa",
    "a/b/c/AGENTS.md": "c",
    "a/b/c/AGENTS.override.md": "override",
    "a/b/c/d/AGENTS.md/file": "",
  });
  const agentDir = folderWith(t);
  for (const cwd of [".", "a", "a/b", "a/b/c/d"]) {
    const theirs = loadProjectContextFiles({ cwd: join(project, cwd), agentDir });
    const below = theirs.filter(({ path }) => path.startsWith(join(project, "a")));
    assert.deepEqual(contextFilesBelow(project, agentDir)(cwd), below);
  }
});
