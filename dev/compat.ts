// npm run compat: the smoke tests on the oldest and the latest pi, on two Nodes and under Bun.
import { mkdirSync, mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { OLDEST_PI } from "../runtime/pi/version.ts";
import { installInto } from "./install.ts";
import { PACKAGE_ROOT } from "./paths.ts";

const NODES = ["22.19", "24"];

const scratch = mkdtempSync(join(tmpdir(), "workflow-compat-"));

async function nodeOf(version: string): Promise<string> {
  const prefix = join(scratch, `node-${version}`);
  await execa("micromamba", [
    "create",
    "--yes",
    "--quiet",
    "--prefix",
    prefix,
    "--override-channels",
    "-c",
    "conda-forge",
    `nodejs=${version}`,
  ]);
  return join(prefix, "bin", "node");
}

async function programOf(spec: string, name: string): Promise<string> {
  return realpathSync(join(await installInto(scratch, spec), ".bin", name));
}

const versionOf = async (...command: [string, ...string[]]) =>
  (await execa(command[0], [...command.slice(1), "--version"])).stdout.trim();

try {
  const pis = await Promise.all(
    [OLDEST_PI, "latest"].map((version) => programOf(`@earendil-works/pi-coding-agent@${version}`, "pi")),
  );
  const runtimes = [];
  for (const version of NODES) runtimes.push({ name: "Node", path: await nodeOf(version) });
  runtimes.push({ name: "Bun", path: await programOf("bun", "bun") });

  for (const runtime of runtimes) {
    for (const [index, pi] of pis.entries()) {
      // Each pi compiles for itself, as it would on a machine of its own.
      const temp = join(scratch, `tmp-${index}`);
      mkdirSync(temp, { recursive: true });
      const env = { PI_CLI: pi, PI_RUNTIME: runtime.path, TMPDIR: temp };
      const options = { cwd: PACKAGE_ROOT, env, all: true, reject: false } as const;
      const { failed, all } = await execa(
        "tsx",
        ["--test", "--test-reporter=spec", "--test-timeout=120000", "test/smoke.test.ts"],
        options,
      );
      console.log(
        `${failed ? "FAILED" : "passed"}  pi ${await versionOf(process.execPath, pi)} on ${runtime.name} ${await versionOf(runtime.path)}`,
      );
      if (!failed) continue;
      console.log(all);
      process.exitCode = 1;
    }
  }
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
