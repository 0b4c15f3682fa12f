// Which models sell patience at half price, and how.
import type { Api, Model } from "@earendil-works/pi-ai";

export const TIERS = ["flex", "batch"] as const;
export type Tier = (typeof TIERS)[number];

/** Of the list price, in either tier. */
export const TIER_PRICE = 0.5;

/** What only the user's pi knows of a model. */
export interface Access {
  isSubscription?: boolean;
  /** The user's models.json defines it, so it may be a seller's model behind a proxy. */
  isUsersOwn?: boolean;
  /** Only pi's own wire has its address or its credentials. */
  needsPi?: boolean;
}

/** `lacking` are the models that are known to have no such tier. Any other says so with its first refusal. */
const SELLERS = [
  {
    provider: "openai",
    host: "api.openai.com",
    apis: ["openai-responses", "openai-completions"],
    tier: "flex",
    lacking: /^(gpt-[34]|o1|o3-mini)|chat|codex/,
  },
  {
    provider: "google",
    host: "generativelanguage.googleapis.com",
    apis: ["google-generative-ai", "google-interactions"],
    tier: "flex",
    lacking: /^(gemma|gemini-(1|2\.0))/,
  },
  { provider: "anthropic", host: "api.anthropic.com", apis: ["anthropic-messages"], tier: "batch", lacking: undefined },
] as const;

export const isAtSeller = ({ baseUrl }: Model<Api>): boolean =>
  SELLERS.some(({ host }) => URL.parse(baseUrl)?.host === host);

export function discountOf(model: Model<Api> & Access): { tier: Tier } | { whyNone: string } {
  const seller = SELLERS.find(({ apis }) => apis.some((api) => api === model.api));
  // Most servers speak the completions wire, and Groq's tier of the same name costs the full price.
  const mayBeProxy = model.isUsersOwn && model.api !== "openai-completions";
  if (model.isSubscription) return { whyNone: "a subscription has no discount" };
  if (!(model.cost.input + model.cost.output > 0)) return { whyNone: "it has no price" };
  if (!seller || !(model.provider === seller.provider || isAtSeller(model) || mayBeProxy))
    return { whyNone: "only the APIs of OpenAI, Gemini and Anthropic have a discount" };
  if (seller.lacking?.test(model.id)) return { whyNone: "it has no flex tier" };
  if (seller.tier === "batch" && model.needsPi)
    return { whyNone: "batches need a key, and cannot go through an extension" };
  return { tier: seller.tier };
}
