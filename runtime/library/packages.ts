// The folders of workflows, agent files and skills that installed pi packages ship.

import { existsSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { realLocation, resolveLikePi } from "../../policy/paths.ts";
import type { Sources } from "../agents/catalog.ts";
import { configDir } from "../common/config-dir.ts";
import { readJson } from "../common/files.ts";
import { BUNDLED, foldersOf, isTrustedByPerson, type Kind, type Places } from "./places.ts";
import { piSettingsIn } from "./trust.ts";

export interface PackageFolder {
  path: string;
  /** Without its scope. */
  packageName: string;
}

/** pi passes over a manifest that it cannot read, and takes the usual folders. */
function manifestOf(root: string): { name?: unknown; pi?: Partial<Record<Kind, unknown>> } {
  try {
    return { ...(readJson(join(root, "package.json")) as object) };
  } catch {
    return {};
  }
}

const GIT_SOURCE = /^(?:git:\s*|(?=https?:|ssh:))(?:\w*:?\/\/)?(?:[^@/]+@)?([^/:]+)(?::\d+(?=\/))?[/:]([^@#]+)/i;
const GIT_HOSTS: Record<string, string> = { github: "github.com", gitlab: "gitlab.com", bitbucket: "bitbucket.org" };

/** Where pi may have installed a package, the likeliest first. A test holds it to pi's own rule. */
function placesFor(source: string, home: string, isUsers: boolean): string[] {
  const [, npmName] = /^npm:\s*(@?[^@]+)/.exec(source) ?? [];
  // Old versions of pi installed the user's packages globally.
  const npmRoots = [join(home, "npm"), ...(isUsers ? [resolve(process.execPath, "../../lib")] : [])];
  if (npmName) return npmRoots.map((root) => join(root, "node_modules", npmName));
  const [, host = "", path] = GIT_SOURCE.exec(source) ?? [];
  if (!path) return [resolveLikePi(source, home)];
  const repository = path.replace(/(\.git)?\/?$/, "");
  const hosts = [GIT_HOSTS[host] ?? host.toLowerCase().replace(/^www\./, ""), host, join("github.com", host)];
  return hosts.map((name) => join(home, "git", name, repository));
}

/** The folders of the packages in the settings.json of `home`. */
export function installedPackagesOf(home: string, isUsers: boolean): string[] {
  const entries = [piSettingsIn(home).packages ?? []].flat() as (string | { source?: unknown } | null)[];
  return entries
    .map((entry) => (typeof entry === "string" ? entry : entry?.source))
    .flatMap(
      (source) => (typeof source === "string" && placesFor(source.trim(), home, isUsers).find(existsSync)) || [],
    );
}

/** The project's packages come first. Nothing is installed for this. */
export function packageFolders(kind: Kind, places: Places): PackageFolder[] {
  const { project, agentDir } = places;
  const homes = isTrustedByPerson(project, places) ? [join(project, configDir()), agentDir] : [agentDir];
  const roots = homes
    .flatMap((home) => installedPackagesOf(home, home === agentDir))
    .filter((root) => realLocation(join(root, "workflows")) !== realLocation(BUNDLED));
  return [...new Set(roots)].flatMap((root) => {
    const { name, pi } = manifestOf(root);
    const packageName = basename(typeof name === "string" ? name : root);
    return [pi?.[kind] ?? kind].flat().map((folder) => ({ path: resolve(root, String(folder)), packageName }));
  });
}

/** `ofPi` are those that pi has found, also by its settings and flags. */
export function sourcesOf(kind: Kind, places: Places, ofPi: string[] = []): Sources {
  const { leading, yielding } = foldersOf(kind, places);
  const pathsOf = (folders: { path: string }[]) => folders.map(({ path }) => path);
  return {
    leading: pathsOf(leading),
    packages: () => [...pathsOf(packageFolders(kind, places)), ...ofPi],
    yielding: pathsOf(yielding),
  };
}
