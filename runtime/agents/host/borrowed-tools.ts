// Tools of the user's extensions and MCP servers, loaded into one agent's session.

import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import {
  type AgentSession,
  createMcpExtension,
  type ExtensionFactory,
  type McpServerConfig,
} from "@earendil-works/pi-coding-agent";
import { isMcpTool } from "../../../policy/tools.ts";
import { WorkflowError } from "../../common/errors.ts";
import { readJson } from "../../common/files.ts";
import type { AttemptSpec } from "../executor.ts";
import { shutDownExtensions } from "./pi-workarounds.ts";

/** By name: the path of the extension that has the tool. */
export type BorrowedTools = Record<string, string>;

const MCP_CONNECT_MS = 30_000;

/** The user's pi may not have known an MCP tool yet when the run began. */
export const borrowedToolsOf = ({ tools, borrowed }: AttemptSpec): BorrowedTools => ({
  ...Object.fromEntries(tools.filter(isMcpTool).map((tool) => [tool, "mcp.json"])),
  ...borrowed,
});

const isToolOf = (server: string, tool: string) => tool.startsWith(`mcp__${server.replace(/\W/g, "_")}__`);

export const extensionPathsOf = (tools: BorrowedTools): string[] => [
  ...new Set(Object.entries(tools).flatMap(([tool, path]) => (isMcpTool(tool) ? [] : path))),
];

/** Starts only the servers that have the named tools, and only from the user's own file: a project's could run anything. */
export function mcpExtensionsFor(tools: BorrowedTools, agentDir: string): ExtensionFactory[] {
  const wanted = Object.keys(tools).filter(isMcpTool);
  if (wanted.length === 0) return [];
  const source = join(agentDir, "mcp.json");
  const { mcpServers = {} } = (readJson(source) ?? {}) as { mcpServers?: Record<string, McpServerConfig> };
  const servers = Object.entries(mcpServers)
    .filter(([name, { enabled }]) => enabled !== false && wanted.some((tool) => isToolOf(name, tool)))
    .map(([name, config]) => ({
      name,
      source,
      config: { ...config, exposure: "direct" as const, toolExposure: undefined },
    }));
  const orphan = wanted.find((tool) => !servers.some(({ name }) => isToolOf(name, tool)));
  if (orphan) throw new WorkflowError("invalid_call", `The tool ${orphan} has no enabled server in ${source}.`);
  return [createMcpExtension({ loadConfig: () => ({ servers, errors: [], autoEnableCodemode: false }) })];
}

/** pi drops a tool that it does not have without a word, and the agent would then be paid to work without it. */
export async function startBorrowedTools(
  session: AgentSession,
  tools: BorrowedTools,
  signal: AbortSignal,
): Promise<void> {
  const names = Object.keys(tools);
  if (names.length === 0) return;
  await session.bindExtensions({});
  const missing = () => names.find((name) => !session.getAllTools().some((tool) => tool.name === name));
  // An MCP server's tools come when it has connected.
  const deadline = AbortSignal.any([signal, AbortSignal.timeout(MCP_CONNECT_MS)]);
  while (isMcpTool(missing() ?? "") && !deadline.aborted) await sleep(20);
  const lacking = missing();
  if (lacking) {
    const hint = isMcpTool(lacking)
      ? "Its server did not connect, or has no such tool."
      : `It should come from ${tools[lacking]}.`;
    throw new WorkflowError("invalid_call", `The tool ${lacking} did not load in the agent. ${hint}`);
  }
  session.setActiveToolsByName([...new Set([...session.getActiveToolNames(), ...names])]);
}

export async function stopBorrowedTools(session: AgentSession, tools: BorrowedTools): Promise<void> {
  if (Object.keys(tools).length > 0) await shutDownExtensions(session);
}

/** Shows signs of life for a borrowed tool at work, which may give none. Gives the function that ends this for good. */
export function pulseForBorrowedTools(session: AgentSession, spec: AttemptSpec, pulse: () => void): () => void {
  let atWork = 0;
  let timer: NodeJS.Timeout | undefined;
  const unsubscribe = session.subscribe((event) => {
    if (event.type !== "tool_execution_start" && event.type !== "tool_execution_end") return;
    if (!Object.hasOwn(spec.borrowed, event.toolName)) return;
    atWork += event.type === "tool_execution_start" ? 1 : -1;
    clearInterval(timer);
    if (atWork > 0) timer = setInterval(pulse, spec.pulseMs);
  });
  return () => {
    unsubscribe();
    clearInterval(timer);
  };
}
