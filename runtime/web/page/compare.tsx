// Two runs side by side.
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { Agreement } from "../../compare/agreement.ts";
import { agreementText } from "../../ui/comparison-text.ts";
import type { ComparedRun, Comparison, Difference } from "../../views/comparison.ts";
import type { HomeView } from "../../views/home.ts";
import type { RunSummary } from "../../views/run.ts";
import { SEVERITY_TONES } from "./findings.tsx";
import {
  count,
  fineDollars,
  folderName,
  joinFacts,
  moment,
  number,
  percent,
  searchFor,
  span,
  textOf,
} from "./format.ts";
import { Dialog } from "./forms.tsx";
import { Badge, Card, Empty, Pending, Search, Select, Status, Text, useTitle } from "./parts.tsx";
import { linkTo } from "./route.ts";
import { type Loaded, useRunView, useView } from "./views.ts";

const MAX_CANDIDATES = 200;
const SHOWN_AT_ONCE = 50;
const SHOWN_FINDINGS = 10;
const SHOWN_ENTRIES = 3;

export function CompareDialog({ run, onClose }: { run: RunSummary; onClose(): void }) {
  const [openedAt] = useState(Date.now());
  const latest = useView<HomeView>("home", { stamp: openedAt });
  // An earlier list may lack the run that should be offered first.
  const loaded: Loaded<HomeView> = latest.at > openedAt ? latest : { at: openedAt };
  const likeness = ({ name, project }: HomeView["runs"][number]) =>
    2 * Number(name === run.name) + Number(project === run.project);
  const others = loaded.view?.runs
    .filter(({ runId, problem }) => runId !== run.runId && !problem)
    .sort((a, b) => likeness(b) - likeness(a));
  return (
    <Dialog
      title="Compare with another run"
      choices={others?.length ? ["Compare"] : []}
      onChoice={(_, { other = "" }) => location.assign(linkTo("compare", run.runId, other))}
      onClose={onClose}
    >
      {!others ? (
        <Pending of={loaded} />
      ) : others.length === 0 ? (
        <p>There is no other run.</p>
      ) : (
        <label class="field">
          The other run
          <select name="other">
            {others.slice(0, MAX_CANDIDATES).map(({ runId, name, project, launchedAt }) => (
              <option key={runId} value={runId}>
                {joinFacts([runId, name, folderName(project), moment(launchedAt)])}
              </option>
            ))}
          </select>
        </label>
      )}
    </Dialog>
  );
}

function Share({ name, agreement }: { name: string; agreement: Agreement }) {
  const [counts, share] = agreementText(agreement);
  const [low, high] = [agreement.low ?? 0, agreement.high ?? 0];
  return (
    <li>
      <span>{name}</span>
      <small>
        {counts} · {share}
      </small>
      <span class="meter interval live" aria-hidden="true">
        <i style={{ left: percent(low, 1), width: percent(high - low, 1) }} />
        <b style={{ left: percent(agreement.share ?? 0, 1) }} />
      </span>
    </li>
  );
}

const isListOfObjects = (value: unknown): value is object[] =>
  Array.isArray(value) && value.length > 0 && value.every((entry) => entry instanceof Object);

/** Of a list, the entries that the other answer lacks. A field is marked if no entry there has it. */
function OwnEntries({ name, entries, other }: { name: string; entries: object[]; other: unknown }) {
  const others = isListOfObjects(other) ? other : [];
  const linesOf = (entry: object) => Object.entries(entry).map(([key, value]) => `${key}: ${textOf(value)}`);
  const [theirEntries, theirLines] = [new Set(others.map((entry) => textOf(entry))), new Set(others.flatMap(linesOf))];
  const own = entries.filter((entry) => !theirEntries.has(textOf(entry)));
  return (
    <>
      <p>
        {name}: {number(entries.length)}, of which {number(own.length)} not in the other answer
      </p>
      {own.slice(0, SHOWN_ENTRIES).map((entry, nth) => (
        <div key={nth} class="entry">
          {linesOf(entry).map((line) => (
            <p key={line} class={theirLines.has(line) ? "quiet" : "differs"}>
              {theirLines.has(line) ? line.slice(0, 200) : <mark>{line}</mark>}
            </p>
          ))}
        </div>
      ))}
      {own.length > SHOWN_ENTRIES && <p class="quiet">And {number(own.length - SHOWN_ENTRIES)} more, in the call.</p>}
    </>
  );
}

function Differing({
  difference: { label, id, fields, values, callIds },
  runs,
}: {
  difference: Difference;
  runs: ComparedRun[];
}) {
  const differs = (key: string) => fields.some((field) => field === key || field.startsWith(`${key}.`));
  return (
    <li class="difference">
      <h3>
        {label}
        {id !== undefined && `, id ${id}`}
      </h3>
      {runs.map(({ runId }, nth) => (
        <div key={nth}>
          <a class="mono" href={linkTo("runs", runId ?? "", "calls", callIds[nth] ?? "")}>
            {runId}
          </a>
          {fields.length === 0 ? (
            <Text text={textOf(values[nth] ?? null, 2)} />
          ) : (
            Object.entries(Object(values[nth])).map(([key, value]) =>
              differs(key) && isListOfObjects(value) ? (
                <OwnEntries key={key} name={key} entries={value} other={Object(values[1 - nth])[key]} />
              ) : (
                <p key={key} class={differs(key) ? "differs" : "quiet"}>
                  {key}: {differs(key) ? <mark>{textOf(value)}</mark> : textOf(value).slice(0, 200)}
                </p>
              ),
            )
          )}
        </div>
      ))}
    </li>
  );
}

