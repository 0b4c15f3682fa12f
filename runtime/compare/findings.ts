// Which findings of two runs are one defect. By the code that they point at, as wording and line numbers vary.
import { nearness, parseAnchor } from "../findings/anchor.ts";
import { pairOff } from "../findings/compare.ts";
import type { Finding } from "../findings/finding.ts";

/** Of each run's findings, those that it reported and the other did not. */
export function findingsOnlyIn(...runs: [Finding[], Finding[]]): [Finding[], Finding[]] {
  const [first = [], second = []] = runs.map((findings) => findings.filter(({ verdict }) => verdict));
  const keyOf = ({ file, kind }: Finding) => JSON.stringify([file, kind]);
  const [alike, byId] = [Map.groupBy(second, keyOf), Map.groupBy(second, ({ id }) => id)];
  const pairs = first.flatMap((one) => [
    // The baseline follows a finding to another file, and its id with it.
    ...(byId.get(one.id) ?? []).map((other) => ({ one, other, cost: [0, 0] })),
    ...(alike.get(keyOf(one)) ?? []).flatMap((other) => {
      const score = nearness(parseAnchor(one.anchor), parseAnchor(other.anchor));
      return score > 0 ? { one, other, cost: [1, -score] } : [];
    }),
  ]);
  const sidesOf = ({ one, other }: (typeof pairs)[number]) => [one, other];
  const paired = new Set(pairOff(pairs, sidesOf).flatMap(sidesOf));
  return [first.filter((each) => !paired.has(each)), second.filter((each) => !paired.has(each))];
}
