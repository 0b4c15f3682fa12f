// What a user adds to their ceiling: in words, and on disk. It is never stored in the project.
import { join } from "node:path";
import { writeAtomic, writeJson } from "../runtime/common/files.ts";
import { withLock } from "../runtime/common/lock.ts";
import {
  type Addition,
  POLICY_FILE,
  type PolicyFile,
  PROJECTS_FILE,
  readPolicy,
  readProjects,
  withAddition,
} from "./ceiling.ts";

export type Scope = "this_project" | "all_projects";

/** A line for each thing that agents may then do. */
export function describeAddition(addition: Addition): string[] {
  const { permissions, shellAllowlist, networkAllowlist, extensionTools, allowInPlace, env, sandbox, files } = addition;
  const hosts = networkAllowlist?.map((host) => (host === "*" ? "any public host" : host));
  return [
    permissions?.write && "Write files",
    permissions?.shell && "Run commands",
    shellAllowlist?.length && `Start these programs, with any arguments: ${shellAllowlist.join(", ")}`,
    env?.length && `Give commands these variables, with their values: ${env.join(", ")}`,
    sandbox?.read?.length && `Let commands read ${sandbox.read.join(", ")}`,
    files?.allow?.length && `Read these files, even if they hold secrets: ${files.allow.join(", ")}`,
    permissions?.network && "Use the network",
    hosts?.length && `Reach ${hosts.join(", ")}`,
    extensionTools?.length && `Use these tools: ${extensionTools.join(", ")}`,
    allowInPlace && "Work in your checkout itself, with no review and no undo (--in-place)",
  ]
    .filter((line) => typeof line === "string")
    .map((line) => `- ${line}`);
}

/** A key a line. */
export function formatPolicy(policy: PolicyFile): string {
  const entries = Object.entries(policy).filter(([, value]) => value !== undefined);
  return `{\n${entries.map(([key, value]) => `  "${key}": ${JSON.stringify(value)}`).join(",\n")}\n}\n`;
}

/** A damaged file is an error and is left as it is. */
export function updateProject(agentDir: string, project: string, change: (now: Addition) => Addition): Promise<void> {
  const path = join(agentDir, PROJECTS_FILE);
  return withLock(path, () => {
    const projects = readProjects(path);
    writeJson(path, { schemaVersion: 1, projects: { ...projects, [project]: change(projects[project] ?? {}) } });
  });
}

/** It adds to the file as it is now, which another pi may have changed since the question was asked. */
export function storeAddition(agentDir: string, project: string, scope: Scope, addition: Addition): Promise<void> {
  if (scope === "this_project") return updateProject(agentDir, project, (now) => withAddition(now, addition));
  const path = join(agentDir, POLICY_FILE);
  return withLock(path, () => {
    const policy: PolicyFile = readPolicy(path) ?? { schemaVersion: 1 };
    writeAtomic(path, formatPolicy(withAddition(policy, addition)));
  });
}
