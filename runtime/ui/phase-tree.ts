import { emptyTally, type PhaseState, type RunState, type Tally } from "../store/state.ts";

/** A phase, or a child workflow with all the phases below it. */
export interface Branch {
  key: string;
  title: string;
  depth: number;
  phases: PhaseState[];
  /** Its calls are those of the branches below it. */
  isSummary: boolean;
  tally: Tally;
  hasBegun: boolean;
}

function tallyOf(phases: PhaseState[]): Tally {
  const sum = emptyTally();
  for (const { tally } of phases) for (const key of Object.keys(sum) as (keyof Tally)[]) sum[key] += tally[key];
  return sum;
}

/** The phases in order, with each child workflow under the phase that started it. */
export function phaseTree({ phases, children }: RunState): Branch[] {
  const byWorkflow = Map.groupBy(phases.values(), ({ workflow }) => workflow);
  // The journal names a parent's phase by title alone: the launched script's own, or else the latest child's.
  const parents = new Map<string | undefined, PhaseState>(byWorkflow.get(0)?.map((phase) => [phase.title, phase]));
  const started = new Map<PhaseState | undefined, number[]>();
  for (const [workflow, { parentPhase }] of children) {
    const parent = parents.get(parentPhase);
    if (!started.get(parent)?.push(workflow)) started.set(parent, [workflow]);
    for (const phase of byWorkflow.get(workflow) ?? [])
      if (parents.get(phase.title)?.workflow !== 0) parents.set(phase.title, phase);
  }

  function ofChild(workflow: number, depth: number): Branch[] {
    const below = ofWorkflow(workflow, depth + 1);
    const own = below.flatMap((branch) => (branch.isSummary ? [] : branch.phases));
    const title = children.get(workflow)?.name ?? "";
    const child = { key: `child ${workflow}`, title, depth, phases: own, tally: tallyOf(own), hasBegun: true };
    // A child with no phases of its own needs no second line.
    if (below.length === 1 && own[0]?.title === "") return [{ ...child, isSummary: false }];
    return [{ ...child, isSummary: true }, ...below];
  }

  function ofWorkflow(workflow: number, depth: number): Branch[] {
    return (byWorkflow.get(workflow) ?? []).flatMap((phase) => {
      const below = (started.get(phase) ?? []).flatMap((child) => ofChild(child, depth + 1));
      const { title, tally, hasBegun } = phase;
      const nested = below.flatMap((branch) => (branch.isSummary ? [] : branch.phases));
      // A phase that only starts children stands for them.
      const isHolder = tally.total === 0 && below.length > 0;
      const branch = { key: `${workflow} ${title}`, title: title || "Agents", depth, isSummary: isHolder };
      const content = isHolder
        ? { phases: nested, tally: tallyOf(nested), hasBegun: true }
        : { phases: [phase], tally, hasBegun };
      return [{ ...branch, ...content }, ...below];
    });
  }

  return [...ofWorkflow(0, 0), ...(started.get(undefined) ?? []).flatMap((child) => ofChild(child, 0))];
}
