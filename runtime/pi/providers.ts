import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Providers } from "../agents/relay.ts";
import { ProviderHooks } from "./provider-hooks.ts";
import { findPi, outlivingItsSession } from "./workarounds.ts";

/** Its router picks a model for each request, so no price or cap could be known beforehand. */
const VIRTUAL_API = "pi-virtual";

/** The providers of a session. A run keeps them through /new, which drops those that a command has registered. */
export function providersOf(ctx: ExtensionContext): Providers {
  const registry = ctx.modelRegistry;
  const hooks = new ProviderHooks(ctx);
  // Such a program may keep its models and credentials anywhere, also in memory.
  const relaysAll = findPi().isEmbedded;
  return {
    relayedModel({ provider, id }) {
      if (!relaysAll && !hooks.exist && !registry.getRegisteredProviderIds().includes(provider)) return undefined;
      const model = registry.find(provider, id);
      return model?.api === VIRTUAL_API ? undefined : model;
    },
    sender: (isCapped) => async (asked, context, options) => {
      // The provider may have been registered anew since the agent got its model.
      const current = registry.find(asked.provider, asked.id) ?? asked;
      const model = { ...asked, baseUrl: current.baseUrl, headers: current.headers };
      const hooked = await hooks.addTo(options ?? {}, current, isCapped);
      return outlivingItsSession(registry).streamSimple(model, context, hooked);
    },
  };
}
