import { existsSync, lstatSync } from "node:fs";
import { basename, extname, join } from "node:path";
import { isInside, realLocation, resolveLikePi } from "../../policy/paths.ts";
import { passedOver } from "../../policy/trust.ts";
import { type Failure, failureOf, WorkflowError } from "../common/errors.ts";
import { MIB, namesIn, readText } from "../common/files.ts";
import { didYouMean, someOf } from "../common/text.ts";
import { readLegacy } from "../script/legacy.ts";
import { readScript, type Script } from "../script/parse.ts";
import { packageFolders } from "./packages.ts";
import { foldersOf, type Places, projectFolders, type WorkflowFolder } from "./places.ts";

const WORKFLOW_FILE = /\.(m?js|json)$/i;
/** Hidden files, and those that give a folder of scripts its editor types. */
const NO_WORKFLOW = /^(\.|(package|package-lock|[jt]sconfig)\.json$)/i;

export interface SavedWorkflow {
  script: Script;
  origin: WorkflowFolder["origin"];
  /** The files of the same name that it wins over. */
  shadows: string[];
}

export interface SkippedFile {
  path: string;
  failure: Failure;
}

type Found = { key: string; path: string } & ({ script: Script } | { failure: Failure });

export const keyOf = (name: string) => name.trim().normalize("NFC").toLowerCase();
export const stemOf = (path: string) => basename(path, extname(path));
const skip = (message: string) => new WorkflowError("invalid_file", message);

export const isLegacy = (path: string): boolean => /\.json$/i.test(path);
/** A path is told from a name by a separator or a workflow's ending. */
export const isPath = (nameOrPath: string): boolean => /[\\/]/.test(nameOrPath) || WORKFLOW_FILE.test(nameOrPath);

const readWorkflow = (path: string) => (isLegacy(path) ? readLegacy(path) : readScript(path));

export function refuseEscape({ path, owner }: WorkflowFolder): void {
  if (owner && !isInside(realLocation(owner), realLocation(path))) {
    throw skip(`${path} is a symlink that escapes the project.`);
  }
}

function readSaved(path: string, { isClaude }: WorkflowFolder): Script {
  const stats = lstatSync(path);
  if (stats.isSymbolicLink()) throw skip(`${path} is a symlink. Copy the file here, or launch it by its path.`);
  const script = readWorkflow(path);
  const { name } = script.meta;
  if (!isClaude && keyOf(name) !== keyOf(stemOf(path))) {
    const field = isLegacy(path) ? "key" : "meta.name";
    throw skip(`${path} has the ${field} "${name}", which does not match the file's name. Rename one of them.`);
  }
  return script;
}

