import { dirname, join, relative } from "node:path";
import type { ExtensionFactory, ToolCallEventResult } from "@earendil-works/pi-coding-agent";
import { messageOf, WorkflowError } from "../runtime/common/errors.ts";
import { checkUrl } from "./hosts.ts";
import { type Access, type Bounds, checkPath, isInside, resolveForAgent, resolveLikePi } from "./paths.ts";
import { needOf } from "./tools.ts";

/** All that one agent may do. It is fixed before the agent starts. */
export interface Authority extends Bounds {
  cwd: string;
  tools: readonly string[];
  hosts?: readonly string[] | undefined;
  /** The folder where the long output of its commands is kept. It may be read, though it is outside the root. */
  outputs?: string | undefined;
  /** The real folders of its skills, which may be read wherever they lie. */
  skillFolders?: readonly string[] | undefined;
  /** Where the git tool finds a worktree's repository. The .git beside the files is the agent's to tamper with. */
  gitEnv?: Record<string, string> | undefined;
}

/** The tools that take a `path`, and what each does with it. */
export const PATH_ACCESS = new Map<string, Access>([
  ["read", "read"],
  ["ls", "read"],
  ["find", "read"],
  ["git", "read"],
  ["grep", "search"],
  ["write", "write"],
  ["edit", "write"],
]);

/** Whatever may be a URL, at any depth: the value of a key such as "url", and any text that starts like one. */
function urlsIn(value: unknown, key = ""): string[] {
  if (typeof value === "string")
    return value && (/(url|uri|href|link)s?$/i.test(key) || /^\s*[a-z]+:\/\/\S+\s*$/i.test(value)) ? [value] : [];
  if (Array.isArray(value)) return value.flatMap((item) => urlsIn(item, key));
  return value instanceof Object ? Object.entries(value).flatMap(([name, part]) => urlsIn(part, name)) : [];
}

/** No command can write in that folder, so it has no link. */
export const isOutput = (path: string, { outputs }: Authority): boolean =>
  outputs !== undefined && dirname(path) === outputs;

export const SKILL_READERS = new Set(["read", "ls", "find", "grep"]);

/** If the tool is to read in a skill's folder outside the root: the authority by which it does, with that as its root. */
export function withinSkill(tool: string, path: string, authority: Authority): Authority | undefined {
  const root = authority.skillFolders?.find((folder) => isInside(folder, path));
  if (!root || !SKILL_READERS.has(tool) || isInside(authority.root, path)) return undefined;
  return { ...authority, root, standsFor: undefined, skillFolders: undefined };
}

/** The path that the argument means for this agent, from its folder, once it has passed the check. */
function admitPath(argument: string, access: Access, authority: Authority): string {
  const { cwd, root, standsFor } = authority;
  const given = resolveForAgent(argument, cwd);
  const path =
    standsFor && !isInside(root, given) && isInside(standsFor, given) ? join(root, relative(standsFor, given)) : given;
  if (access !== "write" && isOutput(path, authority)) return path;
  const admitted = `./${relative(cwd, path)}`;
  // pi 1.10 opens the name with plain spaces in place of wide ones.
  for (const opened of new Set([path, resolveLikePi(admitted, cwd)])) checkPath(opened, access, authority);
  return admitted;
}

/**
 * Throws unless the call is allowed. It rewrites `input.path`, so that the tool opens the very path that was checked.
 * bash, apply_patch and fetch_content hold themselves to their rules as they work, gates and redirects included.
 */
export function admitToolCall(tool: string, input: Record<string, unknown>, authority: Authority): void {
  if (!authority.tools.includes(tool)) {
    throw new WorkflowError("policy_denied", `This agent may not use ${tool}. It has: ${authority.tools.join(", ")}.`);
  }
  if (needOf(tool) === "network") for (const url of urlsIn(input)) checkUrl(url, authority.hosts ?? []);
  const access = PATH_ACCESS.get(tool);
  if (!access) return;
  const given = String(input.path || ".");
  const path = admitPath(
    given,
    access,
    withinSkill(tool, resolveForAgent(given, authority.cwd), authority) ?? authority,
  );
  if (input.path) input.path = path;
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
