import { type Static, Type } from "typebox";

const Amount = Type.Number({ minimum: 0 });
export const UsageSchema = Type.Object({
  input: Amount,
  output: Amount,
  cacheRead: Amount,
  cacheWrite: Amount,
  costUsd: Amount,
});
export type Usage = Static<typeof UsageSchema>;

export const NO_USAGE: Readonly<Usage> = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, costUsd: 0 };

export const addUsage = (a: Usage, b: Usage): Usage => ({
  input: a.input + b.input,
  output: a.output + b.output,
  cacheRead: a.cacheRead + b.cacheRead,
  cacheWrite: a.cacheWrite + b.cacheWrite,
  costUsd: a.costUsd + b.costUsd,
});

export const totalTokens = (usage: Usage): number => usage.input + usage.output + usage.cacheRead + usage.cacheWrite;

/** Brisk for a large model. */
const OUTPUT_TOKENS_PER_SECOND = 80;

/** An estimate for output that nobody saw: hidden thinking, or a reply that was lost. */
export const outputTokensIn = (milliseconds: number): number =>
  Math.ceil((milliseconds / 1000) * OUTPUT_TOKENS_PER_SECOND);
