// Triage: a run's findings, the new ones first, each beside its code.
import { useState } from "preact/hooks";
import type { Finding, Severity, State } from "../../findings/finding.ts";
import type { RunSummary } from "../../views/run.ts";
import type { Action } from "../actions.ts";
import { act } from "./act.ts";
import { isReport } from "./connection.ts";
import { classes, count, joinFacts, number, searchFor } from "./format.ts";
import { Dialog } from "./forms.tsx";
import { highlighted } from "./highlight.tsx";
import { useKeys } from "./keys.ts";
import { Badge, Callout, Empty, Filter, isOpen, Pending, Search, Select, Text, type Tone } from "./parts.tsx";
import { linkTo, moveTo } from "./route.ts";
import { neighbourOf, Rows, useCurrent } from "./rows.tsx";
import { useRunView } from "./views.ts";

const ROW_HEIGHT = 54;
export const SEVERITY_TONES: Record<Severity, Tone> = { high: "bad", medium: "warn", low: "quiet" };
const STATE_TONES: Record<State, Tone> = {
  new: "live",
  known: "quiet",
  dismissed: "quiet",
  fixed: "good",
  unknown: "warn",
};
const STATES = { New: "new", Known: "known", Dismissed: "dismissed", Fixed: "fixed", Unknown: "unknown" } as const;
type FilterName = "All" | keyof typeof STATES;

const VERBS = {
  dismiss: { title: "Dismiss…", key: "d", states: ["new", "known", "unknown"] },
  reopen: { title: "Reopen", key: "r", states: ["dismissed"] },
  accept: { title: "Accept", key: "a", states: ["new", "fixed"] },
};
type Verb = keyof typeof VERBS;

