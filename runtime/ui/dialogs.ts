import type { ExtensionUIContext } from "@earendil-works/pi-coding-agent";

/** The plain dialogs. pi has them in its terminal and over RPC, and the command line and MCP have their own. */
export interface Dialogs extends Pick<ExtensionUIContext, "select" | "confirm" | "input" | "editor"> {
  /** Shows a text for reading. Without it, the editor does. */
  view?(title: string, text: string): Promise<unknown>;
}

/** Where a person is asked. */
export interface Asker {
  dialogs: Dialogs;
  /** Only in pi's terminal, which can show screens of our own. */
  screens?: ExtensionUIContext | undefined;
  /** Keeps what else is on screen out of a dialog's way. */
  inFront<Answer>(dialog: Promise<Answer>): Promise<Answer>;
  /** Shows a long text ahead of a question. */
  print(text: string): void;
  warn(text: string): void;
}
