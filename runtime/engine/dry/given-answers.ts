// The answers that a person gives a dry run: by label, or from a program as a function of the call.

import { WorkflowError } from "../../common/errors.ts";
import { readJson } from "../../common/files.ts";
import { clip, didYouMean } from "../../common/text.ts";
import { isObject } from "../../script/schema-dialects.ts";
import type { MadeCall } from "../../store/outcome.ts";

export type Answers = Record<string, unknown> | ((call: MadeCall) => unknown);

export function readAnswers(path: string): Record<string, unknown> {
  const answers = readJson(path);
  if (answers === undefined) throw new WorkflowError("not_found", `There is no file ${path}.`);
  if (isObject(answers)) return answers;
  throw new WorkflowError("invalid_file", `${path} must hold an object of answers by label, as in {"plan": "…"}.`);
}

export class GivenAnswers {
  /** The script's calls so far, by id. */
  readonly calls = new Map<string, MadeCall>();
  readonly #answerOf: ((call: MadeCall) => unknown) | undefined;
  readonly #byLabel: Map<string, unknown>;
  /** The labels that end in "*", the longest first. */
  readonly #patterns: string[];
  readonly #unused: Set<string>;

  constructor(answers: Answers) {
    this.#answerOf = typeof answers === "function" ? answers : undefined;
    const byLabel = this.#answerOf ? {} : answers;
    this.#byLabel = new Map(Object.entries(byLabel).map(([label, value]) => [label.trim(), value]));
    this.#unused = new Set(this.#byLabel.keys());
    this.#patterns = [...this.#unused].filter((label) => label.endsWith("*")).sort((a, b) => b.length - a.length);
  }

  get isEmpty(): boolean {
    return !this.#answerOf && this.#byLabel.size === 0;
  }

  /** Rejects with what the function throws. */
  async take(callId: string, label: string): Promise<{ value: unknown } | undefined> {
    const call = this.calls.get(callId);
    const value = call && (await this.#answerOf?.(structuredClone(call)));
    // As it would come from a real agent.
    if (value !== undefined) return { value: JSON.parse(JSON.stringify(value)) };
    const name = label.trim();
    const key = this.#byLabel.has(name) ? name : this.#patterns.find((start) => name.startsWith(start.slice(0, -1)));
    if (key === undefined) return undefined;
    this.#unused.delete(key);
    return { value: this.#byLabel.get(key) };
  }

  /** A warning for each answer that no call took. */
  describeUnused(labels: string[]): string[] {
    const known = labels.slice(0, 500);
    return [...this.#unused].map(
      (label, index) => `No call used the answer "${clip(label, 200)}".${index < 10 ? didYouMean(label, known) : ""}`,
    );
  }
}
