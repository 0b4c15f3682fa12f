// A person's answer to agent.askUser(): from the text that they give to a value that meets the question's schema.
import { WorkflowError } from "../common/errors.ts";
import type { JsonSchema } from "../common/format.ts";
import { clip } from "../common/text.ts";
import { compileSchema } from "./schema.ts";

const MAX_ANSWER_LENGTH = 1_000_000;

/** An answer to pick, and its value. */
type Choice = [label: string, value: unknown];

const YES_NO: Choice[] = [
  ["Yes", true],
  ["No", false],
];

/** How a person would type the value. */
export const answerTextOf = (value: unknown): string => (typeof value === "string" ? value : JSON.stringify(value));

/** All the answers that a schema allows, if it lists them. */
export function choicesOf(schema: JsonSchema | undefined): Choice[] | undefined {
  if (typeof schema !== "object") return undefined;
  if (!Array.isArray(schema.enum)) return schema.type === "boolean" ? YES_NO : undefined;
  const labelOf = (value: unknown) => YES_NO.find(([, truth]) => truth === value)?.[0] ?? answerTextOf(value);
  const labels = schema.enum.map(labelOf);
  // As with 1 and "1".
  const isAmbiguous = new Set(labels).size < labels.length;
  return schema.enum.map((value) => [isAmbiguous ? JSON.stringify(value) : labelOf(value), value]);
}

/** What an editor starts with. */
export const draftOf = (schema: JsonSchema | undefined): string =>
  typeof schema === "object" && schema.default !== undefined ? answerTextOf(schema.default) : "";

/** What is wrong with the value; nothing if it fits. A question with no schema takes any text. */
export const problemsOf = (value: unknown, schema: JsonSchema | undefined, name = "answer"): string[] =>
  compileSchema(schema ?? { type: "string" })(value, name);

/** Throws unless the value fits. */
export function checkAnswer(value: unknown, schema: JsonSchema | undefined): void {
  const isTooLong = (JSON.stringify(value) ?? "").length > MAX_ANSWER_LENGTH;
  const problems = isTooLong ? ["it has over a million characters."] : problemsOf(value, schema);
  if (value === undefined) problems.push("there is no value.");
  if (problems.length > 0)
    throw new WorkflowError("invalid_args", clip(`That does not fit: ${problems.join(" ")}`, 2000));
}

function asJson(text: string): unknown[] {
  try {
    return [JSON.parse(text)];
  } catch {
    return [];
  }
}

/** The first reading of the text that fits: a choice in any letter case, JSON, the text itself, or yes or no. */
export function readAnswer(text: string, schema: JsonSchema | undefined): unknown {
  const word = text.trim().toLowerCase();
  const choices = choicesOf(schema) ?? [];
  const picked = [
    ...choices.filter(([label]) => label === text),
    ...choices.filter(([label]) => label.trim().toLowerCase() === word),
  ].map(([, value]) => value);
  const json = asJson(text.trim());
  const truth = /^(y|yes|true)$/.test(word) ? [true] : /^(n|no|false)$/.test(word) ? [false] : [];
  const readings = [...picked, ...(schema === undefined ? [] : json), text, ...truth];
  // The complaint is about what the person most likely meant.
  const [value = json.length > 0 ? json[0] : text] = readings.filter((one) => problemsOf(one, schema).length === 0);
  checkAnswer(value, schema);
  return value;
}
