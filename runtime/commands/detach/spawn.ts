// Starts the process that will own a detached run.

import { randomUUID } from "node:crypto";
import { on } from "node:events";
import { closeSync, openSync, rmSync } from "node:fs";
import { join } from "node:path";
import { Deadline } from "../../common/deadline.ts";
import { WorkflowError } from "../../common/errors.ts";
import { readText, writeAtomic } from "../../common/files.ts";
import { headline } from "../../common/text.ts";
import type { NewOwner } from "../../engine/launch/detach.ts";
import type { Places } from "../../library/places.ts";
import { stagingFolderOf } from "../../store/run-index.ts";
import type { FromOwner, ToOwner } from "./protocol.ts";

const BOOT_LIMIT_MS = 120_000;
const MAX_QUOTE = 600;

export interface OwnerCommand {
  /** What follows this process's executable. */
  words: string[];
  env: Record<string, string>;
}

/** Settles when the new process has its models. It must call `ownDetachedRun`. */
export async function spawnOwner({ words, env }: OwnerCommand, { project, agentDir }: Places): Promise<NewOwner> {
  const { execa } = await import("execa");
  const logPath = join(stagingFolderOf(agentDir), `.${randomUUID()}.log`);
  writeAtomic(logPath, "");
  const log = openSync(logPath, "a");
  const subprocess = execa(process.execPath, words, {
    cwd: project,
    env,
    // execa's types know only the descriptors up to 9.
    stdio: ["ignore", log as 3, log as 3],
    ipc: true,
    serialization: "json",
    buffer: false,
    reject: false,
    // A session of its own, which the terminal's SIGHUP does not reach.
    detached: true,
    cleanup: false,
    windowsHide: true,
  });
  closeSync(log);
  const child = subprocess.nodeChildProcess;
  const messages = on(child, "message", { close: ["disconnect"] });

  function dismiss(): void {
    // It exits by itself if it is left before it has a run.
    if (child.connected) child.disconnect();
    child.unref();
    rmSync(logPath, { force: true });
  }

  async function next(): Promise<FromOwner["workflowOwner"]> {
    for (;;) {
      const { done, value } = await messages.next().catch(() => ({ done: true, value: [] }));
      if (done) break;
      if (value[0]?.workflowOwner) return value[0].workflowOwner;
    }
    const { signal, exitCode, code } = await subprocess;
    const said = headline((readText(logPath) ?? "").slice(-MAX_QUOTE), MAX_QUOTE);
    dismiss();
    const cause = signal ?? code ?? `exit code ${exitCode}`;
    throw new WorkflowError("host_lost", `The run's own pi did not start (${cause}).${said && ` It said: ${said}`}`);
  }

  const boot = new Deadline(BOOT_LIMIT_MS, () => child.kill("SIGKILL"));
  await next().finally(() => boot.cancel());
  return {
    async take(handover) {
      child.send({ handover, logPath } satisfies ToOwner, () => {});
      const reply = await next();
      if (reply.type === "started") return reply.runId;
      const { kind, message } = (reply as Extract<typeof reply, { type: "refused" }>).failure;
      throw new WorkflowError(kind, message);
    },
    dismiss,
  };
}