/** The meta.name of a script that was refused, as far as its text tells. */
function intendedNameOf(path: string): string | undefined {
  try {
    const text = lstatSync(path).isFile() ? readText(path, { maxBytes: MIB }) : undefined;
    const [, meta = ""] = text?.split(/^export\s+const\s+meta\b/m) ?? [];
    return /^[^{]*\{[^{]*?\bname["']?\s*:\s*["'`]([^"'`\n]+)/.exec(meta)?.[1];
  } catch {
    return undefined;
  }
}

/** The saved workflows. Every look reads the files again, so that an edit counts at the next launch. */
export class Library {
  readonly #places: Places;

  constructor(places: Places) {
    this.#places = places;
  }

  pathOf(typed: string): string {
    return resolveLikePi(typed.trim(), this.#places.project);
  }

  /** The one way to read a workflow by its path, be it a script or legacy JSON. */
  read(typedPath: string): Script {
    return readWorkflow(this.pathOf(typedPath));
  }

  open(nameOrPath: string): Script {
    return isPath(nameOrPath) ? this.read(nameOrPath) : this.find(nameOrPath);
  }

  find(name: string): Script {
    const key = keyOf(name);
    const { leading, yielding } = foldersOf("workflows", this.#places);
    const leader =
      this.#lookUp(key, this.#withPackages(leading)) ?? this.#lookUpPrefixed(key, this.#withPackages(leading));
    if (leader) {
      const losers = yielding.flatMap((folder) => this.#scan(folder, key)).filter((found) => found.key === key);
      const warnings = [...(leader.warnings ?? []), ...losers.map(({ path }) => passedOver(path, leader.path))];
      return { ...leader, warnings };
    }
    const script = this.#lookUp(key, yielding) ?? this.#lookUpPrefixed(key, yielding);
    if (script) return script;
    const { workflows, skipped } = this.list();
    const names = workflows.map(({ script }) => script.meta.name);
    const unread = skipped.filter(({ path }) => !WORKFLOW_FILE.test(path)).map(({ failure }) => ` ${failure.message}`);
    const inFile = workflows.find(({ script }) => keyOf(stemOf(script.path)) === key)?.script;
    const hint = inFile ? ` ${inFile.path} goes by its meta.name, "${inFile.meta.name}".` : didYouMean(name, names);
    throw new WorkflowError(
      "not_found",
      `There is no workflow "${name}".${hint} Saved: ${someOf(names, 12)}.${unread.join("")}`,
    );
  }

  list(): { workflows: SavedWorkflow[]; skipped: SkippedFile[] } {
    const winners = new Map<string, SavedWorkflow & { tier: Found[] }>();
    const blocked = new Map<string, string>();
    const skipped: SkippedFile[] = this.#untrustedFolders();
    const pass = (path: string, message: string) => skipped.push({ path, failure: { kind: "invalid_file", message } });
    const { leading, yielding } = foldersOf("workflows", this.#places);
    for (const { folder, scanned } of this.#tiers([...this.#withPackages(leading), ...yielding])) {
      const { origin } = folder;
      for (const found of scanned) {
        const winner = winners.get(found.key);
        if ("failure" in found) skipped.push(found);
        else if (winner?.tier === scanned) pass(found.path, `${found.path} is a duplicate of ${winner.script.path}.`);
        else if (winner && winner.origin !== "project" && yielding.includes(folder))
          pass(found.path, passedOver(found.path, winner.script.path));
        else if (winner) winner.shadows.push(found.path);
        else if (blocked.has(found.key))
          pass(found.path, `${found.path} is shadowed by ${blocked.get(found.key)}, which was skipped.`);
        else winners.set(found.key, { script: found.script, origin, shadows: [], tier: scanned });
      }
      for (const { key, path } of scanned) if (!winners.has(key) && !blocked.has(key)) blocked.set(key, path);
    }
    return {
      workflows: [...winners.values()].sort((a, b) => a.script.meta.name.localeCompare(b.script.meta.name)),
      skipped,
    };
  }

  /** In a plugin of Claude Code's, one workflow calls another as "plugin:name". That never means one of ours. */
  #lookUpPrefixed(key: string, among: Iterable<WorkflowFolder>): Script | undefined {
    const [, prefix, name] = /^(.*):(.*)$/s.exec(key) ?? [];
    if (name === undefined) return undefined;
    const folders = [...among].filter(({ origin }) => origin !== "bundled");
    const named = folders.filter(({ packageName }) => packageName && keyOf(packageName) === prefix);
    return this.#lookUp(name, [...named, ...folders]);
  }

  /** A broken file of that name is an error. It never gives way to a workflow that it would have shadowed. */
  #lookUp(key: string, folders: Iterable<WorkflowFolder>): Script | undefined {
    for (const { scanned } of this.#tiers(folders, key)) {
      const matches = scanned.filter((found) => found.key === key);
      const found = matches.find((match) => "script" in match) ?? matches[0];
      if (found && "script" in found) return found.script;
      if (found) throw new WorkflowError(found.failure.kind, found.failure.message, { line: found.failure.line });
    }
    return undefined;
  }

  /** Packages come after these, so that installing one does not replace a workflow of the user's or of ours. */
  *#withPackages(folders: WorkflowFolder[]): Generator<WorkflowFolder> {
    yield* folders;
    for (const folder of packageFolders("workflows", this.#places))
      yield { ...folder, origin: "package", isClaude: true };
  }

  /** In the order in which they win. A script comes before the legacy file beside it, which it was saved from. */
  *#tiers(
    folders: Iterable<WorkflowFolder>,
    onlyKey?: string,
  ): Generator<{ folder: WorkflowFolder; scanned: Found[] }> {
    for (const folder of folders) {
      const scanned = this.#scan(folder, onlyKey);
      yield { folder, scanned: scanned.filter(({ path }) => !isLegacy(path)) };
      yield { folder, scanned: scanned.filter(({ path }) => isLegacy(path)) };
    }
  }

  /** With `onlyKey`, files that cannot have that name are not read. */
  #scan(folder: WorkflowFolder, onlyKey?: string): Found[] {
    let paths: string[];
    try {
      paths = namesIn(folder.path)
        .filter((name) => WORKFLOW_FILE.test(name) && !NO_WORKFLOW.test(name))
        .map((name) => join(folder.path, name));
      if (paths.length > 0) refuseEscape(folder);
    } catch (error) {
      return [{ key: folder.path, path: folder.path, failure: failureOf(error, "invalid_file") }];
    }
    const wanted = paths.filter((path) => onlyKey === undefined || folder.isClaude || keyOf(stemOf(path)) === onlyKey);
    return wanted.map((path) => {
      try {
        const script = readSaved(path, folder);
        return { key: keyOf(script.meta.name), path, script };
      } catch (error) {
        const name = (folder.isClaude && intendedNameOf(path)) || stemOf(path);
        return { key: keyOf(name), path, failure: failureOf(error, "invalid_file") };
      }
    });
  }

  #untrustedFolders(): SkippedFile[] {
    const why = (owner = "") =>
      `is not read, as ${owner === this.#places.project ? "the project" : owner} is not trusted. Trust it, or start pi with --approve.`;
    return projectFolders("workflows", this.#places)
      .filter(({ path, isTrusted }) => !isTrusted && existsSync(path))
      .map(({ path, owner }) => ({ path, failure: { kind: "policy_denied", message: `${path} ${why(owner)}` } }));
  }
}
