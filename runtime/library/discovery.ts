import { existsSync, lstatSync } from "node:fs";
import { basename, extname, join } from "node:path";
import { isInside, realLocation, resolveLikePi } from "../../policy/paths.ts";
import { type Failure, failureOf, WorkflowError } from "../../policy/support/errors.ts";
import { namesIn } from "../../policy/support/files.ts";
import { didYouMean, someOf } from "../../policy/support/text.ts";
import { readScript, type Script } from "../script/parse.ts";
import { type Places, projectWorkflowFolders, type WorkflowFolder, workflowFolders } from "./places.ts";

const SCRIPT_FILE = /\.m?js$/i;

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

const keyOf = (name: string) => name.trim().normalize("NFC").toLowerCase();
const stemOf = (path: string) => basename(path, extname(path));
const skip = (message: string) => new WorkflowError("invalid_file", message);

function readSaved(path: string, { isClaude }: WorkflowFolder): Script {
  const stats = lstatSync(path);
  if (stats.isSymbolicLink()) throw skip(`${path} is a symlink. Copy the file here, or launch it by its path.`);
  const script = readScript(path);
  const { name } = script.meta;
  if (!isClaude && keyOf(name) !== keyOf(stemOf(path))) {
    throw skip(`${path} has the meta.name "${name}", which does not match the file's name. Rename one of them.`);
  }
  return script;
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

  read(typedPath: string): Script {
    return readScript(this.pathOf(typedPath));
  }

  /** A path is told from a name by a separator or a script's ending. */
  open(nameOrPath: string): Script {
    return /[\\/]/.test(nameOrPath) || SCRIPT_FILE.test(nameOrPath)
      ? readScript(this.pathOf(nameOrPath))
      : this.find(nameOrPath);
  }

  /** A broken file of that name is an error. It never gives way to a workflow that it would have shadowed. */
  find(name: string): Script {
    const key = keyOf(name);
    for (const folder of workflowFolders(this.#places)) {
      const matches = this.#scan(folder, key).filter((found) => found.key === key);
      const found = matches.find((match) => "script" in match) ?? matches[0];
      if (found && "script" in found) return found.script;
      if (found) throw new WorkflowError(found.failure.kind, found.failure.message, found.failure.line);
    }
    const { workflows, skipped } = this.list();
    const names = workflows.map(({ script }) => script.meta.name);
    const unread = skipped.filter(({ path }) => !SCRIPT_FILE.test(path)).map(({ failure }) => ` ${failure.message}`);
    throw new WorkflowError(
      "not_found",
      `There is no workflow "${name}".${didYouMean(name, names)} Saved: ${someOf(names, 12)}.${unread.join("")}`,
    );
  }

  list(): { workflows: SavedWorkflow[]; skipped: SkippedFile[] } {
    const winners = new Map<string, SavedWorkflow & { folder: WorkflowFolder }>();
    const blocked = new Map<string, string>();
    const skipped: SkippedFile[] = this.#untrustedFolders();
    const pass = (path: string, message: string) => skipped.push({ path, failure: { kind: "invalid_file", message } });
    for (const folder of workflowFolders(this.#places)) {
      const scanned = this.#scan(folder);
      for (const found of scanned) {
        const winner = winners.get(found.key);
        if ("failure" in found) skipped.push(found);
        else if (winner?.folder === folder) pass(found.path, `${found.path} is a duplicate of ${winner.script.path}.`);
        else if (winner) winner.shadows.push(found.path);
        else if (blocked.has(found.key))
          pass(found.path, `${found.path} is shadowed by ${blocked.get(found.key)}, which was skipped.`);
        else winners.set(found.key, { script: found.script, origin: folder.origin, shadows: [], folder });
      }
      for (const { key, path } of scanned) if (!winners.has(key) && !blocked.has(key)) blocked.set(key, path);
    }
    return {
      workflows: [...winners.values()].sort((a, b) => a.script.meta.name.localeCompare(b.script.meta.name)),
      skipped,
    };
  }

  /** With `onlyKey`, files that cannot have that name are not read. */
  #scan(folder: WorkflowFolder, onlyKey?: string): Found[] {
    let paths: string[];
    try {
      paths = namesIn(folder.path)
        .filter((name) => SCRIPT_FILE.test(name) && !name.startsWith("."))
        .map((name) => join(folder.path, name));
      if (
        paths.length > 0 &&
        folder.origin === "project" &&
        !isInside(realLocation(this.#places.project), realLocation(folder.path))
      ) {
        throw skip(`${folder.path} is a symlink that escapes the project.`);
      }
    } catch (error) {
      return [{ key: folder.path, path: folder.path, failure: failureOf(error, "invalid_file") }];
    }
    const wanted = paths.filter((path) => onlyKey === undefined || folder.isClaude || keyOf(stemOf(path)) === onlyKey);
    return wanted.map((path) => {
      try {
        const script = readSaved(path, folder);
        return { key: keyOf(script.meta.name), path, script };
      } catch (error) {
        return { key: keyOf(stemOf(path)), path, failure: failureOf(error, "invalid_file") };
      }
    });
  }

  #untrustedFolders(): SkippedFile[] {
    const unread = this.#places.isTrusted
      ? []
      : projectWorkflowFolders(this.#places).filter(({ path }) => existsSync(path));
    const why = "is not read, as the project is not trusted. Trust it, or start pi with --approve.";
    return unread.map(({ path }) => ({ path, failure: { kind: "policy_denied", message: `${path} ${why}` } }));
  }
}
