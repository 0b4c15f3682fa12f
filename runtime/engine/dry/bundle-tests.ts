// A bundle's tests, each as a dry run.
import { isDeepStrictEqual } from "node:util";
import { messageOf } from "../../common/errors.ts";
import { count, headline } from "../../common/text.ts";
import type { Bundle } from "../../library/bundle.ts";
import type { Script } from "../../script/parse.ts";
import type { Outcome } from "../../store/outcome.ts";
import type { FrontEnd } from "../front-end.ts";
import { dryRun } from "../start.ts";

const MAX_TESTS = 20;
const TEST_TIME_MS = 10_000;

type Test = Bundle["tests"][number];

function verdictOf({ error, failures, result, dryRun }: Outcome, { expected }: Test): string {
  const problem = error ?? failures[0];
  const madeUp = dryRun?.madeUpAnswers ?? 0;
  if (problem) return `fails${madeUp > 0 ? " on made-up answers" : ""}: ${problem.message}`;
  if (expected === undefined) return "runs to its end";
  if (isDeepStrictEqual(result, expected)) return "passes";
  if (madeUp > 0) return `runs to its end. With ${count(madeUp, "made-up answer")}, its result is not compared`;
  return `fails: it gives ${headline(JSON.stringify(result), 200)}, not ${headline(JSON.stringify(expected), 200)}`;
}

/** A line for each test. */
export async function testBundle({ tests, policy }: Bundle, script: Script, frontEnd: FrontEnd): Promise<string[]> {
  const lines: string[] = [];
  for (const test of tests.slice(0, MAX_TESTS)) {
    const request = {
      by: "person",
      script,
      args: test.args ?? undefined,
      tools: policy.tools,
      caps: { timeoutMs: TEST_TIME_MS },
    } as const;
    const verdict = await dryRun(request, frontEnd, test.answers).then(
      (outcome) => verdictOf(outcome, test),
      (error) => `cannot run here: ${messageOf(error)}`,
    );
    lines.push(`"${headline(test.name, 80)}" ${headline(verdict, 600)}`);
  }
  return tests.length > MAX_TESTS ? [...lines, `Not run: ${count(tests.length - MAX_TESTS, "more test")}`] : lines;
}
