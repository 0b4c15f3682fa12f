// What can be done to a whole run. Only what applies now is offered.
import { useState } from "preact/hooks";
import type { RunSummary } from "../../views/run.ts";
import { act } from "./act.ts";
import { CompareDialog } from "./compare.tsx";
import { isReport } from "./connection.ts";
import { count, dollars, number } from "./format.ts";
import { Composer, Dialog } from "./forms.tsx";
import { Callout, isOpen, Text } from "./parts.tsx";

function ResumeDialog({ run, onClose }: { run: RunSummary; onClose(): void }) {
  const { runId, usage, budget, error } = run;
  const limits = [
    ["max-cost", "Cap in dollars", budget.maxCostUsd ? dollars(budget.maxCostUsd) : "no cap"],
    budget.outputTokens && ["budget", "Cap on output tokens", number(budget.outputTokens)],
    budget.maxTokens && ["max-tokens", "Cap on all tokens", number(budget.maxTokens)],
    error?.limit === "maxTimeMs" && ["timeout", "Time limit", "as before; for example 2h"],
  ].filter((limit) => Array.isArray(limit));
  function resume(_choice: string, fields: Record<string, string>): void {
    const given = Object.entries(fields).flatMap(([flag, value]) => (value.trim() ? [[flag, value.trim()]] : []));
    void act(runId, { type: "resume", limits: Object.fromEntries(given) });
    onClose();
  }
  return (
    <Dialog title={`Resume ${run.name}`} choices={["Resume"]} onChoice={resume} onClose={onClose}>
      <p>
        It pays only for what is missing. A cap counts the whole run, which has cost {dollars(usage.costUsd)} so far. An
        empty field keeps its cap.
      </p>
      {limits.map(([flag, label, now], nth) => (
        <label key={flag} class="field">
          {label}
          <input name={flag} placeholder={now} autocomplete="off" data-first={nth === 0 || undefined} />
        </label>
      ))}
    </Dialog>
  );
}

export function Controls({ run }: { run: RunSummary }) {
  const { runId, status } = run;
  const [dialog, setDialog] = useState<"abort" | "resume" | "compare">();
  const close = () => setDialog(undefined);
  const isResumable =
    !isOpen(status) && status !== "waiting" && (status !== "completed" || run.tally.completed < run.tally.total);
  function abort(): void {
    void act(runId, { type: "abort" });
    close();
  }
  return (
    <div class="buttons">
      {!isOpen(status) && status !== "waiting" && run.tally.completed > 0 && (
        <button type="button" onClick={() => setDialog("compare")}>
          Compare…
        </button>
      )}
      {status === "running" && (
        <button type="button" onClick={() => act(runId, { type: "pause" })}>
          Pause
        </button>
      )}
      {status === "paused" && (
        <button type="button" class="primary" onClick={() => act(runId, { type: "resume" })}>
          Resume
        </button>
      )}
      {isResumable && (
        <button
          type="button"
          class={status === "completed" || run.error?.kind === "script_error" ? undefined : "primary"}
          onClick={() => setDialog("resume")}
        >
          {status === "budget_exhausted" ? "Resume with a higher cap" : "Resume"}
        </button>
      )}
      {(isOpen(status) || status === "waiting") && (
        <button type="button" onClick={() => setDialog("abort")}>
          Abort
        </button>
      )}
      {dialog === "compare" && <CompareDialog run={run} onClose={close} />}
      {dialog === "resume" && <ResumeDialog run={run} onClose={close} />}
      {dialog === "abort" && (
        <Dialog title={`Abort ${run.name}?`} choices={["Abort the run"]} isDangerous onChoice={abort} onClose={close}>
          <p>
            This stops the run and its {count(run.tally.running, "running call")}. Finished calls are kept for a resume.
          </p>
        </Dialog>
      )}
    </div>
  );
}

export function Question({ runId, question }: { runId: string; question: RunSummary["questions"][number] }) {
  const { callId, choices, takes } = question;
  const answer = (text: string) => act(runId, { type: "answer", callId, text });
  return (
    <Callout tone="live" title="The script asks">
      <Text text={question.question} />
      {isReport ? null : choices ? (
        <div class="buttons">
          {choices.map((choice) => (
            <button key={choice} type="button" onClick={() => answer(choice)}>
              {choice || '""'}
            </button>
          ))}
        </div>
      ) : (
        <>
          {takes !== "text" && <p class="quiet">The answer is {takes}.</p>}
          <Composer name={`${runId} answer ${callId}`} label="Your answer" verb="Answer" onSend={answer} />
        </>
      )}
    </Callout>
  );
}
