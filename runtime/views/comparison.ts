// Two runs side by side. It says how often they agree, and cannot say which is right.
import { type Agreement, agreementOf, fieldsOf, isEqual, itemsOf } from "../compare/agreement.ts";
import { findingsOnlyIn } from "../compare/findings.ts";
import { pairsOf, type Side, sidesOf } from "../compare/pairing.ts";
import type { Finding } from "../findings/finding.ts";
import { type Outcome, outcomeOf } from "../store/outcome.ts";
import type { StoredRun } from "../store/stored-run.ts";

type Both<T> = [T, T];

export interface ComparedRun extends Pick<Outcome, "runId" | "name" | "status" | "elapsedMs"> {
  models: string[];
  agents: number;
  /** The run's whole bill. */
  costUsd: number;
  /** What its answers to the paired calls cost, also those that another run paid for. */
  pairedCostUsd: number;
  failures: Pick<Outcome["failures"][number], "callId" | "label" | "kind" | "message">[];
  /** Its agents that the other run has no match for. */
  unpaired: { callId: string; label: string }[];
  /** The findings that it has reported, and the other run has not. */
  ownFindings: Finding[];
}

export interface Difference {
  label: string;
  phase: string;
  callIds: Both<string>;
  /** The entry's, where an answer covers several items. */
  id?: string | number | undefined;
  /** Empty unless both answers are objects. */
  fields: string[];
  values: Both<unknown>;
}

/** `pairs` counts the items that both runs have answered. */
export interface Comparison extends Agreement {
  runs: Both<ComparedRun>;
  /** Paired calls of which one or both have no answer. */
  unanswered: number;
  fields: (Agreement & { phase: string; field: string })[];
  differences: Difference[];
}

const dollars = (amount: number) => Math.round(amount * 1e9) / 1e9;

function comparedRunOf(outcome: Outcome, sides: Side[], paired: Side[], ownFindings: Finding[]): ComparedRun {
  const { runId, name, status, elapsedMs, totalUsage, failures } = outcome;
  const isPaired = new Set(paired);
  return {
    ...{ runId, name, status, elapsedMs },
    models: [...new Set(sides.flatMap(({ call }) => call.model ?? []))],
    agents: sides.length,
    costUsd: totalUsage.costUsd,
    pairedCostUsd: dollars(paired.reduce((sum, { call }) => sum + call.usage.costUsd + call.earlierUsage.costUsd, 0)),
    failures: failures.map(({ callId, label, kind, message }) => ({ callId, label, kind, message })),
    unpaired: sides.filter((side) => !isPaired.has(side)).map(({ call: { callId, label } }) => ({ callId, label })),
    ownFindings,
  };
}

export function comparisonOf(first: StoredRun, second: StoredRun): Comparison {
  const sides: Both<Side[]> = [sidesOf(first), sidesOf(second)];
  const pairs = pairsOf(...sides);
  const tallies = new Map<string, { phase: string; field: string; pairs: number; equal: number }>();
  const differences: Difference[] = [];
  let [items, unanswered] = [0, 0];
  for (const [{ call, answer }, other] of pairs) {
    if (!answer || !other.answer) {
      unanswered++;
      continue;
    }
    const phase = call.phase.title;
    for (const { id, values } of itemsOf(first.folder.get(answer), second.folder.get(other.answer))) {
      items++;
      const fields = fieldsOf(...values);
      for (const [field, agrees] of fields) {
        const key = JSON.stringify([phase, field]);
        const tally = tallies.get(key) ?? { phase, field, pairs: 0, equal: 0 };
        tallies.set(key, { ...tally, pairs: tally.pairs + 1, equal: tally.equal + Number(agrees) });
      }
      const differing = fields.filter(([, agrees]) => !agrees).map(([field]) => field);
      if (fields.length > 0 ? differing.length === 0 : isEqual(...values)) continue;
      differences.push({
        label: call.label,
        phase,
        callIds: [call.callId, other.call.callId],
        id,
        fields: differing,
        values,
      });
    }
  }
  const outcomes: Both<Outcome> = [outcomeOf(first), outcomeOf(second)];
  const ownFindings = findingsOnlyIn(outcomes[0].findings ?? [], outcomes[1].findings ?? []);
  const runOf = (nth: 0 | 1) =>
    comparedRunOf(
      outcomes[nth],
      sides[nth],
      pairs.map((pair) => pair[nth]),
      ownFindings[nth],
    );
  return {
    runs: [runOf(0), runOf(1)],
    ...agreementOf(items - differences.length, items),
    unanswered,
    fields: [...tallies.values()].map(({ phase, field, equal, pairs }) => ({
      phase,
      field,
      ...agreementOf(equal, pairs),
    })),
    differences,
  };
}
