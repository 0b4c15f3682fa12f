// The most that any workflow may do: the user's policy file, narrowed by the project's.
import { join } from "node:path";
import { CONFIG_DIR_NAME } from "@earendil-works/pi-coding-agent";
import { type Static, Type } from "typebox";
import { messageOf, WorkflowError } from "../runtime/common/errors.ts";
import { readJson } from "../runtime/common/files.ts";
import { Format, Options } from "../runtime/common/format.ts";
import { isHostAllowed, normalizeHost } from "./hosts.ts";
import { isCovered } from "./wildcard.ts";

export const PERMISSIONS = ["write", "shell", "network"] as const;
export type Permission = (typeof PERMISSIONS)[number];
export type Permissions = Record<Permission, boolean>;

const Name = Type.String({ pattern: "^\\s*\\w[\\w.+-]*\\s*$" });
const ToolPattern = Type.String({ pattern: "^\\s*\\w[\\w.+*-]*\\s*$" });
const Commands = Type.Array(Type.Array(Type.String(), { minItems: 1 }));

const PolicyFileSchema = Type.Object(
  {
    schemaVersion: Type.Literal(1),
    ...Options({
      $schema: Type.String(),
      permissions: Options({ write: Type.Boolean(), shell: Type.Boolean(), network: Type.Boolean() }),
      shellAllowlist: Type.Array(Name),
      networkAllowlist: Type.Array(Type.String()),
      verificationCommands: Commands,
      shellMode: Type.Enum(["simple", "sandboxed"]),
      extensionTools: Type.Array(ToolPattern),
      allowInPlace: Type.Boolean(),
      worktree: Options({ copy: Type.Array(Type.String({ pattern: "\\S" })), setup: Commands }),
    }).properties,
  },
  // A misspelt key must not pass for a restriction.
  { additionalProperties: false },
);
export type PolicyFile = Static<typeof PolicyFileSchema>;
const policyFormat = new Format(PolicyFileSchema);

export const POLICY_FILE = "workflow-policy.json";

/** Checks a policy, and tidies what people type: spaces around names, and the spelling of hosts. */
export function parsePolicy(value: unknown, where: string): PolicyFile {
  const file = policyFormat.parse(value, "invalid_file", where);
  const hostOf = (entry: string, index: number) => {
    const host = normalizeHost(entry);
    if (host) return host;
    const fix = 'Write a bare host such as "docs.python.org", which covers its subdomains, or "*"';
    throw new WorkflowError("invalid_file", `${where}: networkAllowlist[${index}] is "${entry}". ${fix}.`);
  };
  const trimmed = (names?: string[]) => names?.map((name) => name.trim());
  return {
    ...file,
    shellAllowlist: trimmed(file.shellAllowlist),
    extensionTools: trimmed(file.extensionTools),
    networkAllowlist: file.networkAllowlist?.map(hostOf),
  };
}

export function readPolicy(path: string): PolicyFile | undefined {
  const value = readJson(path);
  return value === undefined ? undefined : parsePolicy(value, path);
}

/** A user's file with every default filled in. */
export function withDefaults(file: PolicyFile = { schemaVersion: 1 }) {
  return {
    schemaVersion: 1 as const,
    permissions: { write: false, shell: false, network: false, ...file.permissions },
    shellAllowlist: file.shellAllowlist ?? [],
    networkAllowlist: file.networkAllowlist ?? [],
    verificationCommands: file.verificationCommands ?? [],
    shellMode: file.shellMode ?? "simple",
    extensionTools: file.extensionTools ?? [],
    allowInPlace: file.allowInPlace ?? false,
    worktree: { copy: file.worktree?.copy ?? ["node_modules"], setup: file.worktree?.setup ?? [] },
  };
}

export interface Ceiling {
  permissions: Permissions;
  /** A null `allowlist` means any command; then `isSandboxed` is true. */
  shell: { allowlist: string[] | null; isSandboxed: boolean };
  hosts: string[];
  extensionTools: string[];
  allowInPlace: boolean;
  worktree: { copy: string[]; setup: string[][] };
  verification: { user: string[][]; project: string[][] };
  /** Files that could not be read. Each denies everything. */
  problems: string[];
  /** Which file stands in the way of something, and what to do about it. */
  whyNot(what: Permission | "allowInPlace"): string;
}

function intersectHosts(user: string[], project: string[]): string[] {
  const coveredBy = (list: string[]) => (host: string) =>
    host === "*" ? list.includes("*") : isHostAllowed(host, list);
  return [...new Set([...user.filter(coveredBy(project)), ...project.filter(coveredBy(user))])];
}

/** An entry stays if the other list covers all of it. */
const intersectTools = (user: string[], project = user): string[] => [
  ...user.filter((entry) => isCovered(entry, project)),
  ...project.filter((entry) => !user.includes(entry) && isCovered(entry, user)),
];

export function loadCeiling({
  agentDir,
  project,
  isTrusted,
}: {
  agentDir: string;
  project: string;
  isTrusted: boolean;
}): Ceiling {
  const [userPath, projectPath] = [join(agentDir, POLICY_FILE), join(project, CONFIG_DIR_NAME, POLICY_FILE)];
  const problems: string[] = [];
  const read = (path: string) => {
    try {
      return readPolicy(path);
    } catch (error) {
      problems.push(`${messageOf(error).replace(/\.?$/, ".")} Until that is fixed, agents can only read.`);
      return undefined;
    }
  };
  const userFile = read(userPath);
  const narrowing = (isTrusted && read(projectPath)) || { schemaVersion: 1 };
  const user = withDefaults(problems.length > 0 ? undefined : userFile);
  const both = (mine: string[], theirs = mine) => mine.filter((name) => theirs.includes(name));
  const allows = (permission: Permission) =>
    user.permissions[permission] && narrowing.permissions?.[permission] !== false;
  const modes = [user.shellMode, narrowing.shellMode];
  // A user who allows any program has no need of a list, so the project's then stands alone.
  const allowsAnyProgram = user.shellMode === "sandboxed" && user.shellAllowlist.length === 0;
  const programs = allowsAnyProgram ? (narrowing.shellAllowlist ?? []) : user.shellAllowlist;

  return {
    permissions: { write: allows("write"), shell: allows("shell"), network: allows("network") },
    shell: {
      allowlist: modes.includes("simple") ? both(programs, narrowing.shellAllowlist) : null,
      isSandboxed: modes.includes("sandboxed"),
    },
    hosts: intersectHosts(user.networkAllowlist, narrowing.networkAllowlist ?? user.networkAllowlist),
    extensionTools: intersectTools(user.extensionTools, narrowing.extensionTools),
    allowInPlace: user.allowInPlace && narrowing.allowInPlace !== false,
    worktree: user.worktree,
    verification: { user: user.verificationCommands, project: narrowing.verificationCommands ?? [] },
    problems,
    whyNot(what) {
      if (problems.length > 0) return problems.join(" ");
      const [byUser, byProject] = [user, narrowing].map((file) =>
        what === "allowInPlace" ? file[what] : file.permissions?.[what],
      );
      if (byUser) return `${projectPath} sets ${what} to false. Change it there.`;
      const onlyNarrows = byProject ? ` ${projectPath} cannot grant it: a project's file only narrows the user's.` : "";
      const state = userFile
        ? `${userPath} does not allow ${what}.`
        : `There is no ${userPath}, so agents can only read.`;
      return `${state}${onlyNarrows} The user can allow it with /workflow-setup.`;
    },
  };
}
