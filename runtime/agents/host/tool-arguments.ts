// Tool arguments that were no JSON object. pi gives `{}` for them, with the reason and the text in `argumentsError`.

import type { ToolCall } from "@earendil-works/pi-ai";
import { containerIn } from "../../script/json-strings.ts";
import { BEFORE_TEXT } from "./pi-workarounds.ts";

/** One sentence on what is wrong with the text. */
export const problemOf = (argumentsError: string): string => argumentsError.split(BEFORE_TEXT, 1)[0] ?? "";

/** Takes an object that was sent as a string of JSON. Anything else keeps its error, in words that say what to do. */
export function rereadArguments(call: ToolCall): void {
  const { argumentsError } = call;
  if (argumentsError === undefined) return;
  const reason = problemOf(argumentsError);
  const text = argumentsError.slice(reason.length + BEFORE_TEXT.length);
  const parsed = containerIn(text);
  if (parsed && !Array.isArray(parsed)) {
    call.arguments = parsed as ToolCall["arguments"];
    delete call.argumentsError;
    return;
  }
  const problem = parsed ? "a list, not a JSON object" : `broken or cut-off JSON (${reason})`;
  call.argumentsError = `The arguments are ${problem}.${BEFORE_TEXT}${text}\n\nNothing was done. Send the whole call again.`;
}
