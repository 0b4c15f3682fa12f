// What --economy saves by the provider's own bill: undisturbed, and killed at random points. And what waiting costs.
import { setTimeout as sleep } from "node:timers/promises";
import { Lab, script, until } from "../lab/lab.ts";
import { commitFiles } from "../lab/repository.ts";
import type { Wire } from "../lab/wire.ts";
import type { ModelRequest, Step } from "../scripted-model/script.ts";
import { measureTree } from "./process-tree.ts";

const EXPIRIES = 0.03;
const KILLS = 3;
const WAITING = { requests: 10_000, settlingMs: 60_000, watchedMs: 60_000 };

interface Job {
  model: string;
  hits?: number;
  think?: number;
  /** Gives the words after `run`. */
  prepare(lab: Lab): string[];
  respond(request: ModelRequest): Step;
}

const textOf = (name: string, lines: number) =>
  Array.from({ length: lines }, (_, line) => `export const ${name}_${line} = compute("${name}", ${line});\n`).join("");

/** In four groups, as one combinator has at most 4,096 items open. */
const fanOut = (lab: Lab, agents: number) => [
  lab.write(
    "job.js",
    script(`const ask = (i) => agent("Item " + i + ": " + ("word" + i + " ").repeat(100))
      const group = (g) => parallel(Array.from({ length: ${agents / 4} }, (_, i) => () => ask(4 * i + g)))
      return (await Promise.all([0, 1, 2, 3].map(group))).flat().length`),
  ),
];

const oneTurn = (model: string): Job => ({
  model,
  prepare: (lab) => fanOut(lab, 1000),
  respond: () => ({ words: 200 }),
});

/**
 * Each file has 9 KB. Its auditor reads it, greps, and answers; one in ten has a finding, which a verifier reads too.
 * A model that thinks does so for 300 tokens a turn. One that does not says under 100 in all.
 */
const audit = (model: string, hits?: number): Job => ({
  model,
  hits,
  prepare(lab) {
    commitFiles(lab, Object.fromEntries(Array.from({ length: 500 }, (_, i) => [`src/f${i}.js`, textOf(`f${i}`, 200)])));
    return ["audit", "--fresh", "src"];
  },
  think: 300,
  respond({ prompt, turn }) {
    const [path, name, number] = /src\/(f(\d+))\.js/.exec(prompt) ?? [];
    if (turn === 0) return { tool: "read", args: { path } };
    if (!prompt.startsWith("Audit")) {
      const ids = [...prompt.matchAll(/"id": (\d+)/g)].map(([, id]) => Number(id));
      return {
        tool: "StructuredOutput",
        args: { verdicts: ids.map((id) => ({ id, verdict: "confirmed", reason: "Traced." })) },
      };
    }
    if (turn === 1) return { tool: "grep", args: { pattern: `${name}_7 `, path: "src" } };
    const finding = {
      quote: textOf(name ?? "", 1).trim(),
      line: 1,
      kind: "logic",
      severity: "low",
      title: "Unused",
      detail: "Nothing reads it.",
    };
    return { tool: "StructuredOutput", args: { findings: Number(number) % 10 === 0 ? [finding] : [] } };
  },
});

const longAgents: Job = {
  model: "claude/main",
  hits: 0.3,
  prepare(lab) {
    for (let page = 0; page < 30; page++) lab.write(`page${page}.js`, textOf(`p${page}`, 200));
    return fanOut(lab, 100);
  },
  respond: ({ turn }) => (turn < 29 ? { tool: "read", args: { path: `page${turn}.js` } } : { words: 200 }),
};

const JOBS: Record<string, Job> = {
  "one turn, OpenAI": oneTurn("gpt/main"),
  "one turn, Gemini": oneTurn("gemini/main"),
  "one turn, Anthropic": oneTurn("claude/main"),
  "audit, flex": audit("gpt/thinker:low"),
  "audit, batches at 70% hits": audit("claude/thinker:low", 0.7),
  "terse audit in batches": audit("claude/main", 0.7),
  "30 turns, batches at 30% hits": longAgents,
};

async function inLab<Value>(work: (lab: Lab) => Promise<Value>): Promise<Value> {
  const lab = await Lab.open({ after() {} }, { wires: true });
  lab.model.keepsRequests = false;
  lab.settings({ askAboveUsd: null, maxAgents: 20_000 });
  return work(lab).finally(() => lab.close());
}

