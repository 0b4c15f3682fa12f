// The small pieces that every screen is made of.
import { type ComponentChildren, h } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { Prose } from "../../views/prose.ts";
import { classes, number, percent } from "./format.ts";
import { useKeys } from "./keys.ts";
import type { Loaded } from "./views.ts";

export type Tone = "good" | "bad" | "warn" | "live" | "quiet";

const TONES: Record<string, Tone> = {
  completed: "good",
  failed: "bad",
  unreadable: "bad",
  running: "live",
  queued: "quiet",
  cancelled: "quiet",
  skipped: "quiet",
};
export const toneOf = (status: string): Tone => TONES[status] ?? "warn";

export const statusText = (status: string) => (status === "budget_exhausted" ? "over budget" : status);

export const isOpen = (status: string) => ["queued", "running", "paused"].includes(status);

export const Badge = ({ tone = "quiet", children }: { tone?: Tone | undefined; children: ComponentChildren }) => (
  <span class={`badge ${tone}`}>{children}</span>
);

/** A run that has lost work is never plainly green. */
export function Status({ status, failures = 0, isHeld }: { status: string; failures?: number; isHeld?: boolean }) {
  if (status === "running" && isHeld) return <Badge tone="warn">waiting</Badge>;
  if (status === "completed" && failures > 0) return <Badge tone="warn">incomplete</Badge>;
  return <Badge tone={toneOf(status)}>{statusText(status)}</Badge>;
}

export const Meter = ({ whole, parts }: { whole: number; parts: [amount: number, tone: Tone][] }) => (
  <span class="meter" aria-hidden="true">
    {parts.map(
      ([amount, tone]) => amount > 0 && <i key={tone} class={tone} style={{ width: percent(amount, whole) }} />,
    )}
  </span>
);

export const Empty = ({ title, children }: { title: string; children?: ComponentChildren }) => (
  <div class="empty">
    <strong>{title}</strong>
    {children && <p>{children}</p>}
  </div>
);

export const Callout = ({
  tone,
  title,
  children,
}: {
  tone: Tone;
  title?: ComponentChildren;
  children?: ComponentChildren;
}) => (
  <div class={`callout ${tone}`}>
    {title && <strong>{title}</strong>}
    {children}
  </div>
);

/** What stands in for a view that has not come. */
export const Pending = ({ of: { error } }: { of: Loaded<unknown> }) =>
  error ? (
    <Callout tone="bad" title="This cannot be shown">
      <p class="lines">{error}</p>
    </Callout>
  ) : (
    <p class="empty loading">Loading…</p>
  );

export const Card = ({
  title,
  aside,
  children,
}: {
  title: string;
  aside?: ComponentChildren;
  children: ComponentChildren;
}) => (
  <section class="card">
    <header>
      <h2>{title}</h2>
      {aside}
    </header>
    {children}
  </section>
);

const FOLDED = { length: 2500, lines: 30 };

/** Somebody else's text, as it is. A long one is folded. */
export function Text({ text, isCode }: { text: string; isCode?: boolean }) {
  const [isWhole, setWhole] = useState(false);
  const start = text.slice(0, FOLDED.length).split("\n", FOLDED.lines).join("\n");
  const isFolded = !isWhole && text.length > start.length + 200;
  return (
    <div class={classes("text", isCode && "code")}>
      <pre>{isFolded ? `${start}…` : text}</pre>
      {isFolded && (
        <button type="button" class="link" onClick={() => setWhole(true)}>
          Show all {number(text.length)} characters
        </button>
      )}
    </div>
  );
}

/** A failure's first line is a sentence. The rest is what a program has printed. */
export function Reason({ text }: { text: string }) {
  const [first = "", ...rest] = text.split("\n");
  return (
    <>
      <Text text={first} />
      {rest.length > 0 && <Text text={rest.join("\n")} isCode />}
    </>
  );
}

const drawProse = (node: Prose): ComponentChildren =>
  typeof node === "string"
    ? node
    : h(
        node.tag,
        node.href ? { href: node.href, target: "_blank", rel: "noreferrer" } : { start: node.start },
        ...node.has.map(drawProse),
      );

export const Markdown = ({ prose }: { prose: Prose[] }) => <div class="prose">{prose.map(drawProse)}</div>;

export function Search({ label, value, onChange }: { label: string; value: string; onChange(value: string): void }) {
  const field = useRef<HTMLInputElement>(null);
  useKeys({ "/": ["Search", () => field.current?.focus()] });
  return (
    <input
      ref={field}
      type="search"
      aria-label={label}
      placeholder={label}
      value={value}
      onInput={(event) => onChange(event.currentTarget.value)}
      onKeyDown={(event) => event.key === "Enter" && event.currentTarget.blur()}
    />
  );
}

interface FilterProps<Name> {
  label: string;
  counts: [name: Name, count: number][];
  value: Name;
  onChange(value: NoInfer<Name>): void;
}

export function Filter<Name extends string>({ label, counts, value, onChange }: FilterProps<Name>) {
  return (
    <fieldset class="filter" aria-label={label}>
      {counts.map(([name, count]) => (
        <button key={name} type="button" aria-pressed={name === value} onClick={() => onChange(name)}>
          {name} <small>{number(count)}</small>
        </button>
      ))}
    </fieldset>
  );
}

interface SelectProps {
  label: string;
  /** What the empty value is called. */
  all: string;
  options: [value: string, text: string][];
  value: string;
  onChange(value: string): void;
}

export const Select = ({ label, all, options, value, onChange }: SelectProps) => (
  <select aria-label={label} value={value} onChange={(event) => onChange(event.currentTarget.value)}>
    <option value="">{all}</option>
    {options.map(([option, text]) => (
      <option key={option} value={option}>
        {text}
      </option>
    ))}
  </select>
);

/** The time, anew each second while something is going. */
export function useNow(isGoing: boolean, everyMs = 1000): number {
  const [, setTick] = useState(0);
  useEffect(() => {
    const timer = isGoing ? setInterval(() => setTick(Date.now()), everyMs) : undefined;
    return () => clearInterval(timer);
  }, [isGoing, everyMs]);
  return Date.now();
}

export function useTitle(title: string): void {
  useEffect(() => {
    document.title = title;
  }, [title]);
}
