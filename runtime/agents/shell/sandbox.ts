// The OS sandbox: @anthropic-ai/sandbox-runtime, which is bubblewrap on Linux and Seatbelt on macOS.
import { mkdtempSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { SandboxManager } from "@anthropic-ai/sandbox-runtime";
import { isHostAllowed, normalizeHost } from "../../../policy/hosts.ts";
import { realLocation } from "../../../policy/paths.ts";
import { messageOf, WorkflowError } from "../../common/errors.ts";
import { writeJson } from "../../common/files.ts";
import { type Confinement, configOf, withPreamble } from "./sandbox-rules.ts";

export { linkSharedCaches } from "./sandbox-rules.ts";
export { viewOf } from "./view.ts";

const LIBRARY = dirname(createRequire(import.meta.url).resolve("@anthropic-ai/sandbox-runtime"));
/** It has the agent by which a JVM finds the proxy. */
const VENDOR = realLocation(join(LIBRARY, "..", "vendor"));

type Run = (argv: string[]) => Promise<number>;

let proxy: { hosts: string; ready: Promise<void> } | undefined;
/** The library has one configuration, so commands are wrapped in turn. They run side by side. */
let turn: Promise<unknown> = Promise.resolve();

process.once("exit", () => SandboxManager.getMaskedFileStore().dispose());

/** A process has one proxy, so the pool gives a host only agents with the same hosts. With none, no proxy is needed. */
async function startProxy(confinement: Confinement): Promise<string[]> {
  const { hosts } = confinement;
  const ask = async ({ host }: { host: string }) => {
    const name = normalizeHost(host);
    return name !== undefined && isHostAllowed(name, hosts);
  };
  if (hosts.length > 0)
    proxy ??= { hosts: hosts.join(), ready: SandboxManager.initialize(configOf(confinement, []), ask) };
  if (!proxy) return [];
  if (proxy.hosts !== hosts.join()) throw new Error("this process filters for another run");
  await proxy.ready;
  return [VENDOR, SandboxManager.getLinuxHttpSocketPath(), SandboxManager.getLinuxSocksSocketPath()].flatMap(
    (path) => path ?? [],
  );
}

async function wrap(line: string, confinement: Confinement): Promise<string[]> {
  try {
    SandboxManager.updateConfig(configOf(confinement, await startProxy(confinement)));
    return (await SandboxManager.wrapWithSandboxArgv(withPreamble(line, confinement))).argv;
  } catch (error) {
    throw new WorkflowError("policy_denied", `The OS sandbox did not start: ${messageOf(error)}`, { cause: error });
  }
}

/** With hosts, this takes over the process's signals, so only an agent host may ask for any. */
export async function inSandbox(line: string, confinement: Confinement, run: Run): Promise<number> {
  const wrapped = turn.then(() => wrap(line, confinement));
  turn = wrapped.catch(() => {});
  const argv = await wrapped;
  try {
    return await run(argv);
  } finally {
    SandboxManager.cleanupAfterCommand();
  }
}

/** The same with the proxy in a process of its own, which costs about a second. It knows only hosts that are named. */
export function inSandboxApart(line: string, confinement: Confinement, scratch: string, run: Run): Promise<number> {
  const sockets = mkdtempSync(join(scratch, "proxy-"));
  const settings = `${sockets}.json`;
  const { credentials: _, ...config } = configOf(confinement, [VENDOR, sockets]);
  writeJson(settings, config);
  const inner = withPreamble(`unset BUN_BE_BUN; ${line}`, confinement);
  // BUN_BE_BUN makes a pi that is a Bun binary run a script.
  const cli = ["env", "BUN_BE_BUN=1", `TMPDIR=${sockets}`, process.execPath, join(LIBRARY, "cli.js")];
  return run([...cli, "--settings", settings, "-c", inner]);
}
