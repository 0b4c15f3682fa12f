const median = (values: number[]) => values.toSorted((a, b) => a - b)[values.length >> 1] ?? Number.NaN;
export const rounded = (value: number) => Math.round(value * 100) / 100;

/** The contenders take turns, so that a busy moment of the machine does not fall on one alone. Gives medians. */
export async function inTurns<Name extends string, Figures extends object>(
  rounds: number,
  contenders: Record<Name, () => Promise<Figures>>,
) {
  const entries = Object.entries<() => Promise<Figures>>(contenders).map(([name, run]) => ({
    name,
    run,
    results: [] as Figures[],
  }));
  for (let round = 0; round < rounds; round++) for (const { run, results } of entries) results.push(await run());
  const medians = (results: Figures[]) =>
    Object.fromEntries(
      Object.keys(results[0] ?? {}).map((key) => [
        key,
        median(results.map((result) => Number(Reflect.get(result, key)))),
      ]),
    );
  return Object.fromEntries(entries.map(({ name, results }) => [name, medians(results)])) as Record<Name, Figures>;
}
