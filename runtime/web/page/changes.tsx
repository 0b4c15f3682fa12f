// The review of a run's changes: the list, and what ends it.
import { useState } from "preact/hooks";
import type { Mark } from "../../store/review.ts";
import type { ReviewView } from "../../views/review.ts";
import type { RunSummary } from "../../views/run.ts";
import type { Action } from "../actions.ts";
import { act, complain } from "./act.ts";
import { Change, type Reviewed, StateBadge } from "./change.tsx";
import { isReport } from "./connection.ts";
import { classes, count, number, searchFor } from "./format.ts";
import { Dialog } from "./forms.tsx";
import { useKeys } from "./keys.ts";
import { editReview, flush, outbox, useReview } from "./outbox.ts";
import { Badge, Callout, Empty, Filter, isOpen, Pending, Search } from "./parts.tsx";
import { linkTo, moveTo } from "./route.ts";
import { neighbourOf, Rows, useCurrent } from "./rows.tsx";

const ROW_HEIGHT = 54;

const isUnapplied = ({ state }: Reviewed) => state !== "applied" && state !== "replaced";

/** The command reads the stored review, so that has to be the one on screen. */
async function actOnReview(runId: string, action: Action): Promise<void> {
  await flush();
  if (outbox.value.some((entry) => entry.runId === runId))
    complain("Your review is not saved yet, so nothing was done.");
  else await act(runId, action);
}

function ApplyDialog({
  run: { runId, name },
  review,
  onClose,
}: {
  run: RunSummary;
  review: ReviewView;
  onClose(): void;
}) {
  const taken = review.changes.filter((change) => isUnapplied(change) && change.mark === "take");
  const unleft = review.changes.filter(({ state, mark }) => state === "merged" && mark !== "leave");
  const [isToBranch, setToBranch] = useState(false);
  const isSame = taken.length === unleft.length && taken.every((change) => unleft.includes(change));
  function apply(_choice: string, { which, branch }: Record<string, string>): void {
    const changeIds = which === "taken" && !isSame ? taken.map(({ changeId }) => changeId) : [];
    void actOnReview(runId, { type: "apply", changeIds, branch: branch?.trim() });
    onClose();
  }
  return (
    <Dialog title="Apply changes" choices={["Continue"]} onChoice={apply} onClose={onClose}>
      <fieldset class="options">
        <legend>Which</legend>
        {taken.length > 0 && (
          <label>
            <input type="radio" name="which" value="taken" defaultChecked data-first /> The{" "}
            {count(taken.length, "change")} that you have taken
          </label>
        )}
        {!isSame && unleft.length > 0 && (
          <label>
            <input type="radio" name="which" value="all" defaultChecked={taken.length === 0} data-first /> All{" "}
            {number(unleft.length)} that you have not left
          </label>
        )}
      </fieldset>
      <fieldset class="options">
        <legend>Where</legend>
        <label>
          <input type="radio" name="where" checked={!isToBranch} onChange={() => setToBranch(false)} /> The checkout
        </label>
        <label>
          <input type="radio" name="where" checked={isToBranch} onChange={() => setToBranch(true)} /> A branch, with a
          commit for each change
        </label>
      </fieldset>
      {isToBranch && (
        <label class="field">
          Name of the branch
          <input name="branch" required pattern=".*\S.*" defaultValue={`${name}-${runId}`} autocomplete="off" />
        </label>
      )}
      <p class="quiet">You see the whole diff and its checks before anything is written.</p>
    </Dialog>
  );
}

