// How each fault ends, what it costs in memory, and the longest that pi leaves a request unanswered meanwhile.
import { setTimeout as sleep } from "node:timers/promises";
import { execa } from "execa";
import { type Lab, plan, script } from "../lab/lab.ts";
import { PACKAGE_ROOT } from "../paths.ts";
import { inLab } from "./contenders.ts";
import { costOf } from "./process-tree.ts";

const PING_MS = 10;

interface Fault {
  body: string;
  /** The run's status and its first error's kind, or the refusal. */
  ends: RegExp;
  flags?: string;
  prepare?(lab: Lab, pid: number): unknown;
}

const asking = (prompt: string, times = 1) =>
  `return (await parallel(Array.from({ length: ${times} }, () => () => agent(${JSON.stringify(prompt)})))).map((answer) => answer?.length)`;

const FAULTS: Record<string, Fault> = {
  "endless loop": { body: "while (true) {}", ends: /^failed sandbox_limit/ },
  "endless allocation": {
    body: "const kept = []; for (;;) kept.push(new Array(1e6).fill(0))",
    ends: /^failed sandbox_limit/,
  },
  "endless recursion": { body: "const down = () => down() + 1; down()", ends: /^failed sandbox_limit/ },
  "waits on nothing": { body: "await new Promise(() => {})", ends: /^failed script_error/ },
  "429 twice": { body: asking(plan({ status: 429, times: 2 })), ends: /^completed$/ },
  "500 for ever": { body: asking(plan({ status: 500 })), ends: /^completed provider/ },
  "5 MB answer": { body: asking(plan({ words: 1_250_000 })), flags: "--model vast", ends: /^completed$/ },
  "200 KB prompt": { body: asking("word ".repeat(40_000)), ends: /^completed$/ },
  "budget of 2,000": { body: asking(plan({ words: 15_000 }), 16), flags: "--budget 2000", ends: /^budget_exhausted/ },
  "log flood": { body: "for (let n = 0; n < 1e6; n++) log('line ' + n)", ends: /^completed$/ },
  "100 MB result": { body: "return 'x'.repeat(1e8)", ends: /^failed sandbox_limit/ },
  "full disk": {
    body: asking(plan({ words: 4000 }), 64),
    ends: /^failed storage/,
    // A limit on the size of pi's files fails a write as a full disk does, and needs no mount.
    prepare: (_lab, pid) => execa("prlimit", ["--pid", String(pid), "--fsize=100000"]),
  },
  "unwritable agent directory": {
    body: "return 1",
    ends: /Cannot write/,
    prepare: (lab) => lab.write(`${lab.agentDir}/workflow-runs`, "A file where the folder should be stops root too."),
  },
};

const suffer = (name: string, { body, ends, flags, prepare }: Fault) =>
  inLab([PACKAGE_ROOT], async (lab) => {
    const models = [{ id: "main" }, { id: "vast", maxTokens: 2e6, contextWindow: 1e7 }];
    lab.model.writeAgentDir(lab.agentDir, { packages: [PACKAGE_ROOT] }, models);
    // A limit on file size also sends a signal, which a full disk does not.
    lab.env.NODE_OPTIONS = `--require ${JSON.stringify(lab.write("deaf.cjs", 'process.on("SIGXFSZ", () => {})'))}`;
    const pi = await lab.rpc(["--no-session"]);
    const pid = pi.child.pid as number;
    await prepare?.(lab, pid);
    let ending = "";
    let longestWaitMs = 0;
    const ping = async () => {
      for (; !ending; await sleep(PING_MS)) {
        const sent = performance.now();
        await pi.request({ type: "get_state" });
        longestWaitMs = Math.max(longestWaitMs, Math.round(performance.now() - sent));
      }
    };
    const run = async () => {
      const { status, error, failures } = (await pi.resultMessage(await pi.start(pi.lineFor(script(body), flags))))
        .details;
      return `${status} ${(error ?? failures[0])?.kind ?? ""}`.trim();
    };
    const finish = async () => {
      ending = await run().catch((refusal: Error) => refusal.message);
    };
    const { peakMb, wallMs } = await costOf(pid, () => Promise.all([ping(), finish()]));
    if (!ends.test(ending)) throw new Error(`The fault "${name}" ended as "${ending}", not as ${ends}`);
    return { fault: name, ending: ending.replace(/ \/.*/s, " …"), wallMs, peakMb, longestWaitMs };
  });

export async function benchFaults() {
  const rows = [];
  for (const [name, fault] of Object.entries(FAULTS)) rows.push(await suffer(name, fault));
  return rows;
}
