// Every place where the agent host gets around pi, or relies on what it does not document. Each names a pi in which it
// was found necessary.
import type { AgentTool, StreamFn } from "@earendil-works/pi-agent-core";
import {
  type Api,
  type AssistantMessage,
  createAssistantMessageEventStream,
  type Model,
  type SimpleStreamOptions,
} from "@earendil-works/pi-ai";
import type {
  AgentSession,
  DefaultResourceLoader,
  ModelRuntime,
  SessionManager,
  ToolDefinition,
} from "@earendil-works/pi-coding-agent";
import { WorkflowError } from "../../common/errors.ts";

const INTERCEPT = Symbol("intercept");
type Intercepted = SimpleStreamOptions & { [INTERCEPT]?(options: SimpleStreamOptions): void };

/**
 * 1.10.0: a session refuses a prompt unless its ModelRuntime has credentials, which for a relayed provider only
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
 * 1.10.0: pi adds its identity and timeouts to a request inside a session's stream function, and exports no other
 * way to them. This sends nothing: the request ends at the session's view of the ModelRuntime.
 */
export function completedOptions(send: StreamFn, [model, context, options]: Parameters<StreamFn>) {
  return new Promise<SimpleStreamOptions>((resolve, reject) => {
    const intercepted: Intercepted = { ...options, [INTERCEPT]: resolve };
    Promise.resolve(send(model, context, intercepted)).catch(reject);
  });
}

/** Where undici keeps the dispatcher that pi has set up, with the user's proxy. This one serves every version of fetch. */
const PI_DISPATCHER = Symbol.for("undici.globalDispatcher.1");

/** 1.10.0: pi's idle timeout ends long thinking after five minutes. This is its connection without. `timeout` is Bun's. */
export const NO_IDLE_TIMEOUT: object = {
  dispatcher: {
    dispatch: (options: object, handler: object) =>
      Reflect.get(globalThis, PI_DISPATCHER).dispatch({ ...options, headersTimeout: 0, bodyTimeout: 0 }, handler),
  },
  timeout: false,
};
/** To the SDKs 0 means at once. */
export const NEVER_MS = 2 ** 31 - 1;

/** Bedrock's, and any of an extension that is built on it. */
const wiresWithoutFetch = new Set<Api>();

/** 1.10.0: with identity federation pi asks for a new token whenever `fetch` is another function than the last time. */
export const takesFetch = ({ api, provider }: Model<Api>) =>
  !wiresWithoutFetch.has(api) && !(provider === "anthropic" && process.env.ANTHROPIC_FEDERATION_RULE_ID);

/** 1.10.0: a wire that takes no `fetch` says so only in an error, before it sends. It is offered none from then on. */
export function hasRefusedFetch({ api }: Model<Api>, { errorMessage }: AssistantMessage): boolean {
  if (!errorMessage?.startsWith("Custom fetch is not supported")) return false;
  wiresWithoutFetch.add(api);
  return true;
}

/**
 * 1.10.0: pi's wires read a reply with a reader or a loop. A second stream in between would cost as much as the first, so
 * only an extension's wire that pipes the reply gets one.
 */
export function watchReads(body: ReadableStream<Uint8Array>, onChunk: (chunk: Uint8Array) => void): void {
  const getReader = body.getReader.bind(body);
  const pipeThrough = body.pipeThrough.bind(body);
  const watched = () =>
    pipeThrough(
      new TransformStream<Uint8Array, Uint8Array>({
        transform(chunk, controller) {
          onChunk(chunk);
          controller.enqueue(chunk);
        },
      }),
    );
  Object.assign(body, {
    pipeThrough: (...given: Parameters<typeof pipeThrough>) => watched().pipeThrough(...given),
    pipeTo: (...given: Parameters<typeof body.pipeTo>) => watched().pipeTo(...given),
    getReader() {
      const reader = getReader();
      const read = reader.read.bind(reader);
      reader.read = async () => {
        const result = await read();
        if (!result.done) onChunk(result.value);
        return result;
      };
      return reader;
    },
    async *[Symbol.asyncIterator]() {
      for await (const chunk of body.values()) {
        onChunk(chunk);
        yield chunk;
      }
    },
  });
}

/** 1.10.0: pi passes no `maxRetries` to the AWS SDK, which makes three requests of each. This holds for the whole process. */
export function turnOffAwsRetries({ api }: Model<Api>): void {
  if (api === "bedrock-converse-stream") process.env.AWS_MAX_ATTEMPTS = "1";
}

/** 1.10.0: the text of a tool call's broken arguments is kept nowhere but after these words, in `argumentsError`. */
export const BEFORE_TEXT = "\n\nReceived arguments:\n";

const plainSchemas = new WeakMap<object, ToolDefinition["parameters"]>();

/** 1.10.0: pi serialises each schema several times a request, which is slow for the objects that typebox builds. */
export function withPlainParameters(tool: ToolDefinition): ToolDefinition {
  const parameters = plainSchemas.get(tool.parameters) ?? JSON.parse(JSON.stringify(tool.parameters));
  plainSchemas.set(tool.parameters, parameters);
  return { ...tool, parameters };
}

