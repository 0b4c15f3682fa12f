const MAX_ROUNDS = Number(process.env.BENCH_ROUNDS) || Number.POSITIVE_INFINITY;

const median = (values: number[]) => values.toSorted((a, b) => a - b)[values.length >> 1] ?? Number.NaN;
export const rounded = (value: number) => Math.round(value * 100) / 100;

/** Each figure's median, and under `range` its lowest and highest value. */
function summarize<Figures extends object>(results: Figures[]) {
  const columns = Object.keys(results[0] ?? {}).map((key) => ({
    key,
    values: results.map((result) => Number(Reflect.get(result, key))),
  }));
  const by = (summary: (values: number[]) => unknown) =>
    Object.fromEntries(columns.map(({ key, values }) => [key, summary(values)]));
  return { ...(by(median) as Figures), range: by((values) => [Math.min(...values), Math.max(...values)]) };
}

/** The contenders take turns, so that a busy moment of the machine does not fall on one alone. */
export async function inTurns<Name extends string, Figures extends object>(
  rounds: number,
  contenders: Record<Name, () => Promise<Figures>>,
) {
  const entries = Object.entries<() => Promise<Figures>>(contenders).map(([name, run]) => ({
    name,
    run,
    results: [] as Figures[],
  }));
  for (let round = 0; round < Math.min(rounds, MAX_ROUNDS); round++)
    for (const { run, results } of entries) results.push(await run());
  const summaries = entries.map(({ name, results }) => [name, summarize(results)]);
  return Object.fromEntries(summaries) as Record<Name, ReturnType<typeof summarize<Figures>>>;
}
