// Rerun: a past answer stands only if everything that its agent saw is still the same.
import { relative, resolve } from "node:path";
import { Type } from "typebox";
import type { Bounds } from "../../../policy/paths.ts";
import { observeAgain } from "../../agents/tools/observer.ts";
import { type Observation, ObservationSchema } from "../../agents/turns.ts";
import { Format } from "../../common/format.ts";
import { someOf } from "../../common/text.ts";
import type { RunFolder } from "../../store/folder.ts";
import type { KnownCall } from "../call/history.ts";

const CHECKS_AT_ONCE = 8;
const observationsFormat = new Format(Type.Array(ObservationSchema));

function describeChange({ tool, input, cwd }: Observation, root: string): string {
  const path = relative(root, resolve(root, cwd, String(input.path ?? "."))) || ".";
  if (tool === "read") return `${path} changed`;
  const subject = input.pattern === undefined ? (input.command ?? "") : JSON.stringify(input.pattern);
  return `${`${tool} ${subject}`.trim()} in ${path} gives another result`;
}

/** Takes the answer from each call that would not see today what it saw then, and says why. */
export async function dropStaleAnswers(calls: KnownCall[], folder: RunFolder, bounds: Bounds): Promise<void> {
  const today = new Map<string, Promise<string>>();
  function hashToday(observation: Observation): Promise<string> {
    const key = JSON.stringify([observation.tool, observation.cwd, observation.input]);
    const hash = today.get(key) ?? observeAgain(observation, bounds);
    today.set(key, hash);
    return hash;
  }

  async function whyStale({ answer }: KnownCall): Promise<string | undefined> {
    if (!answer) return undefined;
    if (!answer.observations) return "it used a tool that cannot be checked without running it";
    const changes = new Set<string>();
    for (const observation of observationsFormat.parse(folder.get(answer.observations), "invalid_file", folder.dir)) {
      if ((await hashToday(observation)) !== observation.hash) changes.add(describeChange(observation, bounds.root));
    }
    return changes.size > 0 ? someOf([...changes]) : undefined;
  }

  const unchecked = calls.values();
  const checkRest = async () => {
    for (const call of unchecked) {
      const why = await whyStale(call);
      if (why) Object.assign(call, { answer: undefined, why });
    }
  };
  await Promise.all(Array.from({ length: CHECKS_AT_ONCE }, checkRest));
}
