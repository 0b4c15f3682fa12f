// The most that any workflow may do: the user's policy and what they allow in this project, narrowed by the project's file.

import { join, resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { type Static, Type } from "typebox";
import { configDir } from "../runtime/common/config-dir.ts";
import { messageOf, WorkflowError } from "../runtime/common/errors.ts";
import { readJson } from "../runtime/common/files.ts";
import { Format, Nullable, Options } from "../runtime/common/format.ts";
import { claudeRules, type FileRules, rulesOf } from "./file-rules.ts";
import { isHostAllowed, normalizeHost } from "./hosts.ts";
import { isCovered } from "./wildcard.ts";

/** A bare name, or a path in the project, which has no "..". */
export const PROGRAM = "(\\w[\\w.+-]*|(\\./|\\.?\\w[\\w.+-]*/)+\\w[\\w.+-]*)";

export const PERMISSIONS = ["write", "shell", "network"] as const;
export type Permission = (typeof PERMISSIONS)[number];
export type Permissions = Record<Permission, boolean>;

const Program = Type.String({ pattern: `^\\s*${PROGRAM}\\s*$` });
const ToolPattern = Type.String({ pattern: "^\\s*\\w[\\w.+*-]*\\s*$" });
const Variable = Type.String({ pattern: "^\\s*[A-Za-z_][\\w*]*\\s*$" });
/** An exception, as with .gitignore's "!", goes in `allow`. */
const FilePatterns = Type.Array(Type.String({ pattern: "^\\s*[^!\\s]" }));
const Folder = Type.String({ pattern: "^\\s*(~/|/|[A-Za-z]:[\\\\/])" });
const Commands = Type.Array(Type.Array(Type.String(), { minItems: 1 }));

const PolicyFileSchema = Type.Object(
  {
    schemaVersion: Type.Literal(1),
    ...Options({
      $schema: Type.String(),
      permissions: Options({ write: Type.Boolean(), shell: Type.Boolean(), network: Type.Boolean() }),
      shellAllowlist: Type.Array(Program),
      networkAllowlist: Type.Array(Type.String()),
      verificationCommands: Commands,
      shellMode: Type.Enum(["simple", "sandboxed", "unsandboxed"]),
      env: Type.Array(Variable),
      sandbox: Options({ read: Type.Array(Folder) }),
      files: Options({ deny: FilePatterns, allow: FilePatterns }),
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

const AdditionSchema = Type.Omit(PolicyFileSchema, ["schemaVersion", "$schema", "shellMode", "worktree"], {
  additionalProperties: false,
});
/** What a user adds to their policy. */
export type Addition = Static<typeof AdditionSchema>;

/** A file of its own, so that a version which does not know it neither applies it everywhere nor refuses the policy. */
export const PROJECTS_FILE = "workflow-projects.json";
const projectsFormat = new Format(
  Type.Object(
    {
      schemaVersion: Type.Literal(1),
      projects: Type.Unsafe<Record<string, Addition>>({ type: "object", additionalProperties: AdditionSchema }),
    },
    { additionalProperties: false },
  ),
);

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
    ...(file.env && { env: trimmed(file.env) }),
    ...(file.sandbox && { sandbox: { read: trimmed(file.sandbox.read) } }),
    ...(file.files && { files: { deny: trimmed(file.files.deny), allow: trimmed(file.files.allow) } }),
  };
}

export function readPolicy(path: string): PolicyFile | undefined {
  const value = readJson(path);
  return value === undefined ? undefined : parsePolicy(value, path);
}

/** The user's additions, by the project's folder. */
export function readProjects(path: string): Record<string, Addition> {
  const entries = Object.entries(projectsFormat.read(path)?.projects ?? {}).map(([project, entry]) => {
    if (project !== resolve(project.trim()))
      throw new WorkflowError(
        "invalid_file",
        `${path}: "${project}" must be a folder's absolute path, with no slash or space at its end.`,
      );
    const { schemaVersion: _, ...addition } = parsePolicy({ schemaVersion: 1, ...entry }, `${path}: ${project}`);
    return [project, addition];
  });
  return Object.fromEntries(entries);
}

const LISTS = ["shellAllowlist", "networkAllowlist", "extensionTools", "verificationCommands", "env"] as const;

/** Undefined if it adds nothing. */
function extended<Entry>(had: Entry[] = [], more: Entry[] = []): Entry[] | undefined {
  const added = more.filter((entry) => !had.some((old) => isDeepStrictEqual(old, entry)));
  return added.length > 0 ? [...had, ...added] : undefined;
}

/** It takes nothing away, and sets no key that it does not need. */
export function withAddition<Policy extends Addition>(policy: Policy, addition: Addition): Policy {
  const sum = { ...policy };
  for (const permission of PERMISSIONS)
    if (addition.permissions?.[permission]) sum.permissions = { ...sum.permissions, [permission]: true };
  if (addition.allowInPlace) sum.allowInPlace = true;
  for (const key of LISTS) {
    const list = extended<unknown>(policy[key], addition[key]);
    if (list) Object.assign(sum, { [key]: list });
  }
  const read = extended(policy.sandbox?.read, addition.sandbox?.read);
  if (read) sum.sandbox = { read };
  for (const key of ["deny", "allow"] as const) {
    const list = extended(policy.files?.[key], addition.files?.[key]);
    if (list) sum.files = { ...sum.files, [key]: list };
  }
  return sum;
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
    env: file.env ?? [],
    sandbox: { read: file.sandbox?.read ?? [] },
    files: { deny: file.files?.deny ?? [], allow: file.files?.allow ?? [] },
    extensionTools: file.extensionTools ?? [],
    allowInPlace: file.allowInPlace ?? false,
    worktree: { copy: file.worktree?.copy ?? ["node_modules"], setup: file.worktree?.setup ?? [] },
  };
}

interface PolicyPlaces {
  agentDir: string;
  project: string;
  isTrusted: boolean;
  /** A cluster's worker runs the jobs of any project, so what is allowed in its own folder does not count. */
  isWorker?: boolean;
}

/** What a ceiling is made of. */
interface Sources {
  places: PolicyPlaces;
  userFile: PolicyFile | undefined;
  addition: Addition;
  narrowing: PolicyFile;
  claude: Pick<FileRules, "deny" | "unwritable">;
}

export const projectPolicyPath = (project: string): string => join(project, configDir(), POLICY_FILE);

const Names = Type.Array(Type.String());

/** How commands run. The lists stand only if they have entries, so that a consent from before they existed still fits. */
export const ShellRuleSchema = Type.Object({
  /** Null means any command; then `isSandboxed` is true. */
  allowlist: Nullable(Names),
  isSandboxed: Type.Boolean(),
  /** The variables that pass beside the harmless ones. */
  env: Type.Optional(Names),
  /** The folders that the sandbox shows beside the toolchains. */
  read: Type.Optional(Names),
});
export type ShellRule = Static<typeof ShellRuleSchema>;

export interface Ceiling {
  sources: Sources;
  permissions: Permissions;
  shell: ShellRule;
  files: FileRules;
  hosts: string[];
  extensionTools: string[];
  allowInPlace: boolean;
  worktree: { copy: string[]; setup: string[][] };
  verification: { user: string[][]; project: string[][] };
  /** Files that could not be read. Each may deny anything, so nothing runs. */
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
const intersectPatterns = (user: string[], project = user): string[] => [
  ...user.filter((entry) => isCovered(entry, project)),
  ...project.filter((entry) => !user.includes(entry) && isCovered(entry, user)),
];

export function loadCeiling({ agentDir, project, isTrusted, isWorker }: PolicyPlaces): Ceiling {
  const problems: string[] = [];
  const read = <Content>(reader: (path: string) => Content, path: string) => {
    try {
      return reader(path);
    } catch (error) {
      problems.push(
        `${messageOf(error).replace(/\.?$/, ".")} It may deny something, so no workflow runs until that is fixed.`,
      );
      return undefined;
    }
  };
  const sources: Sources = {
    places: { agentDir, project, isTrusted, isWorker },
    userFile: read(readPolicy, join(agentDir, POLICY_FILE)),
    addition: (!isWorker && read(readProjects, join(agentDir, PROJECTS_FILE))?.[project]) || {},
    narrowing: (isTrusted && read(readPolicy, projectPolicyPath(project))) || { schemaVersion: 1 },
    claude: read(claudeRules, project) ?? { deny: [], unwritable: [] },
  };
  return ceilingFrom(sources, problems);
}

/** The ceiling as it would be if the user allowed that too. The project's file still narrows it. */
export const raisedBy = ({ sources, problems }: Ceiling, addition: Addition): Ceiling =>
  ceilingFrom({ ...sources, addition: withAddition(sources.addition, addition) }, problems);

/** `project` is another than the sources' own for a worker, whose patterns hold in the project of each job. */
export function fileRulesOf({ places, userFile, addition, narrowing, claude }: Sources, project: string): FileRules {
  const { deny, allow } = withAddition(withDefaults(userFile), addition).files;
  const allowed = allow.filter((pattern) => narrowing.files?.allow?.includes(pattern) ?? true);
  return {
    deny: [
      ...rulesOf(deny, project, `the user's ${POLICY_FILE}`),
      ...rulesOf(narrowing.files?.deny, project, projectPolicyPath(places.project)),
      ...claude.deny,
    ],
    unwritable: claude.unwritable,
    allow: rulesOf(allowed, project, `the user's ${POLICY_FILE}`),
  };
}

function ceilingFrom(sources: Sources, problems: string[]): Ceiling {
  const { places, userFile, addition, narrowing } = sources;
  const [userPath, projectPath] = [join(places.agentDir, POLICY_FILE), projectPolicyPath(places.project)];
  const user = problems.length > 0 ? withDefaults() : withAddition(withDefaults(userFile), addition);
  const both = (mine: string[], theirs = mine) => mine.filter((name) => theirs.includes(name));
  const allows = (permission: Permission) =>
    user.permissions[permission] && narrowing.permissions?.[permission] !== false;
  // Only the user can do without the sandbox.
  const modes = [user.shellMode, narrowing.shellMode === "unsandboxed" ? undefined : narrowing.shellMode];
  const isListed = user.shellMode !== "sandboxed" || narrowing.shellMode === "simple";
  const env = intersectPatterns(user.env, narrowing.env);
  const read = both(user.sandbox.read, narrowing.sandbox?.read);
  // A user who allows any program has no need of a list, so the project's then stands alone.
  const allowsAnyProgram = user.shellMode === "sandboxed" && user.shellAllowlist.length === 0;
  const programs = allowsAnyProgram ? (narrowing.shellAllowlist ?? []) : user.shellAllowlist;

  return {
    sources,
    permissions: { write: allows("write"), shell: allows("shell"), network: allows("network") },
    shell: {
      allowlist: isListed ? both(programs, narrowing.shellAllowlist) : null,
      isSandboxed: modes.includes("sandboxed") || modes.includes("simple"),
      ...(env.length > 0 && { env }),
      ...(read.length > 0 && { read }),
    },
    files: fileRulesOf(sources, places.project),
    hosts: intersectHosts(user.networkAllowlist, narrowing.networkAllowlist ?? user.networkAllowlist),
    extensionTools: intersectPatterns(user.extensionTools, narrowing.extensionTools),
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
      const state =
        userFile || Object.keys(addition).length > 0
          ? `${userPath} does not allow ${what}.`
          : `There is no ${userPath}, so agents can only read.`;
      return `${state}${onlyNarrows} A person can allow it with /workflow-setup.`;
    },
  };
}