/** Models put code between backticks. */
const withCode = (text: string) =>
  text.split(/`([^`\n]+)`/).map((part, nth) => (nth % 2 ? <code key={nth}>{part}</code> : part));

function Excerpt({ runId, finding: { id, file } }: { runId: string; finding: Finding }) {
  const loaded = useRunView(runId, "excerpt", { item: id });
  const excerpt = loaded.view;
  if (!excerpt) return <Pending of={loaded} />;
  if ("why" in excerpt) return <p class="quiet">{excerpt.why}</p>;
  const { firstLine, line, lines, commit } = excerpt;
  return (
    <div class="file">
      <div class="name">
        <span class="mono">
          {file}:{line}
        </span>
        {commit && <Badge>as of {commit.slice(0, 12)}; it has changed since</Badge>}
      </div>
      {highlighted(lines, file).map((code, nth) => (
        <div key={nth} class={classes("line", firstLine + nth === line && "flagged")}>
          <span class="gutter">
            <span>{firstLine + nth}</span>
          </span>
          <span class="sign" />
          <code>{code}</code>
        </div>
      ))}
    </div>
  );
}

function DismissDialog({
  findings,
  onDismiss,
  onClose,
}: {
  findings: Finding[];
  onDismiss(reason: string): void;
  onClose(): void;
}) {
  return (
    <Dialog
      title={`Dismiss ${count(findings.length, "finding")}`}
      choices={["Dismiss"]}
      onChoice={(_, { reason = "" }) => onDismiss(reason)}
      onClose={onClose}
    >
      {findings.length === 1 && <p>{findings[0]?.title}</p>}
      <label class="field">
        Reason
        <input name="reason" required pattern=".*\S.*" autocomplete="off" data-first />
      </label>
      <p class="quiet">Your team and later verifiers will read it. It holds until the code around the line changes.</p>
    </Dialog>
  );
}

export function Findings({ run, id: named }: { run: RunSummary; id: string | undefined }) {
  const { runId } = run;
  const loaded = useRunView(runId, "findings");
  const [filter, setFilter] = useState<FilterName>("All");
  const [severity, setSeverity] = useState("");
  const [kind, setKind] = useState("");
  const [query, setQuery] = useState("");
  const [ticked, setTicked] = useState<ReadonlySet<string>>(new Set());
  const [dismissing, setDismissing] = useState<Finding[]>();
  const { findings: all = [], gaps = [], covered = 0, problem } = loaded.view ?? {};
  const matches = searchFor(query);
  const found = all.filter(
    (one) =>
      (!severity || one.severity === severity) &&
      (!kind || one.kind === kind) &&
      matches(`${one.id} ${one.file} ${one.title} ${one.detail}`),
  );
  const inFilter = (name: FilterName) => found.filter(({ state }) => name === "All" || state === STATES[name]);
  const findings = inFilter(filter);
  const ids = findings.map(({ id }) => id);
  const current = findings[ids.indexOf(useCurrent(ids, named) ?? "")];
  // What a filter hides is never acted on.
  const selected = findings.filter(({ id }) => ticked.has(id));
  const canAct = !isReport && !isOpen(run.status);
  const targetsOf = (verb: Verb, among: Finding[]) =>
    canAct ? among.filter(({ state }) => VERBS[verb].states.includes(state)) : [];

  function step(by: 1 | -1): void {
    const next = neighbourOf(ids, current?.id, by);
    if (next) moveTo("runs", runId, "findings", next);
  }
  function tick(id: string): void {
    setTicked(new Set(ticked.has(id) ? [...ticked].filter((other) => other !== id) : [...ticked, id]));
  }
  const tickAll = () => setTicked(new Set(selected.length > 0 ? [] : ids));
  /** It moves on at once, as the list will sort what was decided further down. */
  async function decide(action: Extract<Action, { ids: string[] }>): Promise<void> {
    const next = ids.slice(ids.indexOf(current?.id ?? "")).find((id) => !action.ids.includes(id));
    if (next && (named || selected.length === 0)) moveTo("runs", runId, "findings", next);
    if (await act(runId, action)) setTicked((before) => new Set([...before].filter((id) => !action.ids.includes(id))));
  }
  function begin(verb: Verb, targets: Finding[]): void {
    if (verb === "dismiss") setDismissing(targets);
    else void decide({ type: verb, ids: targets.map(({ id }) => id) });
  }
  const keyFor = (verb: Verb, what: string) => {
    const targets = targetsOf(verb, selected.length > 0 ? selected : current ? [current] : []);
    return canAct && ([what, () => targets.length > 0 && begin(verb, targets)] satisfies [string, () => unknown]);
  };
  useKeys({
    j: ["Next finding", () => step(1)],
    k: ["Previous finding", () => step(-1)],
    x: canAct && current && ["Select the finding", () => tick(current.id)],
    "*": canAct && ["Select all that are listed, or none", tickAll],
    d: keyFor("dismiss", "Dismiss the finding, or the selected ones"),
    r: keyFor("reopen", "Reopen"),
    a: keyFor("accept", "Accept into the baseline"),
  });
  const buttonsFor = (among: Finding[], isBulk: boolean) =>
    (Object.keys(VERBS) as Verb[]).map((verb) => {
      const [targets, { title, key }] = [targetsOf(verb, among), VERBS[verb]];
      return (
        targets.length > 0 && (
          <button
            key={verb}
            type="button"
            aria-keyshortcuts={isBulk === selected.length > 0 ? key : undefined}
            onClick={() => begin(verb, targets)}
          >
            {isBulk ? title.replace(/…?$/, ` ${number(targets.length)}$&`) : title}
          </button>
        )
      );
    });

  if (!loaded.view) return <Pending of={loaded} />;
  const kinds = [...new Set(all.map((one) => one.kind))].sort();
  const counts = (["All", ...Object.keys(STATES)] as FilterName[])
    .map((name): [FilterName, number] => [name, inFilter(name).length])
    .filter(([name, amount]) => amount > 0 || ["All", "New", filter].includes(name));
  return (
    <>
      {problem && <Callout tone="bad" title={problem} />}
      {gaps.length > 0 && (
        <Callout tone="warn" title="Not everything was examined">
          <Text text={gaps.join("\n")} />
        </Callout>
      )}
      {all.length === 0 ? (
        <Empty title="No findings">The run has examined {count(covered, "file")}.</Empty>
      ) : (
        <div class={classes("split findings", named && "is-open")}>
          <div class="toolbar">
            <Filter label="Which findings" counts={counts} value={filter} onChange={setFilter} />
            <Select
              label="Severity"
              all="Any severity"
              options={Object.keys(SEVERITY_TONES).map((name) => [name, name])}
              value={severity}
              onChange={setSeverity}
            />
            {kinds.length > 1 && (
              <Select
                label="Kind"
                all="Any kind"
                options={kinds.map((name) => [name, name])}
                value={kind}
                onChange={setKind}
              />
            )}
            <Search label="Search findings" value={query} onChange={setQuery} />
          </div>
          <div class="list">
            {canAct && findings.length > 0 && (
              <div class="bulk">
                <label>
                  <input type="checkbox" checked={selected.length > 0} onChange={tickAll} />{" "}
                  {selected.length > 0 ? `${number(selected.length)} selected` : "Select all"}
                </label>
                <div class="buttons">{buttonsFor(selected, true)}</div>
              </div>
            )}
            {findings.length === 0 && (
              <Empty
                title={filter === "New" && found.length === all.length ? "Nothing is new" : "No finding matches"}
              />
            )}
            <Rows label="Findings" items={findings} height={ROW_HEIGHT} keyOf={({ id }) => id} current={current?.id}>
              {({ id, title, file, line, severity, state }, tabIndex) => (
                <>
                  {canAct && (
                    <input
                      type="checkbox"
                      aria-label={`Select ${title}`}
                      tabIndex={tabIndex}
                      checked={ticked.has(id)}
                      onChange={() => tick(id)}
                    />
                  )}
                  <a class="item" href={linkTo("runs", runId, "findings", id)} tabIndex={tabIndex}>
                    <b class={state === "new" ? undefined : "quiet"}>{title}</b>
                    <Badge tone={SEVERITY_TONES[severity]}>{severity}</Badge>
                    <small>
                      {file}:{line}
                    </small>
                    <small class={STATE_TONES[state]}>{state}</small>
                  </a>
                </>
              )}
            </Rows>
          </div>
          {current && (
            <section key={current.id} class="detail" aria-label="The finding">
              <a class="back" href={linkTo("runs", runId, "findings")}>
                ← All findings
              </a>
              <header>
                <h2>
                  {current.title} <Badge tone={SEVERITY_TONES[current.severity]}>{current.severity}</Badge>{" "}
                  <Badge tone={STATE_TONES[current.state]}>{current.state}</Badge>
                </h2>
                <div class="buttons">{buttonsFor([current], false)}</div>
              </header>
              <p class="quiet">
                {joinFacts([`${current.file}:${current.line}`, current.kind, current.verdict, current.id])}
              </p>
              {current.dismissal !== undefined && (
                <Callout
                  tone="quiet"
                  title={current.state === "dismissed" ? "Dismissed" : "It was dismissed, but its code has changed"}
                >
                  <Text text={current.dismissal} />
                </Callout>
              )}
              {current.detail && <p class="lines">{withCode(current.detail)}</p>}
              {current.reason && (
                <p class="lines quiet">
                  <b>The verifier:</b> {withCode(current.reason)}
                </p>
              )}
              <Excerpt runId={runId} finding={current} />
            </section>
          )}
        </div>
      )}
      {dismissing && (
        <DismissDialog
          findings={dismissing}
          onDismiss={(reason) => {
            void decide({ type: "dismiss", ids: dismissing.map(({ id }) => id), reason });
            setDismissing(undefined);
          }}
          onClose={() => setDismissing(undefined)}
        />
      )}
    </>
  );
}