/** 1.10.0: before each request pi copies the whole conversation for the extensions that edit it, even if there is none. */
export function copyContextOnlyForHandlers({ extensionRunner: runner }: AgentSession): void {
  const emitContext = runner.emitContext.bind(runner);
  runner.emitContext = async (messages) =>
    runner.hasHandlers("context") || runner.hasHandlers("context_with_system") ? emitContext(messages) : [...messages];
}

/** 1.10.0: pi does not export its thinking budgets. Its higher levels have that of "high". */
export const BUDGETS = { minimal: 1024, low: 2048, medium: 8192, high: 16_384 };
/** 1.10.0: pi keeps this much of a cap for the answer. */
export const MIN_ANSWER_TOKENS = 1024;
/** 1.10.0: pi lowers a cap, down to 1, to keep this much of the context window free. */
export const WINDOW_MARGIN_TOKENS = 4096;
/** That would be most of a small window. So pi is told of a window so much larger that an eighth of the real one stays free. */
export const withScaledMargin = (model: Model<Api>): Model<Api> => {
  const excess = WINDOW_MARGIN_TOKENS - Math.floor(model.contextWindow / 8);
  return excess > 0 ? { ...model, contextWindow: model.contextWindow + excess } : model;
};
/** It does so by its own estimate of the input, which may be this far above the provider's count. */
export const PI_OVERESTIMATE = 1.5;

/** 1.10.0: on these wires pi lowers the thinking budget to fit the cap, and a model does not tell. */
export function fitsThinkingToCap([{ api, id, name, compat = {} }]: Parameters<StreamFn>): boolean {
  const has = (flag: string) => Boolean((compat as Record<string, unknown>)[flag]);
  if (api === "anthropic-messages") return !has("forceAdaptiveThinking");
  if (api === "bedrock-converse-stream") return /claude/i.test(id + name);
  return has("thinkingTokenBudgetField") || has("supportsThinkingTokenBudget");
}

/** 1.10.0: pi lists "off" for Gemini 2.5 Pro, which refuses it. */
export const mayRefuseThinkingOff = ({ api }: Model<Api>): boolean => api.startsWith("google");

/** 1.10.0: pi carries on without an extension that failed to load, and that may be the guard. */
export async function loadOrThrow(loader: DefaultResourceLoader): Promise<void> {
  await loader.reload();
  const [fault] = loader.getExtensions().errors;
  if (fault)
    throw new WorkflowError("policy_denied", `The agent did not start, as ${fault.path} did not load: ${fault.error}`);
}

/** 1.10.0: a session that is disposed of tells its extensions nothing, so an MCP server would outlive its agent. */
export const shutDownExtensions = (session: AgentSession) =>
  session.extensionRunner.emit({ type: "session_shutdown", reason: "quit" });

/** 1.10.0: pi begins its refresh of models, and so of tokens, before it listens for SIGTERM, which would end it at once. */
export const onEarlySigterm = (leave: () => void): void => void process.on("SIGTERM", leave);

/** 1.10.0: a session runs only for a new message, and `agent.continue()` alone would not compact on an overflow. */
export async function runWithNoMessage(session: AgentSession): Promise<void> {
  const { agent } = session;
  const { prompt } = agent;
  agent.prompt = () => Reflect.apply(prompt, agent, [[]]);
  await session.prompt("Go on.", { expandPromptTemplates: false }).finally(() => {
    agent.prompt = prompt;
  });
}

/** 1.10.0: pi fills `state.tools` from its own registry before each turn, and so would an extension that turns a tool on. */
export function pinTools({ agent }: AgentSession, tools: AgentTool[]): void {
  Object.defineProperty(agent.state, "tools", { get: () => tools, set() {} });
}

/** 1.10.0: a session takes no other system prompt once it is made, but builds it anew from its loader when its tools are set. */
export function replaceSystemPrompt(session: AgentSession, text: string, files: { path: string; content: string }[]) {
  session.resourceLoader.getSystemPrompt = () => text;
  session.resourceLoader.getAgentsFiles = () => ({ agentsFiles: files });
  session.resourceLoader.getSkills = () => ({ skills: [], diagnostics: [] });
  session.setActiveToolsByName([]);
}

/** 1.10.0: this setting is read from the user's file alone, past any override, and its setter writes to that file. */
export function turnOffCacheWarming({ settingsManager }: AgentSession): void {
  settingsManager.getCacheWarmingMode = () => "off";
}

/** 1.10.0: pi stamps a compaction with the present, and then disregards the token counts of all replies that seem older. */
export function backdateCompaction(manager: SessionManager, entryId: string, timestamp: number): void {
  const entry = manager.getEntry(entryId);
  if (entry?.type !== "compaction") return;
  entry.timestamp = new Date(timestamp).toISOString();
  if (entry.systemMessage) entry.systemMessage.timestamp = timestamp;
}

/** 1.10.0: only the text of a failed grep or find says that its program is missing and could not be downloaded. */
export const missingProgramIn = ({ content }: { content?: { text?: string }[] }): string | undefined =>
  /^(ripgrep \(rg\)|fd) is not available/.exec(content?.[0]?.text ?? "")?.[1];
