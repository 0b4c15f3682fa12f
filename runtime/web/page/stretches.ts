import type { Step } from "../../views/timeline.ts";

/** One that is still open lasts until `nowMs`. */
export const stretchesOf = (steps: Step[], nowMs: number) =>
  steps.flatMap(([from, doing], nth) =>
    doing ? { from, to: Math.max(from, steps[nth + 1]?.[0] ?? nowMs), doing } : [],
  );

export function timeSpent(steps: Step[], nowMs: number) {
  const sums = new Map<NonNullable<Step[1]>, number>();
  for (const { from, to, doing } of stretchesOf(steps, nowMs)) sums.set(doing, (sums.get(doing) ?? 0) + to - from);
  return sums;
}
