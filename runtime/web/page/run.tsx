// One run: what it is, what it needs of the reader, and its tabs.
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { RunSummary } from "../../views/run.ts";
import { Calls } from "./calls.tsx";
import { Changes } from "./changes.tsx";
import { isReport } from "./connection.ts";
import { Controls, Question } from "./controls.tsx";
import { Findings } from "./findings.tsx";
import { count, dollars, folderName, joinFacts, moment, number, span, tokens } from "./format.ts";
import { useKeys } from "./keys.ts";
import { Log, Overview, Progress } from "./overview.tsx";
import { Callout, Meter, Pending, Status, statusText, useNow, useTitle } from "./parts.tsx";
import { linkTo } from "./route.ts";
import { Table } from "./table.tsx";
import { useRunView } from "./views.ts";

const MAX_QUESTIONS = 5;

const Figure = ({
  name,
  value,
  note,
  children,
}: {
  name: string;
  value: ComponentChildren;
  note?: ComponentChildren;
  children?: ComponentChildren;
}) => (
  <div>
    <dt>{name}</dt>
    <dd>
      <b>{value}</b> <span>{note}</span>
      {children}
    </dd>
  </div>
);

function Figures({ run, readAt }: { run: RunSummary; readAt: number }) {
  const { usage, budget, tally, failureCount, projectedUsd, cacheSavedUsd, economySavedUsd, launches } = run;
  const isTicking = run.status === "running" && !run.wait && !isReport;
  const elapsedMs = run.elapsedMs + (isTicking ? 1 : 0) * (useNow(isTicking) - readAt);
  const cap = budget.maxCostUsd;
  const used = usage.input + usage.output + usage.cacheRead + usage.cacheWrite;
  return (
    <dl class="figures">
      <Figure
        name="Cost"
        value={dollars(usage.costUsd)}
        note={joinFacts([
          usage.estimatedUsd > 0 && `and about ${dollars(usage.estimatedUsd)} unreported`,
          cap ? `of ${dollars(cap)}` : "no cap",
          projectedUsd !== undefined && `heading for ${dollars(projectedUsd)}`,
        ])}
      >
        {cap && <Meter whole={cap} parts={[[usage.costUsd, usage.costUsd > cap * 0.8 ? "warn" : "live"]]} />}
      </Figure>
      <Figure
        name="Calls"
        value={number(tally.completed)}
        note={
          <>
            of {number(tally.total)}
            {failureCount > 0 && (
              <>
                {" · "}
                <a class="bad" href={linkTo("runs", run.runId, "overview")}>
                  {count(failureCount, "failure")}
                </a>
              </>
            )}
          </>
        }
      >
        <Progress tally={tally} />
      </Figure>
      <Figure
        name="Tokens"
        value={tokens(used)}
        note={joinFacts([
          `${tokens(usage.output)} output`,
          cacheSavedUsd >= 0.0001 && `the cache saved ${dollars(cacheSavedUsd)}`,
          economySavedUsd >= 0.0001 && `economy saved ${dollars(economySavedUsd)}`,
        ])}
      />
      <Figure name="Time" value={span(elapsedMs)} note={launches > 1 && `in launch ${launches}`} />
    </dl>
  );
}

interface Tab {
  name: string;
  title: string;
  count?: number | undefined;
}

function tabsOf(run: RunSummary): Tab[] {
  const tabs: (Tab | false)[] = [
    { name: "overview", title: "Overview" },
    run.findings !== undefined && { name: "findings", title: "Findings", count: run.findings.total },
    run.changes.total > 0 && { name: "changes", title: "Changes", count: run.changes.total },
    run.rows > 0 && { name: "table", title: "Table", count: run.rows },
    { name: "calls", title: "Calls", count: run.tally.total },
    run.hasLog && { name: "log", title: "Log" },
  ];
  return tabs.filter((tab) => tab !== false);
}

/** The work that a run has left for a person. */
function firstTabOf({ status, changes, rows, findings }: RunSummary): string {
  if (findings) return "findings";
  if (status !== "completed") return "overview";
  return changes.unapplied > 0 ? "changes" : rows > 0 ? "table" : "overview";
}

function LoadedRun({
  run,
  readAt,
  tab: named,
  item,
}: {
  run: RunSummary;
  readAt: number;
  tab: string | undefined;
  item: string | undefined;
}) {
  const { runId, name, project, error, questions } = run;
  // It does not change under the reader when the run ends.
  const [firstTab] = useState(firstTabOf(run));
  const tabs = tabsOf(run);
  const tab = tabs.find((one) => one.name === (named ?? firstTab))?.name ?? "overview";
  useTitle(`${name} · ${statusText(run.status)} · ${runId}`);
  useKeys(
    Object.fromEntries(
      tabs.map((one, nth) => [nth + 1, [one.title, () => location.assign(linkTo("runs", runId, one.name))]]),
    ),
  );
  return (
    <>
      <div class="heading">
        <div>
          <h1>
            {name} <Status status={run.status} failures={run.failureCount} isHeld={Boolean(run.wait)} />
          </h1>
          <p class="quiet">
            <span class="mono">{runId}</span> · <span title={project}>{folderName(project)}</span> ·{" "}
            {joinFacts([
              run.commit && `commit ${run.commit.slice(0, 12)}`,
              run.model,
              moment(Date.parse(run.createdAt)),
            ])}
          </p>
        </div>
        {!isReport && <Controls run={run} />}
      </div>
      <Figures run={run} readAt={readAt} />
      {questions.slice(0, MAX_QUESTIONS).map((question) => (
        <Question key={question.callId} runId={runId} question={question} />
      ))}
      {questions.length > MAX_QUESTIONS && (
        <p class="quiet">And {count(questions.length - MAX_QUESTIONS, "more question")}.</p>
      )}
      {run.wait && questions.length === 0 && <Callout tone="warn" title={run.wait} />}
      {error && (
        <Callout
          tone={run.status === "failed" ? "bad" : "warn"}
          title={`The run stopped: ${error.kind.replace("_", " ")}`}
        >
          <p class="lines">{error.message}</p>
        </Callout>
      )}
      <nav class="tabs" aria-label="Parts of the run">
        {tabs.map((one) => (
          <a key={one.name} href={linkTo("runs", runId, one.name)} aria-current={one.name === tab ? "page" : undefined}>
            {one.title} {one.count !== undefined && <small>{number(one.count)}</small>}
          </a>
        ))}
      </nav>
      {tab === "overview" && <Overview run={run} />}
      {tab === "findings" && <Findings run={run} id={item} />}
      {tab === "changes" && <Changes run={run} changeId={item} />}
      {tab === "table" && <Table run={run} />}
      {tab === "calls" && <Calls run={run} callId={item} />}
      {tab === "log" && <Log runId={runId} />}
    </>
  );
}

export function Run({ runId, tab, item }: { runId: string; tab: string | undefined; item: string | undefined }) {
  const loaded = useRunView(runId, "summary");
  return loaded.view ? (
    <LoadedRun run={loaded.view} readAt={loaded.at} tab={tab} item={item} />
  ) : (
    <Pending of={loaded} />
  );
}
