import { existsSync, lstatSync, readlinkSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, isAbsolute, join, relative, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { WorkflowError } from "../runtime/common/errors.ts";
import { isMissing } from "../runtime/common/files.ts";
import type { FileRules } from "./file-rules.ts";

/** Where an agent's file tools may go. */
export interface Bounds {
  root: string;
  /** Files and folders that stay out of reach even when they lie inside the root. */
  secrets: readonly string[];
  /** Files that may be read but not written. */
  unwritable?: readonly string[];
  files?: FileRules | undefined;
  /** The project that `root` is a copy of. A path into it means the same file in the copy. */
  standsFor?: string | undefined;
}

const SECRET_NAMES = [
  "auth.json",
  "models.json",
  "mcp.json",
  "mcp-auth.json",
  "trust.json",
  "workflows.json",
  "workflow-policy.json",
  "workflow-projects.json",
  "workflow-consents.json",
  "workflow-schedules.json",
  "workflow-schedule-locks",
];

export const secretsOf = (agentDir: string): string[] => SECRET_NAMES.map((name) => join(agentDir, name));

export function isInside(folder: string, path: string): boolean {
  const way = relative(folder, path);
  return way !== ".." && !way.startsWith(`..${sep}`) && !isAbsolute(way);
}

const UNICODE_SPACES = /[\u00A0\u2000-\u200A\u202F\u205F\u3000]/g;

/** The absolute path that pi's file tools make of an argument. From 1.11.0 they keep a leading @ and wide spaces. */
export function resolveLikePi(argument: string, cwd: string): string {
  const path = argument.replace(UNICODE_SPACES, " ").replace(/^@/, "");
  if (path === "~" || path.startsWith("~/")) return join(homedir(), path.slice(1));
  return resolve(cwd, path.startsWith("file://") ? fileURLToPath(path).replace(UNICODE_SPACES, " ") : path);
}

/** The same, but a name that is there keeps its leading @ and its wide spaces. */
export function resolveForAgent(argument: string, cwd: string): string {
  const named = argument.startsWith("@") ? argument.replace(/\/.*/s, "") : argument;
  const [written, likePi] = [resolve(cwd, argument), resolveLikePi(argument, cwd)];
  return written !== likePi && existsSync(resolve(cwd, named)) ? written : likePi;
}

const MAX_LINKS = 40;

/** Where a path leads once every symlink is followed, also a dangling one, and also if its end does not exist. */
export function realLocation(path: string, linksFollowed = 0): string {
  try {
    return realpathSync.native(path);
  } catch (error) {
    if (!isMissing(error) || linksFollowed > MAX_LINKS || dirname(path) === path) throw error;
  }
  const folder = realLocation(dirname(path), linksFollowed);
  const location = join(folder, basename(path));
  if (!isSymlink(location)) return location;
  const target = readlinkSync(location);
  // Not join(): it would drop "link/.." from the target, where the system follows the link first.
  return realLocation(isAbsolute(target) ? target : `${folder}${sep}${target}`, linksFollowed + 1);
}

function isSymlink(path: string): boolean {
  try {
    return lstatSync(path).isSymbolicLink();
  } catch (error) {
    if (isMissing(error)) return false;
    throw error;
  }
}

/** Most of these files do not exist and share a folder, and to learn that by an error each time is slow. */
function realLocations(paths: readonly string[]): string[] {
  const folders = new Map<string, string>();
  return paths.map((path) => {
    if (lstatSync(path, { throwIfNoEntry: false })) return realLocation(path);
    const folder = folders.get(dirname(path)) ?? realLocation(dirname(path));
    folders.set(dirname(path), folder);
    return join(folder, basename(path));
  });
}

/** `search` reads every file below the path. */
export type Access = "read" | "search" | "write";

/** Also as macOS and Windows read the name: in any case, with invisible characters, or in its short form. */
export const isGitFolder = (name: string) => /^(\.git[. ]*|git~1)$/i.test(name.replace(/\p{Cf}/gu, ""));

/** Throws unless the absolute `path` is within bounds, both as written and through its symlinks. */
export function checkPath(path: string, access: Access, bounds: Bounds): void {
  const deny = (reason: string) => new WorkflowError("policy_denied", `${path} ${reason}`);
  const root = realLocation(bounds.root);
  if (!isInside(bounds.root, path) && !isInside(root, path)) {
    throw deny(`is outside the project. This agent works only inside ${bounds.root}.`);
  }
  const real = realLocation(path);
  if (!isInside(root, real)) throw deny("leads outside the project through a symlink.");
  if (access === "write") {
    const ways = [relative(bounds.root, path), relative(root, real)].map((way) => way.split(sep));
    if (ways.some((names) => names.some(isGitFolder))) throw deny("is inside .git, which no agent may write.");
    if (bounds.unwritable?.some((file) => realLocation(file) === real))
      throw deny("is the project's policy, which no agent may write.");
  }
  for (const secret of realLocations(bounds.secrets)) {
    if (isInside(secret, real)) throw deny("holds pi's credentials or policy, which no agent may reach.");
    if (access === "search" && isInside(real, secret)) {
      throw deny("contains pi's credentials. Search a subfolder that does not.");
    }
  }
}
