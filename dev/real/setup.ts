// What the checks and the extension inside pi must agree on.
import { join } from "node:path";
import { PACKAGE_ROOT } from "../paths.ts";

/** Downloads, and the logs of the last checks. git ignores it. */
export const REAL_DIR = join(PACKAGE_ROOT, ".real");

/** Each is a provider of the same name. */
export const WIRES = ["openai-completions", "openai-responses", "anthropic-messages"] as const;
export type WireName = (typeof WIRES)[number];

/** The provider that reaches the server through nginx. */
export const LIMITED = { provider: "behind-nginx", wire: "openai-completions" } as const;

/** Short, as a CPU reads about a hundred tokens a second. */
export const AUDITED_FILES = ["runtime/common/hash.ts", "runtime/common/lazy.ts"];

export type Tokens = Record<"input" | "cacheRead" | "output", number>;

/** One request as pi's client saw it, below all of our code. */
export interface Exchange {
  tokens: Tokens;
  /** Our estimate of its input. */
  estimate: number;
  hasFailed: boolean;
  /** The gate sent it to learn whether the server is back. */
  isProbe: boolean;
}

/** In pi's agent directory, with a line for each exchange. */
export const EXCHANGES_FILE = "exchanges.jsonl";
