// Runs whole workflows with no pi: the real engine, sandbox and journal, and agents that answer from memory.
//
//   const engine = new TestEngine(t, { settings: { maxConcurrent: 2 } });
//   engine.provider = ({ prompt, tries }) => (tries === 1 ? { fault: { cause: "rate_limit" } } : `re: ${prompt}`);
//   const outcome = await engine.run(`return agent("hi")`, { caps: { maxCostUsd: 2 } });
import { mkdirSync, mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { script } from "../../dev/lab/lab.ts";
import { loadCeiling } from "../../policy/ceiling.ts";
import { AgentTypes } from "../../runtime/agents/agent-types.ts";
import { ModelCatalog } from "../../runtime/agents/models.ts";
import { WorkflowError } from "../../runtime/common/errors.ts";
import type { Environment } from "../../runtime/engine/environment.ts";
import { type LaunchRequest, planLaunch } from "../../runtime/engine/launch/plan.ts";
import { Run } from "../../runtime/engine/run.ts";
import { Scheduler } from "../../runtime/engine/traffic/scheduler.ts";
import { Library } from "../../runtime/library/discovery.ts";
import { DEFAULT_SETTINGS, type Settings } from "../../runtime/library/settings.ts";
import { Sandbox } from "../../runtime/sandbox/sandbox.ts";
import { parseScript } from "../../runtime/script/parse.ts";
import { readJournal } from "../../runtime/store/journal.ts";
import type { RunView } from "../../runtime/store/outcome.ts";
import { locateRun, openRun } from "../../runtime/store/stored-run.ts";
import { MemoryExecutor, PRICE, type Provider } from "./memory-executor.ts";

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
  /** Whether somebody is there to answer `ask`. By default it is as under `pi -p`. */
  isAttended?: boolean;
}

type Launch = Partial<Omit<LaunchRequest, "from">> & { meta?: object };

/** One process's worth of engine: its runs share a scheduler, an executor and a folder. */
export class TestEngine {
  readonly executor = new MemoryExecutor();
  readonly project: string;
  readonly agentDir: string;
  /** Read at each launch. */
  settings: Partial<Settings>;
  /** Answers the engine's questions, if `isAttended`. */
  ask: (question: any) => any = () => "once";
  readonly #models: any[];
  readonly #isAttended: boolean;
  readonly #scheduler = new Scheduler();
  readonly #runs: Run[] = [];

  constructor(t: { after(cleanUp: () => unknown): void }, options: Options = {}) {
    const root = realpathSync(mkdtempSync(join(tmpdir(), "workflow-engine-")));
    this.project = join(root, "project");
    this.agentDir = join(root, "agent");
    for (const folder of [this.project, this.agentDir]) mkdirSync(folder);
    this.settings = options.settings ?? {};
    this.#models = options.models ?? ["test/main", "test/small", "other/main2"].map((name) => testModel(name));
    this.#isAttended = options.isAttended ?? false;
    if (options.provider) this.provider = options.provider;
    // The engine's timers keep no process alive; pi does that.
    const keepAlive = setInterval(() => {}, 60_000);
    t.after(async () => {
      await Promise.all(this.#runs.map((run) => run.abort()));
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

  /** Gives the run's handle: `record`, `state`, `folder`, `send(command)` and `done`. Throws a refusal. */
  start(body: string, { meta, ...request }: Launch = {}) {
    return this.#launch({ script: parseScript(script(body, meta), "test.js"), ...request });
  }

  /** Gives the outcome. */
  async run(body: string, launch: Launch = {}) {
    return (await this.start(body, launch)).done;
  }

  /** Gives the handle of the run that goes on from this one. */
  resume(runId: string | null, { meta: _meta, ...request }: Launch = {}, how: object = {}) {
    const run = openRun(locateRun(this.agentDir, this.project, runId ?? ""));
    return this.#launch({ ...request, from: { kind: "resume", run, ...how } });
  }

  /** What a run's journal holds on disk. */
  journalOf(run: RunView | { runDir: string | null }): any[] {
    return readJournal(join("folder" in run ? run.folder.dir : (run.runDir ?? ""), "journal.jsonl"));
  }

  async #launch(request: Partial<LaunchRequest>) {
    const env = this.#environment();
    const plan = await planLaunch({ by: "person", caps: {}, ...request }, env);
    const run = new Run(plan, env, new Sandbox(), async (child) => {
      if (this.#isAttended && (await this.ask({ type: "approve_child", child })) === "cancel")
        throw new WorkflowError("not_approved", "The user did not approve the child.");
    });
    this.#runs.push(run);
    return Object.assign(run, {
      /** pause, unpause, abort, interrupt { message }, steer { callId, text } or skip { callId }. */
      async send({ type, callId, text, message }: any) {
        if (type === "abort") await run.abort();
        else if (type === "interrupt") await run.interrupt(message);
        else if (type === "steer") run.steer(callId, text);
        else if (type === "skip") run.skip(callId);
        else run.setPaused(type === "pause");
      },
    });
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
      ceiling: loadCeiling(places),
      installedTools: new Map(),
      agentTypes: new AgentTypes([]),
      contextFiles: [],
      library: new Library(places),
      executor: this.executor,
      scheduler: this.#scheduler,
    };
  }
}
