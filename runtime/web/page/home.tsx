// What waits for the reader, what all the runs have cost, and every project's runs.
import { useMemo, useState } from "preact/hooks";
import type { HomeView, RunCard, Waiting } from "../../views/home.ts";
import { ago, count, dollars, folderName, moment, number, searchFor } from "./format.ts";
import {
  Badge,
  Card,
  Empty,
  Filter,
  isOpen,
  Meter,
  Pending,
  Search,
  Select,
  Status,
  type Tone,
  useNow,
  useTitle,
} from "./parts.tsx";
import { linkTo } from "./route.ts";
import { Rows } from "./rows.tsx";
import { Spending } from "./spending.tsx";
import { useView } from "./views.ts";

const ROW_HEIGHT = 54;
const WAITING_AT_FIRST = 5;

const NEEDS: Record<Waiting["need"], [verb: string, tone: Tone, tab: string]> = {
  answer: ["Answer", "live", "overview"],
  resume: ["Resume", "warn", "overview"],
  inspect: ["Failed", "bad", "overview"],
  triage: ["Triage", "bad", "findings"],
  review: ["Review", "good", "changes"],
};

const FILTERS = {
  All: () => true,
  Live: ({ status }) => isOpen(status) || status === "waiting",
  Failed: ({ status, failures }) =>
    failures > 0 || ["failed", "interrupted", "budget_exhausted", "unreadable"].includes(status),
} satisfies Record<string, (run: RunCard) => boolean>;
type FilterName = keyof typeof FILTERS;

function WaitingList({ waiting }: { waiting: Waiting[] }) {
  const [isWhole, setWhole] = useState(false);
  return (
    <Card title="Waiting for you" aside={waiting.length > 0 && <Badge tone="live">{number(waiting.length)}</Badge>}>
      {waiting.length === 0 && (
        <Empty title="Nothing waits for you">
          Questions, new findings, changes to review and stopped runs show up here.
        </Empty>
      )}
      <ul class="badged">
        {(isWhole ? waiting : waiting.slice(0, WAITING_AT_FIRST)).map(({ runId, name, project, need, text }) => (
          <li key={`${runId} ${need}`}>
            <a href={linkTo("runs", runId, NEEDS[need][2])}>
              <Badge tone={NEEDS[need][1]}>{NEEDS[need][0]}</Badge>
              <b>{text}</b>
              <small>
                {name} · {folderName(project)} · <span class="mono">{runId}</span>
              </small>
            </a>
          </li>
        ))}
      </ul>
      {!isWhole && waiting.length > WAITING_AT_FIRST && (
        <button type="button" class="link" onClick={() => setWhole(true)}>
          Show all {number(waiting.length)}
        </button>
      )}
    </Card>
  );
}

function RunList({ runs: all }: { runs: RunCard[] }) {
  const [filter, setFilter] = useState<FilterName>("All");
  const [query, setQuery] = useState("");
  const [project, setProject] = useState("");
  const now = useNow(true, 30_000);
  const projects = useMemo(() => [...new Set(all.map((run) => run.project))].filter(Boolean).sort(), [all]);
  const matches = searchFor(query);
  const found = all.filter(
    (run) => (!project || run.project === project) && matches(`${run.runId} ${run.name} ${run.project} ${run.status}`),
  );
  const runs = found.filter(FILTERS[filter]);
  const counts = Object.entries(FILTERS).map(([name, passes]): [FilterName, number] => [
    name as FilterName,
    found.filter(passes).length,
  ]);
  return (
    <section class="runs" aria-label="Runs">
      <div class="toolbar">
        <h2>Runs</h2>
        <Filter label="Which runs" counts={counts} value={filter} onChange={setFilter} />
        {projects.length > 1 && (
          <Select
            label="Project"
            all="All projects"
            options={projects.map((path) => [path, path])}
            value={project}
            onChange={setProject}
          />
        )}
        <Search label="Search runs" value={query} onChange={setQuery} />
      </div>
      <div class="list">
        {runs.length === 0 && <Empty title="No run matches" />}
        <Rows label="Runs" items={runs} height={ROW_HEIGHT} keyOf={({ runId }) => runId}>
          {(run, tabIndex) => (
            <a class="run-row" href={linkTo("runs", run.runId)} tabIndex={tabIndex}>
              <span class="what">
                <b>{run.name}</b>
                <small title={run.project}>
                  <span class="mono">{run.runId}</span> {run.project && `· ${folderName(run.project)}`}
                </small>
              </span>
              <span>
                <Status status={run.status} failures={run.failures} isHeld={run.isHeld} />
              </span>
              <span class="progress">
                <small>
                  {run.problem ?? `${number(run.completed)} of ${number(run.total)}`}
                  {run.failures > 0 && <span class="bad"> · {count(run.failures, "failure")}</span>}
                </small>
                {!run.problem && (
                  <Meter
                    whole={run.total}
                    parts={[
                      [run.completed, isOpen(run.status) ? "live" : "good"],
                      [run.failures, "bad"],
                    ]}
                  />
                )}
              </span>
              <span class="figure">{!run.problem && dollars(run.costUsd)}</span>
              <small class="figure when" title={moment(run.launchedAt)}>
                {ago(run.launchedAt, now)}
              </small>
            </a>
          )}
        </Rows>
      </div>
    </section>
  );
}

export function Home() {
  const loaded = useView<HomeView>("home");
  useTitle(loaded.view?.waiting.length ? `(${loaded.view.waiting.length}) Workflows` : "Workflows");
  if (!loaded.view) return <Pending of={loaded} />;
  const { runs, waiting, spending } = loaded.view;
  return (
    <>
      <h1 class="unseen">All runs</h1>
      {runs.length === 0 ? (
        <Empty title="No runs yet">
          Start one with <code>/workflow audit src</code> in pi, or <code>pi-workflow run audit src</code> in a shell.
          It shows up here at once.
        </Empty>
      ) : (
        <>
          <div class="pair">
            <WaitingList waiting={waiting} />
            <Spending spending={spending} />
          </div>
          <RunList runs={runs} />
        </>
      )}
    </>
  );
}
