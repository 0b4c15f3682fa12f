// What one run may do, and which tools that lets a call name.
import { type Static, Type } from "typebox";
import { WorkflowError } from "../runtime/common/errors.ts";
import { Format } from "../runtime/common/format.ts";
import { didYouMean } from "../runtime/common/text.ts";
import { type Ceiling, PERMISSIONS, type Permission, type Permissions, ShellRuleSchema } from "./ceiling.ts";
import { formatRule, isPattern, matchesTool, parseRule } from "./tool-rules.ts";
import { DEFAULT_TOOLS, isMcpTool, isOwnTool, needOf, OWN_TOOLS } from "./tools.ts";
import { isCovered } from "./wildcard.ts";

const Names = Type.Array(Type.String());

/** The optional parts stand only where they apply, so that a consent outlasts changes to the rest of the ceiling. */
export const GrantSchema = Type.Object({
  schemaVersion: Type.Literal(1),
  permissions: Type.Object({ write: Type.Boolean(), shell: Type.Boolean(), network: Type.Boolean() }),
  defaultTools: Names,
  shell: Type.Optional(ShellRuleSchema),
  hosts: Type.Optional(Names),
  extensionTools: Type.Optional(Names),
  worktree: Type.Optional(Type.Object({ copy: Names, setup: Type.Array(Names) })),
  inPlace: Type.Optional(Type.Boolean()),
});

/** A run's effective policy, as policy.json stores it. */
export type Grant = Static<typeof GrantSchema>;
export const grantFormat = new Format(GrantSchema);

export interface Wishes {
  /** The script's meta.pi.permissions. */
  permissions?: Partial<Permissions> | undefined;
  /** A person's --tools. They ask for the permissions that they need. */
  defaultTools?: string[] | undefined;
  inPlace?: boolean | undefined;
}

/** What decides whether a tool may be used: a grant, or the ceiling. */
type ToolBounds = Pick<Grant, "permissions" | "extensionTools">;

const denied = (message: string) => new WorkflowError("policy_denied", message);

export function permissionsFor({ permissions = {}, defaultTools = [] }: Wishes): Permissions {
  const wants = (permission: Permission) =>
    permissions[permission] === true || defaultTools.some((tool) => needOf(parseRule(tool).tool) === permission);
  return { write: wants("write"), shell: wants("shell"), network: wants("network") };
}

/** Patterns are spelt out, so that a consent covers no tool that the ceiling gains later. One with no match stays. */
function spelledOut(entries: string[], ceiling: Ceiling, installed: ReadonlyMap<string, unknown>): string[] {
  const rules = entries.map(parseRule);
  return rules.flatMap((rule) => {
    const matches = isPattern(rule.tool) && !rule.specifier ? toolsWithin(ceiling, rule.tool, installed) : [];
    return matches.length > 0 ? matches.filter((name) => !rules.some(({ tool }) => tool === name)) : formatRule(rule);
  });
}

/** Throws unless the ceiling allows all that is asked for. */
export function grantFor(wishes: Wishes, ceiling: Ceiling, installed: ReadonlyMap<string, unknown>): Grant {
  const defaultTools = spelledOut(wishes.defaultTools ?? DEFAULT_TOOLS, ceiling, installed);
  const permissions = permissionsFor({ ...wishes, defaultTools });
  const barred = PERMISSIONS.find((permission) => permissions[permission] && !ceiling.permissions[permission]);
  if (barred) throw denied(`The workflow needs the ${barred} permission. ${ceiling.whyNot(barred)}`);
  if (wishes.inPlace && !ceiling.allowInPlace)
    throw denied(`--in-place needs allowInPlace. ${ceiling.whyNot("allowInPlace")}`);
  return {
    schemaVersion: 1,
    permissions,
    defaultTools,
    ...(permissions.shell && { shell: ceiling.shell, worktree: ceiling.worktree }),
    ...(permissions.network && { hosts: ceiling.hosts }),
    ...(ceiling.extensionTools.length > 0 && { extensionTools: ceiling.extensionTools }),
    ...(wishes.inPlace && { inPlace: true }),
  };
}

/** A script has what it declares, and what the run's default tools need. A child can never have more than the run. */
export function scriptGrantOf(run: Grant, script: { name: string; pi: { permissions?: Partial<Permissions> } }): Grant {
  const permissions = permissionsFor({ permissions: script.pi.permissions, defaultTools: run.defaultTools });
  const beyond = PERMISSIONS.find((permission) => permissions[permission] && !run.permissions[permission]);
  if (beyond)
    throw denied(
      `The child ${script.name} needs the ${beyond} permission. Add it to its parent's meta.pi.permissions.`,
    );
  return {
    ...run,
    permissions,
    shell: permissions.shell ? run.shell : undefined,
    hosts: permissions.network ? run.hosts : undefined,
  };
}

export const hasWorkspace = ({ permissions, inPlace }: Grant): boolean =>
  (permissions.write || permissions.shell) && !inPlace;

/** Why a call may not have the tool; undefined if it may. `installed` are the tools of the user's extensions. */
export function objectionTo(
  tool: string,
  grant: ToolBounds,
  installed: ReadonlyMap<string, unknown>,
): WorkflowError | undefined {
  // pi knows a server's tools only once it has connected, which under -p is after the launch. The agent connects itself.
  const mayComeLater = isMcpTool(tool) && isCovered(tool, grant.extensionTools);
  if (!isOwnTool(tool) && !installed.has(tool) && !mayComeLater) {
    const nearest = didYouMean(tool, [...OWN_TOOLS, ...installed.keys()]);
    const hint = isMcpTool(tool)
      ? " An MCP tool must be in extensionTools of workflow-policy.json. The user can add it with /workflow-setup."
      : ` Tools go by exact name: ${OWN_TOOLS.join(", ")}.`;
    return new WorkflowError("invalid_call", `There is no tool "${tool}".${nearest || hint}`);
  }
  if (!isOwnTool(tool) && !isCovered(tool, grant.extensionTools)) {
    return denied(
      `The tool "${tool}" is not in extensionTools of workflow-policy.json. The user can add it with /workflow-setup.`,
    );
  }
  const need = needOf(tool);
  if (!need || grant.permissions[need]) return undefined;
  return denied(
    `The tool "${tool}" needs the ${need} permission. Declare it in meta: pi: { permissions: { ${need}: true } }.`,
  );
}

/** The tools that a name or a pattern stands for, as far as they may be used. */
export function toolsWithin(bounds: ToolBounds, name: string, installed: ReadonlyMap<string, unknown>): string[] {
  const isAllowed = (tool: string) => !objectionTo(tool, bounds, installed);
  if (!isPattern(name)) return [name].filter(isAllowed);
  const listed = bounds.extensionTools?.filter((entry) => !isPattern(entry)) ?? [];
  const known = new Set([...OWN_TOOLS, ...[...listed, ...installed.keys()].sort()]);
  return [...known].filter((tool) => matchesTool(name, tool) && isAllowed(tool));
}
