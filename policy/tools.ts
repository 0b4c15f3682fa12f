import type { Permission } from "./ceiling.ts";

export const DEFAULT_TOOLS = ["read", "grep", "find", "ls"];
/** As in --tools all. */
export const ALL_TOOLS = ["all"];

const NEEDS = new Map<string, Permission | undefined>([
  ...[...DEFAULT_TOOLS, "git"].map((tool) => [tool, undefined] as const),
  ["write", "write"],
  ["edit", "write"],
  ["apply_patch", "write"],
  ["bash", "shell"],
  ["fetch_content", "network"],
]);

/** The tools that come with pi or with this package. All others are an extension's. */
export const OWN_TOOLS = [...NEEDS.keys()];
export const isOwnTool = (tool: string): boolean => NEEDS.has(tool);

export const isMcpTool = (tool: string): boolean => tool.startsWith("mcp__");

/** Nothing but its name tells that an extension's tool goes out to the web. */
const SOUNDS_NETWORKED = /search|fetch|web|browse|crawl|scrape/i;

export const needOf = (tool: string): Permission | undefined =>
  NEEDS.has(tool) ? NEEDS.get(tool) : SOUNDS_NETWORKED.test(tool) ? "network" : undefined;

export const changesFiles = (tool: string): boolean => needOf(tool) === "write" || needOf(tool) === "shell";

/** Known to change nothing, so that it is safe to use again. */
export const isReadOnly = (tool: string): boolean => isOwnTool(tool) && !changesFiles(tool);

/** Claude Code's names for the same tools. */
const CLAUDE_NAMES = new Map([
  ...["Read", "Grep", "LS", "Write", "Edit", "Bash"].map((name) => [name, name.toLowerCase()] as const),
  ["Glob", "find"],
  ["MultiEdit", "edit"],
  ["WebFetch", "fetch_content"],
  ["WebSearch", "web_search"],
]);

/** With those that have no counterpart here, and could pass for a misspelling of one that has. */
export const CLAUDE_TOOLS = [...CLAUDE_NAMES.keys(), "Agent", "LSP", "REPL", "Skill", "Task"];

export const fromClaudeName = (tool: string): string => CLAUDE_NAMES.get(tool) ?? tool;

/** For an agent definition, where letter case is not meant. */
export const fromAnyName = (tool: string): string =>
  [...CLAUDE_NAMES].find(([name]) => name.toLowerCase() === tool.toLowerCase())?.[1] ?? tool.toLowerCase();
