// Runs whole workflows with no pi: the real engine, sandbox and journal, and agents that answer from memory.
//
//   const engine = new TestEngine(t, { settings: { maxConcurrent: 2 } });
//   engine.provider = ({ prompt, tries }) => (tries === 1 ? { fault: { cause: "rate_limit" } } : `re: ${prompt}`);
//   const outcome = await engine.run(`return agent("hi")`, { caps: { maxCostUsd: 2 } });
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { script } from "../../dev/lab/lab.ts";
import { loadCeiling, POLICY_FILE } from "../../policy/ceiling.ts";
import { AgentTypes } from "../../runtime/agents/agent-types.ts";
import { ModelCatalog } from "../../runtime/agents/models.ts";
import { writeJson } from "../../runtime/common/files.ts";
import type { Environment } from "../../runtime/engine/environment.ts";
import { type ExecutorFactory, localFactory } from "../../runtime/engine/executor-factory.ts";
import type { FrontEnd } from "../../runtime/engine/front-end.ts";
import type { RunHandle } from "../../runtime/engine/handle.ts";
import { type StartRequest, start } from "../../runtime/engine/start.ts";
import { Scheduler } from "../../runtime/engine/wait/scheduler.ts";
import { contextFilesBelow } from "../../runtime/library/context-files.ts";
import { Library } from "../../runtime/library/discovery.ts";
import { sourcesOf } from "../../runtime/library/packages.ts";
import { DEFAULT_SETTINGS, type Settings } from "../../runtime/library/settings.ts";
import { parseScript } from "../../runtime/script/parse.ts";
import { JournalReader } from "../../runtime/store/journal.ts";
import type { RunView } from "../../runtime/store/outcome.ts";
import { MemoryExecutor, PRICE, type Provider } from "./memory-executor.ts";
import { SkippableClock } from "./time.ts";

export { until } from "../../dev/lab/lab.ts";
export { never } from "./memory-executor.ts";

/** `name` is provider/id. */
export function testModel(name: string, fields: object = {}): any {
  const [provider, id] = name.split("/");
  return {
    provider,
    id,
    name: id,
    api: "openai-completions",
    baseUrl: "",
    reasoning: false,
    input: ["text"],
    cost: PRICE,
    contextWindow: 200_000,
    maxTokens: 8000,
    ...fields,
  };
}

interface Options {
  settings?: Partial<Settings>;
  /** The first is the user's current model. */
  models?: any[];
  provider?: Provider;
  /** The user's workflow-policy.json, in place of any that the folders have. */
  ceiling?: object;
  /** The folders to use, in place of new and empty ones. */
  places?: { project: string; agentDir: string };
  /** Whether somebody is there to answer `ask`. By default it is as under `pi -p`. */
  isAttended?: boolean;
}

type Launch = Partial<Omit<StartRequest, "from">> & { meta?: object };

/** pi's tools take long to load, and few tests have a call to repeat. */
const repeating = (agentDir: string, repeated: object[]) => ({
  start(spec, onEvent) {
    repeated.push(...spec.repeat);
    void import("../../runtime/agents/host/repeat.ts").then(({ RepeatAttempt }) =>
      new RepeatAttempt(JSON.parse(JSON.stringify(spec)), { agentDir }, onEvent).run(),
    );
    return { send() {} };
  },
});

/** One process's worth of engine: its runs share a scheduler, an executor and a folder. */
export class TestEngine {
  /** The tool calls that were made again, to check an earlier answer. */
  readonly repeated: any[] = [];
  /** Real time passes on it, and `skip()` lets more pass at once. */
  readonly clock = new SkippableClock();
  readonly executor = new MemoryExecutor();
  readonly executorFactory: ExecutorFactory = localFactory(this.executor);
  /** All that the engine has asked, and has warned of outside a journal. */
  readonly questions: any[] = [];
  readonly warnings: string[] = [];
  readonly project: string;
  readonly agentDir: string;
  /** Read at each launch. */
  settings: Partial<Settings>;
  /** Answers the questions of a launch, if `isAttended`. */
  approve: (question: any) => any = ({ type }) =>
    type === "take_over" ? true : type === "raise_ceiling" ? "cancel" : "once";
  /** Answers those that come in the middle of a run. */
  ask: (question: any, signal?: AbortSignal) => any = ({ type }) => (type === "ask_user" ? null : "once");
  /** Carries out orders about batches. */
  batchExecutor: any;
  /** For runs that are detached. */
  spawnOwner: FrontEnd["spawnOwner"];
  readonly #models: any[];
  readonly #isAttended: boolean;
  readonly #policyPlaces: object;
  readonly #scheduler = new Scheduler(this.clock);
  readonly #runs: RunHandle[] = [];

