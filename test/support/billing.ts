// A provider for the memory executor that keeps its own bill, whatever it reports.
import { cpSync, rmSync } from "node:fs";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { TestEngine } from "./engine.ts";
import { PRICE, type Reply, type Request } from "./memory-executor.ts";

export interface Shape {
  turns: number;
  /** By the agent's own measure: the first request's input, and what each turn adds. */
  start: number;
  reads: number;
  says: number;
}

interface Options {
  shapeOf(prompt: string): Shape;
  /** The provider's tokens for each one that the agent measures. */
  ratio?: number;
  /** "cut" and "lost" are billed for half of the reply. */
  troubleOf?(request: Request): "throttled" | "unreported" | "cut" | "lost" | undefined;
  ignoresCaps?: boolean;
}

const inputOf = ({ start, reads }: Shape, turn: number) => start + reads * (turn - 1);
const dollarsFor = (input: number, output: number) => (input * PRICE.input + output * PRICE.output) / 1e6;

export const costOfCall = (shape: Shape, ratio = 1): number =>
  Array.from({ length: shape.turns }, (_, index) => dollarsFor(inputOf(shape, index + 1) * ratio, shape.says)).reduce(
    (a, b) => a + b,
  );

export function bill(engine: TestEngine, { shapeOf, ratio = 1, troubleOf, ignoresCaps }: Options) {
  const total = { usd: 0, reportedUsd: 0, dearestReply: 0 };
  engine.executor.estimateInput = ({ prompt }, turn) => inputOf(shapeOf(prompt), turn);
  engine.provider = async (request): Promise<Reply> => {
    const { prompt, turn, maxOutput, isProbe, signal } = request;
    const shape = shapeOf(prompt);
    const trouble = troubleOf?.(request);
    if (trouble === "throttled") return { fault: { cause: "rate_limit", status: 429 } };
    const input = isProbe ? 10 : Math.round(inputOf(shape, turn) * ratio);
    const wanted = isProbe ? 2 : trouble === "cut" || trouble === "lost" ? Math.ceil(shape.says / 2) : shape.says;
    const output = ignoresCaps ? wanted : Math.min(wanted, maxOutput ?? wanted);
    const costUsd = dollarsFor(input, output);
    total.usd += costUsd;
    total.dearestReply = Math.max(total.dearestReply, costUsd);
    // Replies overlap, and do not end in the order in which they began.
    for (let tick = (engine.requests.length * 7) % 5; tick >= 0 && !signal.aborted; tick--) await nextTurn();
    if (trouble === "lost") return { end: { failure: { kind: "host_lost", message: "The agent host died." } } };
    if (!trouble && !signal.aborted) total.reportedUsd += costUsd;
    return {
      tool: turn < shape.turns || undefined,
      isRead: true,
      usage: { input, output: ignoresCaps ? 1 : wanted, costUsd },
      unreportedOutput: trouble && output,
      fault: trouble === "cut" ? { cause: "transient" } : undefined,
    };
  };
  return total;
}

/** Leaves the run's folder as a SIGKILL at this moment would, and `total` with it. */
export async function kill(run, total: object): Promise<void> {
  const [{ dir }, copy, before] = [run.folder, `${run.folder.dir}.killed`, { ...total }];
  cpSync(dir, copy, { recursive: true, filter: (path) => !/\.lock$|\.sock$|\.tmp$/.test(path) });
  await run.send({ type: "abort" });
  rmSync(dir, { recursive: true });
  cpSync(copy, dir, { recursive: true });
  rmSync(copy, { recursive: true });
  Object.assign(total, before);
}
