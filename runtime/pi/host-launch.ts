import { existsSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { HostLaunch } from "../agents/host-process.ts";
import { modelName } from "../agents/models.ts";
import type { Places } from "../library/places.ts";
import { commandLine } from "./workarounds.ts";

/** A host loads the user's extensions only if one of them provides a model: they cost time, and may have side effects. */
export function hostLaunchOf(ctx: ExtensionContext, { agentDir, isTrusted }: Places): HostLaunch {
  const { extensions = [], noExtensions, apiKey, offline } = commandLine();
  const registered = new Set(ctx.modelRegistry.getRegisteredProviderIds());
  const needsExtensions = ctx.modelRegistry.getAvailable().some(({ provider }) => registered.has(provider));
  const given = extensions.flatMap((source) => ["-e", existsSync(source) ? resolve(source) : source]);
  const withExtensions = [
    isTrusted ? "--approve" : "--no-approve",
    ...(noExtensions ? ["--no-extensions"] : []),
    ...given,
  ];
  const changedAt = (name: string) => statSync(join(agentDir, name), { throwIfNoEntry: false })?.mtimeMs;
  const { model } = ctx;
  const keyed = apiKey && keyedProvider(ctx);
  return {
    cwd: ctx.cwd,
    flags: [
      ...(needsExtensions ? withExtensions : ["--no-approve", "--no-extensions"]),
      ...(offline ? ["--offline"] : []),
      // pi does not start without a model, and with only --api-key it would find none.
      ...(apiKey && model ? ["--model", modelName(model)] : []),
    ],
    apiKey: apiKey && keyed ? { provider: keyed, key: apiKey } : undefined,
    configStamp: ["auth.json", "models.json", "settings.json"].map(changedAt).join(),
  };
}

/** The provider that got --api-key at start-up. The user may have switched models since. */
const keyedProvider = ({ modelRegistry }: ExtensionContext) =>
  [...new Set(modelRegistry.getAvailable().map(({ provider }) => provider))].find(
    (provider) => modelRegistry.getProviderAuthStatus(provider).source === "runtime",
  );
