// The page for one run as a file: its views stand in the document, and it can do nothing.
import type { Places } from "../library/places.ts";
import type { StoredRun } from "../store/stored-run.ts";
import { MAX_TEXT } from "../ui/report/facts.ts";
import { conversationViewOf } from "../views/conversation.ts";
import { excerptOf, reportOf } from "../views/findings.ts";
import { patchViewOf } from "../views/review.ts";
import { withoutSecrets } from "../views/secrets.ts";
import { Timeline } from "../views/timeline.ts";
import { pageDocument } from "./document.ts";
import { RUN_VIEWS } from "./run-views.ts";

/** How a report is told from a file of the user's. */
export const REPORT_OPENING = "<!doctype html>\n<!-- A pi-workflow-runtime report -->\n";

/** The texts of the calls share this many characters, and so do the patches. */
const SHARED_LENGTH = 10_000_000;
const shareOf = (parts: number, least: number, most: number) =>
  Math.max(least, Math.min(most, Math.floor(SHARED_LENGTH / parts)));

export async function renderReport(stored: StoredRun, places: Places): Promise<string> {
  const { record, state } = stored;
  const run = { ...stored, timeline: new Timeline().add(stored.events) };
  const views: Record<string, unknown> = { runId: record.runId };
  const put = (name: string, view: unknown) => Object.assign(views, { [`runs/${record.runId}/${name}`]: view });
  for (const name of ["summary", "result", "log", "calls", "review", "findings"] as const)
    put(name, await RUN_VIEWS[name](run, "", { places, read: () => run }));
  const extent = { maxLength: shareOf(2 * state.calls.size, 1000, 100_000), isBrief: true };
  for (const callId of state.calls.keys())
    put(`call/${callId}`, await conversationViewOf(run, callId, run.timeline, extent));
  const { byId } = state.changes;
  for (const changeId of byId.keys())
    put(`patch/${changeId}`, patchViewOf(run, changeId, shareOf(byId.size, 20_000, MAX_TEXT)));
  const report = reportOf(run);
  for (const finding of report?.findings ?? [])
    put(`excerpt/${finding.id}`, report && (await excerptOf(finding, report, record.project, places)));
  return REPORT_OPENING + (await pageDocument(await withoutSecrets(views, stored))).html;
}
