// A provider may refuse a part of a conversation that it once took or wrote, such as reasoning that another
// organisation's key encrypted. The agent can go on without that part, and a refusal is free, so it is simply tried.
import type { AssistantMessage, Message } from "@earendil-works/pi-ai";
import type { RequestFault } from "../executor.ts";
import type { Request } from "./exchange.ts";

type Part = NonNullable<RequestFault["omitted"]>;

const IMAGE_NOTE = { type: "text", text: "(The provider has refused this image.)" } as const;

/** Each gives a message without that part, or undefined if it has none. The loss that matters least is first. */
const WITHOUT: Record<Part, (message: Message) => Message | undefined> = {
  "stored reasoning": (message) => {
    if (message.role !== "assistant") return undefined;
    const hasSome = message.content.some((part) => part.type === "thinking" || "thoughtSignature" in part);
    // pi sends no reasoning, signature or item id of a reply that another model gave.
    return hasSome ? { ...message, model: "" } : undefined;
  },
  images: (message) => {
    if (message.role !== "toolResult" || !message.content.some(({ type }) => type === "image")) return undefined;
    return { ...message, content: message.content.map((part) => (part.type === "image" ? IMAGE_NOTE : part)) };
  },
};

/** What one attempt leaves out of its requests. */
export class Omissions {
  /** For each part, the time of the latest message that is sent without it. Later ones stay whole. */
  readonly #until = new Map<Part, number>();

  applyTo([model, context, options]: Request): Request {
    let { messages } = context;
    for (const [part, until] of this.#until)
      messages = messages.map((message) => (message.timestamp <= until && WITHOUT[part](message)) || message);
    return [model, { ...context, messages }, options];
  }

  /** Gives what is left out from now on, if the request as such was refused and anything is left to try. */
  widen([, { messages }]: Request, { usage }: AssistantMessage, fault: RequestFault | undefined): Part | undefined {
    if (fault?.cause !== "permanent" || fault.status === 429 || usage.totalTokens > 0) return undefined;
    for (const part of Object.keys(WITHOUT) as Part[]) {
      const latest = messages.findLast((message) => WITHOUT[part](message))?.timestamp ?? 0;
      if (latest <= (this.#until.get(part) ?? 0)) continue;
      this.#until.set(part, latest);
      return part;
    }
    return undefined;
  }
}
