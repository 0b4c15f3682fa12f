// pi's end of the channel to the `pi-workflow` that started it.
import type { Dialog, FromPi, Request, ToPi } from "../../bridge/protocol.ts";

export const tell = (workflowBridge: FromPi["workflowBridge"]): void =>
  void (process.connected && process.send?.({ workflowBridge } satisfies FromPi, () => {}));

/** The first message that `pick` makes something of, or null if the signal aborts first. */
function receive<Picked>(pick: (message: ToPi["workflowBridge"]) => Picked | undefined, signal?: AbortSignal) {
  const { promise, resolve } = Promise.withResolvers<Picked | null>();
  const onAbort = () => resolve(null);
  function onMessage(received: unknown): void {
    const message = (received as Partial<ToPi> | null)?.workflowBridge;
    const picked = message && pick(message);
    if (picked !== undefined) resolve(picked);
  }
  process.on("message", onMessage);
  signal?.addEventListener("abort", onAbort);
  return promise.finally(() => {
    process.off("message", onMessage);
    signal?.removeEventListener("abort", onAbort);
  });
}

export function receiveRequest(): Promise<Request | null> {
  const request = receive((message) => (message.type === "request" ? message.request : undefined));
  tell({ type: "ready" });
  return request;
}

let lastId = 0;

/** Null if the dialog is dismissed, or the signal closes it. */
export async function showDialog(dialog: Dialog, signal?: AbortSignal): Promise<string | null> {
  if (signal?.aborted) return null;
  const id = ++lastId;
  tell({ type: "dialog", id, dialog });
  const text = await receive(
    (message) => (message.type === "answer" && message.id === id ? message.text : undefined),
    signal,
  );
  tell({ type: "close", id });
  return text;
}