function Differences({ comparison: { differences, runs } }: { comparison: Comparison }) {
  const [query, setQuery] = useState("");
  const [field, setField] = useState("");
  const [limit, setLimit] = useState(SHOWN_AT_ONCE);
  const matches = searchFor(query);
  const fields = [...new Set(differences.flatMap((difference) => difference.fields))];
  const found = differences.filter(
    (one) =>
      (!field || one.fields.includes(field)) && (!query || matches(`${one.label} ${JSON.stringify(one.values)}`)),
  );
  return (
    <Card title="Answers that differ" aside={<Badge>{number(found.length)}</Badge>}>
      <div class="toolbar">
        <Search label="Search the answers" value={query} onChange={setQuery} />
        {fields.length > 1 && (
          <Select
            label="Field that differs"
            all="In any field"
            options={fields.map((name) => [name, `In ${name}`])}
            value={field}
            onChange={setField}
          />
        )}
      </div>
      <ol class="stack">
        {found.slice(0, limit).map((difference) => (
          <Differing key={`${difference.callIds} ${difference.id}`} difference={difference} runs={runs} />
        ))}
      </ol>
      {found.length > limit && (
        <button type="button" class="link" onClick={() => setLimit(limit * 4)}>
          Show more of {count(found.length - limit, "further answer")}
        </button>
      )}
    </Card>
  );
}

function OwnFindings({ run: { runId, ownFindings } }: { run: ComparedRun }) {
  const [limit, setLimit] = useState(SHOWN_FINDINGS);
  return (
    <Card title={`Findings that only ${runId} has`} aside={<Badge>{number(ownFindings.length)}</Badge>}>
      {ownFindings.length === 0 && <Empty title="None" />}
      <ul class="badged">
        {ownFindings.slice(0, limit).map(({ id, severity, file, line, title }) => (
          <li key={id}>
            <a href={linkTo("runs", runId ?? "", "findings", id)}>
              <Badge tone={SEVERITY_TONES[severity]}>{severity}</Badge>
              <b>{title}</b>
              <small>{`${file}:${line}`}</small>
            </a>
          </li>
        ))}
      </ul>
      {ownFindings.length > limit && (
        <button type="button" class="link" onClick={() => setLimit(limit * 4)}>
          Show more of {count(ownFindings.length - limit, "further finding")}
        </button>
      )}
    </Card>
  );
}

export function Compare({ first, second }: { first: string; second: string }) {
  const loaded = useRunView(first, "comparison", { item: second });
  useTitle(`${first} and ${second}`);
  if (!loaded.view) return <Pending of={loaded} />;
  const { runs, pairs, fields, unanswered, differences } = loaded.view;
  const hasPhases = new Set(fields.map(({ phase }) => phase)).size > 1;
  const row = (title: string, cell: (run: ComparedRun) => ComponentChildren) => (
    <tr>
      <th scope="row">{title}</th>
      {runs.map((run, nth) => (
        <td key={nth}>{cell(run)}</td>
      ))}
    </tr>
  );
  return (
    <>
      <h1>Two runs side by side</h1>
      <div class="pair">
        <Card title="The runs">
          <table class="sides">
            <tbody>
              {row("Run", ({ runId }) => (
                <a class="mono" href={linkTo("runs", runId ?? "")}>
                  {runId}
                </a>
              ))}
              {row("Workflow", ({ name }) => name)}
              {row("Status", ({ status, failures }) => (
                <Status status={status} failures={failures.length} />
              ))}
              {row("Models", ({ models }) => models.join(", "))}
              {row("Agents", ({ agents, unpaired }) =>
                joinFacts([number(agents), unpaired.length > 0 && `${number(unpaired.length)} with no match`]),
              )}
              {row("Failures", ({ failures }) => number(failures.length))}
              {row("Cost", ({ costUsd }) => fineDollars(costUsd))}
              {row("Paired answers cost", ({ pairedCostUsd }) => fineDollars(pairedCostUsd))}
              {row("Time", ({ elapsedMs }) => span(elapsedMs))}
            </tbody>
          </table>
        </Card>
        <Card title="Agreement">
          {pairs === 0 ? (
            <Empty title="No item has an answer in both runs" />
          ) : (
            <>
              <p class="quiet">With its 95% confidence interval. It does not say which run is right.</p>
              <ul class="phases">
                <Share name="Whole answers" agreement={loaded.view} />
                {fields.slice(0, SHOWN_AT_ONCE).map((one) => (
                  <Share
                    key={`${one.phase} ${one.field}`}
                    name={`${hasPhases && one.phase ? `${one.phase}: ` : ""}${one.field}`}
                    agreement={one}
                  />
                ))}
              </ul>
            </>
          )}
          {unanswered > 0 && <p class="quiet">Left out: {count(unanswered, "pair")} of calls that lack an answer.</p>}
        </Card>
      </div>
      {runs.some(({ ownFindings }) => ownFindings.length > 0) && (
        <div class="pair">
          {runs.map((run, nth) => (
            <OwnFindings key={nth} run={run} />
          ))}
        </div>
      )}
      {differences.length > 0 && <Differences comparison={loaded.view} />}
    </>
  );
}
