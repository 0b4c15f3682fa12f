// Stores runs as this checkout's code writes them, for later versions to be tested on.
//   tsx dev/make-sample.ts test/fixtures/runs-v<format version>/writers.json
import { once } from "node:events";
import { mkdirSync, rmdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { Lab, plan, script, until } from "./lab/lab.ts";
import { descendantsOf, stillAlive } from "./lab/processes.ts";
import { acting, commitFiles, read, setPolicy, write, writing } from "./lab/repository.ts";
import { packSample, SAMPLE_HOME } from "./lab/sample.ts";
import { PACKAGE_ROOT } from "./paths.ts";
import { ScriptedModel } from "./scripted-model/server.ts";

const NEUTRAL_HOST = 'require("os").hostname = () => "sample-host"; require("module").syncBuiltinESMExports();';

const [target] = process.argv.slice(2);
if (!target) throw new Error("Name the file to write.");

async function openLab(): Promise<Lab> {
  const lab = new Lab();
  rmdirSync(lab.home);
  // Fails if the folder is there: the lab removes it in the end.
  mkdirSync(SAMPLE_HOME);
  lab.home = SAMPLE_HOME;
  lab.agentDir = join(SAMPLE_HOME, "agent");
  lab.project = join(SAMPLE_HOME, "project");
  lab.env.HOME = SAMPLE_HOME;
  lab.env.PI_CODING_AGENT_DIR = lab.agentDir;
  lab.env.NODE_OPTIONS = `--require ${lab.write("../host.cjs", NEUTRAL_HOST)}`;
  lab.env.GIT_TEMPLATE_DIR = "";
  lab.model = await ScriptedModel.start();
  lab.model.writeAgentDir(lab.agentDir, { packages: [PACKAGE_ROOT] }, [{ id: "main" }]);
  return lab;
}

const lab = await openLab();
try {
  commitFiles(lab, { "a.txt": "old\n", "b.txt": "old\r\n", "c.txt": "old\n", "d.txt": "old\n" });
  lab.write("uncommitted.txt", "not committed\n");
  setPolicy(lab);
  const pi = await lab.rpc();

  const reader = acting([read("uncommitted.txt")], { label: "reader" });
  const first = acting([write("a.txt", "new é審🚀\n")], { label: "first" });
  const second = acting([write("b.txt", "new\r\n")], { label: "second" });
  const unapplied = await pi.run(
    writing(`return [await ${reader}, await parallel([() => ${first}, () => ${second}])]`),
  );

  const applied = await pi.run(writing(`return ${acting([write("c.txt", "applied\n")], { label: "applied" })}`));
  const { text, isError } = await pi.command(`/workflow apply ${applied.runId}`);
  if (isError) throw new Error(text);

  const throttled = plan({ status: 429, times: 1, headers: { "retry-after": "3" } });
  const waited = await pi.run(script(`return agent(${JSON.stringify(throttled)})`));

  const draft = acting([write("e.txt", "draft\n")], { label: "draft" });
  const asks = `log("asking"); return [await agent.askUser("Color?"), await agent.askUser("Size?")]`;
  const asking = lab.write("asks.js", writing(`await ${draft}; await agent("other"); ${asks}`));
  const { runId: continued } = await lab.json(`/workflow run ${asking} --json`);
  await lab.json(`/workflow answer ${continued} c3 --json red`);
  await lab.json(`/workflow followup ${continued} draft --json ${plan(write("e.txt", "final\n"), { say: "again" })}`);

  let isHalfDone = false;
  lab.model.respond = ({ prompt, turn }) => {
    if (!prompt.includes("half.txt") || turn === 0) return undefined;
    isHalfDone = true;
    return new Promise(() => {});
  };
  const finished = acting([write("d.txt", "finished\n")], { label: "finished" });
  const halfPlan = JSON.stringify(plan(write("half.txt", "half\n"), { say: "done" }));
  const half = `agent(${halfPlan}, { label: "half", tools: ["write"] })`;
  const interrupted = await pi.start(pi.lineFor(writing(`await ${finished}; return ${half}`)));
  await until(() => isHalfDone);
  // A request to pi takes it through a turn of its event loop, and so flushes the journal.
  await pi.command(`/workflow status ${interrupted}`);
  const family = descendantsOf(pi.child.pid as number);
  pi.child.kill("SIGKILL");
  await once(pi.child, "exit");
  await until(() => stillAlive(family).length === 0);

  const runs = { unapplied: unapplied.runId, applied: applied.runId, waited: waited.runId, continued, interrupted };
  mkdirSync(dirname(target), { recursive: true });
  writeFileSync(target, `${JSON.stringify({ runs, files: packSample(lab) }, null, 2)}\n`, { flag: "wx" });
} finally {
  await lab.close();
}
