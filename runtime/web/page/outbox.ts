// Marks and comments wait in the browser's storage until the server has them, so a reload or a stopped server loses none.
import { useMemo } from "preact/hooks";
import type { ReviewEdit } from "../../store/review.ts";
import type { ReviewView } from "../../views/review.ts";
import { complain } from "./act.ts";
import { Cell, useCell } from "./cell.ts";
import { connection, isReport, type Refusal, request } from "./connection.ts";
import { sourceOf, useRunView } from "./views.ts";

const PREFIX = "edit ";

/** Each has a key of its own, as tabs write at the same time. */
const stored = () =>
  Object.keys(localStorage)
    .filter((key) => key.startsWith(PREFIX))
    .sort()
    .map((key) => ({ key, ...(JSON.parse(localStorage.getItem(key) ?? "") as { runId: string; edit: ReviewEdit }) }));

export const outbox = new Cell(isReport ? [] : stored());

async function sendAll(): Promise<void> {
  for (const [runId, entries] of Map.groupBy(stored(), (entry) => entry.runId)) {
    const edits = entries.map(({ edit }) => edit);
    try {
      const view = await request<ReviewView>(`/api/runs/${runId}/review`, { edits });
      sourceOf<ReviewView>(`runs/${runId}/review`).value = { view, at: Date.now() };
    } catch (error) {
      const { isPassing, status, message } = error as Refusal;
      if (isPassing) return;
      const texts = edits.flatMap((edit) => (edit.type === "comment" ? edit.text : []));
      complain([`Your review was not saved. ${message}`, ...texts].join("\n"));
      if (status === 500) continue;
    }
    for (const { key } of entries) localStorage.removeItem(key);
    outbox.value = stored();
  }
}

/** One tab at a time, so that the edits keep their order. */
export const flush = (): Promise<void> => navigator.locks.request("outbox", sendAll);

let serial = 0;

export function editReview(runId: string, edit: ReviewEdit): void {
  const key = `${PREFIX}${Date.now()} ${String(serial++).padStart(6, "0")} ${crypto.randomUUID()}`;
  localStorage.setItem(key, JSON.stringify({ runId, edit }));
  outbox.value = stored();
  void flush();
}

export function keepFlushing(): void {
  addEventListener("storage", () => {
    outbox.value = stored();
  });
  connection.onChange(() => void flush());
  void flush();
}

function withEdit(view: ReviewView, edit: ReviewEdit): ReviewView {
  if (edit.type === "mark") {
    const isIt = ({ changeId, trees }: ReviewView["changes"][number]) =>
      changeId === edit.changeId && trees === edit.trees;
    return { ...view, changes: view.changes.map((change) => (isIt(change) ? { ...change, mark: edit.mark } : change)) };
  }
  const at = view.comments.findIndex(({ id }) => id === edit.id);
  const replacement = edit.type === "comment" ? [edit] : [];
  return { ...view, comments: view.comments.toSpliced(at < 0 ? view.comments.length : at, 1, ...replacement) };
}

/** The stored review, with what is still on its way there. */
export function useReview(runId: string) {
  const loaded = useRunView(runId, "review");
  const waiting = useCell(outbox);
  return useMemo(() => {
    const edits = waiting.flatMap((entry) => (entry.runId === runId ? entry.edit : []));
    return { ...loaded, view: loaded.view && edits.reduce(withEdit, loaded.view) };
  }, [loaded, waiting, runId]);
}
