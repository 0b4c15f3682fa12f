// What the agent host does to get around pi, each with the versions of pi that need it.
import type { StreamFn } from "@earendil-works/pi-agent-core";
import { createAssistantMessageEventStream, type SimpleStreamOptions } from "@earendil-works/pi-ai";
import type { ModelRuntime } from "@earendil-works/pi-coding-agent";

const INTERCEPT = Symbol("intercept");
type Intercepted = SimpleStreamOptions & { [INTERCEPT]?(options: SimpleStreamOptions): void };

/**
 * pi 1.3 to 1.10: a session refuses a prompt unless its ModelRuntime has credentials, which for a relayed provider only
 * the user's pi has. A ModelRuntime is too costly to make for each agent, so each gets a view of the shared one.
 */
export function sessionViewOf(models: ModelRuntime, isRelayed: (provider: string) => boolean): ModelRuntime {
  const overrides: Partial<ModelRuntime> = {
    hasConfiguredAuth: (provider) => isRelayed(provider) || models.hasConfiguredAuth(provider),
    streamSimple: (model, context, options?: Intercepted) => {
      if (!options?.[INTERCEPT]) return models.streamSimple(model, context, options);
      options[INTERCEPT](options);
      return createAssistantMessageEventStream();
    },
  };
  return Object.assign(Object.create(models), overrides);
}

/**
 * pi 1.3 to 1.10 add their identity and timeouts to a request inside a session's stream function, and export no other
 * way to them. This sends nothing: the request ends at the session's view of the ModelRuntime.
 */
export function completedOptions(send: StreamFn, [model, context, options]: Parameters<StreamFn>) {
  return new Promise<SimpleStreamOptions>((resolve, reject) => {
    const intercepted: Intercepted = { ...options, [INTERCEPT]: resolve };
    Promise.resolve(send(model, context, intercepted)).catch(reject);
  });
}
