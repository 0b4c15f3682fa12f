// An audit that is killed, resumed and repeated after an edit. All that stands under a command is that command's output.
import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { styleText } from "node:util";
import { BAD_EDIT, playAuditor, SHOP } from "./demo-shop.ts";
import type { Lab } from "./lab/lab.ts";
import { commitFiles } from "./lab/repository.ts";

const KILLED_AT = "src/payments.js";

const narrate = (text: string) => console.log(`\n${styleText("bold", text)}`);

/** Shows the command, and then each line of its output that is not blank. */
function start(lab: Lab, line: string, ...paths: string[]) {
  const words = [...line.split(" "), ...paths];
  console.log(styleText("cyan", `$ pi-workflow ${words.join(" ")}`));
  const subprocess = lab.bin(words, { stdin: "pipe" });
  for (const input of [subprocess.stdout, subprocess.stderr] as NodeJS.ReadableStream[])
    createInterface({ input }).on("line", (text) => text && console.log(`  ${text}`));
  return subprocess;
}

async function run(lab: Lab, line: string, ...paths: string[]): Promise<void> {
  const { exitCode, signal } = await start(lab, line, ...paths);
  if (exitCode !== 0) throw new Error(`pi-workflow ${line} ended with ${signal ?? exitCode}.`);
}

async function runUntilKilled(lab: Lab, line: string): Promise<void> {
  const subprocess = start(lab, line);
  lab.model.respond = (request) => {
    if (!request.prompt.includes(KILLED_AT) || request.turn === 0) return playAuditor(request);
    subprocess.kill("SIGKILL");
    return new Promise(() => {});
  };
  const { exitCode, signal } = await subprocess;
  if (signal !== "SIGKILL") throw new Error(`pi-workflow ${line} ended with ${signal ?? exitCode} before the kill.`);
  lab.model.respond = playAuditor;
}

/** A terminal gets the page itself, until Ctrl+C. Anything else gets it as a file, which outlives the lab. */
async function showPage(lab: Lab): Promise<void> {
  if (process.stdin.isTTY && process.stdout.isTTY) await start(lab, "ui last --no-open");
  else await run(lab, "report last", join(mkdtempSync(join(tmpdir(), "workflow-demo-")), "audit.html"));
}

export async function tellStory(lab: Lab): Promise<void> {
  commitFiles(lab, SHOP);
  console.log("pi, its agents and their tools are real. The model is scripted, so its dollars cost you nothing.");

  narrate("1. Audit a shop's 12 files under a cap of $1. We kill the run halfway, with SIGKILL.");
  await runUntilKilled(lab, "run audit --max-cost 1 --concurrency 1 src");

  narrate("2. Resume it. Only the request that was in flight is paid for again.");
  await run(lab, "resume last");

  narrate(`3. Accept the finding as known. Then we drop an await from ${BAD_EDIT.path}, and audit again.`);
  await run(lab, "findings accept last");
  lab.write(BAD_EDIT.path, BAD_EDIT.content);
  await run(lab, "run audit --max-cost 1 src");

  narrate("4. See the findings beside their code. To audit with your own model: npm start -- --live");
  await showPage(lab);
}
