import { getAgentDir, ModelRuntime, SettingsManager } from "@earendil-works/pi-coding-agent";
import type { RelayClient } from "./relay-client.ts";

/** What all the sessions of one host share. */
export interface SharedServices {
  agentDir: string;
  models: ModelRuntime;
  /** Each session has its own, as they depend on its model. */
  createSettings(): SettingsManager;
  /** Settles when the models have their credentials. */
  ready: Promise<void>;
}

/** What one attempt has to work with. */
export interface Services extends SharedServices {
  relay: RelayClient;
}

/** The user's settings for talking to providers, and none that load anything. The run does the retrying. */
function settingsFactory(cwd: string, agentDir: string): () => SettingsManager {
  const untrusted = { projectTrusted: false };
  const user = SettingsManager.create(cwd, agentDir, untrusted).getGlobalSettings();
  const { transport, thinkingBudgets, httpIdleTimeoutMs, websocketConnectTimeoutMs, images, compaction } = user;
  return () =>
    SettingsManager.inMemory(
      {
        transport,
        thinkingBudgets,
        httpIdleTimeoutMs,
        websocketConnectTimeoutMs,
        images,
        compaction,
        retry: { enabled: false, provider: { ...user.retry?.provider, maxRetries: 0 } },
        cacheWarming: "off",
      },
      untrusted,
    );
}

export async function createServices(cwd: string): Promise<SharedServices> {
  const agentDir = getAgentDir();
  return {
    agentDir,
    models: await ModelRuntime.create(),
    createSettings: settingsFactory(cwd, agentDir),
    ready: Promise.resolve(),
  };
}
