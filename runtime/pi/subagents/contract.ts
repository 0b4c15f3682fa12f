// What we use of the pi-subagents host, version 1. The contract is structural: its package is never imported.

import type { AgentSession } from "@earendil-works/pi-coding-agent";
import type { Thinking } from "../../agents/executor.ts";
import type { Places } from "../../library/places.ts";

export interface SpawnRequest {
  prompt: string;
  description: string;
  queue: "external";
  notification: "suppress";
  metadata: Record<string, unknown>;
  excludeExtensions: string[];
  baseConfig: { source: "embedded"; name: "general-purpose" };
  model: string;
  thinking: Thinking;
  /** 0 is no limit. */
  maxTurns: number;
  cwd: string;
  groupId: string;
}

export interface Group {
  id: string;
  title: string;
  detail?: string | undefined;
  narrator?: string | undefined;
  agentIds: string[];
  children?: Group[];
}

export interface Subagents {
  version: 1;
  /** pi-subagents awaits `configureSession`, and then calls the session's `prompt`. */
  spawn(
    request: SpawnRequest,
    hooks: { configureSession(session: AgentSession): void },
  ): { agentId: string; completion: Promise<{ status: string; error?: string }> };
  stop(agentId: string): boolean;
  registerGroupProvider(provider: () => Group[]): () => void;
}

/** pi-subagents, or a sentence on what was found in its place. Each of pi's sessions has a new one. */
export function findSubagents(): Subagents | string {
  const found = Reflect.get(globalThis, Symbol.for("pi-subagents:host"));
  if (!found) return "No extension in this pi provides the pi-subagents host.";
  if (found.version === 1) return found;
  return `The pi-subagents host has version ${JSON.stringify(found.version)}, and only version 1 is supported.`;
}

export function whyNoSubagents({ isTrusted }: Places): string | undefined {
  const found = findSubagents();
  if (typeof found === "string") return found;
  return isTrusted ? undefined : "The pi-subagents host would load the extensions of this untrusted project.";
}