/** `killsAt` are counts of the replies that the provider has served. */
const bill = (job: Job, flags: string[], killsAt: number[] = []) =>
  inLab(async (lab) => {
    const { model } = lab;
    model.respond = (request) => ({ think: job.think, ...job.respond(request) });
    // Later batches may end before earlier ones.
    Object.assign(model.batches, {
      hits: job.hits ?? 1,
      expiries: EXPIRIES,
      takesMs: () => 300 + 1500 * Math.random(),
    });
    let words = ["run", ...job.prepare(lab), "--model", job.model, ...flags];
    for (const served of killsAt) {
      const running = lab.bin(words);
      await Promise.race([running, until(() => model.traffic.served >= served, "a kill's turn", 600_000)]);
      await sleep(Math.random() * 100);
      running.kill("SIGKILL");
      await running;
      words = ["resume", "last"];
    }
    const { stdout, stderr } = await lab.bin([...words, "--json"]);
    const outcome: Wire = JSON.parse(String(stdout) || "{}");
    if (outcome.status !== "completed" || outcome.failures.length > 0)
      throw new Error(
        `The job has failed: ${JSON.stringify([outcome.error, outcome.failures?.[0]])} ${stderr?.slice(-2000)}`,
      );
    const { dollars, served } = model.traffic;
    const { all } = model.batches;
    const undeleted = all.filter(({ isDeleted }) => !isDeleted).length;
    return {
      dollars,
      served,
      batches: all.length,
      undeleted,
      reported: outcome.totalUsage.costUsd,
      saved: outcome.economySavedUsd,
    };
  });

const ratio = (part: number, whole: number) => Number((part / whole).toFixed(4));

async function compare(job: Job) {
  const live = await bill(job, []);
  const economy = await bill(job, ["--economy"]);
  const killsAt = Array.from({ length: KILLS }, () => Math.ceil(Math.random() * 0.9 * economy.served)).sort(
    (a, b) => a - b,
  );
  const killed = await bill(job, ["--economy"], killsAt);
  return {
    liveUsd: ratio(live.dollars, 1),
    shareOfLive: ratio(economy.dollars, live.dollars),
    batches: economy.batches,
    reportedToBilled: ratio(economy.reported, economy.dollars),
    reportedToRealSaving: ratio(economy.saved, live.dollars - economy.dollars),
    killedToUndisturbed: ratio(killed.dollars, economy.dollars),
    undeleted: economy.undeleted + killed.undeleted,
  };
}

const waiting = (flags: string[]) =>
  inLab(async (lab) => {
    const { batches } = lab.model;
    batches.takesMs = () => Number.POSITIVE_INFINITY;
    const running = lab.bin(["run", ...fanOut(lab, WAITING.requests), "--model", "claude/main", "--economy", ...flags]);
    const pid = running.pid as number;
    let peakMb = 0;
    const held = () => batches.open.reduce((sum, { size }) => sum + size, 0);
    const isFull = () => {
      peakMb = Math.max(peakMb, measureTree(pid).megabytes);
      return held() >= WAITING.requests - 10;
    };
    await until(isFull, "all requests to be in batches", 1_200_000);
    const preparingCpuSeconds = measureTree(pid).cpuMs / 1000;
    await sleep(WAITING.settlingMs);
    const before = measureTree(pid);
    await sleep(WAITING.watchedMs);
    const { megabytes, cpuMs } = measureTree(pid);
    const cpuShare = ratio(cpuMs - before.cpuMs, WAITING.watchedMs);
    return { requests: held(), batches: batches.open.length, preparingCpuSeconds, peakMb, megabytes, cpuShare };
  });

/** `only` is a part of the names of the jobs to measure. */
export async function benchEconomy(only = "") {
  const measures = {
    ...Object.fromEntries(Object.entries(JOBS).map(([name, job]) => [name, () => compare(job)])),
    waiting: () => waiting([]),
    "waiting under a cap": () => waiting(["--max-cost", "10000"]),
  };
  const figures: Record<string, unknown> = {};
  for (const [name, measure] of Object.entries(measures)) if (name.includes(only)) figures[name] = await measure();
  return figures;
}
