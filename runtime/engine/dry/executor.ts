// Stands in for agents, commands and people. It starts no process and sends no request.
import {
  type Attempt,
  type AttemptEnd,
  type AttemptEvent,
  type AttemptSpec,
  type CallIdentity,
  CommandResultSchema,
  type RunExecutor,
} from "../../agents/executor.ts";
import { NO_USAGE } from "../../agents/usage.ts";
import { failureOf, messageOf } from "../../common/errors.ts";
import type { JsonSchema } from "../../common/format.ts";
import { sha256 } from "../../common/hash.ts";
import { clip } from "../../common/text.ts";
import { problemsOf } from "../../script/answer.ts";
import { makeUp } from "../../script/made-up.ts";
import { isObject } from "../../script/schema-dialects.ts";
import type { RunState } from "../../store/state.ts";
import type { SpecOf } from "../call/plain-spec.ts";
import { TOOL_LENGTH } from "../call/preamble.ts";
import { type AgentSize, ASSUMED } from "./assumptions.ts";
import type { GivenAnswers } from "./given-answers.ts";

const SUCCESS = { exitCode: 0, stdout: "", stderr: "" };
/** After so many answers to one schema, each of which led to the next, lists are empty. That ends a search loop. */
const ROUNDS_WITH_ITEMS = 3;
const MAX_CHAIN = 200;
/** For each schema. Making a value takes longer than all the rest of a call. */
const VARIANTS = 32;

function sizeOf({ prompt, systemPrompt, contextFiles, schema, tools }: AttemptSpec, maxTurns?: number): AgentSize {
  const texts = [prompt, systemPrompt, JSON.stringify(schema ?? ""), ...contextFiles.map(({ content }) => content)];
  const length = texts.reduce((sum, text) => sum + text.length, tools.length * TOOL_LENGTH);
  return { inputTokens: Math.ceil(length / ASSUMED.charactersPerToken), maxTurns: tools.length > 0 ? maxTurns : 1 };
}

export class DryExecutor implements RunExecutor {
  /** Each agent that a real run would pay for, by its call's id. */
  readonly agents = new Map<string, AgentSize>();
  /** How many answers were neither given nor replayed. */
  madeUpCount = 0;
  readonly #state: RunState;
  readonly #given: GivenAnswers;
  readonly #schemas = new Map<string, string>();
  readonly #values = new Map<string, unknown>();
  readonly #timesAsked = new Map<string, number>();

  constructor(state: RunState, given: GivenAnswers) {
    this.#state = state;
    this.#given = given;
  }

  warm(): void {}

  async close(): Promise<void> {}

  start(spec: AttemptSpec, onEvent: (event: AttemptEvent) => void, call: CallIdentity = { callId: "" }): Attempt {
    let hasEnded = false;
    const emit = (event: AttemptEvent) => {
      if (hasEnded) return;
      hasEnded = event.type === "ended";
      onEvent(event);
    };
    const work = async () => hasEnded || emit({ type: "ended", ...(await this.#work(spec, call, emit)) });
    const { inputTokens } = sizeOf(spec);
    // A script may loop until its output budget is spent, so under one an agent has to spend some.
    const spends = !spec.command && this.#state.budget.outputTokens !== undefined;
    setImmediate(() => (spends ? emit({ type: "request", purpose: "turn", inputTokens }) : work()));
    return {
      send(command) {
        if (command.type === "cancel") setImmediate(() => emit({ type: "ended" }));
        if (command.type !== "permit") return;
        const output = Math.min(ASSUMED.outputTokens.high, command.maxOutput ?? Number.POSITIVE_INFINITY);
        setImmediate(() => {
          emit({ type: "reply", usage: { ...NO_USAGE, output }, wasCut: false });
          void work();
        });
      },
    };
  }

  answerQuestion(callId: string, { question, schema, fallback }: SpecOf<"askUser">): Promise<AttemptEnd> {
    return this.#answer(callId, schema, () => (fallback ? fallback.value : this.#makeUp(callId, question, schema)));
  }

  #work(spec: AttemptSpec, { callId, isNamed, maxTurns }: CallIdentity, emit: (event: AttemptEvent) => void) {
    if (spec.command) {
      const completed = (given: unknown) => (isObject(given) ? { ...SUCCESS, ...given } : given);
      return this.#answer(callId, { ...CommandResultSchema, additionalProperties: false }, () => SUCCESS, completed);
    }
    this.agents.set(callId, sizeOf(spec, maxTurns));
    // A fork needs a conversation to go on from.
    const lastId = spec.earlier?.lines.at(-1)?.mark.id ?? 0;
    for (const [index, role] of (isNamed ? ["user", "assistant"] : []).entries())
      emit({ type: "transcript", message: { role, content: [], mark: { id: lastId + index + 1 } } });
    return this.#answer(callId, spec.schema, () => this.#makeUp(callId, spec.prompt, spec.schema));
  }

  async #answer(
    callId: string,
    schema: JsonSchema | undefined,
    otherwise: () => unknown,
    complete = (given: unknown) => given,
  ): Promise<AttemptEnd> {
    let given: { value: unknown } | undefined;
    try {
      given = await this.#given.take(callId, this.#labelOf(callId));
    } catch (error) {
      // It stands for a request that has failed, so that a test can reach the script's handling of those.
      return { failure: { kind: "provider", message: messageOf(error) } };
    }
    try {
      if (!given) {
        this.madeUpCount++;
        return { answer: { value: otherwise() } };
      }
      const value = complete(given.value);
      const problems = problemsOf(value, schema, "answer");
      if (problems.length === 0) return { answer: { value } };
      return {
        failure: { kind: "schema", message: clip(`The given answer does not fit: ${problems.join(" ")}`, 2000) },
      };
    } catch (error) {
      return { failure: failureOf(error) };
    }
  }

  #labelOf(callId: string): string {
    return this.#state.calls.get(callId)?.label ?? callId;
  }

  /** The seed does not depend on the order of calls. The same prompt gets a new value each time, so a retry can end. */
  #makeUp(callId: string, prompt: string, schema: JsonSchema | undefined): unknown {
    if (schema === undefined) return `(A made-up answer to ${this.#labelOf(callId)})`;
    const shape = sha256(JSON.stringify(schema));
    const key = sha256(shape + prompt);
    const times = this.#timesAsked.get(key) ?? 0;
    this.#timesAsked.set(key, times + 1);
    this.#schemas.set(callId, shape);
    const variant = (Number.parseInt(key.slice(0, 7), 16) + times) % VARIANTS;
    const hasItems = this.#roundOf(callId, shape) <= ROUNDS_WITH_ITEMS;
    const name = `${shape} ${variant} ${hasItems}`;
    const seed = Number.parseInt(sha256(name).slice(0, 7), 16);
    if (!this.#values.has(name)) this.#values.set(name, makeUp(schema, seed, hasItems));
    return this.#values.get(name);
  }

  #roundOf(callId: string, shape: string): number {
    let round = 0;
    let id: string | undefined = callId;
    for (let steps = 0; id && steps < MAX_CHAIN; steps++, id = this.#state.calls.get(id)?.after)
      if (this.#schemas.get(id) === shape) round++;
    return round;
  }
}
