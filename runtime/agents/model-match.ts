// pi's rule for --model, which must also work where there is no pi. A test holds it to pi's own.
import type { Api, Model } from "@earendil-works/pi-ai";
import { THINKING_LEVELS, type Thinking } from "./executor.ts";

export interface ModelChoice {
  model: Model<Api>;
  /** From a suffix, as in "sonnet:high". */
  thinking?: Thinking | undefined;
}

type Models = readonly Model<Api>[];

export const THINKING_SUFFIX = new RegExp(`^(.+):(${THINKING_LEVELS.join("|")})$`);

const rankOf = (model: Model<Api>) => (model as { rank?: number }).rank ?? 0;
const isDated = ({ id }: Model<Api>) => Number(/-\d{8}$/.test(id));

/** Of those that have the text in their id or name: the provider's favourite, an undated one, the latest. */
function closest(text: string, models: Models): Models {
  const matches = models.filter(({ id, name }) => [id, name].some((word) => word?.toLowerCase().includes(text)));
  const [best] = matches.toSorted(
    (a, b) => rankOf(a) - rankOf(b) || isDated(a) - isDated(b) || b.id.localeCompare(a.id),
  );
  return matches.filter(({ id }) => id === best?.id);
}

function candidatesFor(text: string, models: Models): Models {
  const withId = (id: string, among: Models) => among.filter((model) => model.id.toLowerCase() === id);
  const ofProvider = models.filter(({ provider }) => text.startsWith(`${provider.toLowerCase()}/`));
  const rest = text.slice(text.indexOf("/") + 1).trim();
  const searches = [
    withId(rest, ofProvider),
    withId(text, ofProvider),
    rest ? closest(rest, ofProvider) : [],
    withId(text, models),
    closest(text, models),
  ];
  return searches.find((found) => found.length > 0) ?? [];
}

export function matchModel(name: string, models: Models): ModelChoice | "ambiguous" | undefined {
  const text = name.trim().toLowerCase();
  const [model, ...others] = text ? candidatesFor(text, models) : [];
  if (model) return others.some(({ provider }) => provider !== model.provider) ? "ambiguous" : { model };
  const [, stem, thinking] = THINKING_SUFFIX.exec(name.trim()) ?? [];
  const match = stem ? matchModel(stem, models) : undefined;
  return typeof match === "object" ? { ...match, thinking: thinking as Thinking } : match;
}
