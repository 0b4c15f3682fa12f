// What commands ask and tell: approvals, progress and endings.
import { Fragment } from "preact";
import { useState } from "preact/hooks";
import type { Prompt } from "../prompts.ts";
import type { Ending, Notice } from "../tasks.ts";
import { complain, dismissToast, toasts, underWay } from "./act.ts";
import { useCell } from "./cell.ts";
import { connection, request, stamps } from "./connection.ts";
import { Diff } from "./diff.tsx";
import { Dialog } from "./forms.tsx";
import { Callout, Text } from "./parts.tsx";
import { useView } from "./views.ts";

function PromptDialog({ prompt, onChoice }: { prompt: Prompt; onChoice(choice?: string): void }) {
  const { title, facts, warnings = [], notes = [], diff, scripts = [], choices } = prompt;
  return (
    <Dialog
      title={title}
      isWide={Boolean(facts || diff)}
      choices={choices}
      onChoice={onChoice}
      onClose={() => onChoice()}
    >
      {warnings.map((warning) => (
        <Callout key={warning} tone="warn">
          <p>
            <strong>Warning:</strong> {warning}
          </p>
        </Callout>
      ))}
      {facts && (
        <dl class="facts">
          {facts.map(([label, text], nth) => (
            <Fragment key={nth}>
              {label && <dt>{label}</dt>}
              <dd class={label === "Warning" ? "warn" : undefined}>{text}</dd>
            </Fragment>
          ))}
        </dl>
      )}
      {notes.map((note, nth) => (
        <p key={nth} class="lines">
          {note}
        </p>
      ))}
      {scripts.map(({ path, text }) => (
        <details key={path}>
          <summary>View the script {path}</summary>
          <Text text={text} isCode />
        </details>
      ))}
      {diff && <Diff patch={diff} />}
    </Dialog>
  );
}

const Toast = ({
  ending: { status, text, warnings },
  about,
  onClose,
}: {
  ending: Ending;
  about?: string;
  onClose(): void;
}) => (
  <div
    class={`toast ${status === "failed" ? "bad" : warnings.length > 0 ? "warn" : status === "done" ? "good" : "quiet"}`}
  >
    <p class="lines" tabIndex={status === "failed" ? 0 : undefined}>
      {[about && `Run ${about}:`, text, ...warnings].filter(Boolean).join("\n")}
    </p>
    <button type="button" class="link" aria-label="Close the message" onClick={onClose}>
      ✕
    </button>
  </div>
);

export function Notices() {
  const { view = [] } = useView<Notice[]>("notices", { stamp: useCell(stamps)?.notices });
  const [own, isBusy, isConnected] = [useCell(toasts), useCell(underWay).length > 0, useCell(connection) === "open"];
  const [settled, setSettled] = useState<string[]>([]);
  const notices = isConnected ? view.filter(({ id }) => !settled.includes(id)) : [];
  function settle(id: string, choice?: string): void {
    setSettled([...settled, id]);
    request(`/api/notices/${id}`, { choice }).catch(({ message }) => {
      setSettled([]);
      complain(message);
    });
  }
  const asked = notices.find((notice) => notice.type === "prompt");
  return (
    <>
      {asked && <PromptDialog key={asked.id} prompt={asked.prompt} onChoice={(choice) => settle(asked.id, choice)} />}
      <div class="toasts" role="status">
        {own.map((ending) => (
          <Toast key={ending} ending={ending} onClose={() => dismissToast(ending)} />
        ))}
        {notices.map((notice) =>
          notice.type === "ending" ? (
            <Toast key={notice.id} ending={notice.ending} about={notice.runId} onClose={() => settle(notice.id)} />
          ) : (
            notice.type === "progress" && (
              <div key={notice.id} class="toast live">
                <p>{notice.text}</p>
                <button type="button" onClick={() => settle(notice.id)}>
                  Stop
                </button>
              </div>
            )
          ),
        )}
        {isBusy && notices.every(({ type }) => type === "ending") && (
          <div class="toast live loading">
            <p>Working…</p>
          </div>
        )}
      </div>
    </>
  );
}
