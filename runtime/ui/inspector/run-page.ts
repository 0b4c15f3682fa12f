// One run: its phases on the left, their agents on the right.
import { headline } from "../../common/text.ts";
import type { RunView } from "../../store/outcome.ts";
import { type CallState, type CallStatus, isOpen, type LostWork, type RunState } from "../../store/state.ts";
import { cut, headlineOf, type Ink, wrapWithin } from "../layout.ts";
import { type Branch, phaseTree } from "../phase-tree.ts";
import { describeWait, endedCount, MARK_COLORS, phaseMark } from "../status-text.ts";
import { agentPage } from "./agent-page.ts";
import { callActions, runActions } from "./controls.ts";
import { callLook, OpenedRun } from "./opened-run.ts";
import { type Group, type GroupedPage, type PageContext, type Row, those } from "./page.ts";

/** A question comes first, then failures, then what is at work. */
const RANKS: Record<CallStatus, number> = {
  waiting: -1,
  failed: 0,
  budget_exhausted: 1,
  running: 2,
  skipped: 3,
  completed: 4,
  cancelled: 5,
  queued: 6,
};

function callRows(run: OpenedRun, calls: CallState[]): Row[] {
  return calls
    .toSorted((a, b) => RANKS[a.status] - RANKS[b.status])
    .map((call) => ({
      key: call.callId,
      look: () => callLook(call),
      open: () => run.shell.open(agentPage(run, call.callId)),
      actions: () => callActions(run, call.callId),
    }));
}

function groupOf(run: OpenedRun, branch: Branch, isCurrent: boolean): Group {
  const { key, title, depth, phases, tally, isSummary } = branch;
  const mark = phaseMark(branch);
  const aside = tally.total > 0 ? `${endedCount(tally)}/${tally.total}` : "";
  return {
    key,
    isCurrent,
    isSummary,
    look: () => ({ mark: [mark, MARK_COLORS[mark]], label: title, aside, depth }),
    rows: () =>
      callRows(
        run,
        phases.flatMap(({ calls }) => calls),
      ),
  };
}

/** Failures that no agent's row would show: an item that threw, a child that was refused, a conflict. */
function otherFailures({ shell }: OpenedRun, lost: LostWork[]): Group {
  const rowOf = ({ label, message, kind }: LostWork, index: number): Row => ({
    key: `lost ${index}`,
    look: () => ({ mark: ["✗", "error"], label, note: headline(message, 200), keywords: `failed ${kind}` }),
    open: () => shell.open({ title: label, blocks: () => [{ text: `${kind}: ${message}`, color: "error" }] }),
  });
  return {
    key: "other failures",
    look: () => ({ mark: ["✗", "error"], label: "Other failures", aside: String(lost.length) }),
    rows: () => lost.map(rowOf),
  };
}

function groupsOf(run: OpenedRun, state: RunState): Group[] {
  const branches = phaseTree(state);
  const own = branches.filter(({ isSummary }) => !isSummary);
  const current =
    own.find(({ tally }) => tally.running > 0) ??
    own.find((branch) => phaseMark(branch) === "▶") ??
    own.find((branch) => !isOpen(state.status) && phaseMark(branch) === "✗") ??
    own.findLast(({ tally }) => tally.total > 0);
  const lost = state.failures.filter(({ callId, kind }) => callId === null || kind === "conflict");
  return [
    ...those(lost.length > 0 && otherFailures(run, lost)),
    ...branches.map((branch) => groupOf(run, branch, branch === current)),
  ];
}

function headerOf(view: RunView, ink: Ink, width: number): string[] {
  const { state, record } = view;
  const { error, status, logs, waiting } = state;
  const owner = `It ${record.isDetached ? "is detached, as" : "belongs to pi"} process ${record.owner.pid} on ${record.owner.host}.`;
  const isOurs = record.owner.pid === process.pid;
  const remarks = those(error?.message, waiting && describeWait(waiting), isOpen(status) && !isOurs && owner).flatMap(
    (text) => wrapWithin(text, width, 2),
  );
  const log = isOpen(status) ? logs.slice(-1).map(({ message }) => ink.fg("dim", cut(`Log: ${message}`, width))) : [];
  const color = status === "failed" ? "error" : "warning";
  return [...headlineOf(view, ink, width), ...remarks.map((line) => ink.fg(color, line)), ...log];
}

export function runPage(context: PageContext, runId: string): GroupedPage {
  const run = new OpenedRun(context, runId);
  return {
    title: "Phases",
    empty: "No agent has been started here.",
    header: (ink, width) => headerOf(run.view, ink, width),
    groups: () => groupsOf(run, run.view.state),
    actions: () => runActions(run),
  };
}
