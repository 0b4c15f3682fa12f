// What a model's entry does not say about how the user reaches it and pays for it.
import { join } from "node:path";
import type { Api, Model } from "@earendil-works/pi-ai";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import stripJsonComments from "strip-json-comments";
import type { Access } from "../agents/discounts.ts";
import { readText } from "../common/files.ts";

interface Entry {
  id?: string;
  cost?: { input?: number; output?: number };
}
type Providers = Record<string, { baseUrl?: string; models?: Entry[]; modelOverrides?: Record<string, Entry> }>;

function providersIn(agentDir: string): Providers {
  try {
    const text = stripJsonComments(readText(join(agentDir, "models.json")) ?? "{}", { trailingCommas: true });
    return JSON.parse(text).providers ?? {};
  } catch {
    // pi reports a damaged file, and takes no price from it either.
    return {};
  }
}

/** pi lists a model with no price as one that costs nothing. Only models.json tells whether the user has said so. */
export function withAccess(
  models: Model<Api>[],
  agentDir: string,
  { modelRegistry }: ExtensionContext,
  isEmbedded: boolean,
): (Model<Api> & Access & { isFree?: boolean })[] {
  const providers = providersIn(agentDir);
  const registered = modelRegistry.getRegisteredProviderIds();
  return models.map((model) => {
    const { baseUrl, models: own, modelOverrides } = providers[model.provider] ?? {};
    const entry = Array.isArray(own) ? own.findLast((each) => each?.id === model.id) : undefined;
    const cost = { ...entry?.cost, ...modelOverrides?.[model.id]?.cost };
    const isFederated = model.provider === "anthropic" && process.env.ANTHROPIC_FEDERATION_RULE_ID;
    return {
      ...model,
      ...(cost.input === 0 && cost.output === 0 && { isFree: true }),
      ...(modelRegistry.isUsingOAuth(model) && { isSubscription: true }),
      ...(entry && baseUrl && { isUsersOwn: true }),
      ...((isEmbedded || isFederated || registered.includes(model.provider)) && { needsPi: true }),
    };
  });
}
