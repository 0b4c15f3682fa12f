// Kills the pi of a run at seeded random points, and resumes it each time. KILL_SEEDS=20 tries that many seeds.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import * as fc from "fast-check";
import { type Lab, until } from "../../dev/lab/lab.ts";
import { descendantsOf, stillAlive } from "../../dev/lab/processes.ts";
import { indexRuns } from "../../runtime/store/run-index.ts";

export const SEEDS = Array.from({ length: Number(process.env.KILL_SEEDS ?? 1) }, (_, index) => index + 1);

/** Each is so many requests on, and then so many milliseconds. */
export const killPoints = (seed: number, kills: number, maxRequests: number) =>
  fc.sample(fc.noBias(fc.record({ requests: fc.integer({ min: 1, max: maxRequests }), delayMs: fc.nat(60) })), {
    seed,
    numRuns: kills,
  });

/** Gives the id of the killed run. */
export async function runAndKill(lab: Lab, line: string, { requests, delayMs }) {
  const due = lab.agentRequests.length + requests;
  const pi = lab.pi(["-p", line]);
  const { runId } = await until(() => indexRuns(lab.agentDir).find(({ rawRecord }) => rawRecord.owner?.pid === pi.pid));
  await until(() => lab.agentRequests.length >= due, `${due} requests`);
  await sleep(delayMs);
  const family = descendantsOf(pi.pid as number);
  pi.kill("SIGKILL");
  assert.equal((await pi).signal, "SIGKILL", "the run was over before the kill");
  await until(() => stillAlive(family).length === 0 && lab.model.open === 0, "its agents to stop");
  return runId;
}

/** pi moves its cache marks to the end of each request, and a budget gives each its own cap. */
const VARYING = ["cache_control", "max_completion_tokens", "max_tokens"];
const sent = (value: unknown) => JSON.stringify(value, (key, part) => (VARYING.includes(key) ? undefined : part));

/** An agent repeats at most the request that it was in at each kill, and every request begins with the one before. */
export function assertPaidOnce(requests: any[], kills: number): number {
  let repeats = 0;
  for (const [prompt, own] of Map.groupBy(requests, ({ prompt }) => prompt)) {
    const turns = own.map(({ turn }) => turn);
    assert.deepEqual(
      turns,
      turns.toSorted((a, b) => a - b),
      `"${prompt}" went back to an earlier turn`,
    );
    const again = turns.length - new Set(turns).size;
    assert.ok(again <= kills, `"${prompt}" sent ${again} requests again after ${kills} kills`);
    repeats += again;
    for (const [at, { body, turn, invalid }] of own.entries()) {
      const before = own[at - 1]?.body ?? body;
      const start = { ...body, messages: body.messages.slice(0, before.messages.length) };
      assert.equal(invalid, undefined, `the provider refused turn ${turn} of "${prompt}"`);
      assert.equal(sent(start), sent(before), `turn ${turn} of "${prompt}" does not begin with the request before it`);
    }
  }
  return repeats;
}
