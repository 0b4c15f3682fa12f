// Every call on the run's time line, with its waits apart from its work.
import { useMemo, useState } from "preact/hooks";
import type { RunSummary } from "../../views/run.ts";
import type { CallRow, CallsView } from "../../views/timeline.ts";
import { Call } from "./call.tsx";
import { isReport } from "./connection.ts";
import { classes, fineDollars, percent, searchFor, span } from "./format.ts";
import { useKeys } from "./keys.ts";
import { Empty, Filter, isOpen, Pending, Search, Select, statusText, toneOf, useNow } from "./parts.tsx";
import { linkTo, moveTo } from "./route.ts";
import { neighbourOf, Rows } from "./rows.tsx";
import { stretchesOf, timeSpent } from "./stretches.ts";
import { useRunView } from "./views.ts";

const ROW_HEIGHT = 32;
const MARKS: Record<string, string> = {
  completed: "✓",
  failed: "✕",
  running: "●",
  queued: "○",
  waiting: "?",
  budget_exhausted: "$",
};

const FILTERS = {
  All: () => true,
  Running: ({ status, wait }) => status === "running" && !wait,
  Waiting: ({ wait }) => wait !== undefined,
  Retrying: ({ retries, status }) => retries > 0 && isOpen(status),
  Retried: ({ retries, status }) => retries > 0 && !isOpen(status),
  Failed: ({ status }) => !isOpen(status) && status !== "completed" && status !== "waiting",
} satisfies Record<string, (call: CallRow) => boolean>;
type FilterName = keyof typeof FILTERS;

const update = {
  pathAfter: ({ cursor }: CallsView) => `/${cursor}`,
  merge(before: CallsView, next: CallsView): CallsView {
    if (next.isWhole) return next;
    return {
      ...next,
      calls: [...new Map([...before.calls, ...next.calls].map((call) => [call.callId, call])).values()],
    };
  },
};

function Bars({ call, lengthMs }: { call: CallRow; lengthMs: number }) {
  return (
    <span class="track">
      {stretchesOf(call.steps, lengthMs).map(({ from, to, doing }, nth) => (
        <i
          key={nth}
          class={doing === "work" ? `work ${toneOf(call.status)}` : doing === "slot" ? "queue" : "wait"}
          title={`${doing}: ${span(to - from)}`}
          style={{ left: percent(from, lengthMs), width: percent(to - from, lengthMs) }}
        />
      ))}
    </span>
  );
}

export function Calls({ run, callId }: { run: RunSummary; callId: string | undefined }) {
  const { runId } = run;
  const loaded = useRunView(runId, "calls", { update });
  const [filter, setFilter] = useState<FilterName>("All");
  const [query, setQuery] = useState("");
  const [phase, setPhase] = useState("");
  const isLive = isOpen(run.status) && !isReport;
  const now = useNow(isLive);
  const all = loaded.view?.calls;

  const found = useMemo(() => {
    const matches = searchFor(query);
    return (all ?? []).filter(
      (call) => (!phase || call.phase === phase) && (!query || matches(`${call.callId} ${call.label} ${call.note}`)),
    );
  }, [all, query, phase]);
  const counts = useMemo(
    () =>
      Object.entries(FILTERS).map(([name, passes]): [FilterName, number] => [
        name as FilterName,
        found.filter(passes).length,
      ]),
    [found],
  );
  const calls = useMemo(() => found.filter(FILTERS[filter]), [found, filter]);
  function step(by: 1 | -1): void {
    const next = neighbourOf(
      calls.map((call) => call.callId),
      callId,
      by,
    );
    if (next) moveTo("runs", runId, "calls", next);
  }
  useKeys({
    j: ["Next call", () => step(1)],
    k: ["Previous call", () => step(-1)],
    Escape: callId !== undefined && ["Close the call", () => moveTo("runs", runId, "calls")],
  });

  if (!loaded.view) return <Pending of={loaded} />;
  if (all?.length === 0) return <Empty title={isLive ? "No calls yet" : "The script made no calls"} />;
  const lengthMs = Math.max(1, loaded.view.lengthMs + (isLive ? Math.max(0, now - loaded.at) : 0));
  const phases = [...new Set(run.phases.flatMap(({ name }) => name ?? []))];
  const offered = counts.filter(
    ([name, amount]) =>
      amount > 0 || name === filter || (isLive ? name !== "Retried" : name === "Failed" || name === "All"),
  );
  return (
    <div class={classes("split calls", callId && "is-open")}>
      <div class="toolbar">
        <Filter label="Which calls" counts={offered} value={filter} onChange={setFilter} />
        {phases.length > 1 && (
          <Select
            label="Phase"
            all="All phases"
            options={phases.map((name) => [name, name])}
            value={phase}
            onChange={setPhase}
          />
        )}
        <Search label="Search calls" value={query} onChange={setQuery} />
      </div>
      <div class="list">
        <div class="call-row head">
          <span class="legend">
            <span>
              <i class="work good" /> work
            </span>
            <span>
              <i class="wait" /> wait
            </span>
            <span>
              <i class="queue" /> queue
            </span>
          </span>
          <span class="axis">
            <span>0</span>
            <span>{span(lengthMs / 2)}</span>
            <span>{span(lengthMs)}</span>
          </span>
          <span class="figure">Work</span>
          <span class="figure">Cost</span>
        </div>
        {calls.length === 0 && <Empty title="No call matches" />}
        <Rows label="Calls" items={calls} height={ROW_HEIGHT} keyOf={(call) => call.callId} current={callId}>
          {(call, tabIndex) => (
            <a
              class="call-row"
              href={linkTo("runs", runId, "calls", call.callId)}
              tabIndex={tabIndex}
              title={call.note}
            >
              <span class="label">
                <span
                  class={`mark ${call.wait && call.wait !== "slot" ? "warn" : toneOf(call.status)}`}
                  role="img"
                  aria-label={statusText(call.status)}
                >
                  {MARKS[call.status] ?? "⊘"}
                </span>
                {call.label}
              </span>
              <Bars call={call} lengthMs={lengthMs} />
              <span class="figure">
                {call.steps.some(([, doing]) => doing === "work")
                  ? span(timeSpent(call.steps, lengthMs).get("work") ?? 0)
                  : ""}
              </span>
              <span class="figure">{call.costUsd > 0 ? fineDollars(call.costUsd) : ""}</span>
            </a>
          )}
        </Rows>
      </div>
      {callId && <Call key={callId} run={run} callId={callId} lengthMs={lengthMs} />}
    </div>
  );
}