  constructor(t: { after(cleanUp: () => unknown): void }, options: Options = {}) {
    const root = realpathSync(mkdtempSync(join(tmpdir(), "workflow-engine-")));
    this.project = options.places?.project ?? join(root, "project");
    this.agentDir = options.places?.agentDir ?? join(root, "agent");
    for (const folder of [this.project, this.agentDir]) mkdirSync(folder, { recursive: true });
    this.executor.agentDir = this.agentDir;
    this.#policyPlaces = options.ceiling ? { project: root, agentDir: root } : {};
    if (options.ceiling) writeJson(join(root, POLICY_FILE), { schemaVersion: 1, ...options.ceiling });
    this.settings = options.settings ?? {};
    this.#models = options.models ?? ["test/main", "test/small", "other/main2"].map((name) => testModel(name));
    this.#isAttended = options.isAttended ?? false;
    if (options.provider) this.provider = options.provider;
    // The engine's timers keep no process alive; pi does that.
    const keepAlive = setInterval(() => {}, 60_000);
    t.after(async () => {
      await Promise.all(this.#runs.map((run) => run.send({ type: "abort" })));
      clearInterval(keepAlive);
      rmSync(root, { recursive: true, force: true });
    });
  }

  set provider(provider: Provider) {
    this.executor.provider = provider;
  }

  /** Every request that the engine has permitted, in order. */
  get requests() {
    return this.executor.requests;
  }

  /** The prompts of those requests, without the probes. */
  get prompts() {
    return this.requests.filter(({ isProbe }) => !isProbe).map(({ prompt }) => prompt);
  }

  /** Writes a script into the project. */
  save(path: string, body: string, meta: object = {}) {
    const file = join(this.project, path);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, script(body, meta));
    return file;
  }

  /** Gives the run's handle: `record`, `state`, `folder`, `send(command)`, `events(from)` and `done`. Throws a refusal. */
  start(body: string, { meta, ...request }: Launch = {}) {
    return this.#launch({ script: parseScript(script(body, meta), "test.js"), ...request });
  }

  /** Gives the outcome. */
  async run(body: string, launch: Launch = {}) {
    return (await this.start(body, launch)).done;
  }

  /** Gives the handle of the run that goes on from this one. */
  resume(runId: string | null, { meta: _meta, ...request }: Launch = {}, how: object = {}) {
    return this.#launch({ ...request, from: { kind: "resume", reference: runId ?? "", ...how } });
  }

  /** What a run's journal holds on disk. */
  journalOf(run: RunView | { runDir: string | null }): any[] {
    return new JournalReader(join("folder" in run ? run.folder.dir : (run.runDir ?? ""), "journal.jsonl")).read()
      .events;
  }

  get host(): FrontEnd {
    return {
      places: { project: this.project, agentDir: this.agentDir, isTrusted: true },
      approvesWorkflows: false,
      environmentIn: () => this.#environment(),
      ask: async (question, signal) => {
        if (!this.#isAttended) return undefined;
        this.questions.push(question);
        return ["approve_launch", "raise_ceiling", "take_over"].includes(question.type)
          ? this.approve(question)
          : this.ask(question, signal);
      },
      spawnOwner: this.spawnOwner,
      warn: (message) => this.warnings.push(message),
    };
  }

  async #launch(request: Partial<StartRequest>) {
    const run = await start({ by: "person", caps: {}, ...request }, this.host);
    this.#runs.push(run);
    return run;
  }

  #environment(): Environment {
    const { project, agentDir } = this;
    const places = { project, agentDir, isTrusted: true };
    const settings = { ...DEFAULT_SETTINGS, ...this.settings };
    const models = new ModelCatalog(this.#models, settings.modelAliases, join(agentDir, "workflows.json"));
    return {
      project,
      agentDir,
      sessionId: "test",
      isAttended: this.#isAttended,
      settings,
      warnings: [],
      model: `${this.#models[0].provider}/${this.#models[0].id}`,
      thinking: "off",
      models,
      allModels: models,
      ceiling: loadCeiling({ ...places, ...this.#policyPlaces }),
      installedTools: new Map(),
      agentTypes: new AgentTypes(sourcesOf("agents", places), sourcesOf("skills", places)),
      contextFiles: [],
      contextFilesBelow: contextFilesBelow(project, agentDir),
      library: new Library(places),
      executorFactory: this.executorFactory,
      localExecutor: this.batchExecutor ?? repeating(agentDir, this.repeated),
      scheduler: this.#scheduler,
    };
  }
}
