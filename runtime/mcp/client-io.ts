// The person behind an MCP client, who is reached by elicitation.
import type { McpServer } from "@modelcontextprotocol/server";
import { forShell } from "../commands/advice.ts";
import { askingThrough } from "../commands/dialogs.ts";
import { type Io, QUIET } from "../commands/io.ts";
import type { Dialogs } from "../ui/dialogs.ts";
import { printable } from "../ui/text.ts";

/** The SDK's own limit, a minute, is too short for a person who reads a script. */
const ANSWER_LIMIT_MS = 24 * 3_600_000;

export interface ClientIo extends Io {
  /** The last dialog got no answer. A client with no UI dismisses or declines each by itself. */
  wasDismissed(): boolean;
}

/** Stdout is the client's. */
const warn = (text: string) => console.error(printable(forShell(text)));

export function clientIo({ server }: McpServer, mayAsk: boolean): ClientIo {
  let wasDismissed = false;
  const quiet = { ...QUIET, warn, wasDismissed: () => wasDismissed };
  if (!mayAsk || !server.getClientCapabilities()?.elicitation?.form) return quiet;

  async function elicit(message: string, choices?: string[], signal?: AbortSignal): Promise<string | undefined> {
    const answer = choices ? ({ type: "string", enum: choices } as const) : ({ type: "string" } as const);
    const requestedSchema = { type: "object" as const, properties: { answer }, required: ["answer"] };
    const reply = await server
      .elicitInput({ message: printable(message), requestedSchema }, { signal, timeout: ANSWER_LIMIT_MS })
      .catch((error) => void (signal?.aborted || warn(`The client could not ask its user: ${error}`)));
    const text = reply?.action === "accept" ? reply.content?.answer : undefined;
    wasDismissed = typeof text !== "string";
    return typeof text === "string" ? text : undefined;
  }

  const dialogs: Dialogs = {
    select: (title, choices, options) => elicit(forShell(title), choices, options?.signal),
    confirm: async (title, text, options) =>
      (await dialogs.select(`${title}\n${text}`, ["Yes", "No"], options)) === "Yes",
    input: (title, _placeholder, options) => elicit(title, undefined, options?.signal),
    editor: async () => undefined,
    view: (title, text) => elicit(`${title}\n\n${text}`, ["Back"]),
  };
  const { ask } = askingThrough({ dialogs, inFront: (dialog) => dialog, print: warn, warn });
  return {
    ...quiet,
    isAttended: true,
    // A client may answer a dialog by itself, and a higher ceiling would outlast the run.
    ask: (question, signal) => (question.type === "raise_ceiling" ? quiet.ask : ask)(question, signal),
  };
}
