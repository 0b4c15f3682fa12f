import { dirname, join } from "node:path";
import { after, beforeEach } from "node:test";
import { Lab } from "../../dev/lab/lab.ts";

/** The commands /again, and /steer for the latest live run. */
export const CONTROLS = join(dirname(import.meta.dirname), "fixtures", "run-controls.ts");

/** A lab and a pi for a whole file. Each test begins with a fresh model and the default settings. */
export async function sharedPi(flags: string[] = [], options = {}) {
  const lab = await Lab.open({ after }, options);
  const pi = await lab.rpc(flags);
  beforeEach(() => {
    lab.model.reset();
    lab.settings({});
    pi.resetDialogs();
  });
  return { lab, pi };
}
