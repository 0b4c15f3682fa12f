// The fixed cost of a command, beside that of a bare pi.
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { type Lab, script } from "../lab/lab.ts";
import { PACKAGE_ROOT } from "../paths.ts";
import { inLab } from "./contenders.ts";
import { endedChildrenCpuMs } from "./process-tree.ts";
import { inTurns, rounded } from "./rounds.ts";

const ROUNDS = 7;
const manifest = JSON.parse(readFileSync(join(PACKAGE_ROOT, "package.json"), "utf8"));

async function costOf(start: () => PromiseLike<{ exitCode?: number | undefined; stderr: unknown }>) {
  const [before, began] = [endedChildrenCpuMs(), performance.now()];
  const { exitCode, stderr } = await start();
  if (exitCode !== 0) throw new Error(`It exited with ${exitCode}: ${stderr}`);
  return { cpuMs: endedChildrenCpuMs() - before, wallMs: Math.round(performance.now() - began) };
}

/** The package as npm leaves it, with the checkout's dependencies beside it. */
async function installAnew(lab: Lab, runsScripts: boolean): Promise<string> {
  const root = join(lab.home, "installed", manifest.name);
  rmSync(join(lab.home, "installed"), { recursive: true, force: true });
  mkdirSync(root, { recursive: true });
  symlinkSync(join(PACKAGE_ROOT, "node_modules"), join(root, "..", "node_modules"));
  for (const name of ["package.json", ...manifest.files])
    cpSync(join(PACKAGE_ROOT, name), join(root, name), { recursive: true });
  if (runsScripts)
    await execa(manifest.scripts.dependencies, { shell: true, cwd: root, env: lab.env, extendEnv: false });
  lab.env.TMPDIR = mkdtempSync(join(lab.home, "tmp-"));
  return join(root, manifest.bin["pi-workflow"]);
}

const oneAgentIn = (lab: Lab) => lab.write("one.js", script('return agent("Reply briefly.")'));

export const benchStarts = () =>
  inLab([], (bare) =>
    inLab([PACKAGE_ROOT], async (lab) => {
      const fresh = async (runsScripts: boolean) =>
        inLab([], async (own) => {
          const path = await installAnew(own, runsScripts);
          return costOf(() => own.bin(["run", oneAgentIn(own)], { path }));
        });
      const contenders = {
        barePi: () => costOf(() => bare.print("hi")),
        run: () => costOf(() => lab.bin(["run", oneAgentIn(lab)])),
        status: () => costOf(() => lab.bin(["status"])),
        firstRun: () => fresh(true),
        firstRunWithNoInstallScript: () => fresh(false),
      };
      await inTurns(1, { barePi: contenders.barePi, run: contenders.run, status: contenders.status });
      const costs = await inTurns(ROUNDS, contenders);
      const ratio = (one: keyof typeof costs, other: keyof typeof costs) =>
        rounded(costs[one].cpuMs / costs[other].cpuMs);
      return {
        statusToBarePi: ratio("status", "barePi"),
        runToBarePi: ratio("run", "barePi"),
        firstRunToLater: ratio("firstRun", "run"),
        firstRunWithNoInstallScriptToLater: ratio("firstRunWithNoInstallScript", "run"),
        ...costs,
      };
    }),
  );