export function Changes({ run, changeId: named }: { run: RunSummary; changeId: string | undefined }) {
  const { runId } = run;
  const loaded = useReview(runId);
  const [filter, setFilter] = useState<keyof typeof filters>("All");
  const [query, setQuery] = useState("");
  const [isApplying, setApplying] = useState(false);
  const { changes: all = [], comments = [], lastApply, wereDiscarded } = loaded.view ?? {};
  const unsent = Map.groupBy(
    comments.filter(({ isSent }) => !isSent),
    ({ changeId }) => changeId,
  );
  const unsentCount = [...unsent.values()].flat().length;
  const filters = {
    All: () => true,
    Undecided: (change: Reviewed) => isUnapplied(change) && !change.mark && !unsent.has(change.changeId),
    Taken: ({ mark }: Reviewed) => mark === "take",
    Left: ({ mark }: Reviewed) => mark === "leave",
    Commented: ({ changeId }: Reviewed) => unsent.has(changeId),
    Failed: ({ failure, state }: Reviewed) => failure !== undefined || state === "conflict",
  };
  const matches = searchFor(query);
  const found = all.filter(({ changeId, label, files }) => matches(`${changeId} ${label} ${files.join(" ")}`));
  const changes = found.filter(filters[filter]);
  // A review goes on where it stopped. A change that a mark takes out of the filter stays open.
  const keys = found
    .filter((change) => change.changeId === named || changes.includes(change))
    .map(({ changeId }) => changeId);
  const currentId = useCurrent(keys, named, (changes.find(filters.Undecided) ?? changes[0])?.changeId);
  const current = all.find(({ changeId }) => changeId === currentId);
  const canMark = !isReport && !wereDiscarded && current !== undefined && isUnapplied(current);

  function step(by: 1 | -1): void {
    const next = neighbourOf(keys, current?.changeId, by);
    if (next) moveTo("runs", runId, "changes", next);
  }
  function mark(value: Mark | undefined): void {
    if (!current) return;
    editReview(runId, { type: "mark", changeId: current.changeId, trees: current.trees, mark: value });
    if (value) step(1);
  }
  useKeys({
    j: ["Next change", () => step(1)],
    k: ["Previous change", () => step(-1)],
    y: canMark && ["Take the change", () => mark("take")],
    n: canMark && ["Leave the change", () => mark("leave")],
    u: canMark && ["Take the mark back", () => mark(undefined)],
  });

  if (!loaded.view) return <Pending of={loaded} />;
  const canAct = !isReport && !wereDiscarded && !isOpen(run.status);
  const canApply = all.some((change) =>
    change.mark ? change.mark === "take" && isUnapplied(change) : change.state === "merged",
  );
  const counts = Object.entries(filters)
    .map(([name, passes]): [typeof filter, number] => [name as typeof filter, found.filter(passes).length])
    .filter(([name, amount]) => amount > 0 || name === "All" || name === filter);
  return (
    <div class={classes("split", named && "is-open")}>
      <div class="toolbar">
        <Filter label="Which changes" counts={counts} value={filter} onChange={setFilter} />
        <Search label="Search changes" value={query} onChange={setQuery} />
        {canAct && (
          <div class="buttons">
            {all.some(({ isResolvable, state }) => isResolvable && state === "conflict") && (
              <button type="button" onClick={() => act(runId, { type: "resolve" })}>
                Resolve conflicts
              </button>
            )}
            {lastApply && (
              <button type="button" onClick={() => act(runId, { type: "undo" })}>
                Undo the apply{lastApply.branch && ` to ${lastApply.branch}`}
              </button>
            )}
            {unsentCount > 0 && (
              <button type="button" onClick={() => actOnReview(runId, { type: "feedback" })}>
                Send {count(unsentCount, "comment")}
              </button>
            )}
            {canApply && (
              <button type="button" class="primary" onClick={() => setApplying(true)}>
                Apply…
              </button>
            )}
          </div>
        )}
        {wereDiscarded && <Callout tone="warn" title="These changes have been cleaned up." />}
      </div>
      <div class="list">
        {changes.length === 0 && <Empty title="No change matches" />}
        <Rows
          label="Changes"
          items={changes}
          height={ROW_HEIGHT}
          keyOf={({ changeId }) => changeId}
          current={current?.changeId}
        >
          {(change, tabIndex) => (
            <a class="item" href={linkTo("runs", runId, "changes", change.changeId)} tabIndex={tabIndex}>
              <b>{change.label}</b>
              <span class="badges">
                {unsent.has(change.changeId) && (
                  <Badge tone="live">{count(unsent.get(change.changeId)?.length ?? 0, "comment")}</Badge>
                )}
                <StateBadge change={change} />
              </span>
              <small>
                {change.changeId} ·{" "}
                {change.files.length === 1 && change.files[0] !== change.label
                  ? change.files[0]
                  : count(change.files.length, "file")}
              </small>
              {change.gate && (
                <small class={change.gate.passed ? "good" : "bad"}>{change.gate.passed ? "✓ gate" : "✕ gate"}</small>
              )}
            </a>
          )}
        </Rows>
      </div>
      {current && (
        <Change
          key={`${current.changeId} ${current.trees}`}
          runId={runId}
          change={current}
          comments={comments.filter(({ changeId }) => changeId === current.changeId)}
          onMark={canMark ? mark : undefined}
        />
      )}
      {isApplying && <ApplyDialog run={run} review={loaded.view} onClose={() => setApplying(false)} />}
    </div>
  );
}
