// One launch in a process of its own, which kills itself after so many events. Its agents answer from memory.
//   node killed-launch.ts '{ places, log, runId?, answer?, maxCostUsd, killAfter?, delayMs }'
import { appendFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { TestEngine } from "./engine.ts";

const JOB = `
  await agent("study", { as: "study" })
  const name = await agent.askUser("Name?")
  const items = await pipeline(
    ["a", "b", "c"],
    (item) => agent("write " + item + " " + name, { from: "study", tools: ["write"] }),
    (_, item) => agent.exec(["sh", "-c", "cat $0.txt >> $0.log; cat $0.log", item]),
    ({ stdout }) => agent("check " + stdout),
  )
  const go = await agent.askUser("Go?", { schema: { type: "boolean" } })
  return { items, go, all: (await agent.exec(["cat", "a.log", "b.log", "c.log"])).stdout, last: await agent("sum up", { from: "study" }) }`;

const { places, log, runId, answer, maxCostUsd, killAfter, delayMs } = JSON.parse(process.argv[2]);
const cleanUps: (() => unknown)[] = [];
const engine = new TestEngine({ after: (cleanUp) => cleanUps.push(cleanUp) }, { places });
engine.executor.estimateInput = () => 100;
engine.provider = async ({ prompt, turn, before, spec }) => {
  appendFileSync(log, `${JSON.stringify([prompt, turn])}\n`);
  await sleep(5);
  const [verb, item] = prompt.split(" ");
  if (verb !== "write") return turn === 1 ? { tool: true } : [...before, prompt].join(" > ");
  if (turn > 1) return prompt;
  const path = join(spec.root, `${item}.txt`);
  appendFileSync(path, `${readFileSync(join(spec.root, "README.md"), "utf8")} ${prompt}\n`);
  return { tool: true, hasWritten: true };
};

const launch = { caps: { maxCostUsd }, meta: { pi: { permissions: { write: true, shell: true } } } };
const run = await (runId ? engine.resume(runId, launch, { answer }) : engine.start(JOB, launch));
let events = 0;
for await (const _event of run.events())
  if (++events === killAfter) setTimeout(() => process.kill(process.pid, "SIGKILL"), delayMs);
await run.done;
for (const cleanUp of cleanUps) await cleanUp();
