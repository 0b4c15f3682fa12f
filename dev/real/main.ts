// npm run real [-- WORD...]: workflows through real pi on a real model. Words pick the jobs whose names have any.
import { cpSync, mkdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { VERSION } from "@earendil-works/pi-coding-agent";
import { messageOf } from "../../runtime/common/errors.ts";
import { Lab } from "../lab/lab.ts";
import { PACKAGE_ROOT } from "../paths.ts";
import { exchangesIn } from "./checks.ts";
import { JOBS_OF_A_WIRE, rateLimit } from "./jobs.ts";
import { CONTEXT_TOKENS, startLlama, startNginx } from "./servers.ts";
import { AUDITED_FILES, EXCHANGES_FILE, LIMITED, REAL_DIR, WIRES, type WireName } from "./setup.ts";
import { labelTable } from "./table-job.ts";
import { MODEL, provideWeights } from "./weights.ts";

const LOG_DIR = join(REAL_DIR, "last");
/** A job runs on every wire in turn, while the server still has its prompts in the cache. */
const ALL_JOBS = [
  ...Object.entries(JOBS_OF_A_WIRE).flatMap(([name, job]) =>
    WIRES.map((provider) => ({ name: `${provider} ${name}`, provider, job })),
  ),
  { name: `${LIMITED.wire} nginx`, provider: LIMITED.provider, job: rateLimit },
  { name: `${WIRES[0]} extract`, provider: WIRES[0], job: labelTable },
];

const providerAt = (url: string, wire: WireName) => ({
  // Anthropic's client adds the /v1 itself.
  baseUrl: wire === "anthropic-messages" ? url : `${url}/v1`,
  api: wire,
  apiKey: "none",
  models: [
    { id: "guided", contextWindow: CONTEXT_TOKENS, maxTokens: 256 },
    { id: "unguided", contextWindow: CONTEXT_TOKENS, maxTokens: 48 },
  ],
});

function describeEstimates(lab: Lab): string {
  const shares = exchangesIn(lab.agentDir)
    .filter(({ hasFailed, isProbe }) => !hasFailed && !isProbe)
    .map(({ estimate, tokens }) => Math.round((100 * estimate) / (tokens.input + tokens.cacheRead)));
  if (shares.length === 0) return "no input was counted";
  return `input estimated at ${Math.min(...shares)}% to ${Math.max(...shares)}% of the server's count`;
}

const words = process.argv.slice(2);
const jobs = ALL_JOBS.filter(({ name }) => words.length === 0 || words.some((word) => name.includes(word)));
if (jobs.length === 0) {
  console.error(`No job matches "${words.join(" ")}". There are:\n${ALL_JOBS.map(({ name }) => name).join("\n")}`);
  process.exit(2);
}

const weights = await provideWeights();
rmSync(LOG_DIR, { recursive: true, force: true });
mkdirSync(LOG_DIR);
const piSettings = { extensions: [join(import.meta.dirname, "guide-extension.ts")] };
const lab = await Lab.open({ after() {} }, { piSettings });
let failed = 0;
try {
  const llama = await startLlama(weights, LOG_DIR);
  lab.onClose(llama.stop);
  const nginx = await startNginx(llama.url, LOG_DIR);
  lab.onClose(nginx.stop);
  const providers = Object.fromEntries(WIRES.map((wire) => [wire, providerAt(llama.url, wire)]));
  providers[LIMITED.provider] = providerAt(nginx.url, LIMITED.wire);
  lab.write(join(lab.agentDir, "models.json"), { providers });
  for (const file of AUDITED_FILES) lab.write(file, readFileSync(join(PACKAGE_ROOT, file)));

  console.log(`${MODEL} on llama.cpp, pi ${VERSION}. Each run's usage is checked against the server's log.\n`);
  for (const { name, provider, job } of jobs) {
    lab.write(join(lab.agentDir, EXCHANGES_FILE), "");
    const start = performance.now();
    const [verdict, text] = await job({ lab, llama, nginx, provider }).then(
      (summary) => ["ok", summary],
      (error) => ["FAILED", messageOf(error)],
    );
    if (verdict !== "ok") failed++;
    const seconds = Math.round((performance.now() - start) / 1000);
    console.log(`${verdict} ${name} (${seconds} s)\n   ${text}\n   ${describeEstimates(lab)}`);
    cpSync(lab.agentDir, join(LOG_DIR, "agent"), { recursive: true });
  }
} finally {
  await lab.close();
}
console.log(
  `\n${jobs.length - failed} of ${jobs.length} jobs passed. The runs and the servers' logs are in .real/last/`,
);
process.exitCode = failed > 0 ? 1 : 0;
