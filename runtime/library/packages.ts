// The folders of workflows and agent files that installed pi packages ship.
import { basename, join, resolve } from "node:path";
import { DefaultPackageManager, SettingsManager } from "@earendil-works/pi-coding-agent";
import { realLocation } from "../../policy/paths.ts";
import type { Sources } from "../agents/catalog.ts";
import { readJson } from "../common/files.ts";
import { BUNDLED, foldersOf, isTrustedByPerson, type Kind, type Places } from "./places.ts";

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

/** The project's packages come first. Nothing is installed for this. */
export function packageFolders(kind: Kind, places: Places): PackageFolder[] {
  const { project: cwd, agentDir } = places;
  const settingsManager = SettingsManager.create(cwd, agentDir, { projectTrusted: isTrustedByPerson(cwd, places) });
  const packages = new DefaultPackageManager({ cwd, agentDir, settingsManager }).listConfiguredPackages();
  const roots = packages
    .toSorted((a, b) => Number(b.scope === "project") - Number(a.scope === "project"))
    .flatMap(({ installedPath }) => installedPath ?? [])
    .filter((root) => realLocation(join(root, "workflows")) !== realLocation(BUNDLED));
  return [...new Set(roots)].flatMap((root) => {
    const { name, pi } = manifestOf(root);
    const packageName = basename(typeof name === "string" ? name : root);
    return [pi?.[kind] ?? kind].flat().map((folder) => ({ path: resolve(root, String(folder)), packageName }));
  });
}

export function sourcesOf(kind: Kind, places: Places): Sources {
  const { leading, yielding } = foldersOf(kind, places);
  const pathsOf = (folders: { path: string }[]) => folders.map(({ path }) => path);
  return {
    leading: pathsOf(leading),
    packages: () => pathsOf(packageFolders(kind, places)),
    yielding: pathsOf(yielding),
  };
}
