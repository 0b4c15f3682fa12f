import { type ExtensionContext, getAgentDir, ModelRuntime, SettingsManager } from "@earendil-works/pi-coding-agent";
import { providerConfigsOf } from "../../../policy/shell-env.ts";

/** What all the sessions of one host share. */
export interface Services {
  agentDir: string;
  models: ModelRuntime;
  settings: SettingsManager;
  /** What extensions have said about their providers, which may name the variables that hold keys. */
  providerConfigs: string;
  /** Settles when the models have their credentials. */
  ready: Promise<void>;
}

async function createModels({ modelRegistry }: ExtensionContext): Promise<ModelRuntime> {
  const models = await ModelRuntime.create();
  for (const id of modelRegistry.getRegisteredProviderIds()) {
    const native = modelRegistry.getRegisteredNativeProvider(id);
    const config = modelRegistry.getRegisteredProviderConfig(id);
    if (native) models.registerNativeProvider(native);
    if (config) models.registerProvider(id, config);
  }
  return models;
}

/** The user's settings for talking to providers, and none that load anything. The run does the retrying. */
function createSettings(cwd: string, agentDir: string): SettingsManager {
  const untrusted = { projectTrusted: false };
  const user = SettingsManager.create(cwd, agentDir, untrusted).getGlobalSettings();
  const { transport, thinkingBudgets, httpIdleTimeoutMs, websocketConnectTimeoutMs, images, compaction } = user;
  return SettingsManager.inMemory(
    {
      ...{ transport, thinkingBudgets, httpIdleTimeoutMs, websocketConnectTimeoutMs, images, compaction },
      retry: { enabled: false, provider: { ...user.retry?.provider, maxRetries: 0 } },
      cacheWarming: "off",
    },
    untrusted,
  );
}

export async function createServices(ctx: ExtensionContext): Promise<Services> {
  const agentDir = getAgentDir();
  return {
    agentDir,
    models: await createModels(ctx),
    settings: createSettings(ctx.cwd, agentDir),
    providerConfigs: providerConfigsOf(ctx.modelRegistry),
    ready: Promise.resolve(),
  };
}
