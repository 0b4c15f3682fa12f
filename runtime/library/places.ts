// Where things are looked for. It is read at every start of pi, so it imports nothing heavy.
import { homedir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import {
  CONFIG_DIR_NAME,
  hasTrustRequiringProjectResources,
  ProjectTrustStore,
  parseArgs,
} from "@earendil-works/pi-coding-agent";

export interface Places {
  project: string;
  /** Nothing in an untrusted project is discovered. */
  isTrusted: boolean;
  agentDir: string;
}

export interface WorkflowFolder {
  path: string;
  origin: "project" | "user" | "bundled";
  /** In Claude Code's folders a file's name need not match its meta.name. */
  isClaude: boolean;
}

export const DEFAULT_RETENTION_DAYS = 14;

export const BUNDLED = fileURLToPath(new URL("../../workflows", import.meta.url));
export const AUTHORING_GUIDE = join(BUNDLED, "skills", "workflow-authoring", "SKILL.md");

const PROJECT_CONFIG_DIRS = [CONFIG_DIR_NAME, ".agents", ".claude"];

export const userSettingsPath = ({ agentDir }: Places): string => join(agentDir, "workflows.json");
export const projectSettingsPath = ({ project }: Places): string => join(project, CONFIG_DIR_NAME, "workflows.json");
export const schedulesPath = (agentDir: string): string => join(agentDir, "workflow-schedules.json");

/** The places of another folder. It is trusted if a pi that started there would trust it without asking. */
export function placesAt(project: string, here: Places): Places {
  if (project === here.project) return here;
  const isTrusted =
    parseArgs(process.argv.slice(2)).projectTrustOverride !== false &&
    (new ProjectTrustStore(here.agentDir).get(project) ?? !hasTrustRequiringProjectResources(project));
  return { ...here, project, isTrusted };
}

export const projectWorkflowFolders = ({ project }: Places): WorkflowFolder[] =>
  PROJECT_CONFIG_DIRS.map((dir) => ({
    path: join(project, dir, "workflows"),
    origin: "project",
    isClaude: dir === ".claude",
  }));

/** The first match wins. */
export function workflowFolders(places: Places): WorkflowFolder[] {
  const folders: WorkflowFolder[] = [
    ...(places.isTrusted ? projectWorkflowFolders(places) : []),
    { path: join(places.agentDir, "workflows"), origin: "user", isClaude: false },
    { path: join(homedir(), ".claude", "workflows"), origin: "user", isClaude: true },
    { path: BUNDLED, origin: "bundled", isClaude: false },
  ];
  // Where the project is the home folder, ~/.claude is both.
  return folders.filter(({ path }, index) => folders.findIndex((other) => other.path === path) === index);
}

export const agentTypeFolders = ({ project, isTrusted, agentDir }: Places): string[] => [
  ...(isTrusted ? PROJECT_CONFIG_DIRS.map((dir) => join(project, dir, "agents")) : []),
  join(agentDir, "agents"),
  join(homedir(), ".claude", "agents"),
];
