// One job of many-turn agents, for us and the rival: undisturbed, throttled, and killed halfway.
import { join } from "node:path";
import { DEFAULT_SETTINGS } from "../../runtime/library/settings.ts";
import { type Lab, script, until } from "../lab/lab.ts";
import { descendantsOf, stillAlive } from "../lab/processes.ts";
import { PACKAGE_ROOT } from "../paths.ts";
import { afterRequests, type Fault, only, outage, widthLimit } from "../scripted-model/faults.ts";
import { type ModelRequest, manyTurns, type Tokens, tokensIn } from "../scripted-model/script.ts";
import { PRICES } from "../scripted-model/server.ts";
import { type Door, inLab, OUR_DOOR, RIVAL_DOOR, resultIn, setRivalWidth, withRival } from "./contenders.ts";
import { inTurns, rounded } from "./rounds.ts";

const SIZE = { agents: 16, replies: 8, latencyMs: 600, outageMs: 5000 };
type Size = typeof SIZE;

const ROUNDS = 3;
const WIDTH_LIMIT = 4;
const AT_ONCE = DEFAULT_SETTINGS.maxConcurrent;
const PAGE = "a line of some forty letters and spaces\n".repeat(250);
const ANSWER = `FINISHED ${"word ".repeat(400)}`;

interface Contender {
  dir: string;
  door: Door;
  prepare(lab: Lab): void;
}

interface Disturbance {
  fault?: () => Fault<ModelRequest>;
  isKilled?: boolean;
  leastMs: number;
}

const isAgents = ({ prompt }: ModelRequest) => /Task \d+: read/.test(prompt);

const sourceOf = ({ agents }: Size) =>
  script(`const answers = await parallel(Array.from({ length: ${agents} }, (_, n) => () => agent("Task " + n + ": read on.")))
return "answers=" + answers.filter((answer) => String(answer).includes("FINISHED")).length`);

const dollarsFor = (tokens: Tokens) =>
  Object.entries(PRICES).reduce((sum, [kind, price]) => sum + (tokens[kind as keyof Tokens] * price) / 1e6, 0);

/** The pages and the answers alone. A page is stored once and then read from the cache; the last need not be stored. */
function leastDollars({ agents, replies }: Size): number {
  const [page, reads] = [tokensIn(PAGE), replies - 1];
  const cacheRead = (page * reads * (reads - 1)) / 2;
  return agents * dollarsFor({ input: page, cacheWrite: page * (reads - 1), cacheRead, output: tokensIn(ANSWER) });
}

const leastMsAt = (width: number, { agents, replies, latencyMs }: Size) =>
  Math.max(1, agents / width) * replies * latencyMs;

/** Gives the result's message, and the time without pi's own starts. */
async function launch(lab: Lab, { door }: Contender, size: Size, isKilled: boolean) {
  const scriptPath = lab.write(join(lab.agentDir, "workflows", "test.js"), sourceOf(size));
  const args = { scriptPath, ...door.args };
  const session = ["--session", join(lab.home, "main.jsonl")];
  let pi = await lab.rpc(session);
  let began = performance.now();
  const started = await pi.tool(door.tool, args);
  if (started.isError) throw new Error(started.text);
  if (isKilled) {
    const served = () => lab.model.requests.filter((request) => isAgents(request) && request.outcome === "served");
    await until(() => served().length >= (size.agents * size.replies) / 2, "half of the replies");
    const spentMs = performance.now() - began;
    const family = descendantsOf(pi.child.pid as number);
    pi.child.kill("SIGKILL");
    await until(() => stillAlive(family).length === 0 && lab.model.open === 0, "the killed agents to stop");
    pi = await lab.rpc(session);
    began = performance.now() - spentMs;
    const resumed = await pi.tool(door.tool, { ...args, resumeFromRunId: started.details[door.runIdKey] });
    if (resumed.isError) throw new Error(resumed.text);
    // The rival knows a run only for as long as its pi lives.
    if (/^No workflow run/.test(resumed.text)) await pi.tool(door.tool, args);
  }
  const result = await resultIn(pi, door);
  return { result, wallMs: performance.now() - began };
}

function measure(contender: Contender, size: Size, { fault, isKilled = false, leastMs }: Disturbance) {
  return inLab([contender.dir], async (lab) => {
    const settings = { packages: [contender.dir], defaultProvider: "claude" };
    lab.model.writeAgentDir(lab.agentDir, settings, undefined, true);
    contender.prepare(lab);
    lab.write("page.txt", PAGE);
    const each = { ms: size.latencyMs, streamMs: 0, deltas: 1 };
    const reply = manyTurns(size.replies - 1, { path: "page.txt", each, answer: () => ({ say: ANSWER }) });
    lab.model.respond = (request) => (isAgents(request) ? reply(request) : undefined);
    if (fault) lab.model.faults.add(only(isAgents, fault()));

    const { result, wallMs } = await launch(lab, contender, size, isKilled);
    const answers = /answers=(\d+)/.exec(JSON.stringify(result))?.[1];
    if (answers === undefined) throw new Error(`The job gave no result: ${JSON.stringify(result)}`);
    const requests = lab.model.requests.filter(isAgents);
    const dollars = requests.reduce((sum, { billed }) => sum + dollarsFor(billed), 0);
    return {
      dollars: rounded(dollars),
      dollarsToLeast: rounded(dollars / leastDollars(size)),
      wallMs: Math.round(wallMs),
      timeToLeast: rounded(wallMs / leastMs),
      callsLost: size.agents - Number(answers),
      refusedShare: rounded(requests.filter(({ outcome }) => outcome === "refused").length / requests.length),
    };
  });
}

const oursAt = (maxConcurrent: number): Contender => ({
  dir: PACKAGE_ROOT,
  door: OUR_DOOR,
  prepare: (lab) => lab.settings({ maxConcurrent }),
});

export function benchJobs(size = SIZE) {
  const leastMs = leastMsAt(AT_ONCE, size);
  const half = (size.agents * size.replies) / 2;
  const narrow = { fault: () => widthLimit(WIDTH_LIMIT), leastMs: leastMsAt(WIDTH_LIMIT, size) };
  const disturbances: Record<string, Disturbance> = {
    undisturbed: { leastMs },
    widthLimit: narrow,
    outage: { fault: () => afterRequests(half, outage({ ms: size.outageMs })), leastMs: leastMs + size.outageMs },
    killed: { isKilled: true, leastMs },
  };
  return withRival(async (dir) => {
    const ours = oursAt(AT_ONCE);
    const rival: Contender = { dir, door: RIVAL_DOOR, prepare: (lab) => setRivalWidth(lab, AT_ONCE) };
    // pi compiles each extension once. That is not what is measured.
    for (const each of [ours, rival])
      await measure(each, { ...size, agents: 1, replies: 2, latencyMs: 0 }, { leastMs });

    const rows: Record<string, object> = {};
    for (const [name, disturbance] of Object.entries(disturbances)) {
      const run = (contender: Contender) => () => measure(contender, size, disturbance);
      rows[name] = await inTurns(ROUNDS, { ours: run(ours), rival: run(rival) });
    }
    const oursAtThatWidth = await measure(oursAt(WIDTH_LIMIT), size, narrow);
    return {
      ...size,
      leastDollars: rounded(leastDollars(size)),
      ...rows,
      widthLimit: { ...rows.widthLimit, oursAtThatWidth },
    };
  });
}
