// npm run bench [-- SECTION[=PATH]...]: one JSON line for each section. It needs Linux, and an otherwise idle machine.
// BENCH_ROUNDS limits how often each contender is measured.
import { cpus, loadavg } from "node:os";
import { VERSION } from "@earendil-works/pi-coding-agent";
import { benchCluster } from "./cluster.ts";
import { benchDry } from "./dry.ts";
import { benchEconomy } from "./economy.ts";
import { benchFaults } from "./faults.ts";
import { benchFindings } from "./findings.ts";
import { benchIdle } from "./idle.ts";
import { benchJobs } from "./jobs.ts";
import { benchHome, benchPage } from "./page.ts";
import { benchReuse, benchReuseAtScale } from "./reuse.ts";
import { benchFairness, benchReads, benchReplay, benchScale, benchSoak, benchStoredRuns } from "./scale.ts";
import { benchScreens } from "./screens.ts";
import { benchSpeed } from "./speed.ts";
import { benchStarts } from "./starts.ts";
import { benchTable } from "./table.ts";
import { benchWorkspaces } from "./workspaces.ts";

const SECTIONS = new Map<string, (path: string | undefined) => Promise<unknown>>([
  ["speed", benchSpeed],
  ["starts", benchStarts],
  ["jobs", () => benchJobs()],
  ["idle", benchIdle],
  ["replay", benchReplay],
  ["reads", benchReads],
  ["reuse", benchReuse],
  ["reuse-scale", benchReuseAtScale],
  ["dry", benchDry],
  ["economy", benchEconomy],
  ["findings", benchFindings],
  ["table", benchTable],
  ["scale", benchScale],
  ["soak", benchSoak],
  ["fairness", benchFairness],
  ["stored", benchStoredRuns],
  ["faults", benchFaults],
  ["screens", benchScreens],
  ["page", benchPage],
  ["home", benchHome],
  ["workspaces", benchWorkspaces],
  ["cluster", benchCluster],
]);

const words = process.argv.length > 2 ? process.argv.slice(2) : [...SECTIONS.keys()];
const wanted = words.map((word) => word.split(/=(.*)/s) as [name: string, path?: string]);
const [unknown] = wanted.find(([name]) => !SECTIONS.has(name)) ?? [];
if (unknown || process.platform !== "linux") {
  console.error(
    unknown
      ? `There is no section "${unknown}". There are: ${[...SECTIONS.keys()].join(", ")}.`
      : "The benchmark reads /proc, so it needs Linux.",
  );
  process.exit(2);
}

console.log(
  JSON.stringify({
    machine: { cores: cpus().length, cpu: cpus()[0]?.model, node: process.version, pi: VERSION, model: "scripted" },
  }),
);
for (const [name, path] of wanted)
  console.log(JSON.stringify({ [name]: await SECTIONS.get(name)?.(path), load: loadavg()[0] }));
