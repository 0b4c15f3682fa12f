import { delimiter, isAbsolute, join } from "node:path";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { readText } from "../runtime/common/files.ts";

const SOUNDS_SECRET =
  /(^|_)(API_?KEY|KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?)(_|$)|^(AWS|ANTHROPIC|OPENAI|AZURE_OPENAI)_/i;
/** These would point git at the user's own repository, or a child at our IPC channel. */
const MISLEADING =
  /^(GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|OBJECT_DIRECTORY|CONFIG.*)|NODE_CHANNEL_.*|PWD|OLDPWD|INIT_CWD|npm_(config_local_prefix|package_.*|lifecycle_.*))$/;

/** The variables that pi's own files name, as in "apiKey": "$MY_GATEWAY". */
function namedInConfig(agentDir: string, providerConfigs: string): Set<string> {
  const files = ["models.json", "auth.json", "mcp.json"].map((name) => readText(join(agentDir, name)) ?? "");
  const references = [...files, providerConfigs].join().matchAll(/\$\{?(\w+)|"(?:apiKey|key)"\s*:\s*"(\w+)"/g);
  const names = new Set(references.map(([, expanded, bare]) => expanded ?? bare ?? ""));
  for (const harmless of ["PATH", "HOME", "USER", "TMPDIR", "LANG"]) names.delete(harmless);
  return names;
}

/** What extensions have said about their providers, which may name the variables that hold keys. */
export const providerConfigsOf = (registry: ExtensionContext["modelRegistry"]): string =>
  JSON.stringify(
    registry.getRegisteredProviderIds().map((id) => {
      const { apiKey, headers } = registry.getRegisteredProviderConfig(id) ?? {};
      return { apiKey, headers };
    }),
  );

/** The environment of an agent's commands: the user's, without anything that may be a provider's key. */
export function shellEnvironment(
  env: NodeJS.ProcessEnv,
  agentDir: string,
  providerConfigs = "",
): Record<string, string> {
  const named = namedInConfig(agentDir, providerConfigs);
  const isKept = ([name, value]: [string, string | undefined]) =>
    value !== undefined && !SOUNDS_SECRET.test(name) && !MISLEADING.test(name) && !named.has(name);
  // A relative entry would let a file that the agent writes pass for an allowed program.
  const PATH = (env.PATH ?? "").split(delimiter).filter(isAbsolute).join(delimiter);
  return { ...(Object.fromEntries(Object.entries(env).filter(isKept)) as Record<string, string>), PATH };
}
