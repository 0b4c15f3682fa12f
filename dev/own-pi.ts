// Starts a pi that has this checkout of the package, with the scripted model or with the user's own.
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { DefaultPackageManager, getAgentDir, SettingsManager } from "@earendil-works/pi-coding-agent";
import { readJson } from "../runtime/common/files.ts";
import { PACKAGE_ROOT } from "./paths.ts";
import { type Responder, ScriptedModel } from "./scripted-model/server.ts";

/** What to give a pi subprocess, and what to do when it has ended. */
export interface PiSetup {
  flags: string[];
  env: Record<string, string>;
  close(): void;
}

const ENTRY = join(PACKAGE_ROOT, "index.ts");

function packageNameOf(folder: string): unknown {
  const manifest = join(folder, "package.json");
  return existsSync(manifest) ? (readJson(manifest) as { name?: unknown }).name : undefined;
}

const isCopyOfOurs = (entry: string) => packageNameOf(dirname(entry)) === packageNameOf(PACKAGE_ROOT);

/** An agent directory of its own, so that nothing of the user's is read or written. */
export async function withScriptedModel(respond: Responder, agentDir: string): Promise<PiSetup> {
  const model = await ScriptedModel.start(respond);
  // It costs nothing, so no price is shown.
  model.writeAgentDir(agentDir, {}, [{ id: "main", cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 } }]);
  return {
    flags: ["--no-extensions", "-e", ENTRY],
    env: { PI_CODING_AGENT_DIR: agentDir, PI_OFFLINE: "1" },
    close: () => model.close(),
  };
}

/**
 * The user's agent directory, and their extensions, which may provide the model. An installed copy of this package is
 * left out, as pi cannot load it twice. `sources` are further extensions, as -e takes them.
 */
export async function withUsersModel(cwd: string, sources: string[] = []): Promise<PiSetup> {
  const agentDir = getAgentDir();
  const settingsManager = SettingsManager.create(cwd, agentDir, { projectTrusted: false });
  const packages = new DefaultPackageManager({ cwd, agentDir, settingsManager, builtinExtensions: ["llama.cpp"] });
  const installed = await packages.resolve(async () => "skip");
  const given = await packages.resolveExtensionSources(sources, { temporary: true });
  const others = [...installed.extensions, ...given.extensions]
    .filter(({ enabled, path }) => enabled && (path.startsWith("builtin:") || !isCopyOfOurs(path)))
    .map(({ path }) => path);
  return { flags: ["--no-extensions", ...[ENTRY, ...others].flatMap((path) => ["-e", path])], env: {}, close() {} };
}
