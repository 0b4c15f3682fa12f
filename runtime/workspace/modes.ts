// A tree knows only whether a file is executable. The other permissions are kept beside the trees, and a worktree has
// them while commands run in it, so that a key which is moved or copied there stays as private as it would at home.
import { chmodSync, constants } from "node:fs";
import { join } from "node:path";
import { Type } from "typebox";
import { writeJson } from "../common/files.ts";
import { Format } from "../common/format.ts";
import { isFile, isFolder, typeOf } from "./listing.ts";
import { onDisk } from "./names.ts";
import { treesDirIn } from "./repositories.ts";

const UMASK = process.umask();

export const ModesSchema = Type.Array(Type.Tuple([Type.String(), Type.Integer()]));
const modesFormat = new Format(ModesSchema);
const baseFormat = new Format(Type.Object({ tracksExecutable: Type.Boolean(), modes: ModesSchema }));

/** By path, with the bits that give the type. */
type Modes = Map<string, number>;
type Entries = Iterable<[string, { mode: number }]>;

export const permissionsOf = (mode: number): number => mode & 0o777;
export const asFileMode = (permissions: number): number => constants.S_IFREG | permissions;
const isExecutable = (mode: number): boolean => (mode & 0o100) !== 0;
export const hasPermissions = (mode = 0): boolean => isFile(mode) || isFolder(mode);

/** What git gives such a file or folder when it writes it. */
export const plainPermissions = (mode: number): number =>
  (isFolder(mode) || isExecutable(mode) ? 0o777 : 0o666) & ~UMASK;

/** Whoever may read it may run it, or nobody may. */
export function withExecutable(mode: number, executable: boolean): number {
  if (isExecutable(mode) === executable) return mode;
  return executable ? mode | 0o100 | ((mode & 0o444) >> 2) : mode & ~0o111;
}

/** On disk, and in the listing. */
export function setPermissions(top: string, listing: Entries, wanted: (path: string, mode: number) => number): void {
  for (const [path, entry] of listing) {
    const permissions = wanted(path, entry.mode);
    if (!hasPermissions(entry.mode) || permissions === permissionsOf(entry.mode)) continue;
    entry.mode = (entry.mode & ~0o777) | permissions;
    chmodSync(onDisk(top, path), entry.mode & 0o7777);
  }
}

/** The checkout's unusual modes as the run found them, and for each tree those that agents have set since. */
export class ModeStore {
  readonly #dir: string;
  #base: { tracksExecutable: boolean; modes: Modes } | undefined;

  constructor(changesDir: string) {
    this.#dir = join(treesDirIn(changesDir), "modes");
  }

  /** Without `tracksExecutable`, as with core.fileMode off, a tree does not even know that. */
  noteBase(entries: Entries, tracksExecutable: boolean): void {
    this.#base = { tracksExecutable, modes: new Map() };
    this.#base.modes = this.#unexpected(entries);
    writeJson(join(this.#dir, "base.json"), { tracksExecutable, modes: [...this.#base.modes] });
  }

  /** Gives the permissions that a path should have in a folder with this tree, where git has given it `mode`. */
  permissionsIn(tree: string): (path: string, mode: number) => number {
    const set = this.#read(tree);
    return (path, mode) => this.#expected(path, mode, set.get(path));
  }

  note(tree: string, entries: Entries): void {
    this.#write(tree, this.#unexpected(entries));
  }

  /** `tree` has the modes of `ours`, and those that changed from `base` to `theirs`. */
  merge(tree: string, base: string, ours: string, theirs: string): void {
    const [before, merged, after] = [this.#read(base), this.#read(ours), this.#read(theirs)];
    for (const path of before.keys()) if (!after.has(path)) merged.delete(path);
    for (const [path, mode] of after) if (before.get(path) !== mode) merged.set(path, mode);
    this.#write(tree, merged);
  }

  /** `tree` has the modes of `from`, but for these entries. */
  amend(tree: string, from: string, entries: Entries): void {
    if (tree === from) return;
    const modes = this.#read(from);
    for (const [path] of entries) modes.delete(path);
    this.#write(tree, new Map([...modes, ...this.#unexpected(entries)]));
  }

  #expected(path: string, mode: number, set?: number): number {
    if (!this.#base) {
      const stored = baseFormat.read(join(this.#dir, "base.json"));
      this.#base = { tracksExecutable: stored?.tracksExecutable ?? true, modes: new Map(stored?.modes) };
    }
    const { tracksExecutable, modes } = this.#base;
    const known = set ?? modes.get(path);
    if (known === undefined || typeOf(known) !== typeOf(mode))
      return plainPermissions(tracksExecutable ? mode : typeOf(mode));
    return permissionsOf(tracksExecutable && isFile(mode) ? withExecutable(known, isExecutable(mode)) : known);
  }

  #unexpected(entries: Entries): Modes {
    const modes: Modes = new Map();
    for (const [path, { mode }] of entries)
      if (hasPermissions(mode) && permissionsOf(mode) !== this.#expected(path, mode)) modes.set(path, mode);
    return modes;
  }

  #read(tree: string): Modes {
    return new Map(modesFormat.read(join(this.#dir, `${tree}.json`)));
  }

  #write(tree: string, modes: Modes): void {
    if (modes.size > 0) writeJson(join(this.#dir, `${tree}.json`), [...modes]);
  }
}
