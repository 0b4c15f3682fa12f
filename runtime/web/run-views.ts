// The views of one run, by the name under which the page asks for them. A report holds the same ones.
import type { Places } from "../library/places.ts";
import { comparisonOf } from "../views/comparison.ts";
import { conversationViewOf } from "../views/conversation.ts";
import { excerptViewOf, findingsViewOf } from "../views/findings.ts";
import { patchViewOf, reviewViewOf } from "../views/review.ts";
import { logViewOf, resultViewOf, runViewOf } from "../views/run.ts";
import { callsViewOf } from "../views/timeline.ts";
import type { FollowedRun } from "./followed.ts";

/** `item` is the call, the change, the finding, the cursor or the other run. */
type View = (run: FollowedRun, item: string, context: Context) => unknown;

export interface Context {
  places: Places;
  read(runId: string): FollowedRun;
}

const VIEWS = {
  summary: (run) => runViewOf(run),
  result: (run) => resultViewOf(run),
  log: (run) => logViewOf(run),
  calls: (run, cursor) => callsViewOf(run, run.timeline, cursor),
  call: (run, callId) => conversationViewOf(run, callId, run.timeline),
  findings: (run) => findingsViewOf(run),
  excerpt: (run, id, { places }) => excerptViewOf(run, id, places),
  review: (run) => reviewViewOf(run),
  comparison: (run, other, { read }) => comparisonOf(run, read(other)),
  patch: (run, changeId) => patchViewOf(run, changeId),
} satisfies Record<string, View>;

export const RUN_VIEWS: Record<keyof RunViews, View> = VIEWS;

export type RunViews = { [Name in keyof typeof VIEWS]: NonNullable<Awaited<ReturnType<(typeof VIEWS)[Name]>>> };
