// What a change does that a tree cannot hold: it sets permissions, and makes or removes folders.
import { join } from "node:path";
import { type Static, Type } from "typebox";
import { namesIn, writeJson } from "../common/files.ts";
import { Format } from "../common/format.ts";
import { hashJson } from "../common/hash.ts";
import { isFile, isFolder, type Listing, statsOf } from "./listing.ts";
import { hasPermissions, ModesSchema, permissionsOf, plainPermissions } from "./modes.ts";
import { foldersOf, isWithin } from "./names.ts";
import { treesDirIn } from "./repositories.ts";
import type { FileChange, Step, Trees } from "./trees.ts";

export const LayoutSchema = Type.Object({
  /** Each is set if the path is then of that type. */
  modes: ModesSchema,
  /** With a mode, the folder stays or is made, even if it is empty. With null, it goes if it is empty. */
  folders: Type.Array(Type.Tuple([Type.String(), Type.Union([Type.Integer(), Type.Null()])])),
});
export type Layout = Static<typeof LayoutSchema>;

const NoteSchema = Type.Object({
  layout: LayoutSchema,
  /** What the agent made that no apply writes. */
  leftOut: Type.Array(Type.String()),
  /** The folders that it moved or removed, even if one of that name is there again. */
  vacated: Type.Array(Type.String()),
});
export type Note = Static<typeof NoteSchema>;
const noteFormat = new Format(NoteSchema);
const notesDir = (trees: Trees) => join(treesDirIn(trees.dir), "layouts");
const NO_CHANGE = "no-change-";

export const pathsIn = ({ modes, folders }: Layout): string[] => [...modes, ...folders].map(([path]) => path);

/** What an agent did to a folder. `occupied` are paths in it that neither listing has. */
export function layoutBetween(start: Listing, end: Listing, occupied: string[]): Layout {
  const filledIn = (listing: Listing) => new Set([...listing.keys(), ...occupied].flatMap(foldersOf));
  const [wasFilled, isFilled] = [filledIn(start), filledIn(end)];
  const layout: Layout = { modes: [], folders: [] };
  for (const [path, { mode }] of start)
    if (isFolder(mode) && !isFolder(end.get(path)?.mode)) layout.folders.push([path, null]);
  for (const [path, { mode }] of end) {
    const former = start.get(path)?.mode;
    if (isFolder(mode) && !isFolder(former)) {
      if (!isFilled.has(path) || permissionsOf(mode) !== plainPermissions(mode)) layout.folders.push([path, mode]);
      continue;
    }
    if (wasFilled.has(path) && isFolder(mode) && !isFilled.has(path)) layout.folders.push([path, mode]);
    if (hasPermissions(mode) && mode !== former) layout.modes.push([path, mode]);
  }
  return layout;
}

/** Work that changes no file makes no change, so all of it is left out. */
export function noteLayout(trees: Trees, { from, to }: Step, made: Note): void {
  const note = from === to ? { ...made, leftOut: [...made.leftOut, ...pathsIn(made.layout)] } : made;
  if (from !== to) writeJson(join(notesDir(trees), `${from}-${to}.json`), note);
  else if (note.leftOut.length > 0) writeJson(join(notesDir(trees), `${NO_CHANGE}${hashJson(note)}.json`), note);
}

/** What the changes do, one after the other, besides their trees; and what agents did that is left out. */
export async function layoutOf(trees: Trees, top: string, changes: (Step & { files: string[] })[]): Promise<Note> {
  const [modes, folders] = [new Map<string, number>(), new Map<string, number | null>()];
  const noteNamed = (name: string) => noteFormat.read(join(notesDir(trees), name));
  const unchanged = namesIn(notesDir(trees)).filter((name) => name.startsWith(NO_CHANGE) && name.endsWith(".json"));
  const leftOut = new Set(unchanged.flatMap((name) => noteNamed(name)?.leftOut ?? []));
  const vacated = new Set(unchanged.flatMap((name) => noteNamed(name)?.vacated ?? []));
  for (const { from, to, files } of changes) {
    const note = noteNamed(`${from}-${to}.json`);
    // An agent with no commands, or on another machine, leaves no note. What it moved keeps its mode all the same.
    const renames = note || files.length < 2 ? [] : await trees.renames(from, to);
    const sources = await statsOf(top, [...new Map(renames).keys()]);
    for (const [source, target] of renames) {
      const mode = modes.get(source) ?? sources.get(source)?.mode;
      if (mode && isFile(mode)) modes.set(target, mode);
    }
    if (!note) continue;
    const removed = new Set(note.vacated);
    for (const path of removed) vacated.add(path);
    // A later agent does not see an earlier one's empty folder, so it cannot take it along.
    for (const [path, mode] of removed.size > 0 ? folders : []) {
      if (mode === null || removed.has(path) || !isWithin(removed, path)) continue;
      folders.set(path, null);
      leftOut.add(`${path}/`);
    }
    for (const path of removed) modes.delete(path);
    for (const [path, mode] of note.layout.folders) folders.set(path, mode);
    for (const [path, mode] of note.layout.modes) modes.set(path, mode);
    for (const path of note.leftOut) leftOut.add(path);
  }
  return { layout: { modes: [...modes], folders: [...folders] }, leftOut: [...leftOut], vacated: [...vacated] };
}

/** The layout that takes these back. It is read from the checkout, before they are written. */
export async function inverseOf(top: string, changes: FileChange[], layout: Layout): Promise<Layout> {
  const paths = [...changes.map(({ path }) => path), ...pathsIn(layout)];
  const stats = await statsOf(top, paths);
  const modeOf = (path: string) => stats.get(path)?.mode ?? 0;
  const retyped = changes.filter(({ before, after }) => before?.mode !== after?.mode).map(({ path }) => path);
  const remoded = new Set([...retyped, ...layout.modes.map(([path]) => path)]);
  const folders = new Set([...paths.flatMap(foldersOf), ...layout.folders.map(([path]) => path)]);
  return {
    modes: [...remoded].filter((path) => hasPermissions(modeOf(path))).map((path) => [path, modeOf(path)]),
    folders: [...folders].map((path) => [path, isFolder(modeOf(path)) ? modeOf(path) : null]),
  };
}
