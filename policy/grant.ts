import { type Static, Type } from "typebox";
import { WorkflowError } from "./support/errors.ts";
import { Format } from "./support/format.ts";
import { didYouMean } from "./support/text.ts";

export const PERMISSIONS = ["write", "shell", "network"] as const;
export type Permission = (typeof PERMISSIONS)[number];

export const DEFAULT_TOOLS = ["read", "grep", "find", "ls"];

const NEEDS = new Map<string, Permission | null>([
  ...[...DEFAULT_TOOLS, "git"].map((tool) => [tool, null] as const),
  ["write", "write"],
  ["edit", "write"],
  ["apply_patch", "write"],
  ["bash", "shell"],
  ["fetch_content", "network"],
]);

const GrantSchema = Type.Object({
  schemaVersion: Type.Literal(1),
  permissions: Type.Object({ write: Type.Boolean(), shell: Type.Boolean(), network: Type.Boolean() }),
  defaultTools: Type.Array(Type.String()),
});

/** A run's effective policy, as policy.json stores it. */
export type Grant = Static<typeof GrantSchema>;
export const grantFormat = new Format(GrantSchema);

export function grantFor(asked: Partial<Record<Permission, boolean>> = {}, defaultTools = DEFAULT_TOOLS): Grant {
  const wanted = PERMISSIONS.filter((permission) => asked[permission]);
  if (wanted.length > 0) {
    throw new WorkflowError(
      "policy_denied",
      `The workflow asks for ${wanted.join(" and ")}, but agents can only read.`,
    );
  }
  const grant: Grant = { schemaVersion: 1, permissions: { write: false, shell: false, network: false }, defaultTools };
  checkTools(defaultTools, grant);
  return grant;
}

export function isGranted(tool: string, grant: Grant): boolean {
  const need = NEEDS.get(tool);
  return need === null || (need !== undefined && grant.permissions[need]);
}

export function checkTools(tools: readonly string[], grant: Grant): void {
  for (const tool of tools.filter((name) => !isGranted(name, grant))) {
    const need = NEEDS.get(tool);
    if (need) throw new WorkflowError("policy_denied", `The tool "${tool}" needs the ${need} permission.`);
    throw new WorkflowError("invalid_call", `There is no tool "${tool}".${didYouMean(tool, NEEDS.keys())}`);
  }
}

export const isReadOnly = (tool: string): boolean => NEEDS.get(tool) === null;

export function childGrantOf(
  parent: Grant,
  { pi }: { pi: { permissions?: Partial<Record<Permission, boolean>> } },
): Grant {
  return grantFor(pi.permissions, parent.defaultTools);
}
