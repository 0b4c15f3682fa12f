// These tests run npm, with the user's registry and cache.
import assert from "node:assert/strict";
import { cpSync, existsSync, mkdirSync, readdirSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { execa } from "execa";
import { Lab } from "../dev/lab/lab.ts";
import { PACKAGE_ROOT } from "../dev/paths.ts";
import { blocksOf, pageOf } from "./support/guides.ts";

async function openEmptyLab(t) {
  const lab = await Lab.open(t, { piSettings: { packages: [] } });
  // npm and pi's compiler work long enough to need V8's optimiser.
  lab.env.NODE_OPTIONS = undefined;
  // The lab has a home of its own, where npm would find neither.
  const configured = async (key) => (await execa("npm", ["config", "get", key], { cwd: lab.home })).stdout;
  const [userconfig, cache] = await Promise.all(["userconfig", "cache"].map(configured));
  const inherited = Object.entries(process.env).filter(([name]) =>
    /^(npm_config_registry|node_extra_ca_certs|(https?|no)_proxy)$/i.test(name),
  );
  const npm = { userconfig, cache, prefer_offline: "true", audit: "false", fund: "false" };
  Object.assign(lab.env, Object.fromEntries(inherited));
  for (const [key, value] of Object.entries(npm)) lab.env[`npm_config_${key}`] = value;
  return lab;
}

async function install(lab: Lab, commands: string) {
  lab.env.npm_config_prefix = join(lab.home, "global");
  await execa("sh", ["-ec", commands], { cwd: lab.project, env: lab.env, extendEnv: false, stdin: "ignore" });
}

const PROGRAM = `import { listRuns, type Outcome, openRun, runWorkflow } from "pi-workflow-runtime";

const seen: string[] = [];
const outcome: Outcome<string> = await runWorkflow<string>("audit", {
  args: "src",
  maxCostUsd: 2,
  signal: new AbortController().signal,
  onEvent: (event) => event.type === "phase" && seen.push(event.title),
});
const [latest] = await listRuns();
const { phases } = await (await openRun(latest?.runId ?? "")).status();
console.log(outcome.result?.toUpperCase(), phases.length > 0 && seen.length > 0);
// @ts-expect-error
export const misspelt = () => runWorkflow("audit", { maxCost: 2 });
// @ts-expect-error
export const internal = () => import("pi-workflow-runtime/runtime/engine/start.ts");
`;

/** In a project of its own, whose one dependency is the package that `npm install -g` has installed or linked. */
async function assertLibraryRuns(lab: Lab) {
  const app = join(lab.home, "app");
  const compilerOptions = { module: "nodenext", target: "es2023", strict: true, types: [] };
  lab.write(join(app, "package.json"), { type: "module" });
  lab.write(join(app, "tsconfig.json"), { compilerOptions });
  lab.write(join(app, "main.ts"), PROGRAM);
  lab.write(join(app, "scripts", "a.js"), '/// <reference types="pi-workflow-runtime/script" />\nphase("One");');
  const options = { env: lab.env, extendEnv: false };
  symlinkSync(join(lab.home, "global", "lib", "node_modules"), join(app, "node_modules"));
  await execa("tsc", { ...options, cwd: app });
  const forScripts = ["--ignoreConfig", "--noEmit", "--allowJs", "--checkJs", "--lib", "es2023", "scripts/a.js"];
  await execa("tsc", forScripts, { ...options, cwd: app });
  const { stdout } = await execa("node", [join(app, "main.js")], { ...options, cwd: lab.project });
  assert.match(stdout, /AUDITED 2 OF 2 FILES.* true$/s);
}

async function assertRuns(lab: Lab) {
  const path = join(lab.home, "global", "bin", "pi-workflow");
  for (const command of ["init", "commit --allow-empty -m Start"]) lab.git(...command.split(" "));
  for (const file of ["src/a.ts", "src/b.ts"]) lab.write(file, "one line\n");
  const audit = await lab.bin(["run", "audit", "--max-cost", "2", "src"], { path });
  assert.equal(audit.exitCode, 0, String(audit.stderr));
  assert.match(String(audit.stdout), /Audited 2 of 2 files/);
  const report = await lab.bin(["report", "last", join(lab.home, "report.html")], { path });
  assert.equal(report.exitCode, 0, `The page is bundled from the installed files: ${report.stderr}`);
  const { stdout, stderr, exitCode } = await lab.print("/workflow run audit src");
  assert.equal(exitCode, 0, stderr);
  assert.match(stdout, /Audited 2 of 2 files/);
}

function assertNoDevDependency(lab: Lab, modules: string) {
  const { devDependencies } = JSON.parse(lab.read(join(PACKAGE_ROOT, "package.json")));
  assert.ok(existsSync(join(modules, "acorn")));
  assert.deepEqual(
    Object.keys(devDependencies).filter((name) => existsSync(join(modules, name))),
    [],
  );
}

test("the package has none of the scripts that make a global install from a git URL fail", () => {
  const { scripts } = JSON.parse(pageOf("package.json"));
  const makeNpmBuild = ["preinstall", "install", "postinstall", "prepack", "prepare", "build"];
  assert.deepEqual(
    makeNpmBuild.filter((name) => name in scripts),
    [],
  );
});

test("the tarball has no dev/ or test/, brings no pi, and its package, command and library run the audit", async (t) => {
  const lab = await openEmptyLab(t);
  const packed = await execa("npm", ["pack", "--json", "--pack-destination", lab.home], { cwd: PACKAGE_ROOT });
  const [{ filename, files }] = JSON.parse(packed.stdout);
  assert.deepEqual(
    files.filter(({ path }) => /^(dev|test)\//.test(path)),
    [],
  );

  const modules = join(lab.agentDir, "npm", "node_modules");
  await install(lab, `pi install "npm:pi-workflow-runtime@file:${join(lab.home, filename)}"`);
  await install(lab, `npm install -g --ignore-scripts "${join(lab.home, filename)}"`);
  await assertRuns(lab);
  await assertLibraryRuns(lab);
  assertNoDevDependency(lab, modules);
  assertNoDevDependency(lab, join(lab.home, "global", "lib", "node_modules", "pi-workflow-runtime", "node_modules"));
});

test("the manual's commands install from git, update and remove, and pi, pi-workflow and the library run the audit", async (t) => {
  const lab = await openEmptyLab(t);
  const served = join(lab.home, "served");
  const repository = join(served, "owner", "repo");
  const listed = await execa("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"], {
    cwd: PACKAGE_ROOT,
  });
  for (const path of listed.stdout.split("\0").filter((name) => name && existsSync(join(PACKAGE_ROOT, name)))) {
    cpSync(join(PACKAGE_ROOT, path), join(repository, path));
  }
  for (const command of ["init", "add .", "commit -m Snapshot"]) lab.git("-C", repository, ...command.split(" "));

  lab.git("config", "--global", `url.${served}/.insteadOf`, "https://localhost/");
  mkdirSync(join(lab.home, ".pi"));
  symlinkSync(lab.agentDir, join(lab.home, ".pi", "agent"));

  const follow = (page: string, start: string) => {
    const { body } = blocksOf(pageOf(page)).find(({ body }) => body.startsWith(start));
    return install(lab, body.replaceAll("<host>/<owner>/<repo>", "localhost/owner/repo"));
  };
  await follow("README.md", "pi install");
  const installed = join(lab.agentDir, "git", "localhost", "owner", "repo");
  assert.ok(existsSync(join(installed, "node_modules", ".cache", "pi-workflow-runtime")), "the install made no bundle");
  await assertRuns(lab);
  await assertLibraryRuns(lab);
  assertNoDevDependency(lab, join(installed, "node_modules"));

  // A later release that needs nothing, as a second install of the dependencies would only take time.
  const { name, bin } = JSON.parse(pageOf("package.json"));
  lab.write(join(repository, "package.json"), { name, bin, version: "9.0.0" });
  lab.write(join(repository, bin["pi-workflow"]), '#!/usr/bin/env node\nconsole.log("9.0.0");\n');
  lab.git("-C", repository, "rm", "-q", "package-lock.json");
  lab.git("-C", repository, "commit", "-am", "A later release");
  lab.env.PI_OFFLINE = undefined;
  await follow("docs/guides/install.md", "pi update");
  const path = join(lab.home, "global", "bin", "pi-workflow");
  assert.equal((await lab.bin(["--version"], { path })).stdout, "9.0.0");

  await follow("docs/guides/install.md", "npm uninstall");
  const { packages } = JSON.parse(lab.read(join(lab.agentDir, "settings.json")));
  assert.deepEqual([packages, existsSync(installed), readdirSync(dirname(path))], [[], false, []]);
  assert.ok(existsSync(join(lab.agentDir, "workflow-runs")), "the user's data stays");
});
