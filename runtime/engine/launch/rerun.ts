// Rerun: a past answer stands only if everything that its agent saw is still the same.
import pMap from "p-map";
import { Type } from "typebox";
import { ObservationSchema } from "../../agents/turns.ts";
import { Format } from "../../common/format.ts";
import type { RunFolder } from "../../store/folder.ts";
import type { KnownCall } from "../call/history.ts";
import type { Environment } from "../environment.ts";
import { CHECKS_AT_ONCE, Evidence, UNCHECKABLE } from "../reuse/evidence.ts";

const observationsFormat = new Format(Type.Array(ObservationSchema));

/** Takes the answer from each call that would not see today what it saw then, and says why. */
export async function dropStaleAnswers(calls: KnownCall[], folder: RunFolder, env: Environment): Promise<void> {
  const evidence = new Evidence(env);
  async function check(call: KnownCall): Promise<void> {
    if (!call.answer) return;
    const { observations } = call.answer;
    const why = observations
      ? await evidence.whyStale(observationsFormat.parse(folder.get(observations), "invalid_file", folder.dir))
      : UNCHECKABLE;
    if (why) Object.assign(call, { answer: undefined, why });
  }
  await pMap(calls, check, { concurrency: CHECKS_AT_ONCE });
}
