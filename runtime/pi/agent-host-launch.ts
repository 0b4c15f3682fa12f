import { statSync } from "node:fs";
import { join } from "node:path";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { AgentHostLaunch } from "../agents/host-process.ts";
import { sha256 } from "../common/hash.ts";
import type { Places } from "../library/places.ts";
import { availableModels, commandLine, findPi } from "./workarounds.ts";

export function agentHostLaunchOf(ctx: ExtensionContext, { agentDir }: Places): AgentHostLaunch {
  const { piArguments } = findPi();
  const { apiKey, offline } = commandLine();
  const changedAt = (name: string) => statSync(join(agentDir, name), { throwIfNoEntry: false })?.mtimeMs;
  const keyed = apiKey && keyedProvider(ctx);
  return {
    cwd: ctx.cwd,
    agentDir,
    piArguments: piArguments && [...piArguments, ...(offline ? ["--offline"] : [])],
    apiKey: apiKey && keyed ? { provider: keyed, key: apiKey } : undefined,
    // An extension may put a key into the environment.
    configStamp: sha256(JSON.stringify([process.env, ["auth.json", "models.json", "settings.json"].map(changedAt)])),
  };
}

/** The provider that got --api-key at start-up. The user may have switched models since. */
const keyedProvider = (ctx: ExtensionContext) =>
  [...new Set(availableModels(ctx).map(({ provider }) => provider))].find(
    (provider) => ctx.modelRegistry.getProviderAuthStatus(provider).source === "runtime",
  );
