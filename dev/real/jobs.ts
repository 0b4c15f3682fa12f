// The jobs that meet the real model. Each throws if a check fails, and otherwise says what happened.
import assert from "node:assert/strict";
import { runDirsIn } from "../../runtime/store/run-index.ts";
import { type Lab, until } from "../lab/lab.ts";
import { eventsIn, fanOut } from "../lab/runs.ts";
import type { Wire } from "../lab/wire.ts";
import { assertTruthful, assertUsageEquals, exchangesIn, sumOf } from "./checks.ts";
import { CONTEXT_TOKENS, type Llama, type Nginx, PATIENCE_MS } from "./servers.ts";
import { AUDITED_FILES } from "./setup.ts";

export interface Site {
  lab: Lab;
  llama: Llama;
  nginx: Nginx;
  provider: string;
}
export type Job = (site: Site) => Promise<string>;

const ROOMY_CAP = 40_000;
const TIGHT_CAP = 5_000;
const DOWN_MS = 5_000;
const COUNTRIES = ["France", "Japan", "Italy", "Egypt", "Spain", "Kenya", "Peru", "Canada"];
const CITY = { type: "object", properties: { city: { type: "string" } }, required: ["city"] };

function writeQuestions(lab: Lab, count: number): string {
  const prompts = COUNTRIES.slice(0, count).map((country) => `Which city is the capital of ${country}?`);
  lab.write("scripts/capitals.js", fanOut(prompts, {}, { schema: CITY, tools: [] }));
  return "scripts/capitals.js";
}

/** Runs a command to its end, and makes the checks that hold for every run. */
export async function run({ lab, llama, provider }: Site, command: string, operands: string, model = "guided") {
  const server = llama.watch();
  const before = exchangesIn(lab.agentDir).length;
  const outcome = await lab.json(`/workflow ${command} --json ${operands}`, ["--model", `${provider}/${model}`]);
  assert.notEqual(outcome.status, "refused", `The launch was refused: ${outcome.error?.message}`);
  const served = await server.finished();
  assertTruthful(outcome);
  const exchanges = exchangesIn(lab.agentDir).slice(before);
  const unreported = assertUsageEquals([outcome.usage], exchanges, served);
  const replies = exchanges.filter(({ hasFailed, isProbe }) => !hasFailed && !isProbe).length;
  const { status, calls, failures, usage } = outcome;
  const kinds = [...new Set(failures.map(({ kind }: Wire) => kind))];
  const summary = [
    `${status}, ${calls.completed} of ${calls.total} calls${kinds.length > 0 ? ` (${kinds.join(", ")})` : ""}`,
    `${exchanges.length} requests, ${replies} replies`,
    `${usage.input} in + ${usage.cacheRead} cached + ${usage.output} out`,
    ...(unreported.length > 0
      ? [`the server wrote ${sumOf(unreported).output} tokens for replies that broke off`]
      : []),
  ].join("; ");
  const { input, cacheRead, output } = sumOf(served);
  return { outcome, exchanges, replies, summary, tokens: input + cacheRead + output };
}

const audit: Job = async (site) => {
  const { outcome, summary, tokens } = await run(site, "run", `--max-tokens ${ROOMY_CAP} --fresh audit runtime`);
  assert.equal(outcome.status, "completed", `The audit did not complete: ${summary}`);
  assert.ok(tokens <= ROOMY_CAP, `It used ${tokens} tokens, under a cap of ${ROOMY_CAP}.`);
  const missed = AUDITED_FILES.filter((file) => outcome.failures.some(({ label }: Wire) => label === `audit:${file}`));
  const claim = `Audited ${AUDITED_FILES.length - missed.length} of ${AUDITED_FILES.length} files.`;
  assert.ok(outcome.result.includes(claim), `The report does not say "${claim}"\n${outcome.result}`);
  return summary;
};

const auditOverCap: Job = async (site) => {
  const { outcome, summary, tokens } = await run(site, "run", `--max-tokens ${TIGHT_CAP} --fresh audit runtime`);
  assert.equal(outcome.status, "budget_exhausted", `The cap did not end the run: ${summary}`);
  const isWarned = outcome.warnings.some((warning: string) => warning.includes("was passed"));
  assert.equal(isWarned, tokens > TIGHT_CAP, `A warning must come just when the cap is passed. It used ${tokens}.`);
  return `${summary}; ${tokens} of ${TIGHT_CAP} tokens`;
};

const schema: Job = async (site) => {
  const { outcome, summary } = await run(site, "run", writeQuestions(site.lab, 1));
  assert.equal(typeof outcome.result[0]?.city, "string", `The value does not meet the schema: ${summary}`);
  return `${summary}; ${JSON.stringify(outcome.result[0])}`;
};

