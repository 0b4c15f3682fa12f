// The runs that the inspector looks at: live ones from their fold, others from disk whenever their journal grows.
import { statSync } from "node:fs";
import type { Run } from "../../engine/run.ts";
import type { Places } from "../../library/places.ts";
import { RunFolder } from "../../store/folder.ts";
import type { RunView } from "../../store/outcome.ts";
import { indexRuns } from "../../store/run-index.ts";
import { isOpen } from "../../store/state.ts";
import { locateRun, openRun } from "../../store/stored-run.ts";
import { refreshed, type Source } from "./page.ts";

const INDEX_EVERY_MS = 2000;
/** Another pi's run is read whole, so not too often; and now and then unchanged, in case its owner has died. */
const FOREIGN_MS = { grown: 1000, unchanged: 5000 };

const journalSize = (dir: string) =>
  statSync(new RunFolder(dir).path("journal.jsonl"), { throwIfNoEntry: false })?.size;

export function sourceOf(places: Places, liveRun: (runId: string) => Run | undefined): Source {
  const stored = new Map<string, { view: RunView; size: number | undefined; at: number }>();
  const unreadable = new Set<string>();
  const wanted = new Set<string>();

  function view(runId: string): RunView {
    const live = liveRun(runId);
    if (live) return live;
    const known = stored.get(runId);
    const dir = known?.view.folder.dir ?? locateRun(places.agentDir, places.project, runId);
    const size = journalSize(dir);
    if (known) {
      const hasGrown = size !== known.size;
      const maxAge = hasGrown ? FOREIGN_MS.grown : FOREIGN_MS.unchanged;
      if (isOpen(known.view.state.status) ? Date.now() - known.at < maxAge : !hasGrown) return known.view;
    }
    const { folder, record, state } = openRun(dir);
    stored.set(runId, { view: { folder, record, state }, size, at: Date.now() });
    return { folder, record, state };
  }

  /** One run in each turn of the event loop, so that keys are heard in between. */
  function readNext(): void {
    const [runId = ""] = wanted;
    wanted.delete(runId);
    if (wanted.size > 0) setImmediate(readNext);
    try {
      view(runId);
    } catch {
      // It says why when it is opened.
      unreadable.add(runId);
    }
  }

  function peek(runId: string): RunView | undefined {
    const live = liveRun(runId);
    if (live || unreadable.has(runId)) return live;
    if (wanted.size === 0) setImmediate(readNext);
    wanted.add(runId);
    return stored.get(runId)?.view;
  }

  const runs = refreshed(INDEX_EVERY_MS, () =>
    indexRuns(places.agentDir)
      .filter(({ runId, glance }) => (glance.project ?? places.project) === places.project || liveRun(runId))
      .map(({ runId, dir, glance: { name = runId, status = "unreadable", createdAt = "" } }) => {
        return { runId, dir, name: String(name), status: String(status), createdAt: String(createdAt) };
      }),
  );
  return { places, liveRun, view, peek, runs };
}
