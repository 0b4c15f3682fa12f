import { relative } from "node:path";
import type { ExtensionFactory, ToolCallEventResult } from "@earendil-works/pi-coding-agent";
import { type Access, type Bounds, checkPath, resolveLikePi } from "./paths.ts";
import { messageOf, WorkflowError } from "./support/errors.ts";

/** All that one agent may do. It is fixed before the agent starts. */
export interface Authority extends Bounds {
  cwd: string;
  tools: readonly string[];
}

const PATH_ACCESS = new Map<string, Access>([
  ["read", "read"],
  ["ls", "read"],
  ["find", "read"],
  ["git", "read"],
  ["grep", "search"],
]);

/** Throws unless the call is allowed. It rewrites `input.path`, so that the tool opens the very path that was checked. */
export function admitToolCall(tool: string, input: Record<string, unknown>, authority: Authority): void {
  if (!authority.tools.includes(tool)) {
    throw new WorkflowError("policy_denied", `This agent may not use ${tool}. It has: ${authority.tools.join(", ")}.`);
  }
  const access = PATH_ACCESS.get(tool);
  if (!access) return;
  const path = resolveLikePi(String(input.path || "."), authority.cwd);
  checkPath(path, access, authority);
  if (input.path) input.path = `./${relative(authority.cwd, path)}`;
}

/** The extension that stands between one agent and its tools. Whatever goes wrong in a check, the call is blocked. */
export function createGuard(authority: Authority): ExtensionFactory {
  const frozen = structuredClone(authority);
  return (pi) => {
    pi.on("tool_call", ({ toolName, input }): ToolCallEventResult | undefined => {
      try {
        admitToolCall(toolName, input as Record<string, unknown>, frozen);
        return undefined;
      } catch (error) {
        return { block: true, reason: messageOf(error) };
      }
    });
  };
}
