// A script's question in a terminal. Its text scrolls, and the choices or the editor stay in view.
import { type ExtensionUIContext, getSelectListTheme } from "@earendil-works/pi-coding-agent";
import { type Component, Editor, type KeybindingsManager, type TUI, type TuiMouseEvent } from "@earendil-works/pi-tui";
import { frame, type Hint, hintLine, screenHeight } from "./frame.ts";
import { confine, cut, type Ink, wrap } from "./layout.ts";
import { keyOf, Pager, stepOf } from "./pager.ts";

/** It comes up at any moment. Keys that were meant for something else are dropped until they pause for this long. */
const DEAF_MS = 500;
const MAX_CHOICES_SHOWN = 8;

/** All of its text is printable, but for each choice's `answer`, which is never shown. */
export interface QuestionDialog {
  title: string;
  text: string;
  notes: string[];
  choices: { label: string; answer: string }[] | undefined;
  draft: string;
  problem: string | undefined;
}

class QuestionScreen implements Component {
  readonly capturesViewportInput = true;
  readonly #dialog: QuestionDialog;
  readonly #tui: TUI;
  readonly #ink: Ink;
  readonly #keybindings: KeybindingsManager;
  readonly #done: (answer: string | null) => void;
  readonly #text = new Pager();
  readonly #editor: Editor | undefined;
  #deafUntil = performance.now() + DEAF_MS;
  /** None at first, so that a stray Enter chooses nothing. */
  #selected: number | undefined;
  #height = 0;

  constructor(
    dialog: QuestionDialog,
    tui: TUI,
    ink: Ink,
    keybindings: KeybindingsManager,
    done: (answer: string | null) => void,
  ) {
    this.#dialog = dialog;
    this.#tui = tui;
    this.#ink = ink;
    this.#keybindings = keybindings;
    this.#done = done;
    if (dialog.choices) return;
    const borderColor = (text: string) => ink.fg("borderMuted", text);
    const editor = new Editor(tui, { borderColor, selectList: getSelectListTheme() }, { paddingX: 1 });
    editor.setText(dialog.draft);
    editor.onSubmit = (text) => text.trim() && done(text);
    this.#editor = editor;
  }

  get focused(): boolean {
    return this.#editor?.focused ?? false;
  }

  set focused(isFocused: boolean) {
    if (this.#editor) this.#editor.focused = isFocused;
  }

  invalidate(): void {
    this.#editor?.invalidate();
  }

  handleMouse({ wheelDelta }: TuiMouseEvent) {
    if (!wheelDelta) return undefined;
    this.#text.move(wheelDelta);
    return { handled: true };
  }

  handleInput(data: string): void {
    const key = keyOf(data, this.#keybindings);
    const step = stepOf(key, this.#height);
    const { choices = [] } = this.#dialog;
    if (key === "escape") this.#done(null);
    else if (step && (key === "pageUp" || key === "pageDown")) this.#text.move(step);
    else if (this.#editor) this.#type(this.#editor, data);
    else if (step && (key === "up" || key === "down"))
      this.#selected = ((this.#selected ?? (step > 0 ? -1 : 0)) + step + choices.length) % choices.length;
    else if (key === "enter" && this.#selected !== undefined) this.#done(choices[this.#selected]?.answer ?? null);
  }

  render(width: number): string[] {
    const ink = this.#ink;
    const { title, text, notes, problem } = this.#dialog;
    const input = this.#editor?.render(width) ?? this.#choiceRows(width);
    const complaint = problem ? wrap(problem, width - 2).slice(0, 3) : [];
    this.#height = Math.max(1, screenHeight(this.#tui.terminal.rows) - 3 - input.length - complaint.length);
    const rows = [
      ...wrap(text, width - 4),
      ...notes.flatMap((note) => wrap(note, width - 4)).map((line) => ink.fg("muted", line)),
    ];
    const lines = this.#text.window(rows, this.#height).map((line) => ` ${line}`);
    const { position } = this.#text;
    const hints: Hint[] = [
      this.#editor ? ["⏎", "answer"] : this.#selected === undefined ? ["↑↓", "choose"] : ["⏎", "answer"],
      ...(position ? [["PgDn", "more"] satisfies Hint] : []),
      ...(this.#editor ? [["shift+⏎", "new line"] satisfies Hint] : []),
      ["esc", "later"],
    ];
    return confine(
      [
        ...frame([{ title, lines, note: position, width: width - 2 }], lines.length, ink),
        ...complaint.map((line) => ` ${ink.fg("warning", line)}`),
        ...input,
        ` ${hintLine(hints, ink, width - 1)}`,
      ],
      width,
    );
  }

  #type(editor: Editor, data: string): void {
    const now = performance.now();
    if (now < this.#deafUntil && !this.#dialog.problem) this.#deafUntil = now + DEAF_MS;
    else editor.handleInput(data);
  }

  #choiceRows(width: number): string[] {
    const ink = this.#ink;
    const { choices = [] } = this.#dialog;
    const from = Math.max(0, (this.#selected ?? 0) - MAX_CHOICES_SHOWN + 1);
    const rows = choices.slice(from, from + MAX_CHOICES_SHOWN).map(({ label }, index) => {
      const shown = cut(label, width - 3);
      return from + index === this.#selected ? ink.bold(ink.fg("accent", ` › ${shown}`)) : `   ${shown}`;
    });
    const below = choices.length - from - rows.length;
    return choices.length > MAX_CHOICES_SHOWN ? [...rows, ink.fg("dim", below > 0 ? `   ${below} more` : "")] : rows;
  }
}

export async function showQuestion(
  ui: ExtensionUIContext,
  dialog: QuestionDialog,
  signal: AbortSignal | undefined,
): Promise<string | null> {
  if (signal?.aborted) return null;
  const shown = new AbortController();
  return ui
    .custom<string | null>(
      (tui, ink, keybindings, done) => {
        signal?.addEventListener("abort", () => done(null), { signal: shown.signal });
        return new QuestionScreen(dialog, tui, ink, keybindings, done);
      },
      { blocked: { kind: "question", message: dialog.title } },
    )
    .finally(() => shown.abort());
}
