import type { AssistantMessage, TextContent, TextSignatureV1 } from "@earendil-works/pi-ai";

/** On OpenAI's Responses API a reply has several messages, and pi notes each one's id and phase here. */
const itemOf = ({ textSignature }: TextContent): TextSignatureV1 | undefined => {
  try {
    return textSignature?.startsWith("{") ? JSON.parse(textSignature) : undefined;
  } catch {
    return undefined;
  }
};

/** Other wires may split one sentence into parts, so only a message of its own begins a paragraph. */
const joined = (parts: TextContent[]) =>
  parts.map((part, at) => (at > 0 && itemOf(part) ? `\n\n${part.text}` : part.text)).join("");

const textPartsOf = ({ content }: AssistantMessage) =>
  content.filter((part) => part.type === "text").filter(({ text }) => text !== "");

/** All that a reply says. */
export const textOf = (reply: AssistantMessage): string => joined(textPartsOf(reply));

/** What it says as its answer, without its remarks on its progress. */
export const answerIn = (reply: AssistantMessage): string =>
  joined(textPartsOf(reply).filter((part) => itemOf(part)?.phase !== "commentary"));
