// One reply, from a step to a stream that takes time and is billed as it goes.
import { setTimeout as sleep } from "node:timers/promises";
import { type ModelRequest, type Step, type Tokens, tokensIn } from "./script.ts";
import type { Frames, Reply } from "./wires/protocol.ts";

const PING_MS = 100;

/** Thinking comes first and shares the cap with the answer, as on every wire. */
export function replyTo(request: ModelRequest, step: Step, input: Tokens, serial: number): Reply {
  const cap = step.ignoresCap ? Infinity : (request.cap ?? Infinity);
  const wanted = request.thinking ? Math.min(step.think ?? 0, request.thinking.budget ?? Infinity) : 0;
  const thinkingTokens = Math.min(wanted, cap);
  const isHidden = step.hidesThinking ?? request.api === "openai-responses";
  const said = step.echoTool ? (request.lastToolResult ?? "") : (step.say ?? "ok");
  const spoken = step.words ? "abc ".repeat(step.words) : said;
  const whole = step.tool ? (step.rawArgs ?? JSON.stringify(step.args ?? {})) : spoken;
  const text = whole.slice(0, (cap - thinkingTokens) * 4);
  return {
    serial,
    model: request.model,
    thinkingTokens,
    thought: isHidden ? "" : "hmm ".repeat(thinkingTokens),
    tool: step.tool,
    also: step.also,
    commentary: step.commentary,
    text,
    tier: request.tier,
    isCut: text.length < whole.length,
    usage: { ...input, output: thinkingTokens + tokensIn(text) },
  };
}

/** A moment of a stream: after `waitMs`, `frame` is sent and `tokens` of output are billed. */
interface Beat {
  frame: string;
  waitMs?: number;
  tokens?: number;
}

/** Part `index` of `total`, when it is split into `count` whole numbers. */
const boundsOf = (total: number, count: number, index: number) =>
  [Math.ceil((total * index) / count), Math.ceil((total * (index + 1)) / count)] as const;

/** With `breaksOff`, the stream stops halfway through the answer. */
export function beatsOf(reply: Reply, frames: Frames, step: Step, breaksOff: boolean): Beat[] {
  const { silentMs = 0, streamMs = 0, deltas = streamMs ? 8 : 1 } = step;
  const waitMs = streamMs / deltas / (reply.thought ? 2 : 1);
  const pieces = (text: string, delta: (piece: string) => string) =>
    Array.from({ length: deltas }, (_, index) => {
      const [from, to] = boundsOf(tokensIn(text), deltas, index);
      return { waitMs, frame: to > from ? delta(text.slice(from * 4, to * 4)) : "", tokens: to - from };
    });
  const pings = Math.ceil(silentMs / PING_MS);
  const hidden = reply.thought ? 0 : reply.thinkingTokens;
  const silence = Array.from({ length: pings }, (_, index) => {
    const [from, to] = boundsOf(hidden, pings, index);
    return { waitMs: silentMs / pings, frame: frames.ping, tokens: to - from };
  });

  const beats: Beat[] = [{ frame: frames.opening }];
  if (reply.thinkingTokens) {
    beats.push({ frame: frames.thinking.open }, ...silence);
    if (reply.thought) beats.push(...pieces(reply.thought, frames.thinking.delta));
    beats.push({ frame: frames.thinking.close, tokens: pings ? 0 : hidden });
  } else {
    beats.push(...silence);
  }
  if (reply.text || !reply.isCut) {
    const text = breaksOff ? reply.text.slice(0, Math.ceil(reply.text.length / 2)) : reply.text;
    beats.push({ frame: frames.answer.open }, ...pieces(text, frames.answer.delta));
    if (!breaksOff) beats.push({ frame: frames.answer.close });
  }
  return breaksOff ? beats : [...beats, { frame: frames.closing }];
}

interface Listener {
  isGone(): boolean;
  write(frames: string): void;
  bill(tokens: number): void;
}

/** Gives the frames after the last wait unsent, so that a reply with no waits is one write. */
export async function play(beats: Beat[], listener: Listener): Promise<string> {
  let unsent = "";
  for (const { frame, waitMs, tokens } of beats) {
    if (waitMs) {
      listener.write(unsent);
      unsent = "";
      await sleep(waitMs, undefined, { ref: false });
      if (listener.isGone()) break;
    }
    unsent += frame;
    if (tokens) listener.bill(tokens);
  }
  return unsent;
}
