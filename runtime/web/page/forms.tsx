// Dialogs, and fields whose text outlives a reload.
import type { ComponentChildren } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { classes } from "./format.ts";

interface DialogProps {
  title: string;
  isWide?: boolean;
  /** The buttons that submit it. */
  choices?: string[];
  isDangerous?: boolean;
  onChoice?(choice: string, fields: Record<string, string>): void;
  onClose(): void;
  children?: ComponentChildren;
}

/** The focus starts in its field, or else on its text: a key that was meant for something else chooses nothing. */
export function Dialog({ title, isWide, choices = [], isDangerous, onChoice, onClose, children }: DialogProps) {
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  useLayoutEffect(() => {
    const element = dialog.current;
    element?.showModal();
    (element?.querySelector<HTMLElement>("[data-first]") ?? element?.querySelector<HTMLElement>(".body"))?.focus();
    // This gives the focus back.
    return () => element?.close();
  }, []);

  function submit(event: SubmitEvent): void {
    event.preventDefault();
    const fields = Object.fromEntries(new FormData(event.target as HTMLFormElement)) as Record<string, string>;
    onChoice?.((event.submitter as HTMLButtonElement).value, fields);
  }

  return (
    <dialog ref={dialog} class={classes(isWide && "wide")} aria-labelledby={titleId} onCancel={onClose}>
      <form onSubmit={submit}>
        <h2 id={titleId}>{title}</h2>
        {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls */}
        <div class="body" tabIndex={0}>
          {children}
        </div>
        <footer>
          <button type="button" onClick={onClose}>
            {choices.length > 0 ? "Cancel" : "Close"}
          </button>
          {choices.map((choice) => (
            <button key={choice} type="submit" value={choice} class={isDangerous ? "danger" : "primary"}>
              {choice}
            </button>
          ))}
        </footer>
      </form>
    </dialog>
  );
}

const draftKey = (name: string) => `draft ${name}`;

/** The rest of the names of the drafts that start like this. */
export const draftsUnder = (start: string): string[] =>
  Object.keys(localStorage).flatMap((key) =>
    key.startsWith(draftKey(start)) ? key.slice(draftKey(start).length) : [],
  );

interface ComposerProps {
  /** What its draft is kept under. */
  name: string;
  label: string;
  verb: string;
  initial?: string | undefined;
  /** Gives whether the text has arrived. If not, it stays. */
  onSend(text: string): boolean | Promise<boolean>;
  /** With this, the field takes the focus. */
  onCancel?: (() => void) | undefined;
}

export function Composer({ name, label, verb, initial = "", onSend, onCancel }: ComposerProps) {
  const [text, setText] = useState(() => localStorage.getItem(draftKey(name)) ?? initial);
  const field = useRef<HTMLTextAreaElement>(null);
  useLayoutEffect(() => {
    const before = document.activeElement as HTMLElement | null;
    if (!onCancel) return;
    field.current?.focus();
    return () => queueMicrotask(() => document.activeElement === document.body && before?.focus());
  }, []);

  function write(value: string): void {
    if (value) localStorage.setItem(draftKey(name), value);
    else localStorage.removeItem(draftKey(name));
    setText(value);
  }
  async function send(event: Event): Promise<void> {
    event.preventDefault();
    if (text.trim() && (await onSend(text.trim()))) write("");
  }
  function onKeyDown(event: KeyboardEvent): void {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) void send(event);
    // It never throws a text away.
    else if (event.key === "Escape") text === initial && onCancel ? onCancel() : field.current?.blur();
  }
  function cancel(): void {
    write("");
    onCancel?.();
  }

  return (
    <form class="composer" onSubmit={send}>
      <textarea
        ref={field}
        rows={2}
        aria-label={label}
        placeholder={label}
        value={text}
        onInput={(event) => write(event.currentTarget.value)}
        onKeyDown={onKeyDown}
      />
      <div>
        <small>
          <kbd>Ctrl</kbd> <kbd>Enter</kbd>
        </small>
        {onCancel && (
          <button type="button" onClick={cancel}>
            Cancel
          </button>
        )}
        <button type="submit" class="primary" disabled={!text.trim()}>
          {verb}
        </button>
      </div>
    </form>
  );
}
