// What must hold of any run, however badly the model answers.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { eventsIn } from "../lab/runs.ts";
import type { Wire } from "../lab/wire.ts";
import { EXCHANGES_FILE, type Exchange, type Tokens } from "./setup.ts";

const EXIT_CODES: Record<string, number> = { completed: 0, failed: 1, budget_exhausted: 4, waiting: 5 };
const COMPLETED_WITH_FAILURES = 3;

export const sumOf = (counts: Tokens[]): Tokens => ({
  input: counts.reduce((sum, { input }) => sum + input, 0),
  cacheRead: counts.reduce((sum, { cacheRead }) => sum + cacheRead, 0),
  output: counts.reduce((sum, { output }) => sum + output, 0),
});

export const exchangesIn = (agentDir: string): Exchange[] =>
  readFileSync(join(agentDir, EXCHANGES_FILE), "utf8")
    .split("\n")
    .filter(Boolean)
    .map((line) => JSON.parse(line));

/**
 * Each whole reply has the server's own counts, and our usage is the sum of all replies. The server reports no output
 * for a reply that ends in an error: gives the requests that it finished in that way.
 */
export function assertUsageEquals(usages: Tokens[], exchanges: Exchange[], served: Tokens[]): Tokens[] {
  const unreported = [...served];
  for (const { tokens } of exchanges.filter(({ hasFailed }) => !hasFailed)) {
    const at = unreported.findIndex((entry) => isDeepStrictEqual(entry, tokens));
    assert.ok(at >= 0, `A reply counts ${JSON.stringify(tokens)}, but the server's log has ${JSON.stringify(served)}.`);
    unreported.splice(at, 1);
  }
  const failures = exchanges.filter(({ hasFailed }) => hasFailed).length;
  assert.ok(
    unreported.length <= failures,
    `The server finished requests that we missed: ${JSON.stringify(unreported)}`,
  );
  const reported = sumOf(exchanges.map(({ tokens }) => tokens));
  assert.deepEqual(sumOf(usages), reported, "Our usage (actual) is not what the server reported (expected).");
  return unreported;
}

/** Each tool call's arguments and each text that the model sent in a call. */
function answersIn(runDir: string, callId: string): unknown[] {
  const folder = join(runDir, "agents");
  return readdirSync(folder)
    .filter((name) => name.split("-").includes(callId))
    .flatMap((name) => readFileSync(join(folder, name), "utf8").trim().split("\n"))
    .map((line) => JSON.parse(line))
    .filter(({ role }) => role === "assistant")
    .flatMap(({ content }) => content.map((part: Wire) => part.arguments ?? part.text));
}

/** Each answer is the model's, each lost call is named, and the exit code says which there were. */
export function assertTruthful({ status, exitCode, calls, failures, runDir }: Wire): void {
  // A call of a continued run may have ended in each launch.
  const ends = [...new Map(eventsIn(runDir, "call_ended").map((end) => [end.callId, end])).values()];
  assert.equal(ends.length, calls.total, "Not every call has an end.");
  const lost = ends.filter((end) => end.status !== "completed");
  assert.equal(calls.completed, ends.length - lost.length, "The outcome miscounts the completed calls.");
  for (const { callId } of lost) {
    const isNamed = failures.some((failure: Wire) => failure.callId === callId && failure.message);
    assert.ok(isNamed, `${callId} was lost, and the outcome does not say why.`);
  }
  // Those that have a kind, such as agent.files, are answered by no model.
  const ofAgents = new Set(eventsIn(runDir, "call_queued").flatMap(({ callId, kind }) => (kind ? [] : callId)));
  for (const { callId, value } of ends.filter((end) => end.value && ofAgents.has(end.callId))) {
    const wasSaid = answersIn(runDir, callId).some((answer) => isDeepStrictEqual(answer, value.value));
    assert.ok(wasSaid, `${callId} has an answer that the model never gave.`);
  }
  const expected = status === "completed" && lost.length > 0 ? COMPLETED_WITH_FAILURES : EXIT_CODES[status];
  assert.equal(exitCode, expected, `The exit code does not fit a ${status} run with ${lost.length} lost calls.`);
}
