// Anthropic's prompt cache. A prefix of tools, system prompt and messages is stored only where a block is marked.
import { hash } from "node:crypto";
import type { Wire } from "../../lab/wire.ts";
import { type Tokens, tokensIn } from "../script.ts";
import { blocksOf } from "./anthropic-rules.ts";

const LIFE_MS = 5 * 60_000;
const MIN_TOKENS = 1024;
/** How many blocks before a mark are searched for a stored prefix. */
const LOOKBACK = 20;

function prefixesOf({ model, tools = [], system, messages, thinking, output_config, tool_choice }: Wire) {
  let key: string = model;
  let tokens = 0;
  const extend = ({ cache_control, ...block }: Wire, context = "") => {
    const text = JSON.stringify(block);
    key = hash("sha1", key + context + text);
    tokens += tokensIn(text);
    return { key, tokens, isMarked: Boolean(cache_control) && tokens >= MIN_TOKENS };
  };
  // A change of these loses the cached messages, and keeps the tools and the system prompt.
  const settings = JSON.stringify([thinking, output_config?.effort, tool_choice]);
  return [
    ...[...tools, ...blocksOf(system)].map((block) => extend(block)),
    ...(messages as Wire[]).flatMap(({ role, content }) =>
      blocksOf(content).map((block) => extend(block, role + settings)),
    ),
  ];
}

export class PromptCache {
  readonly #expiries = new Map<string, number>();

  /** What the request's input is billed as. Call `store` when its reply begins: until then others miss. */
  lookUp(body: Wire, now: number): { input: Tokens; store(now: number): void } {
    const prefixes = prefixesOf(body);
    const marked = prefixes.filter(({ isMarked }) => isMarked);
    const hit = prefixes.findLast(
      ({ key }, index) =>
        (this.#expiries.get(key) ?? 0) > now &&
        prefixes.slice(index, index + LOOKBACK).some(({ isMarked }) => isMarked),
    );
    const cacheRead = hit?.tokens ?? 0;
    const cached = marked.at(-1)?.tokens ?? 0;
    return {
      input: {
        input: (prefixes.at(-1)?.tokens ?? 0) - cached,
        output: 0,
        cacheRead,
        cacheWrite: cached - cacheRead,
      },
      store: (now) => {
        for (const { key } of hit ? [hit, ...marked] : marked) this.#expiries.set(key, now + LIFE_MS);
      },
    };
  }
}
