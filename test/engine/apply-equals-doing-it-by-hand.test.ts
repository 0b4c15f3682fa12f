// APPLY_RUNS=500 APPLY_SEED=7 tries more cases than the suite has time for.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { lstatSync } from "node:fs";
import { test } from "node:test";
import * as fc from "fast-check";
import { decodeNames, encodeNames, shownName } from "../../runtime/workspace/names.ts";
import { at, Checkout, git, pathsBelow, stateOf } from "../support/checkout.ts";
import { anyOperation, makeOdd, type Operation, picker } from "../support/odd-repositories.ts";

const RUNS = Number(process.env.APPLY_RUNS ?? 6);
const SEED = Number(process.env.APPLY_SEED ?? 1);

const shown = (path: string) => shownName(decodeNames(Buffer.from(path, "latin1")));
const isAtOrBelow = (folder: string, path: string) => `${path}/`.startsWith(`${folder}/`);

function identityOf(top: string, path: string): string {
  const { ino, birthtimeNs } = lstatSync(at(top, path), { bigint: true });
  return `${ino} ${birthtimeNs}`;
}

function namedAfter(said: string, lead: RegExp): string[] {
  const lines = said.split("\n").filter((line) => lead.test(line));
  return lines.flatMap((line) => line.replace(/^.*?: /, "").split(", ")).map((path) => path.replace(/\/$/, ""));
}

function succeeds({ run }: Operation, top: string): boolean {
  try {
    run(top);
    return true;
  } catch {
    return false;
  }
}

/** Gives how the case ended. */
async function compare(numbers: number[], cleanUps: (() => unknown)[], log: string[]): Promise<string> {
  const pick = picker(numbers);
  const checkout = new Checkout({ after: (cleanUp) => cleanUps.push(cleanUp) });
  const { top } = checkout;
  makeOdd(checkout, pick);
  const copy = `${top}-by-hand`;
  execFileSync("cp", ["-a", top, copy]);
  git(copy, "status");
  const start = stateOf(top);
  // Every name that each file has had by hand, the first one first.
  const names = new Map<string, string[]>();
  const noteNames = () => {
    for (const path of pathsBelow(copy)) {
      const identity = identityOf(copy, path);
      names.set(identity, [...(names.get(identity) ?? []), path]);
    }
  };
  noteNames();
  const atStart = new Set(names.keys());

  let seen: string[] | undefined;
  let isPossible = true;
  const agent = (folder: string, nth: number) => {
    seen ??= pathsBelow(folder);
    for (let left = pick([1, 2, 4]); left > 0; left--) {
      const operation = anyOperation(folder, pick);
      // Each agent's git starts from the user's index, where by hand it would remember the agent before.
      if (nth > 0 && operation.name.startsWith("git")) continue;
      log.push(`agent ${nth + 1}: ${operation.name}`);
      if (succeeds(operation, folder) !== succeeds(operation, copy)) isPossible = false;
      noteNames();
    }
  };
  const outcome = await checkout.run(pick([[0], [0], [0, 1], [0, 1, 2]]).map((nth) => (folder) => agent(folder, nth)));
  assert.deepEqual(outcome.failures, []);
  assert.deepEqual(stateOf(top), start, "the run changed the checkout");
  if (outcome.changes.length === 0) return "no change";

  const refusal = await checkout.apply().then(
    () => undefined,
    (error) => error,
  );
  if (refusal) {
    const unseen = Object.keys(start).filter((path) => !seen?.includes(path));
    const named = /(?:conflict in|in the way of) (.*?)\. Nothing was changed/.exec(refusal.message)?.[1].split(", ");
    const isJustified = named?.some((name) =>
      unseen.some((path) => isAtOrBelow(name, shown(path)) || isAtOrBelow(shown(path), name)),
    );
    assert.ok(isJustified, `refused, though nothing that agents lacked is in the way: ${refusal.stack}`);
    assert.deepEqual(stateOf(top), start, "a refused apply changed the checkout");
    return "refused";
  }

  const [applied, byHand] = [stateOf(top), stateOf(copy)];
  const namesOf = (path: string) => (path in byHand && names.get(identityOf(copy, path))) || [];
  const originOf = (path: string) =>
    path in byHand && atStart.has(identityOf(copy, path)) ? namesOf(path)[0] : undefined;
  const { said } = checkout;
  const [leftOut, staying, filtered] = [/which are left out/, /^These stay/, /no filter/].map((lead) =>
    namedAfter(said, lead),
  );
  const touches = (names: string[], path: string) =>
    names.some((name) => isAtOrBelow(name, shown(path)) || isAtOrBelow(shown(path), name));
  const differences = Object.keys({ ...applied, ...byHand }).filter((path) => applied[path] !== byHand[path]);
  const unsaid = differences.filter((path) => {
    const origin = originOf(path);
    const wasSeen = origin !== undefined && seen?.includes(origin) && !byHand[path].endsWith(" folder");
    // Nothing excuses the loss of a file that an agent had and only moved.
    if (wasSeen && !(path in applied) && !touches([...staying, ...filtered], origin)) return true;
    // By hand, what agents did not have goes along with its folder.
    const carried = Object.keys(byHand).filter((inner) => isAtOrBelow(path, inner));
    const sources = carried.flatMap(namesOf);
    return ![path, ...sources].some((each) => touches([...leftOut, ...staying, ...filtered], each));
  });
  const report = unsaid.map((path) => ({ path, start: start[path], applied: applied[path], byHand: byHand[path] }));
  if (isPossible) assert.deepEqual(report, [], `apply differs from the same by hand, and said only:\n${said}`);

  await checkout.apply({ undo: true });
  assert.deepEqual(stateOf(top), start, "undo did not give back the start");
  return !isPossible ? "not comparable" : differences.length > 0 ? "differs, and said so" : "equal";
}

test("in odd repositories, apply equals the same operations by hand or says where not, and undo gives back the start", async (t) => {
  const endings: Record<string, number> = {};
  const numbers = fc.array(fc.noBias(fc.nat(9999)), { minLength: 200, maxLength: 200 });
  const property = fc.asyncProperty(numbers, async (drawn) => {
    const [cleanUps, log] = [[] as (() => unknown)[], [] as string[]];
    try {
      const ending = await compare(drawn, cleanUps, log);
      endings[ending] = (endings[ending] ?? 0) + 1;
    } catch (error) {
      throw new Error(log.join("\n"), { cause: error });
    } finally {
      for (const cleanUp of cleanUps) await cleanUp();
    }
  });
  await fc.assert(property, { seed: SEED, numRuns: RUNS, endOnFailure: true });
  t.diagnostic(JSON.stringify(endings));
  assert.ok(endings.equal >= RUNS / 4, `too few cases were equal to show anything: ${JSON.stringify(endings)}`);
});

test("any bytes of a name come back as they were, and UTF-8 among them is read as UTF-8", async () => {
  const parts = fc.oneof(fc.uint8Array({ maxLength: 4 }), fc.string({ unit: "binary" }).map(Buffer.from));
  const property = fc.property(fc.array(parts), (chunks) => {
    const bytes = Buffer.concat(chunks);
    assert.deepEqual(encodeNames(decodeNames(bytes)), bytes);
    assert.ok(decodeNames(Buffer.concat([bytes, Buffer.from("/é🚀")])).endsWith("/é🚀"));
  });
  await fc.assert(property, { seed: SEED, numRuns: 500 });
});
