// Works for as long as the launcher's output tokens last. Try it with --budget 20000.
export const meta = {
  name: "budget-loop",
  description: "Hunt for untested edge cases until the ideas, the budget or the rounds run out",
  whenToUse: 'Takes a folder (default "."), or {"path": …}',
};

// With no cap, budget.remaining() is Infinity, so the loop needs a bound of its own.
const MAX_ROUNDS = budget.total === null ? 3 : 20;

const folder = (typeof args === "string" ? args : args?.path) || ".";
const cases = new Set();
const result = (stoppedBecause) => ({ cases: [...cases].sort(), stoppedBecause, outputTokens: budget.spent() });

let dearestRound = 0;
for (let round = 1; round <= MAX_ROUNDS; round++) {
  if (budget.remaining() < dearestRound) return result("Too little budget for another round; there may be more.");
  const spentBefore = budget.spent();
  const knownBefore = cases.size;

  let found;
  try {
    found = await agent(
      `Find up to five edge cases that the code under "${folder}" can meet and no test covers. Give each as
"path:line: the input, and what should happen". An empty list is better than a repeat or a rewording of these:

${[...cases].sort().join("\n") || "(none yet)"}`,
      { label: `hunt:${round}`, schema: { type: "array", items: { type: "string" }, maxItems: 5 } },
    );
  } catch (error) {
    // The check above is an estimate. A call that meets the cap rejects, and earlier rounds should survive that.
    if (/** @type {Workflow.CallError} */ (error).kind !== "budget_exhausted") throw error;
    return result(`The budget ran out in round ${round}; there may be more.`);
  }
  if (!found && round === 1) throw new Error(`Could not search ${folder}: the agent failed.`);
  if (!found) return result(`The agent failed in round ${round}; there may be more.`);

  for (const edgeCase of found) cases.add(edgeCase);
  if (cases.size === knownBefore) return result(`Round ${round} found nothing new.`);
  dearestRound = Math.max(dearestRound, budget.spent() - spentBefore);
}
return result(`Reached the limit of ${MAX_ROUNDS} rounds; there may be more.`);
