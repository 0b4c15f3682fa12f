// What `pi-workflow` and the pi that it starts tell each other. That pi serves one request, and exits.

/** `canAsk`: a person is there to answer dialogs. */
export type Request = { canAsk: boolean } & (
  | { type: "command"; words: string[]; hasYes: boolean }
  | { type: "run"; input: object; approvesWorkflows: boolean }
  | { type: "status"; input: object }
);

/** With no `choices`, the answer is a line of text. */
export interface Dialog {
  text: string;
  choices?: string[] | undefined;
}

/** Gives one of the choices or the text; null if the dialog is dismissed, or the signal closes it. */
export type ShowDialog = (dialog: Dialog, signal: AbortSignal) => Promise<string | null>;

/** A tool's answer. A command has none: it writes to stdout and stderr, and sets the exit code. */
export interface Reply {
  text: string;
  data?: unknown;
  isError?: boolean;
}

/** Both go under a key of their own, as the user's extensions share the channel. */
export interface ToPi {
  workflowBridge: { type: "request"; request: Request } | { type: "answer"; id: number; text: string | null };
}

export interface FromPi {
  workflowBridge:
    | { type: "ready" }
    | { type: "dialog"; id: number; dialog: Dialog }
    | { type: "close"; id: number }
    | { type: "reply"; reply: Reply };
}
