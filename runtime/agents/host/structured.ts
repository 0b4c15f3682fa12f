import type { AssistantMessage } from "@earendil-works/pi-ai";
import type { ToolDefinition } from "@earendil-works/pi-coding-agent";
import type { JsonSchema } from "../../common/format.ts";
import { clip } from "../../common/text.ts";
import { compileAnswerReader } from "../../script/schema.ts";
import { problemOf } from "./tool-arguments.ts";
import { toolSchemaFor } from "./tool-schema.ts";

const TOOL_NAME = "StructuredOutput";
const MAX_TRIES = 5;
/** Azure takes no longer one. */
const MAX_DESCRIPTION_LENGTH = 1024;

/** One attempt's tries at giving a value that meets its schema. */
export class StructuredOutput {
  readonly tool: ToolDefinition;
  accepted: { value: unknown } | undefined;
  lastValue: unknown;
  rejectedTries = 0;
  /** Whether the agent's next request answers our feedback. */
  owesCorrection = false;
  readonly #read: ReturnType<typeof compileAnswerReader>;
  readonly #isWrapped: boolean;
  /** The `{}` that pi has put in the place of each broken text. */
  readonly #placeholders = new Set<unknown>();
  /** Those of `lastValue`. */
  #problems: string[] = [];
  /** What was wrong with the last try, if it held no value at all. */
  #whyNoValue: string | undefined;
  #triesLeft = MAX_TRIES;

  constructor(schema: JsonSchema) {
    const { parameters, isWrapped } = toolSchemaFor(schema);
    const usage = `Give your final answer${isWrapped ? ", as `value`" : ""}. Call it once, when your work is done.`;
    this.#read = compileAnswerReader(schema);
    this.#isWrapped = isWrapped;
    this.tool = {
      name: TOOL_NAME,
      label: TOOL_NAME,
      // pi does not send Anthropic the description of the parameters' root.
      description: clip([usage, parameters.description ?? []].flat().join(" "), MAX_DESCRIPTION_LENGTH),
      parameters,
      // The only place that sees the arguments before pi turns a null into 0 or "".
      prepareArguments: (raw) => this.#submit(raw),
      execute: async () => ({ content: [{ type: "text", text: "Accepted." }], details: undefined, terminate: true }),
    };
  }

  get isSettled(): boolean {
    return this.accepted !== undefined || this.#triesLeft <= 0;
  }

  get triesUsed(): number {
    return MAX_TRIES - this.#triesLeft;
  }

  get errors(): string[] {
    return this.#whyNoValue ? [...this.#problems, this.#whyNoValue] : this.#problems;
  }

  get failureMessage(): string {
    return `No valid value after ${MAX_TRIES} tries. ${this.errors.join(" ")}`;
  }

  /** A new answer is wanted. It gets tries of its own, less those that it had in an earlier attempt. */
  reopen(triesUsed = 0): void {
    this.accepted = undefined;
    this.#triesLeft = MAX_TRIES - triesUsed;
  }

  /** Counts the calls that were cut off or broken. pi tells the agent of those itself. */
  noteReply({ content, stopReason }: AssistantMessage): void {
    this.#placeholders.clear();
    for (const call of content) {
      if (call.type !== "toolCall" || call.name !== TOOL_NAME) continue;
      if (stopReason === "length") this.#reject("The JSON was cut off at the model's output limit.");
      else if (call.argumentsError !== undefined) {
        this.#placeholders.add(call.arguments);
        this.#reject(problemOf(call.argumentsError));
      }
    }
  }

  /** Counts prose as a try, and gives the words to answer it with. */
  rejectProse(): string {
    this.#reject(`The answer was text, not a call of ${TOOL_NAME}.`);
    return `Your answer must be a call of the ${TOOL_NAME} tool; text is not read. Call it now with your answer.`;
  }

  /** Gives the arguments for pi's own check, which would refuse JSON in a string. */
  #submit(raw: unknown): unknown {
    if (this.isSettled || this.#placeholders.has(raw)) return raw;
    const given = this.#isWrapped ? (raw as { value?: unknown } | null)?.value : raw;
    const { value, problems } =
      given === undefined
        ? { value: undefined, problems: ["value is missing."] }
        : this.#read(given, this.#isWrapped ? "value" : "");
    this.lastValue = value;
    this.#problems = problems;
    if (problems.length > 0) {
      this.#reject(undefined);
      throw new Error(
        `That does not meet the schema:\n${problems.join("\n")}\nCorrect it and call ${TOOL_NAME} again.`,
      );
    }
    this.#whyNoValue = undefined;
    this.accepted = { value };
    return this.#isWrapped ? { value } : value;
  }

  #reject(whyNoValue: string | undefined): void {
    this.rejectedTries++;
    this.#triesLeft--;
    this.#whyNoValue = whyNoValue;
    this.owesCorrection = true;
  }
}
