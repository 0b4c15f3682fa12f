/** @import { UrlQuestion } from "./protocol.ts" */

const PARTS = /** @type {const} */ ([
  "href",
  "origin",
  "protocol",
  "username",
  "password",
  "host",
  "hostname",
  "port",
  "pathname",
  "search",
  "hash",
]);

/**
 * Parses for the script's URL class, so that it agrees with the standard. An invalid URL gives null.
 * @param {UrlQuestion} question
 */
export function answerUrlQuestion(question) {
  if ("parseQuery" in question) return [...new URLSearchParams(question.parseQuery)];
  if ("formatQuery" in question) return new URLSearchParams(question.formatQuery).toString();
  const url = URL.parse(question.url, question.base);
  if (!url) return null;
  if (question.set && PARTS.some((part) => part === question.set?.[0])) Reflect.set(url, ...question.set);
  return Object.fromEntries(PARTS.map((part) => [part, url[part]]));
}
