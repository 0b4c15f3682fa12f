// Tells a provider what a request shares with its siblings: by a key that routes them alike, and by marks in the prompt.
import type { StreamFn } from "@earendil-works/pi-agent-core";
import type { UserMessage } from "@earendil-works/pi-ai";
import { hashJson } from "../../common/hash.ts";
import { isFields } from "./provider-error.ts";

/** The offsets stay with the message, so that a stored conversation is cut into the same blocks when it goes on. */
export type MarkedMessage = UserMessage & { cacheMarks?: number[] };

type Request = Parameters<StreamFn>;
type Block = Record<string, unknown>;

/** Anthropic's limit. OpenAI's is the same, with the one that it sets by itself. */
const MAX_MARKS = 4;

const blocksIn = (value: unknown): Block[] => (Array.isArray(value) ? value.filter(isFields) : []);

export const textIn = ({ content }: UserMessage): string =>
  typeof content === "string" ? content : content.map((part) => (part.type === "text" ? part.text : "")).join("");

/** pi leaves these out of what it sends. */
const withoutLoneSurrogates = (text: string) => text.replace(/\p{Cs}/gu, "");

/** Providers refuse a blank block. Only the last piece may be empty, which is so if the whole text is shared. */
function piecesOf(text: string, offsets: number[]): string[] {
  const pieces: string[] = [];
  let start = 0;
  for (const offset of offsets) {
    const rest = text.slice(offset);
    if (!text.slice(start, offset).trim() || (rest && !rest.trim())) continue;
    pieces.push(text.slice(start, offset));
    start = offset;
  }
  return [...pieces, text.slice(start)].map(withoutLoneSurrogates);
}

/** Thinking takes none. */
const takesMark = (block: Block) => Boolean(block.text || block.tool_use_id || block.toolResult);
const isMarked = (block: Block | undefined) => Boolean(block?.cache_control || block?.cachePoint);

/** The ends of what is shared, in order: each is a block and the content that holds it. Cuts prompts where need be. */
function cutAtMarks(sent: Block[], messages: MarkedMessage[]): [content: Block[], block: Block][] {
  const ends: [Block[], Block][] = [];
  let from = 0;
  for (const message of messages) {
    const text = textIn(message);
    const whole = withoutLoneSurrogates(text);
    const isPrompt = (block: Block) => block.text === whole;
    const at = sent.findIndex(
      ({ role, content }, i) => i >= from && role === "user" && blocksIn(content).some(isPrompt),
    );
    if (at < 0) continue;
    from = at + 1;
    const offsets = message.cacheMarks ?? [];
    const before = sent[at - 1]?.content as Block[] | undefined;
    const last = blocksIn(before).at(-1);
    if (before && last && offsets[0] === 0 && takesMark(last)) ends.push([before, last]);

    const content = sent[at]?.content as Block[];
    const index = content.findIndex(isPrompt);
    const { cache_control: _atTheEnd, ...plain } = content[index] as Block;
    const pieces = piecesOf(text, offsets);
    const texts = pieces.filter(Boolean);
    const blocks = texts.map((piece, i) => ({ ...(i === texts.length - 1 ? content[index] : plain), text: piece }));
    content.splice(index, 1, ...blocks);
    for (const block of blocks.slice(0, pieces.length - 1)) ends.push([content, block]);
  }
  return ends;
}

/** For Claude, by Anthropic's wire, Bedrock's or a gateway's. Each is a copy of pi's own, with the user's retention. */
function addClaudeMarks(payload: Block, messages: MarkedMessage[]): void {
  const sent = blocksIn(payload.messages);
  const own = sent.flatMap(({ content }) => blocksIn(content)).filter(isMarked);
  if (own.length === 0) return;
  const { cache_control, cachePoint } = own.at(-1) as Block;
  const ends = cutAtMarks(sent, messages).filter(
    ([content, block]) => !isMarked(block) && !content[content.indexOf(block) + 1]?.cachePoint,
  );
  // The system prompt's last mark covers the tools too, so those before it give way.
  const system = blocksIn(payload.system).filter(isMarked);
  const spare = [...blocksIn(payload.tools).filter(isMarked), ...system.slice(0, -1)];
  const room = MAX_MARKS - own.length - Math.min(system.length, 1);
  const added = ends.slice(Math.max(0, ends.length - room));
  for (const block of spare.slice(room - added.length)) delete block.cache_control;
  for (const [content, block] of added) {
    if (cache_control) block.cache_control = cache_control;
    else content.splice(content.indexOf(block) + 1, 0, { cachePoint });
  }
}

/** From GPT-5.6 on only the end of a request is stored unasked, so the system prompt needs a breakpoint too. */
function addBreakpoints(payload: Block, messages: MarkedMessage[]): void {
  const sent = blocksIn(payload.input);
  const ends = cutAtMarks(sent, messages).flatMap(([, block]) => (block.type === "input_text" ? [block] : []));
  const [first] = sent;
  const system: Block[] = typeof first?.content === "string" ? [{ type: "input_text", text: first.content }] : [];
  if (first && system.length > 0) first.content = system;
  for (const block of [...system, ...ends.slice(2 - MAX_MARKS)]) block.prompt_cache_breakpoint = { mode: "explicit" };
}

/** Sign in with ChatGPT refuses the fields of explicit caching. It shows in that pi sends no output cap there. */
const takesBreakpoints = ([model]: Request, payload: Block) =>
  Reflect.get(model.compat ?? {}, "supportsExplicitPromptCacheMode") === true &&
  Boolean(payload.prompt_cache_key && payload.max_output_tokens);

/** The same for agents with the same model, system prompt and tools, also after a resume. */
function cacheKeyOf([{ id }, { messages }]: Request): string {
  const [first] = messages;
  return hashJson([id, first?.role === "system" && { ...first, timestamp: 0 }]).slice(0, 32);
}

/** pi routes by the session's id. That has to stay the agent's own, as it also keys Codex's websocket. */
export function withCacheMarks(request: Request): Request {
  const [model, context, options = {}] = request;
  const onPayload: typeof options.onPayload = async (built, asking) => {
    if (!isFields(built)) return options.onPayload?.(built, asking);
    for (const field of ["prompt_cache_key", "promptCacheKey"]) if (built[field]) built[field] = cacheKeyOf(request);
    const marked = context.messages.filter((message): message is MarkedMessage => "cacheMarks" in message);
    if (takesBreakpoints(request, built)) addBreakpoints(built, marked);
    else if (marked.length > 0) addClaudeMarks(built, marked);
    return (await options.onPayload?.(built, asking)) ?? built;
  };
  const isOpenRouter = model.provider === "openrouter" || model.baseUrl.includes("openrouter.ai");
  // Under Sign in with ChatGPT the cache follows this header, and not the key in the body.
  const isOpenAi = model.provider === "openai" && model.api === "openai-responses";
  const header = isOpenRouter ? "x-session-id" : isOpenAi && "session-id";
  const headers = header ? { ...options.headers, [header]: cacheKeyOf(request) } : options.headers;
  return [model, context, { ...options, headers, onPayload }];
}
