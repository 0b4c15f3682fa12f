import { modelName } from "../../agents/models.ts";
import { sha256 } from "../../common/hash.ts";
import type { Preamble } from "../wait/shared-starts.ts";
import type { AgentCall } from "./live-call.ts";
import { systemPromptOf } from "./system-prompt.ts";

/** Only the agent's host has the definitions. This is about their mean, in characters. */
export const TOOL_LENGTH = 800;
/** A guess, as a fork's source may not have ended yet. */
const SOURCE_LENGTH = 16_384;
/** Anthropic caches from 1,024 tokens on, and a miss costs more than plain input. Elsewhere a hit is less sure. */
const MIN_LENGTH_ON_ANTHROPIC = 4096;
const MIN_LENGTH = 8192;

/** What a call sends before its prompt, as far as a provider's cache cares. */
export function preambleOf({ spec, frame, source }: AgentCall): Preamble {
  const { model, thinking, tools, schema, cwd, contextFiles } = spec;
  const system = systemPromptOf(spec, frame.agentLimitsOf(spec));
  const texts = [system, JSON.stringify(schema ?? ""), ...contextFiles.map(({ content }) => content)];
  // Codex caches by the session, and pi gives each agent its own.
  const isShared = model.api !== "openai-codex-responses";
  const savesMoney = isShared && model.cost.cacheRead > 0 && model.cost.cacheRead < model.cost.input;
  const minLength = model.api === "anthropic-messages" ? MIN_LENGTH_ON_ANTHROPIC : MIN_LENGTH;
  return {
    key: sha256(JSON.stringify([modelName(model), thinking, system, tools, schema, cwd, source?.identity])),
    length: texts.reduce((sum, text) => sum + text.length, tools.length * TOOL_LENGTH + (source ? SOURCE_LENGTH : 0)),
    hasConversation: source !== undefined,
    minLength: savesMoney ? minLength : Number.POSITIVE_INFINITY,
  };
}
