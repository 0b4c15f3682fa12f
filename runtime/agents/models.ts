import type { Api, Model } from "@earendil-works/pi-ai";
import { WorkflowError } from "../common/errors.ts";
import { someOf } from "../common/text.ts";
import { type ModelChoice, matchModel, THINKING_SUFFIX } from "./model-match.ts";

/** A model that pi lists, and has no credentials for. */
export type KeylessModel = Pick<Model<Api>, "provider" | "id" | "name" | "cost">;

/** How Claude Code asks for a long context. In pi that is a property of the model. */
const CONTEXT_SUFFIX = /\[1m\]$/i;

export const modelName = ({ provider, id }: { provider: string; id: string }): string => `${provider}/${id}`;

/** The providers that have a model of exactly this id, or that the name itself names. */
function providersOf(spellings: string[], models: readonly KeylessModel[]): string[] {
  const isMeant = (model: KeylessModel, spelling: string) => {
    const [id, prefix] = [model.id.toLowerCase(), `${model.provider.toLowerCase()}/`];
    return id === spelling || (spelling.startsWith(prefix) && id.includes(spelling.slice(prefix.length)));
  };
  const meant = models.filter((model) => spellings.some((spelling) => isMeant(model, spelling)));
  const providers = [...new Set(meant.map(({ provider }) => provider))];
  const named = providers.filter((provider) => spellings[0]?.startsWith(`${provider.toLowerCase()}/`));
  return named.length > 0 ? named : providers;
}

/** The models that a run may use, as they were at its launch. */
export class ModelCatalog {
  readonly keyless: readonly KeylessModel[];
  readonly #models: readonly Model<Api>[];
  readonly #aliases: Map<string, string>;
  readonly #settingsPath: string;
  readonly #homeProvider: string | undefined;
  readonly #chosen = new Map<string, ModelChoice>();

  constructor(
    models: readonly Model<Api>[],
    aliases: Record<string, string>,
    settingsPath: string,
    homeProvider?: string,
    keyless: readonly KeylessModel[] = [],
  ) {
    this.keyless = keyless;
    this.#models = models;
    this.#aliases = new Map(Object.entries(aliases).map(([alias, target]) => [alias.trim().toLowerCase(), target]));
    this.#settingsPath = settingsPath;
    this.#homeProvider = homeProvider;
  }

  get names(): string[] {
    return this.#models.map(modelName);
  }

  exactly(name: string): Model<Api> | undefined {
    return this.#models.find((model) => modelName(model) === name);
  }

  /** Throws an `invalid_call` that says how to add an alias. It never falls back on another model. */
  choose(name: string): ModelChoice {
    const key = name.trim().toLowerCase();
    const choice = this.#chosen.get(key) ?? this.#find(name.trim(), this.#aliasOf(key));
    this.#chosen.set(key, choice);
    return choice;
  }

  /** An alias holds under a suffix too, as in "sonnet:high" and "opus[1m]". */
  #aliasOf(key: string): string | undefined {
    const bare = key.replace(CONTEXT_SUFFIX, "");
    const whole = this.#aliases.get(key) ?? this.#aliases.get(bare);
    if (whole) return whole.trim();
    const [, stem = "", level] = THINKING_SUFFIX.exec(bare) ?? [];
    const target = level && this.#aliases.get(stem)?.trim();
    return target && `${target.replace(THINKING_SUFFIX, "$1")}:${level}`;
  }

  #find(name: string, alias: string | undefined): ModelChoice {
    const wanted = alias ?? name.replace(CONTEXT_SUFFIX, "");
    const spellings = [wanted.toLowerCase(), wanted.toLowerCase().replace(THINKING_SUFFIX, "$1")];
    const exact = this.#models.filter((model) =>
      [model.id, modelName(model)].some((id) => spellings.includes(id.toLowerCase())),
    );
    const candidates = exact.length > 0 ? exact : this.#models;
    // Where several providers have the model, the one that the user is paying already is the likely meaning.
    const atHome = matchModel(
      wanted,
      candidates.filter((model) => model.provider === this.#homeProvider),
    );
    const match = typeof atHome === "object" ? atHome : matchModel(wanted, candidates);
    if (typeof match === "object") return match;

    const { names } = this;
    const subject = alias ? `"${name}", which modelAliases turns into "${alias}"` : `"${name}"`;
    const lacking = match ? [] : providersOf(spellings, this.keyless);
    if (lacking.length > 0) {
      const others = `Or name one that has a key, or set modelAliases in ${this.#settingsPath}: ${someOf(names, 12)}.`;
      throw new WorkflowError(
        "invalid_call",
        `The key for the model ${subject} is missing: pi has no credentials for ${someOf(lacking, 4)}. ` +
          `Use /login in pi, or set the provider's API key.${names.length > 0 ? ` ${others}` : ""}`,
      );
    }
    if (names.length === 0)
      throw new WorkflowError(
        "invalid_call",
        `No model matches ${subject}, as no provider has credentials. Use /login in pi, or set the provider's API key.`,
      );
    const example = JSON.stringify({ modelAliases: { [name]: names[0] } });
    throw new WorkflowError(
      "invalid_call",
      `${match ? "More than one" : "No"} model matches ${subject}. Available: ${someOf(names, 12)}. ` +
        `Name one of those, or set modelAliases in ${this.#settingsPath}, as in ${example}.`,
    );
  }
}
