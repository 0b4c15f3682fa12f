// Starts the pi that will own a detached run.
import { randomUUID } from "node:crypto";
import { on } from "node:events";
import { closeSync, openSync, rmSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { Deadline } from "../../common/deadline.ts";
import { WorkflowError } from "../../common/errors.ts";
import { readText, writeAtomic } from "../../common/files.ts";
import { headline } from "../../common/text.ts";
import type { NewOwner } from "../../engine/launch/detach.ts";
import { stagingFolderOf } from "../../store/run-index.ts";
import { agentHostLaunchOf } from "../agent-host-launch.ts";
import { OWNER_COMMAND } from "../names.ts";
import { placesOf } from "../startup.ts";
import { availableModels, commandLine, findPi, trust } from "../workarounds.ts";
import type { FromOwner, ToOwner } from "./protocol.ts";

const OWNER_EXTENSION = fileURLToPath(new URL("../../loader/detached-run.ts", import.meta.url));
const START_PI = fileURLToPath(new URL("./start-pi.mjs", import.meta.url));
const BOOT_LIMIT_MS = 120_000;
const MAX_QUOTE = 600;

/** The words that start a pi with this one's extensions, their flags, its trust and its key. */
function argumentsLike(ctx: ExtensionContext): string[] {
  const { piArguments, apiKey } = agentHostLaunchOf(ctx, placesOf(ctx));
  if (!piArguments || findPi().isEmbedded)
    throw new WorkflowError(
      "usage",
      "This program has pi built in, so a new pi would lack its models. It cannot detach.",
    );
  const { extensions = [], noExtensions, unknownFlags } = commandLine();
  const keyed = availableModels(ctx).find(({ provider }) => provider === apiKey?.provider);
  return [
    ...piArguments,
    ...[...unknownFlags].map(([name, value]) => (value === true ? `--${name}` : `--${name}=${value}`)),
    ...(noExtensions ? ["--no-extensions"] : []),
    ...[...extensions, OWNER_EXTENSION].flatMap((source) => ["-e", source]),
    ...(apiKey && keyed ? ["--provider", keyed.provider, "--model", keyed.id, "--api-key", apiKey.key] : []),
    ...(ctx.isProjectTrusted() ? (trust.wasGiven ? ["--approve"] : []) : ["--no-approve"]),
    // The agent hosts start the MCP servers that agents use.
    ...["--no-mcp", "--no-session", "-p", `/${OWNER_COMMAND}`],
  ];
}

/** What to give `process.execPath`, so that no word shows in the list of processes. A compiled pi has no script. */
function hiding(all: string[]): { words: string[]; env: Record<string, string> } {
  const [script] = findPi().piArguments ?? [];
  const bunOptions = process.env.BUN_OPTIONS ?? "";
  const env = { PI_WORKFLOW_ARGUMENTS: JSON.stringify({ script, words: all.slice(script ? 1 : 0), bunOptions }) };
  if (script) return { words: [START_PI], env };
  return { words: [], env: { ...env, BUN_OPTIONS: `"--preload=${START_PI}" ${bunOptions}` } };
}

/** Settles when the new pi has loaded its extensions. */
export async function spawnOwner(ctx: ExtensionContext): Promise<NewOwner> {
  const { words, env } = hiding(argumentsLike(ctx));
  const { execa } = await import("execa");
  const logPath = join(stagingFolderOf(placesOf(ctx).agentDir), `.${randomUUID()}.log`);
  writeAtomic(logPath, "");
  const log = openSync(logPath, "a");
  const subprocess = execa(process.execPath, words, {
    cwd: ctx.cwd,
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
