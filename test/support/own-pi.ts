// A pi inside the test's own process: pi's real session with this extension, and agents on its real sessions and tools.
// It starts in a hundredth of the time. What needs a process, such as a kill, a /reload or stdout, needs `lab.rpc()`.
import { randomUUID } from "node:crypto";
import { EventEmitter } from "node:events";
import { after, beforeEach } from "node:test";
import {
  createAgentSessionFromServices,
  createAgentSessionRuntime,
  createAgentSessionServices,
  hasTrustRequiringProjectResources,
  initTheme,
  parseArgs,
  SessionManager,
  SettingsManager,
} from "@earendil-works/pi-coding-agent";
import { Lab } from "../../dev/lab/lab.ts";
import { RpcPi } from "../../dev/lab/rpc-pi.ts";
import { PI_CLI } from "../../dev/paths.ts";
import { AgentHostPool } from "../../runtime/agents/pool.ts";
import { shared } from "../../runtime/pi/local-agents.ts";
import { register } from "../../runtime/pi/register.ts";
import { latestSession } from "../../runtime/pi/workarounds.ts";
import { agentsIn, enterLab } from "./real-agents.ts";
import { ManualClock } from "./time.ts";

/** Only what must have a process of its own gets an agent host. */
class OwnPool extends AgentHostPool {
  readonly #executors = new Map();

  override executor(launch, providers, ...rest) {
    const hosted = super.executor(launch, providers, ...rest);
    const own = this.#executors.get(launch.configStamp) ?? agentsIn(launch.cwd);
    this.#executors.set(launch.configStamp, own);
    const needsHost = (spec) => providers.relayedModel(spec.model) || (spec.shell?.isSandboxed && spec.hosts?.length);
    return { warm() {}, start: (spec, ...more) => (needsHost(spec) ? hosted : own).start(spec, ...more) };
  }
}

/** The dialogs and notices of pi's RPC mode. */
function rpcUi(output: (event: object) => void, dialogs: Map<string, (reply: object) => void>) {
  const tell = (request: object, id = randomUUID()) => output({ type: "extension_ui_request", id, ...request });
  const ask = (request: object, { signal }: { signal?: AbortSignal } = {}) =>
    new Promise<any>((resolve) => {
      if (signal?.aborted) return resolve({});
      const id = randomUUID();
      dialogs.set(id, resolve);
      signal?.addEventListener("abort", () => resolve({}));
      tell(request, id);
    });
  return {
    select: async (title, options, how) => (await ask({ method: "select", title, options }, how)).value,
    confirm: async (title, message, how) => (await ask({ method: "confirm", title, message }, how)).confirmed ?? false,
    input: async (title, placeholder, how) => (await ask({ method: "input", title, placeholder }, how)).value,
    editor: async (title, prefill) => (await ask({ method: "editor", title, prefill })).value,
    notify: (message, notifyType) => tell({ method: "notify", message, notifyType }),
    setStatus: (statusKey, statusText) => tell({ method: "setStatus", statusKey, statusText }),
    setWidget: (widgetKey, widgetLines) =>
      typeof widgetLines !== "function" && tell({ method: "setWidget", widgetKey, widgetLines }),
  };
}

function openRuntime(lab: Lab, flags: string[], cwd: string, extensions) {
  const { projectTrustOverride, unknownFlags, extensions: paths } = parseArgs(flags);
  const { agentDir } = lab;
  const create = async ({ sessionManager, sessionStartEvent }) => {
    const projectTrusted = projectTrustOverride ?? !hasTrustRequiringProjectResources(cwd);
    const services = await createAgentSessionServices({
      cwd,
      agentDir,
      settingsManager: SettingsManager.create(cwd, agentDir, { projectTrusted }),
      extensionFlagValues: unknownFlags,
      resourceLoaderOptions: {
        noExtensions: true,
        additionalExtensionPaths: paths,
        extensionFactories: [register, ...extensions],
      },
    });
    const [broken] = services.resourceLoader.getExtensions().errors;
    if (broken) throw new Error(broken.error);
    const created = await createAgentSessionFromServices({ services, sessionManager, sessionStartEvent });
    return { ...created, services, diagnostics: [] };
  };
  return createAgentSessionRuntime(create, { cwd, agentDir, sessionManager: SessionManager.create(cwd) });
}

/**
 * As `lab.rpc()`, with the flags -e, --approve and --no-approve. One at a time: it has the process's environment.
 * `extensions` are for those that import the runtime, of which pi's loader would make a second copy.
 */
export async function ownPi(lab: Lab, flags: string[] = [], { cwd = lab.project, extensions = [] } = {}) {
  enterLab(lab, [PI_CLI, ...flags]);
  initTheme();
  latestSession.ctx = undefined;
  // What the last pi has learnt of its providers goes with it.
  for (const key of Object.getOwnPropertySymbols(globalThis))
    if (key.description?.startsWith("pi-workflow-runtime.shared")) delete globalThis[key];
  shared().pool = new OwnPool();
  const stdout = Object.assign(new EventEmitter(), { setEncoding: () => stdout });
  const output = (event: object) =>
    void setImmediate((line) => stdout.emit("data", line), `${JSON.stringify(event)}\n`);
  const dialogs = new Map();
  const runtime = await openRuntime(lab, flags, cwd, extensions);
  lab.onClose(() => runtime.dispose());

  async function bind() {
    runtime.session.subscribe((event) => event.type !== "message_update" && output(event));
    const onError = (error) => output({ type: "extension_error", ...error });
    await runtime.session.bindExtensions({ uiContext: rpcUi(output, dialogs), mode: "rpc", onError });
  }
  runtime.setRebindSession(bind);
  await bind();

  const commands = {
    prompt: ({ message, streamingBehavior }) =>
      new Promise((preflightResult, reject) => {
        runtime.session.prompt(message, { streamingBehavior, source: "rpc", preflightResult }).catch(reject);
      }),
    new_session: () => runtime.newSession(),
    switch_session: ({ sessionPath }) => runtime.switchSession(sessionPath),
    get_state: () => ({ sessionFile: runtime.session.sessionFile }),
    get_session_stats: () => runtime.session.getSessionStats(),
  };
  async function write(line: string) {
    const { id, type, ...given } = JSON.parse(line);
    if (type === "extension_ui_response") dialogs.get(id)(given);
    else output({ type: "response", id, data: await commands[type](given) });
  }
  const pi = new RpcPi(Object.assign(new EventEmitter(), { stdout, stdin: { on() {}, write } }), lab);
  await pi.request({ type: "get_state" });
  return pi;
}

/** A lab and such a pi for a whole file. Each test begins with a fresh model and the default settings. */
export async function sharedOwnPi(flags: string[] = [], { extensions = [], ...options } = {}) {
  const lab = await Lab.open({ after }, options);
  const pi = await ownPi(lab, flags, { extensions });
  beforeEach(() => {
    lab.model.reset();
    lab.settings({});
    pi.resetDialogs();
  });
  return { lab, pi };
}

/** The runs that start until the test ends have a clock that only the test moves. */
export function stopClock(t): ManualClock {
  const { scheduler } = shared();
  const clock = new ManualClock();
  clock.freeze(Date.now());
  shared().scheduler = new scheduler.constructor(clock);
  t.after(() => Object.assign(shared(), { scheduler }));
  return clock;
}
