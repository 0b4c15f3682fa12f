import type { Tally } from "../../store/state.ts";
import type { RunSummary } from "../../views/run.ts";
import { count, fineDollars, number, span, textOf, tokens } from "./format.ts";
import { Badge, Callout, Card, Empty, isOpen, Markdown, Meter, Pending, Reason, Text } from "./parts.tsx";
import { linkTo } from "./route.ts";
import { useRunView } from "./views.ts";

export const Progress = ({ tally }: { tally: Tally }) => (
  <Meter
    whole={tally.total}
    parts={[
      [tally.completed, "good"],
      [tally.failed, "bad"],
      [tally.skipped + tally.cancelled + tally.budget_exhausted + tally.waiting, "warn"],
      [tally.running, "live"],
    ]}
  />
);

function Result({ run }: { run: RunSummary }) {
  const loaded = useRunView(run.runId, "result", { stamp: run.resultId });
  if (!loaded.view) return <Pending of={loaded} />;
  const { prose, value, problem } = loaded.view;
  if (problem) return <Callout tone="bad" title={problem} />;
  if (run.findings)
    return (
      <>
        <a href={linkTo("runs", run.runId, "findings")}>Findings: {run.findings.tally}</a>
        <details>
          <summary>As the script returned it</summary>
          {prose ? <Markdown prose={prose} /> : <Text text={textOf(value, 2)} isCode />}
        </details>
      </>
    );
  if (run.rows > 0)
    return (
      <>
        <a href={linkTo("runs", run.runId, "table")}>A table of {count(run.rows, "row")}</a>
        {!Array.isArray(value) && <Text text={textOf(value, 2)} isCode />}
      </>
    );
  return prose ? <Markdown prose={prose} /> : <Text text={textOf(value, 2)} isCode />;
}

function Failures({ run: { runId, failures, failureCount } }: { run: RunSummary }) {
  const unlisted = failures.reduce((rest, group) => rest - group.count, failureCount);
  return (
    <Card title="Failures" aside={<Badge tone="bad">{number(failureCount)}</Badge>}>
      {failures.map(({ kind = "", message = "", calls, count: amount }) => (
        <div key={`${kind} ${message}`} class="failure">
          <Badge tone="bad">{kind.replace("_", " ")}</Badge>
          <Reason text={message} />
          <p class="chips">
            {calls.map(({ callId, label }, nth) =>
              callId ? (
                <a key={nth} href={linkTo("runs", runId, "calls", callId)}>
                  {label}
                </a>
              ) : (
                <span key={nth}>{label}</span>
              ),
            )}
            {amount > calls.length && `and ${number(amount - calls.length)} more`}
          </p>
        </div>
      ))}
      {unlisted > 0 && <p class="quiet">And {count(unlisted, "more failure")}, which the list of calls has.</p>}
    </Card>
  );
}

function Costs({ title, rows }: { title: string; rows: RunSummary["costs"]["byModel"] }) {
  return (
    <table class="costs">
      <thead>
        <tr>
          <th>{title}</th>
          <th>Calls</th>
          <th>Tokens</th>
          <th>Cost</th>
        </tr>
      </thead>
      <tbody>
        {rows.map((row) => (
          <tr key={row.name}>
            <td>{row.name}</td>
            <td>{number(row.calls)}</td>
            <td>{tokens(row.tokens)}</td>
            <td>{fineDollars(row.costUsd)}</td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}

export function Overview({ run }: { run: RunSummary }) {
  const { phases, costs, warnings, args, description } = run;
  return (
    <div class="columns">
      <div class="stack">
        {run.failureCount > 0 && <Failures run={run} />}
        {warnings.length > 0 && (
          <Card title="Warnings">
            {warnings.map((warning) => (
              <Callout key={warning} tone="warn">
                <Text text={warning} />
              </Callout>
            ))}
          </Card>
        )}
        <Card title="Result">
          {run.resultId ? (
            <Result run={run} />
          ) : (
            <Empty title={isOpen(run.status) || run.status === "waiting" ? "No result yet" : "No result"}>
              {isOpen(run.status) && <a href={linkTo("runs", run.runId, "calls")}>Watch the calls</a>}
            </Empty>
          )}
        </Card>
      </div>
      <div class="stack">
        {phases.length > 0 && (
          <Card title="Phases">
            <ol class="phases">
              {phases.map(({ key, title, depth, tally, hasBegun }) => (
                <li key={key} class={hasBegun ? undefined : "quiet"} style={{ marginLeft: `${depth}rem` }}>
                  <span>{title}</span>
                  <small>{tally.total > 0 ? `${number(tally.completed)} of ${number(tally.total)}` : "no calls"}</small>
                  <Progress tally={tally} />
                </li>
              ))}
            </ol>
          </Card>
        )}
        {costs.byPhase.length > 0 && (
          <Card title="Cost">
            <Costs title="Phase" rows={costs.byPhase} />
            <Costs title="Model" rows={costs.byModel} />
          </Card>
        )}
        <Card title="About">
          <p>{description}</p>
          <p class="quiet mono">{run.project}</p>
          {run.resumedFrom && <p class="quiet">It goes on from the run {run.resumedFrom}.</p>}
          {args && <Text text={args} isCode />}
        </Card>
      </div>
    </div>
  );
}

export function Log({ runId }: { runId: string }) {
  const loaded = useRunView(runId, "log");
  if (!loaded.view) return <Pending of={loaded} />;
  const { earlier, lines } = loaded.view;
  return (
    <Card title="What the script has logged">
      {earlier > 0 && <p class="quiet">The run's journal.jsonl has {count(earlier, "earlier line")}.</p>}
      <ol class="log">
        {lines.map(({ atMs, level, message }, nth) => (
          <li key={earlier + nth} class={{ info: undefined, warn: "warn", error: "bad" }[level]}>
            <small>{span(atMs)}</small>
            <span>{message}</span>
          </li>
        ))}
      </ol>
    </Card>
  );
}
