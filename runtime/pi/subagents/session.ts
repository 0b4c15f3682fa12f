// Holds a session that pi-subagents has made to what one of our own has.
import type { AgentTool } from "@earendil-works/pi-agent-core";
import type { AgentSession, ExtensionToolContext, ToolDefinition } from "@earendil-works/pi-coding-agent";
import { type Authority, admitToolCall } from "../../../policy/guard.ts";
import type { AttemptSpec } from "../../agents/executor.ts";
import { exchange } from "../../agents/host/exchange.ts";
import { pinTools, replaceSystemPrompt, turnOffCacheWarming } from "../../agents/host/pi-workarounds.ts";
import { sharePrefix } from "../../agents/host/shared-prefix.ts";
import { messageOf, WorkflowError } from "../../common/errors.ts";
import { limitsOf } from "../payload-limits.ts";

function agentToolsOf(definitions: ToolDefinition[], { model }: AgentSession, { cwd }: Authority): AgentTool[] {
  const context = { cwd, model } as ExtensionToolContext;
  return definitions.map((tool) => ({
    ...tool,
    execute: (id, input, signal, onUpdate) => tool.execute(id, input, signal, onUpdate, context),
  }));
}

/** The guard comes last, so that no extension can alter a call after its check. */
function guard({ agent }: AgentSession, authority: Authority): void {
  const askExtensions = agent.beforeToolCall;
  agent.beforeToolCall = async (context, signal) => {
    const verdict = await askExtensions?.(context, signal);
    if (verdict?.block) return verdict;
    try {
      admitToolCall(context.toolCall.name, context.args as Record<string, unknown>, authority);
      return verdict;
    } catch (error) {
      return { block: true, reason: messageOf(error) };
    }
  };
}

export function confine(session: AgentSession, spec: AttemptSpec, authority: Authority, tools: ToolDefinition[]): void {
  const [wanted, given] = [spec.model, session.model].map((model) => `${model?.provider}/${model?.id}`);
  if (given !== wanted) throw new WorkflowError("provider", `The pi-subagents host chose ${given} for ${wanted}.`);
  // The run does the retrying, and a request that warms the cache would have no permit.
  session.settingsManager.applyOverrides({ retry: { enabled: false } });
  turnOffCacheWarming(session);
  pinTools(session, agentToolsOf(tools, session, authority));
  guard(session, authority);
  replaceSystemPrompt(session, spec.systemPrompt, spec.contextFiles);
  sharePrefix(session, spec);
}

/** pi-subagents' session has the user's extensions, whose hooks may not add a tool or lift a cap. */
export const exchangeWithinLimits: typeof exchange = (send, [model, context, options], given) => {
  async function onPayload(payload: unknown) {
    const restoreLimits = limitsOf(payload, given.cap !== null);
    return restoreLimits((await options?.onPayload?.(payload, model)) ?? payload);
  }
  return exchange(send, [model, context, { ...options, onPayload }], { ...given, isRelayed: true });
};
