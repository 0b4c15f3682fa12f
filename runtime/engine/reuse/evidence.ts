// An earlier answer stands only if its agent would see today what it saw then. A rerun and --reuse both ask here.
import { relative, resolve } from "node:path";
import { type AgentExecutor, type AttemptEnd, type AttemptSpec, errandIn } from "../../agents/executor.ts";
import type { Observation } from "../../agents/turns.ts";
import { WorkflowError } from "../../common/errors.ts";
import { hashJson } from "../../common/hash.ts";
import { someOf } from "../../common/text.ts";
import { contextFilesOf } from "../call/call-spec.ts";
import type { AgentCall, CallEnd } from "../call/live-call.ts";
import type { Environment } from "../environment.ts";

export const CHECKS_AT_ONCE = 8;
export const UNCHECKABLE = "it used a tool that cannot be checked without running it";

/** No tool has this name. An agent is given these files without asking. */
const CONTEXT = "context files";

/** Without the paths, so that a checkout may move. */
const contextSeen = (cwd: string, files: AttemptSpec["contextFiles"]): Observation => ({
  tool: CONTEXT,
  input: {},
  cwd,
  hash: hashJson(files.map(({ content }) => content)).slice(0, 22),
});

/** An answer rests on the context files as on what the agent's tools gave. A reused one says so already. */
export function withContextSeen(end: CallEnd, { spec }: AgentCall): CallEnd {
  if (!end.observations || end.saved) return end;
  return { ...end, observations: [contextSeen(spec.cwd, spec.contextFiles), ...end.observations] };
}

function describeChange({ tool, input, cwd }: Observation, root: string): string {
  const path = relative(root, resolve(root, cwd, String(input.path ?? "."))) || ".";
  if (tool === CONTEXT) return "the context files changed";
  if (tool === "read") return `${path} changed`;
  const subject = input.pattern === undefined ? (input.command ?? "") : JSON.stringify(input.pattern);
  return `${`${tool} ${subject}`.trim()} in ${path} gives another result`;
}

const keyOf = ({ tool, cwd, input }: Observation) => JSON.stringify([tool, cwd, input]);

/** What can tell that a grep gives the same, without making it. */
interface KnownSearches {
  stillHolds(grep: Observation): Promise<boolean>;
}

interface Options {
  searches?: KnownSearches;
  /** Where agents do not see the checkout: the tree that they see, and what gives an attempt its worktree. */
  copy?: { executor: AgentExecutor; callId: string; tree: string };
  signal?: AbortSignal;
}

export class Evidence {
  readonly #env: Environment;
  readonly #options: Options;
  /** Many agents make the same tool call. */
  readonly #today = new Map<string, Promise<string | undefined>>();

  constructor(env: Environment, options: Options = {}) {
    this.#env = env;
    this.#options = options;
  }

  /** What has changed, in a user's words, or undefined if nothing has. Throws if that cannot be found out. */
  async whyStale(observations: readonly Observation[]): Promise<string | undefined> {
    const env = this.#env;
    const of = (...tools: string[]) => observations.filter(({ tool }) => tools.includes(tool));
    const context = of(CONTEXT).filter(({ cwd, hash }) => contextSeen(cwd, contextFilesOf(cwd, env)).hash !== hash);
    const others = observations.filter(({ tool }) => tool !== CONTEXT && tool !== "grep");
    // The cheapest first, as one change is enough.
    let changed = context.length > 0 ? context : await this.#changedAmong(others);
    if (changed.length === 0) {
      const greps: Observation[] = [];
      for (const grep of of("grep")) if (!(await this.#options.searches?.stillHolds(grep))) greps.push(grep);
      changed = await this.#changedAmong(greps);
    }
    return someOf([...new Set(changed.map((observation) => describeChange(observation, env.project)))]) || undefined;
  }

  async #changedAmong(observations: Observation[]): Promise<Observation[]> {
    const unknown = [...new Map(observations.map((each) => [keyOf(each), each]))].filter(
      ([key]) => !this.#today.has(key),
    );
    const repeated = unknown.length > 0 ? this.#repeat(unknown.map(([, observation]) => observation)) : undefined;
    for (const [nth, [key]] of unknown.entries())
      this.#today.set(
        key,
        Promise.resolve(repeated).then((hashes) => hashes?.[nth]),
      );
    const today = await Promise.all(observations.map((observation) => this.#today.get(keyOf(observation))));
    return observations.filter(({ hash }, nth) => hash !== today[nth]);
  }

  /** In an agent host, as only pi has the tools. */
  async #repeat(repeat: Observation[], isRetry = false): Promise<string[]> {
    const { localExecutor, project, ceiling } = this.#env;
    const { copy, signal } = this.#options;
    signal?.throwIfAborted();
    const spec: AttemptSpec = {
      ...errandIn(project),
      repeat,
      files: ceiling.files,
      workspace: copy && { callId: copy.callId, tree: copy.tree, isWriter: false, runsCommands: false },
    };
    const { promise, resolve: end } = Promise.withResolvers<AttemptEnd>();
    const attempt = (copy?.executor ?? localExecutor).start(spec, (event) => event.type === "ended" && end(event));
    const cancel = () => attempt.send({ type: "cancel" });
    signal?.addEventListener("abort", cancel);
    const { answer, failure } = await promise;
    signal?.removeEventListener("abort", cancel);
    if (answer) return answer.value as string[];
    if (!isRetry) return this.#repeat(repeat, true);
    throw new WorkflowError("host_lost", `What the agents read could not be checked. ${failure?.message ?? ""}`);
  }
}
