// Where things are looked for. It is read at every start of pi, so it imports nothing heavy.

import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { claudeHomes } from "../../policy/file-rules.ts";
import { resolveLikePi } from "../../policy/paths.ts";
import { configDir } from "../common/config-dir.ts";
import { needsTrust, storedTrust, trustsAlways } from "./trust.ts";

export interface Places {
  project: string;
  /** Nothing in an untrusted project is discovered. */
  isTrusted: boolean;
  /** A person gave that trust to this pi, at its question or with --approve. pi also trusts some folders unasked. */
  wasTrustGiven?: boolean;
  /** --approve or --no-approve. */
  trustFlag?: boolean | undefined;
  agentDir: string;
}

export interface WorkflowFolder {
  path: string;
  origin: "project" | "user" | "bundled" | "package";
  /** In Claude Code's folders, and in a package that may be its plugin too, a file's name need not match its meta.name. */
  isClaude: boolean;
  /** For a project's: the folder that it must not lead out of. */
  owner?: string;
  packageName?: string;
}

export type Kind = "workflows" | "agents" | "skills";

/** In each list the first match wins. Packages come between the two. */
export interface Folders {
  leading: WorkflowFolder[];
  /** Those of a project that pi trusts unasked. They only add names. */
  yielding: WorkflowFolder[];
}

export const DEFAULT_RETENTION_DAYS = 14;

export const BUNDLED = fileURLToPath(new URL("../../workflows", import.meta.url));
export const AUTHORING_GUIDE = join(BUNDLED, "skills", "workflow-authoring", "SKILL.md");

export const userSettingsPath = ({ agentDir }: Places): string => join(agentDir, "workflows.json");
export const projectSettingsPath = ({ project }: Places): string => join(project, configDir(), "workflows.json");
export const schedulesPath = (agentDir: string): string => join(agentDir, "workflow-schedules.json");

const isTrustedUnasked = (folder: string, agentDir: string) => storedTrust(folder, agentDir) ?? !needsTrust(folder);

/** As a pi with no UI would have them, but for what an extension may say about trust. */
export function placesWithoutPi(project: string, trustFlag: boolean | undefined): Places {
  const agentDir = resolveLikePi(process.env.PI_CODING_AGENT_DIR || join("~", configDir(), "agent"), process.cwd());
  const isTrusted = trustFlag ?? storedTrust(project, agentDir) ?? (!needsTrust(project) || trustsAlways(agentDir));
  return { project, isTrusted, wasTrustGiven: trustFlag ?? (isTrusted && needsTrust(project)), trustFlag, agentDir };
}

/** The places of another folder. It is trusted if a pi that started there would trust it without asking. */
export function placesAt(project: string, here: Places): Places {
  if (project === here.project) return here;
  const { agentDir, trustFlag } = here;
  return { project, isTrusted: trustFlag !== false && isTrustedUnasked(project, agentDir), trustFlag, agentDir };
}

/** Only such a folder may take a name that means something else without it. It may be a stranger's pull request. */
export function isTrustedByPerson(folder: string, places: Places): boolean {
  const { project, isTrusted, wasTrustGiven, trustFlag, agentDir } = places;
  if (!isTrusted) return false;
  if (folder === homedir() || (wasTrustGiven && (folder === project || trustFlag))) return true;
  return storedTrust(folder, agentDir) ?? trustsAlways(agentDir);
}

/** Up to the repository's root, the nearest first. Outside a repository there are none. */
function foldersAbove(project: string): string[] {
  const above: string[] = [];
  for (let folder = project; !existsSync(join(folder, ".git")); above.push(folder)) {
    if (dirname(folder) === folder) return [];
    folder = dirname(folder);
  }
  // A home folder may be a repository of dotfiles. What is in it is still the user's.
  return above.filter((folder) => folder !== homedir());
}

/**
 * The project's folders of one kind, and those above it. pi trusts a subfolder with no settings without asking, which
 * says nothing about the root: each folder needs its own trust too.
 */
export function projectFolders(kind: Kind, places: Places): (WorkflowFolder & { isTrusted: boolean })[] {
  const { project, agentDir } = places;
  const ownedBy = (owner: string) =>
    [configDir(), ".agents", ".claude"].map((dir) => ({
      path: join(owner, dir, kind),
      origin: "project" as const,
      isClaude: dir === ".claude",
      owner,
    }));
  const above = foldersAbove(project)
    .flatMap(ownedBy)
    .filter(({ path }) => existsSync(path));
  return [...ownedBy(project), ...above].map((folder) => ({
    ...folder,
    isTrusted:
      places.isTrusted && (folder.owner === project || (places.trustFlag ?? isTrustedUnasked(folder.owner, agentDir))),
  }));
}

export const isInClaudeFolder = (path: string): boolean =>
  path.split(sep).includes(".claude") || claudeHomes().some((home) => path.startsWith(home + sep));

export function foldersOf(kind: Kind, places: Places): Folders {
  const ofProject = projectFolders(kind, places).filter(({ path, isTrusted }) => isTrusted && existsSync(path));
  const { leading = [], yielding = [] } = Object.groupBy(ofProject, ({ owner }) =>
    isTrustedByPerson(owner as string, places) ? "leading" : "yielding",
  );
  const folders: WorkflowFolder[] = [
    ...leading,
    { path: join(places.agentDir, kind), origin: "user", isClaude: false },
    ...(kind === "skills"
      ? [{ path: join(homedir(), ".agents", kind), origin: "user" as const, isClaude: false }]
      : []),
    ...claudeHomes().map((home) => ({ path: join(home, kind), origin: "user" as const, isClaude: true })),
    ...(kind === "workflows" ? [{ path: BUNDLED, origin: "bundled" as const, isClaude: false }] : []),
  ];
  // Where the project is the home folder, ~/.claude is both.
  const isFirst = (folder: WorkflowFolder) => (folders.find(({ path }) => path === folder.path) ?? folder) === folder;
  return { leading: folders.filter(isFirst), yielding: yielding.filter(isFirst) };
}
