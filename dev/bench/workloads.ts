// What the agents of a benchmark do, and the check that the model really served all of it.
import type { Lab } from "../lab/lab.ts";
import type { Step } from "../scripted-model/script.ts";

export interface Job {
  agents: number;
  atOnce: number;
  /** Each agent takes 15 to 30 streamed turns, and reads 10 to 30 KB in each but the last. Otherwise it answers at once. */
  isLong?: boolean;
}

const PAGES = 21;
const STREAM = { think: 60, deltas: 10, streamMs: 100 };
const ANSWER = { ...STREAM, words: 400, deltas: 50 };

/** Its window holds the longest conversation, so no contender compacts. */
export const BENCH_MODELS = [{ id: "main", reasoning: true, contextWindow: 1_000_000 }];

const turnsOf = ({ isLong }: Job, agent: number) => (isLong ? 15 + ((agent * 7) % 16) : 1);
const pageName = (page: number) => `src/page-${page}.ts`;
const lineOf = (n: number) => `  const value${n} = await lookUp("key ${n}", options); // Line ${n}.\n`;

function writePages(lab: Lab): void {
  const source = Array.from({ length: 500 }, (_, n) => lineOf(n)).join("");
  for (let page = 0; page < PAGES; page++) lab.write(pageName(page), source.slice(0, (10 + page) * 1000));
}

/** Scripts the model for the job, and gives what `measure` gives if every turn was asked for exactly once. */
export async function served<T>(lab: Lab, job: Job, measure: () => Promise<T>): Promise<T> {
  let requests = 0;
  if (job.isLong) writePages(lab);
  lab.model.keepsRequests = false;
  lab.model.respond = ({ prompt, turn, lastToolResult }): Step | undefined => {
    const agent = Number(/Task (\d+): reply/.exec(prompt)?.[1]);
    if (Number.isNaN(agent)) return undefined;
    if (turn === 0 || (lastToolResult?.length ?? 0) >= 10_000) requests++;
    if (!job.isLong) return {};
    if (turn + 1 >= turnsOf(job, agent)) return ANSWER;
    return { ...STREAM, tool: "read", args: { path: pageName((agent + turn * 5) % PAGES) } };
  };
  const result = await measure();
  const due = Array.from({ length: job.agents }, (_, agent) => turnsOf(job, agent)).reduce((sum, each) => sum + each);
  if (requests !== due) throw new Error(`The model served ${requests} whole turns, and ${due} were due.`);
  return result;
}
