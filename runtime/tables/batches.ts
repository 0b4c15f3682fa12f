// Which rows go to one agent. Rows stay in the batch that they had before, so that its answer can be reused, and those
// that are added to a file make batches of their own.

/** About 25,000 tokens, which leaves room on a small window. */
const MAX_BATCH_BYTES = 100_000;

interface Rows {
  ids: readonly string[];
  bytesOf(id: string): number;
}

/** Each distinct id is in exactly one batch. */
export function batchesOf(rows: Rows, size: number, earlier: readonly string[][] = []): string[][] {
  const loose = new Set(rows.ids);
  const batches: string[][] = [];
  for (const batch of earlier) {
    if (batch.length > size || new Set(batch).size < batch.length || !batch.every((id) => loose.has(id))) continue;
    for (const id of batch) loose.delete(id);
    if (batch.length > 0) batches.push(batch);
  }
  let [open, bytes]: [string[] | undefined, number] = [undefined, 0];
  for (const id of loose) {
    bytes += rows.bytesOf(id);
    if (open && open.length < size && bytes <= MAX_BATCH_BYTES) open.push(id);
    else {
      [open, bytes] = [[id], rows.bytesOf(id)];
      batches.push(open);
    }
  }
  return batches;
}
