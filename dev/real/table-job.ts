// `extract` on a few dozen rows: a sample, the rest, and then the same with another wording, compared.
import assert from "node:assert/strict";
import type { Wire } from "../lab/wire.ts";
import { type Job, run } from "./jobs.ts";

const THINGS = ["hotel", "film", "soup", "phone", "book", "train"];
const VERDICTS = {
  positive: ["was wonderful", "made me very happy", "is the best I have had"],
  negative: ["was terrible", "made me very angry", "is the worst I have had"],
};
const TASKS = ["Say whether each review is positive or negative.", "Classify the sentiment of each customer's text."];
const ROWS_PER_AGENT = 3;

/** Made from the lists above, so each row's true label is known. The file does not have it. */
const ROWS = THINGS.flatMap((thing) =>
  [0, 1, 2].flatMap((nth) =>
    Object.entries(VERDICTS).map(([truth, verdicts]) => ({ review: `The ${thing} ${verdicts[nth]}.`, truth })),
  ),
);

export const labelTable: Job = async (site) => {
  const { lab } = site;
  lab.write("reviews.csv", ["review", ...ROWS.map(({ review }) => review)].join("\n"));
  const columns = { sentiment: Object.keys(VERDICTS) };
  const argsFor = (task: string) =>
    JSON.stringify({ file: "reviews.csv", task, columns, rowsPerAgent: ROWS_PER_AGENT });
  const [first, second] = TASKS.map(argsFor);
  const batches = ROWS.length / ROWS_PER_AGENT;

  const sample = await run(site, "run", `--sample 2 extract ${first}`);
  assert.deepEqual([sample.outcome.status, sample.outcome.sample?.of, sample.replies], ["waiting", batches, 2]);
  const whole = await run(site, "resume", sample.outcome.runId);
  assert.equal(whole.replies, batches - 2, "The server was asked for more than what was missing.");
  const other = await run(site, "run", `extract ${second}`);
  const [mine, theirs] = [whole, other].map(({ outcome }) => outcome.result.map(({ sentiment }: Wire) => sentiment));
  assert.ok([...mine, ...theirs].every(Boolean) && mine.length === ROWS.length, "A row has no label.");

  const { pairs, equal, low, high } = await lab.json(
    `/workflow compare --json ${whole.outcome.runId} ${other.outcome.runId}`,
  );
  const agreeing = (labels: string[], others: string[]) => labels.filter((label, nth) => label === others[nth]).length;
  assert.deepEqual([pairs, equal], [ROWS.length, agreeing(mine, theirs)], "compare does not count as the results do.");
  const right = [mine, theirs].map((labels) =>
    agreeing(
      labels,
      ROWS.map(({ truth }) => truth),
    ),
  );
  return `${whole.summary}; the wordings agree on ${equal} of ${pairs} (${low} to ${high}), and are right on ${right.join(" and ")}`;
};
