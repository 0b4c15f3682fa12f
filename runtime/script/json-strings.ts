// Models send an array or an object as a string of JSON, and do so again when they are corrected.
import type { ErrorObject } from "ajv";
import { describeProblems, stepsOf } from "../common/format.ts";

export type Check = (value: unknown) => ErrorObject[];

/** A value is valid if it has no problems. */
export interface Reading {
  value: unknown;
  problems: string[];
}

interface Replacement {
  holder: Record<string, unknown>;
  key: string;
  text: string;
  parsed: object;
}

/** These errors can mean that a string stands where something else should. */
const WRONG_KIND = ["type", "enum", "const"];
/** Each costs a check of the whole value. */
const MAX_RECONSIDERED = 50;

/** The array or object that the text holds, however many times it was encoded. */
export function containerIn(text: string): object | undefined {
  try {
    const parsed = JSON.parse(text);
    if (typeof parsed === "string") return containerIn(parsed);
    return typeof parsed === "object" && parsed !== null ? parsed : undefined;
  } catch {
    return undefined;
  }
}

/** Told only that it must be an array, a model sends the same string again. */
function namingBrokenJson(error: ErrorObject): ErrorObject {
  const { keyword, data, message, params } = error;
  const wantsContainer = keyword === "type" && /array|object/.test(String(params.type));
  const isBroken = wantsContainer && typeof data === "string" && /^\s*[[{]/.test(data);
  return isBroken ? { ...error, message: `holds broken or cut-off JSON in a string. It ${message}` } : error;
}

function replaceRefusedStrings(box: { value: unknown }, errors: ErrorObject[]): Replacement[] {
  return errors.flatMap(({ keyword, instancePath }) => {
    if (!WRONG_KIND.includes(keyword)) return [];
    const steps = ["value", ...stepsOf(instancePath)];
    const key = steps.pop() as string;
    const holder = steps.reduce((at: Replacement["holder"], step) => at[step] as Replacement["holder"], box);
    const text = holder[key];
    const parsed = typeof text === "string" && containerIn(text);
    if (!parsed) return [];
    holder[key] = parsed;
    return { holder, key, text, parsed };
  });
}

/** A union reports the errors of all its branches, so a string may have been refused only by one that does not apply. */
function restoreAllowedStrings(replacements: Replacement[], countErrors: () => number): boolean {
  let fewest = countErrors();
  for (const { holder, key, text, parsed } of replacements.slice(0, MAX_RECONSIDERED)) {
    holder[key] = text;
    const errors = countErrors();
    if (errors <= fewest) fewest = errors;
    else holder[key] = parsed;
  }
  return fewest === 0;
}

/**
 * A copy of the value in which the strings that the schema refuses are parsed, if it then meets the schema. Otherwise
 * the value as it came, with the problems of the parsed one: those are what the model has to fix.
 */
export function parseJsonStrings(given: unknown, check: Check, root: string): Reading {
  const box = { value: structuredClone(given) };
  let replacements: Replacement[] = [];
  for (;;) {
    const errors = check(box.value);
    const replaced = replaceRefusedStrings(box, errors);
    replacements = replacements.concat(replaced);
    if (replaced.length > 0) continue;
    const problems = describeProblems(errors.map(namingBrokenJson), root);
    const isValid = restoreAllowedStrings(replacements, () => check(box.value).length);
    return isValid ? { value: box.value, problems: [] } : { value: given, problems };
  }
}
