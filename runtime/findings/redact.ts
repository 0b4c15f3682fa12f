// An agent that finds a secret tends to quote it, and a finding's words are committed, uploaded and posted.
import { credentialsIn } from "../../policy/secret-text.ts";
import { literally } from "../common/text.ts";

const MASK = "[secret]";
const LITERAL = /(["'`])((?:(?!\1).){4,500})\1|[=:]\s*([^\s"'`()]{6,500})\s*$|([\w+/=-]{24,500})/gm;
/** A secret that is cut short, as in "sk_live_4eC39H…", is still part of one. */
const WORD = /[\w+/=-]{8,}/g;

/**
 * Gives a function that masks the secrets which `context` holds. `flagged` are lines that an agent has said to hold
 * one: there every literal counts, whatever it looks like.
 */
export async function redactorFor(context: string, flagged = ""): Promise<(text: string) => string> {
  const literals = [...flagged.matchAll(LITERAL)].map((match) => match[2] ?? match[3] ?? match[4] ?? "");
  const secrets = [...new Set([...(await credentialsIn(context)), ...literals])].sort((a, b) => b.length - a.length);
  // In one pass, and with the mask itself, so that a literal such as "secret" is not found again inside a mask.
  const pattern = new RegExp([MASK, ...secrets].map(literally).join("|"), "g");
  return (text) =>
    text
      .replace(pattern, MASK)
      .replace(WORD, (word) => (/\d/.test(word) && secrets.some((secret) => secret.includes(word)) ? MASK : word));
}
