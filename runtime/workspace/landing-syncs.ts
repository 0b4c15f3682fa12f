// The order in which an apply or undo reaches the disk: the way back, then the checkout's files, then the journal's line.
import { join } from "node:path";
import { pathsIn, syncAll, syncWithFolders } from "../common/durable.ts";
import type { RunFolder } from "../store/folder.ts";
import { statsOf } from "./listing.ts";
import type { Trees } from "./trees.ts";

/** Before the checkout is touched: both of its trees, and the notes that say what is under way. */
export async function syncWayBack(folder: RunFolder, trees: Trees, base: string, step: { from: string; to: string }) {
  const notes = (await pathsIn(folder.changesDir)).filter((path) => path.endsWith(".json"));
  await Promise.all([trees.sync(base, step.from), trees.sync(step.from, step.to)]);
  await syncWithFolders([folder.applyingPath, ...notes], folder.dir);
}

/** Before the journal says that they are there. A symlink is not opened: it may lead anywhere, or to itself. */
export async function syncLanded(top: string, changes: { path: string }[]): Promise<void> {
  const stats = await statsOf(
    top,
    changes.map(({ path }) => path),
  );
  const paths = [...stats]
    .filter(([, entry]) => entry.isDirectory() || entry.isFile())
    .map(([path]) => join(top, path));
  await syncAll([top, ...paths]);
}
