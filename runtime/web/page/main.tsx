import "./styles/base.css";
import "./styles/screens.css";
import "./styles/code.css";
import { Fragment, options, render } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import { printable } from "../../ui/text.ts";
import { useCell } from "./cell.ts";
import { Compare } from "./compare.tsx";
import { connect, connection, embedded, isReport } from "./connection.ts";
import { count } from "./format.ts";
import { Dialog } from "./forms.tsx";
import { Home } from "./home.tsx";
import { describeKeys, useKeys } from "./keys.ts";
import { Notices } from "./notices.tsx";
import { keepFlushing, outbox } from "./outbox.ts";
import { linkTo, route } from "./route.ts";
import { Run } from "./run.tsx";

// A control character or a change of writing direction could make code read as other code, so each is spelled out.
const spelled = (child: unknown): unknown =>
  typeof child === "string" ? printable(child) : Array.isArray(child) ? child.map(spelled) : child;
const onVnode = options.vnode;
options.vnode = (vnode) => {
  if (typeof vnode.type === "string") Object.assign(vnode.props, { children: spelled(vnode.props.children) });
  onVnode?.(vnode);
};

function Trouble() {
  const [line, unsaved] = [useCell(connection), useCell(outbox).length];
  if (line === "open") return null;
  return (
    <div class="trouble" role="alert">
      <strong>{line === "lost" ? "The server has stopped." : "This browser is not signed in."}</strong> Run{" "}
      <code>pi-workflow ui</code> or <code>/workflow ui</code>, and open the address that it prints.{" "}
      {unsaved > 0 && `This browser keeps your ${count(unsaved, "unsaved edit")} until then.`}
    </div>
  );
}

function Page() {
  const [screen, runId, tab, item] = useCell(route);
  const [isHelping, setHelping] = useState(false);
  const shownRun = isReport ? String(embedded?.runId) : screen === "runs" ? runId : undefined;
  useKeys({
    "?": ["List these keys", () => setHelping(true)],
    h: !isReport && ["Go to all runs", () => location.assign(linkTo())],
  });
  useLayoutEffect(() => void scrollTo(0, 0), [screen, runId]);
  return (
    <>
      <header class="top">
        <a class="brand" href={linkTo()}>
          <svg viewBox="0 0 16 16" aria-hidden="true">
            <rect width="16" height="16" rx="4" />
            <path d="M4 5h5M6 8h6M5 11h4" />
          </svg>
          Workflows
        </a>
        {isReport && <span class="quiet">A read-only report</span>}
        <button type="button" class="link keys" onClick={() => setHelping(true)}>
          Keys <kbd>?</kbd>
        </button>
      </header>
      <Trouble />
      <main>
        {shownRun ? (
          <Run key={shownRun} runId={shownRun} tab={tab} item={item} />
        ) : screen === "compare" && runId && tab ? (
          <Compare first={runId} second={tab} />
        ) : (
          <Home />
        )}
      </main>
      {!isReport && <Notices />}
      {isHelping && (
        <Dialog title="Keys on this screen" onClose={() => setHelping(false)}>
          <dl class="facts">
            {[...describeKeys(), ["↑ ↓", "Move in a list, or between a diff's lines"]].map(([key, what]) => (
              <Fragment key={key}>
                <dt>
                  <kbd>{key}</kbd>
                </dt>
                <dd>{what}</dd>
              </Fragment>
            ))}
          </dl>
        </Dialog>
      )}
    </>
  );
}

if (!isReport) void connect().then(keepFlushing);
render(<Page />, document.getElementById("page") as HTMLElement);
