// For patterns and parsers that a script or an agent can send into hours of backtracking, outside the sandbox.
import { type Context, createContext, Script } from "node:vm";
import { codeOf } from "./errors.ts";

const runWork = new Script("work()");
let context: Context | undefined;

export const isTooSlow = (error: unknown): boolean => codeOf(error) === "ERR_SCRIPT_EXECUTION_TIMEOUT";

/**
 * Throws an error that `isTooSlow` if `work` outlasts the limit. Node measures that by the clock, which also runs while
 * the process does not. So `work` is repeated until it has had a quarter of the limit in CPU, and must have no side effects.
 */
export function runWithin<Result>(limitMs: number, work: () => Result): Result {
  context ??= createContext();
  context.work = work;
  const before = process.cpuUsage();
  try {
    for (;;) {
      try {
        return runWork.runInContext(context, { timeout: limitMs });
      } catch (error) {
        const { user, system } = process.cpuUsage(before);
        if (!isTooSlow(error) || (user + system) / 1000 >= limitMs / 4) throw error;
      }
    }
  } finally {
    context.work = undefined;
  }
}
