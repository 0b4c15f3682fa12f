// One call: its conversation turn by turn, why it waits, and what can be done to it.
import { useState } from "preact/hooks";
import type { Entry, ToolUse } from "../../views/conversation.ts";
import type { RunSummary } from "../../views/run.ts";
import type { Step } from "../../views/timeline.ts";
import { act } from "./act.ts";
import { isReport } from "./connection.ts";
import { count, fineDollars, joinFacts, span, tokens } from "./format.ts";
import { Composer, Dialog } from "./forms.tsx";
import { Badge, Callout, isOpen, Pending, Reason, Status, Text } from "./parts.tsx";
import { linkTo } from "./route.ts";
import { timeSpent } from "./stretches.ts";
import { useRunView } from "./views.ts";

const SPENT_ON: Record<NonNullable<Step[1]>, string> = {
  work: "of work",
  slot: "for a slot",
  source: "for its source",
  worker: "for a worker",
  cache: "for the cache",
  provider: "for the provider",
  budget: "for the budget",
  person: "for a person",
  retry: "between tries",
  batch: "for a batch",
  flex: "for the flex tier",
};

function Tool({ use: { name, input, output, isError, ms } }: { use: ToolUse }) {
  const [isShown, setShown] = useState(false);
  return (
    <details class="tool" onToggle={(event) => setShown(event.currentTarget.open)}>
      <summary>
        <b class={isError ? "bad" : undefined}>{name}</b> <span class="mono">{input.slice(0, 200)}</span>
        {isError && <Badge tone="bad">failed</Badge>}
        {ms !== undefined && <small>{span(ms)}</small>}
      </summary>
      {isShown && <Text text={input} isCode />}
      {isShown && output !== undefined && <Text text={output} isCode />}
    </details>
  );
}

function Said({ entry }: { entry: Entry }) {
  if (entry.type === "note") return <li class="aside">{entry.text}</li>;
  if (entry.type === "message")
    return (
      <li class="message">
        <h3>{entry.title}</h3>
        <Text text={entry.text} isCode={entry.isCode} />
      </li>
    );
  const { number, ms, costUsd, tokens: used, thinking, text, error, tools } = entry;
  return (
    <li class="turn">
      <h3>
        Turn {number}{" "}
        <small>{joinFacts([ms !== undefined && span(ms), `${tokens(used)} tokens`, fineDollars(costUsd)])}</small>
      </h3>
      {thinking && (
        <details class="tool">
          <summary>Thinking</summary>
          <Text text={thinking} />
        </details>
      )}
      {text && <Text text={text} />}
      {tools.map((use, nth) => (
        <Tool key={nth} use={use} />
      ))}
      {error && <p class="bad lines">{error}</p>}
    </li>
  );
}

export function Call({ run, callId, lengthMs }: { run: RunSummary; callId: string; lengthMs: number }) {
  const { runId } = run;
  const loaded = useRunView(runId, "call", { item: callId });
  const [isSkipping, setSkipping] = useState(false);
  const call = loaded.view;
  const sinceRead = isReport ? 0 : Math.max(0, Date.now() - loaded.at);
  const back = (
    <a class="back" href={linkTo("runs", runId, "calls")}>
      ← All calls
    </a>
  );
  if (!call)
    return (
      <div class="detail">
        {back}
        <Pending of={loaded} />
      </div>
    );
  const { status, kind, failure, waitingFor } = call;
  const [isGoing, hasEnded] = [isOpen(status) && !isReport, !isOpen(status) && status !== "waiting" && !isReport];
  const times = [...timeSpent(call.steps, lengthMs)].filter(([doing, ms]) => doing === "work" || ms >= 50);
  function skip(): void {
    void act(runId, { type: "skip", callId });
    setSkipping(false);
  }
  return (
    <section class="detail" aria-label="The call">
      {back}
      <header>
        <h2>
          {call.label} <Status status={status} isHeld={Boolean(waitingFor)} />
        </h2>
        <div class="buttons">
          {call.changeId && <a href={linkTo("runs", runId, "changes", call.changeId)}>Its change</a>}
          {isGoing && (
            <button type="button" onClick={() => setSkipping(true)}>
              Skip
            </button>
          )}
          {hasEnded && (
            <button type="button" onClick={() => act(runId, { type: "retry", callId })}>
              Retry
            </button>
          )}
        </div>
      </header>
      <p class="quiet">
        {joinFacts([
          callId,
          call.phase,
          kind ? `agent.${kind}` : call.model,
          !kind && fineDollars(call.costUsd),
          call.attempts > 1 && count(call.attempts, "attempt"),
        ])}
        <br />
        {joinFacts(times.map(([doing, ms]) => `${span(ms)} ${SPENT_ON[doing]}`))}
      </p>
      {waitingFor && (
        <Callout tone="warn" title={`It is ${waitingFor}`}>
          {call.lastRetry && <p class="lines">{call.lastRetry}</p>}
        </Callout>
      )}
      {failure && (
        <Callout tone="bad" title={`Failure: ${failure.kind.replace("_", " ")}`}>
          <Reason text={failure.message} />
        </Callout>
      )}
      <ol class="conversation">
        {call.entries.map((entry, nth) => (
          <Said key={nth} entry={entry} />
        ))}
        {!waitingFor &&
          call.doing.map(({ text, forMs }) => (
            <li key={text} class="aside live">
              {text} · {span(forMs + sinceRead)}
            </li>
          ))}
      </ol>
      {call.tail && <Text text={call.tail} isCode />}
      {isGoing && !kind && (
        <Composer
          name={`${runId} message ${callId}`}
          label="A message, which it gets after its next reply"
          verb="Steer"
          onSend={(text) => act(runId, { type: "steer", callId, text })}
        />
      )}
      {hasEnded && !kind && (
        <Composer
          name={`${runId} message ${callId}`}
          label="A follow-up, in the same conversation"
          verb="Follow up"
          onSend={(text) => act(runId, { type: "followup", callId, text })}
        />
      )}
      {isSkipping && (
        <Dialog
          title={`Skip ${call.label}?`}
          choices={["Skip the call"]}
          isDangerous
          onChoice={skip}
          onClose={() => setSkipping(false)}
        >
          <p>The script goes on without its answer.</p>
        </Dialog>
      )}
    </section>
  );
}
