// The runs that the inspector looks at: live ones from their fold, others from a reader each.
import type { RunHandle } from "../../engine/handle.ts";
import type { Places } from "../../library/places.ts";
import type { RunView } from "../../store/outcome.ts";
import { indexRuns, listedStatusOf } from "../../store/run-index.ts";
import { RunReader } from "../../store/run-reader.ts";
import { isOpen } from "../../store/state.ts";
import { locateRun } from "../../store/stored-run.ts";
import { refreshed, type Source } from "./page.ts";

const INDEX_EVERY_MS = 2000;
/** One frame asks for a run many times. Another pi's run is read once for all of them. */
const READ_EVERY_MS = 100;

export function sourceOf(places: Places, liveRun: (runId: string) => RunHandle | undefined): Source {
  const stored = new Map<string, { reader: RunReader; view: RunView; at: number }>();
  const unreadable = new Set<string>();
  const wanted = new Set<string>();

  function view(runId: string): RunView {
    const live = liveRun(runId);
    if (live) return live;
    const known = stored.get(runId);
    if (known && isOpen(known.view.state.status) && Date.now() - known.at < READ_EVERY_MS) return known.view;
    const reader = known?.reader ?? new RunReader(locateRun(places.agentDir, places.project, runId));
    const { folder, record, state } = reader.read();
    stored.set(runId, { reader, view: { folder, record, state }, at: Date.now() });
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
      .filter(({ runId, rawRecord }) => (rawRecord.project ?? places.project) === places.project || liveRun(runId))
      .map((entry) => {
        const { runId, dir, rawRecord } = entry;
        const { name = runId, createdAt = "" } = rawRecord;
        return { runId, dir, name: String(name), status: listedStatusOf(entry), createdAt: String(createdAt) };
      }),
  );
  return { places, liveRun, view, peek, runs };
}
