// Asks the server to do something to a run, and tells the reader how that went.
import type { Action } from "../actions.ts";
import type { Ending } from "../tasks.ts";
import { Cell } from "./cell.ts";
import { type Refusal, request } from "./connection.ts";

const TOAST_MS = 7000;

export const toasts = new Cell<Ending[]>([]);
/** The actions that this tab waits for. */
export const underWay = new Cell<Action[]>([]);

export function dismissToast(toast: Ending): void {
  toasts.value = toasts.value.filter((other) => other !== toast);
}

const isPlain = ({ status, warnings }: Ending) => status !== "failed" && warnings.length === 0;

/** A failure or a warning stays until it is put away. */
function toast(ending: Ending): void {
  toasts.value = [...toasts.value.filter((other) => !isPlain(other) && other.text !== ending.text), ending];
  if (isPlain(ending)) setTimeout(dismissToast, TOAST_MS, ending);
}

export const complain = (text: string) => toast({ status: "failed", text, warnings: [] });

/** Gives whether it was done. A second click while it is under way does nothing. */
export async function act(runId: string, action: Action): Promise<boolean> {
  if (underWay.value.some((other) => JSON.stringify(other) === JSON.stringify(action))) return false;
  underWay.value = [...underWay.value, action];
  const ending = await request<Ending>(`/api/runs/${runId}/actions`, action).catch(
    ({ message }: Refusal): Ending => ({ status: "failed", text: message, warnings: [] }),
  );
  underWay.value = underWay.value.filter((other) => other !== action);
  toast(ending);
  return ending.status === "done";
}
