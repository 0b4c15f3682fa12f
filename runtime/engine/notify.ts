// The user's `notify` command. It gets its news on stdin, so no text of a run ever reaches a shell.
import { once } from "node:events";
import { homedir } from "node:os";
import { failureOf, messageOf } from "../common/errors.ts";
import { duration, headline } from "../common/text.ts";
import { amendRun } from "../store/stored-run.ts";
import type { RunHandle } from "./handle.ts";

const LIMIT_MS = 20_000;
const MAX_QUOTE = 300;
/** The command may hold a token, and every user can list a shell's arguments. */
const FROM_ENVIRONMENT = process.platform === "win32" ? "%PI_WORKFLOW_NOTIFY%" : 'eval "$PI_WORKFLOW_NOTIFY"';

/** Gives what went wrong, if anything did. What the command leaves running in the background is not waited for. */
async function runCommand(command: string, news: object): Promise<string | undefined> {
  const { execa } = await import("execa");
  const subprocess = execa(FROM_ENVIRONMENT, {
    shell: true,
    env: { PI_WORKFLOW_NOTIFY: command },
    // Not the project, whose files a relative path would run.
    cwd: homedir(),
    input: `${JSON.stringify(news)}\n`,
    stdout: "ignore",
    buffer: false,
    reject: false,
    timeout: LIMIT_MS,
    killSignal: "SIGKILL",
    killDescendants: true,
    windowsHide: true,
  });
  const child = subprocess.nodeChildProcess;
  let said = "";
  child.stderr?.on("data", (chunk) => {
    said = (said + chunk).slice(-MAX_QUOTE);
  });
  once(child, "exit").then(
    () => setTimeout(() => child.stderr?.destroy(), 100),
    () => {},
  );
  const { exitCode, timedOut, signal, code } = await subprocess;
  if (exitCode === 0) return undefined;
  const cause = timedOut ? `it took over ${duration(LIMIT_MS)}` : (signal ?? code ?? `exit code ${exitCode}`);
  return `The notify command failed (${cause}).${said.trim() && ` It said: ${headline(said, MAX_QUOTE)}`}`;
}

function notify(command: string, { record }: RunHandle, news: object): Promise<string | undefined> {
  const about = {
    runId: record.runId,
    name: record.name,
    project: record.project,
    detached: record.isDetached === true,
  };
  return runCommand(command, { ...news, ...about }).catch((error) => `The notify command failed. ${messageOf(error)}`);
}

/** One at a time, and only for a question that is still open at its turn. Never rejects. */
export async function notifyOfQuestions(
  command: string,
  run: RunHandle,
  warn: (message: string) => void,
): Promise<void> {
  for await (const event of run.events()) {
    if (event.type !== "question_asked" || !run.state.questions.has(event.callId)) continue;
    const { callId, question, schema = null } = event;
    const failure = await notify(command, run, { event: "question", status: "waiting", callId, question, schema });
    if (failure) warn(failure);
  }
}

/** Never rejects. A failure changes nothing of the run's result: it is said now, and stays among the run's warnings. */
export async function notifyOfEnd(command: string, run: RunHandle, warn: (message: string) => void): Promise<void> {
  await run.released;
  if (run.isSuperseded) return;
  const outcome = await run.done;
  const failure = await notify(command, run, { event: "ended", ...outcome });
  if (!failure) return;
  warn(failure);
  await amendRun(run.folder.dir, ({ record }) => {
    record.notifyFailure = failure;
    return [];
  }).catch((error) => failureOf(error).kind === "wrong_state" || warn(messageOf(error)));
}
