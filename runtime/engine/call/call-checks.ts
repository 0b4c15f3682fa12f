import { type Failure, failureOf, WorkflowError } from "../../common/errors.ts";
import { clip, count, didYouMean } from "../../common/text.ts";
import type { MessageOf } from "../../sandbox/protocol.ts";
import type { Environment } from "../environment.ts";
import { requireCapabilities } from "../executor-factory.ts";
import { needsOfCall } from "../launch/capabilities.ts";
import type { Frame } from "../workflow/frame.ts";
import { type CallSpec, OPTION_NAMES, specOf } from "./call-spec.ts";
import { refuseMisspeltRestriction } from "./call-tools.ts";
import type { Source } from "./forks.ts";
import { type PlainSpec, plainSpecOf } from "./plain-spec.ts";

const MAX_UNKNOWN_OPTIONS = 50;
/** In one run, of the calls that no model answers. They do not count toward maxAgents. */
const MAX_PLAIN_CALLS = 20_000;

/** Says whether a run's calls are valid, and what they mean. */
export class CallChecks {
  readonly #env: Environment;
  readonly #warn: (message: string) => void;
  readonly #unknownOptions = new Set<string>();
  #plainCount = 0;

  constructor(env: Environment, warn: (message: string) => void) {
    this.#env = env;
    this.#warn = warn;
  }

  /** A call that names its conversation gives it to `onNamed`, valid or not. */
  check(
    { options, unknownOptions, invalid, prompt }: MessageOf<"agent">,
    frame: Frame,
    phase: string | undefined,
    onNamed: (source: Source) => void,
  ): { spec: CallSpec; forked: Source | undefined } | Failure {
    const env = this.#env;
    for (const name of unknownOptions.map((option) => clip(option, 60))) {
      if (this.#unknownOptions.has(name) || this.#unknownOptions.size >= MAX_UNKNOWN_OPTIONS) continue;
      this.#unknownOptions.add(name);
      // Whoever writes allowedTools does not mean its opposite.
      const nearest = didYouMean(name.replace(/^allowed_?/i, ""), OPTION_NAMES);
      this.#warn(`agent() has no option "${name}", so it is ignored.${nearest}`);
    }
    try {
      // First, so that the forks of an invalid call learn why it failed.
      const [as, from] = [options.as, options.from].map((name) =>
        name && typeof name === "string" ? name : undefined,
      );
      const forked = from === undefined ? undefined : frame.names.find(from);
      if (as !== undefined) onNamed(frame.names.take(as, from));
      if (invalid || !prompt.trim())
        throw new WorkflowError("invalid_call", `agent(): ${invalid ?? "the prompt is empty"}.`);
      unknownOptions.forEach(refuseMisspeltRestriction);
      const spec = specOf(options, frame.defaultsOf(phase), env);
      requireCapabilities(env.executorFactory, needsOfCall(spec, env));
      for (const warning of spec.warnings) this.#warn(warning);
      return { spec, forked };
    } catch (error) {
      return failureOf(error, "invalid_call");
    }
  }

  checkPlain(message: MessageOf<"plain">, frame: Frame, phase: string | undefined): PlainSpec | Failure {
    if (++this.#plainCount > MAX_PLAIN_CALLS) {
      const limit = `A run may make ${count(MAX_PLAIN_CALLS, "call")} of agent.files, read, exec and askUser.`;
      // A script that goes on regardless is in a loop that ignores its errors.
      if (this.#plainCount > 2 * MAX_PLAIN_CALLS) throw new WorkflowError("sandbox_limit", limit);
      return { kind: "budget_exhausted", message: limit };
    }
    if (message.invalid) return { kind: "invalid_call", message: `agent.${message.kind}(): ${message.invalid}.` };
    try {
      return plainSpecOf(message, frame.defaultsOf(phase).grant, this.#env.project);
    } catch (error) {
      return failureOf(error, "invalid_call");
    }
  }
}
