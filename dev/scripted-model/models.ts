// The models of each wire, as models.json takes them. Prices are in dollars for a million tokens.

export const PRICES = { input: 3, output: 15, cacheRead: 0.3, cacheWrite: 3.75 };
const GPT_PRICES = { input: 1.25, output: 10, cacheRead: 0.125, cacheWrite: 0 };
const FLASH_PRICES = { input: 0.3, output: 2.5, cacheRead: 0.03, cacheWrite: 0 };
const PRO_PRICES = { input: 1.25, output: 10, cacheRead: 0.125, cacheWrite: 0 };

export const CONTEXT_WINDOW = 200_000;

export type ModelConfig = { id: string; cost?: typeof PRICES } & Record<string, unknown>;

export const withDefaults = (model: ModelConfig) => ({
  cost: PRICES,
  contextWindow: CONTEXT_WINDOW,
  maxTokens: 16_384,
  reasoning: false,
  input: ["text" as const],
  name: model.id,
  ...model,
});

const THINKS = { reasoning: true, maxTokens: 64_000 };

/** By provider. `path` is what its base URL ends with. */
export const PROVIDERS = {
  claude: {
    api: "anthropic-messages",
    path: "",
    models: [
      { id: "main" },
      { id: "thinker", ...THINKS },
      { id: "adaptive", ...THINKS, compat: { forceAdaptiveThinking: true } },
    ].map(withDefaults),
  },
  gpt: {
    api: "openai-responses",
    path: "/v1",
    models: [
      { id: "main", cost: GPT_PRICES },
      { id: "thinker", cost: GPT_PRICES, ...THINKS, thinkingLevelMap: { off: null } },
    ].map(withDefaults),
  },
  gemini: {
    api: "google-generative-ai",
    path: "/v1beta",
    models: [
      { id: "main", cost: FLASH_PRICES },
      // pi takes a Gemini's thinking budgets from its id.
      { id: "2.5-pro", cost: PRO_PRICES, ...THINKS, thinkingLevelMap: { off: null } },
    ].map(withDefaults),
  },
};

export const modelOn = (api: string, id: string) =>
  Object.values(PROVIDERS)
    .find((provider) => provider.api === api)
    ?.models.find((model) => model.id === id);