/** Left to itself the model may do anything, so only the checks of every run apply. */
const unguidedSchema: Job = async (site) => {
  const { replies, summary } = await run(site, "run", writeQuestions(site.lab, 1), "unguided");
  assert.ok(replies > 0, `The model never answered: ${summary}`);
  return summary;
};

const overflow: Job = async (site) => {
  const path = site.lab.write("scripts/long.js", fanOut(["one two ".repeat(CONTEXT_TOKENS)], {}, { tools: [] }));
  const { outcome, exchanges, summary } = await run(site, "run", path);
  assert.match(outcome.failures[0]?.message ?? "", /context/, "The failure does not name the context window.");
  assert.equal(exchanges.length, 1, "A prompt that can never fit was sent again.");
  return summary;
};

const killAndResume: Job = async (site) => {
  const { lab, llama, provider } = site;
  const [total, beforeKill] = [4, 2];
  const earlier = new Set(runDirsIn(lab.agentDir).map(({ runId }) => runId));
  const server = llama.watch();
  const before = exchangesIn(lab.agentDir).length;
  const line = `/workflow run --concurrency 1 ${writeQuestions(lab, total)}`;
  const pi = lab.pi(["--model", `${provider}/guided`, "-p", line]);
  const hasEnded = () => pi.nodeChildProcess.exitCode !== null;
  await until(() => server.begun() > beforeKill || hasEnded(), "the request to interrupt", PATIENCE_MS);
  pi.kill("SIGKILL");
  assert.equal((await pi).signal, "SIGKILL", "pi ended before it could be killed.");

  const killed = runDirsIn(lab.agentDir).find(({ runId }) => !earlier.has(runId));
  assert.ok(killed, "The killed run left no folder.");
  const kept = eventsIn(killed.dir, "call_ended").map(({ value }) => value?.value);
  assert.equal(kept.filter(Boolean).length, beforeKill, "The answers before the kill are not in the journal.");
  const paid = eventsIn(killed.dir, "call_usage").map(({ usage }) => usage);
  const served = await server.finished();
  assertUsageEquals(paid, exchangesIn(lab.agentDir).slice(before, before + beforeKill), served);
  const { status } = await lab.json(`/workflow status --json ${killed.runId}`);
  assert.equal(status, "interrupted", "The killed run is not shown as interrupted.");

  const { outcome, replies, summary } = await run(site, "resume", killed.runId);
  assert.equal(outcome.calls.completed, total, `The resume lost calls: ${summary}`);
  assert.deepEqual(outcome.result.slice(0, beforeKill), kept, "The resume changed the earlier answers.");
  assert.equal(replies, total - beforeKill, "The server was asked for more than what was missing.");
  return `${summary}; ${outcome.calls.replayed} replayed`;
};

const crash: Job = async (site) => {
  const total = 3;
  const server = site.llama.watch();
  let hasEnded = false;
  const running = run(site, "run", `--concurrency 2 ${writeQuestions(site.lab, total)}`).finally(() => {
    hasEnded = true;
  });
  const crashing = until(() => server.begun() >= total || hasEnded, "the last request", PATIENCE_MS).then(() =>
    site.llama.crash(DOWN_MS),
  );
  // The next job needs the server back, however this one ends.
  await Promise.allSettled([running, crashing]);
  await crashing;
  const { outcome, exchanges, replies, summary } = await running;
  assert.ok(
    exchanges.some(({ hasFailed }) => hasFailed),
    "No request met the crash, so nothing was tested.",
  );
  assert.equal(outcome.calls.completed, total, `The crash lost calls: ${summary}`);
  assert.equal(replies, total, "A reply was paid for twice.");
  return summary;
};

export const rateLimit: Job = async (site) => {
  const total = COUNTRIES.length;
  const { outcome, replies, summary } = await run(
    site,
    "run",
    `--concurrency ${total} ${writeQuestions(site.lab, total)}`,
  );
  const refusals = site.nginx.refusals();
  assert.ok(refusals > 0, "nginx refused nothing, so nothing was tested.");
  assert.equal(outcome.calls.completed, total, `${refusals} refusals lost calls: ${summary}`);
  assert.equal(replies, total, "A reply was paid for twice.");
  return `${summary}; ${refusals} requests refused`;
};

export const JOBS_OF_A_WIRE: Record<string, Job> = {
  schema,
  unguided: unguidedSchema,
  audit,
  cap: auditOverCap,
  overflow,
  kill: killAndResume,
  crash,
};
