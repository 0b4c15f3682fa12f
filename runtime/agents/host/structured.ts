import type { ToolDefinition } from "@earendil-works/pi-coding-agent";
import type { JsonSchema } from "../../common/format.ts";
import { compileSchema, type Validator } from "../../script/schema.ts";
import { modernSchema } from "../../script/schema-dialects.ts";

const TOOL_NAME = "StructuredOutput";
const MAX_TRIES = 5;
const NOT_AT_ROOT = ["anyOf", "oneOf", "allOf", "not", "enum", "const", "$ref"];

/** Providers take only a plain object as a tool's parameters. */
function needsWrapping(schema: JsonSchema): boolean {
  if (typeof schema === "boolean") return true;
  // Properties with no type mean an object, though the schema would let any other value through unchecked.
  const type = schema.type ?? (schema.properties && "object");
  return type !== "object" || schema.nullable === true || NOT_AT_ROOT.some((keyword) => keyword in schema);
}

function parametersFor(schema: JsonSchema): Record<string, unknown> {
  const {
    $schema: _draft,
    $id: _id,
    ...plain
  } = typeof schema === "boolean" ? ({} as Record<string, unknown>) : modernSchema(schema);
  if (!needsWrapping(schema)) return { type: "object", properties: {}, ...plain };
  const moved = JSON.stringify(plain, (key, value) =>
    key === "$ref" && typeof value === "string"
      ? value.replace(/^#(?!\/(\$defs|definitions)\/)(?=\/|$)/, "#/properties/value")
      : value,
  );
  const { $defs, definitions, ...value } = JSON.parse(moved);
  return {
    type: "object",
    properties: { value },
    required: ["value"],
    ...($defs && { $defs }),
    ...(definitions && { definitions }),
  };
}

/** One attempt's tries at giving a value that meets its schema. */
export class StructuredOutput {
  readonly tool: ToolDefinition;
  accepted: { value: unknown } | undefined;
  lastValue: unknown;
  /** Whether the agent's next request answers our feedback. */
  owesCorrection = false;
  readonly #validate: Validator;
  readonly #isWrapped: boolean;
  #problems: string[] = [];
  #tries = 0;

  constructor(schema: JsonSchema) {
    this.#validate = compileSchema(schema);
    this.#isWrapped = needsWrapping(schema);
    this.tool = {
      name: TOOL_NAME,
      label: TOOL_NAME,
      description: `Give your final answer${this.#isWrapped ? ", as `value`" : ""}. Call it once, when your work is done.`,
      parameters: parametersFor(schema),
      // The only place that sees the arguments before pi turns a null into 0 or "".
      prepareArguments: (raw) => {
        this.#submit(raw);
        return raw;
      },
      execute: async () => ({ content: [{ type: "text", text: "Accepted." }], details: undefined, terminate: true }),
    };
  }

  get isSettled(): boolean {
    return this.accepted !== undefined || this.#tries >= MAX_TRIES;
  }

  get failureMessage(): string {
    return `No valid value after ${MAX_TRIES} tries. ${this.#problems.join(" ")}`;
  }

  /** Counts prose as a try, and gives the words to answer it with. */
  rejectProse(): string {
    this.#reject([`The answer was text, not a call of ${TOOL_NAME}.`]);
    return `Your answer must be a call of the ${TOOL_NAME} tool; text is not read. Call it now with your answer.`;
  }

  #submit(raw: unknown): void {
    if (this.isSettled) return;
    // A copy, as pi goes on to coerce the original.
    const value = structuredClone(this.#isWrapped ? (raw as { value?: unknown } | null)?.value : raw);
    this.lastValue = value;
    const problems =
      value === undefined ? ["value is missing."] : this.#validate(value, this.#isWrapped ? "value" : "");
    if (problems.length === 0) {
      this.accepted = { value };
      return;
    }
    this.#reject(problems);
    throw new Error(`That does not meet the schema:\n${problems.join("\n")}\nCorrect it and call ${TOOL_NAME} again.`);
  }

  #reject(problems: string[]): void {
    this.#tries++;
    this.#problems = problems;
    this.owesCorrection = true;
  }
}
