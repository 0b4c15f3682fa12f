import { type ChildProcess, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { changesFiles } from "../../policy/tools.ts";
import { Deadline } from "../common/deadline.ts";
import { messageOf } from "../common/errors.ts";
import { headline } from "../common/text.ts";
import { credentialsSaved } from "./credentials.ts";
import type { Attempt, AttemptEvent, AttemptSpec } from "./executor.ts";
import { AGENT_HOST_MARK, batched, type FromAgentHost, type ToAgentHost } from "./host-protocol.ts";
import { type Providers, Relay } from "./relay.ts";
import { sweep } from "./shell/sweep.ts";

/** How to start a host. Equal launches share their hosts. */
export interface AgentHostLaunch {
  cwd: string;
  agentDir: string;
  /** What follows the name of this process's executable in a command that starts pi. Undefined if there is none. */
  piArguments: string[] | undefined;
  apiKey: { provider: string; key: string } | undefined;
  /** Changes with the user's credentials and models, so that no run gets a host that has the old ones. */
  configStamp: string;
}

const AGENT_HOST_EXTENSION = fileURLToPath(new URL("../loader/agent-host.ts", import.meta.url));
const UNUSED = ["extensions", "approve", "mcp", "skills", "prompt-templates", "themes", "context-files"];
const AGENT_HOST_FLAGS = ["--mode", "rpc", "--no-session", ...UNUSED.map((part) => `--no-${part}`)];
const CANCEL_GRACE_MS = 1200;
const TERM_GRACE_MS = 500;
const STDERR_TAIL_LENGTH = 2000;

const V8_FLAGS = [
  // Most hosts end before the optimiser has paid for itself, so it waits for code that is hotter than by default.
  "--invocation-count-for-turbofan=20000",
  "--wasm-tiering-budget=2000000000",
  // Each request leaves copies of its whole conversation behind, and by default the heap may quadruple before they go.
  "--heap-growing-percent=100",
  "--max-semi-space-size=8",
];
/** Node refuses a flag that it does not know, so a later one gets none. */
const ENGINE_FLAGS = !process.versions.bun && Number.parseInt(process.versions.node, 10) <= 26 ? V8_FLAGS : [];

/** The pool's side of an attempt. */
interface OpenAttempt {
  spec: AttemptSpec;
  onEvent(event: AttemptEvent): void;
  relay: Relay;
  /** How long it has to end, once it is cancelled. */
  grace?: Deadline;
  /** It did not end when it was cancelled. */
  isStuck: boolean;
}

/** No worktree stands between its tools and the user's files. */
export const writesInPlace = ({ workspace, tools, gate, command }: AttemptSpec): boolean =>
  !workspace && (tools.some(changesFiles) || gate !== undefined || command !== undefined);

/** One pi subprocess, and the attempts that it hosts. */
export class AgentHostProcess {
  readonly exited: Promise<void>;
  readonly #child: ChildProcess;
  readonly #attempts = new Map<number, OpenAttempt>();
  readonly #send = batched<ToAgentHost>((messages) => this.#write(messages));
  readonly #onIdle: () => void;
  readonly #agentDir: string;
  /** What was sent before the host could listen; undefined once it does. */
  #early: ToAgentHost[] | undefined = [];
  /** In the environment of every command that its agents run. */
  readonly #mark = randomUUID();
  #hasRunCommands = false;
  #nextId = 1;
  #stderr = "";
  #state: "serving" | "draining" | "ending" = "serving";

  constructor({ cwd, agentDir, piArguments = [], apiKey }: AgentHostLaunch, onIdle: () => void) {
    this.#onIdle = onIdle;
    this.#agentDir = agentDir;
    const words = [...ENGINE_FLAGS, ...piArguments, ...AGENT_HOST_FLAGS, "-e", AGENT_HOST_EXTENSION];
    // Not execa: to load it would add a tenth to the launch of a run that only reads.
    this.#child = spawn(process.execPath, words, {
      cwd,
      env: { ...process.env, [AGENT_HOST_MARK]: this.#mark },
      // The host exits when its stdin closes, so it never outlives us.
      stdio: ["pipe", "ignore", "pipe", "ipc"],
      serialization: "json",
      // A group of its own: Ctrl+C is for the user's pi, and the host's children can be ended with it.
      detached: true,
      windowsHide: true,
    });
    this.#child.stderr?.on("data", (chunk) => {
      this.#stderr = (this.#stderr + chunk).slice(-STDERR_TAIL_LENGTH);
    });
    this.#child.on("message", (messages) => {
      // An extension whose tool is borrowed shares this channel.
      if (Array.isArray(messages)) for (const message of messages) this.#receive(message);
    });
    this.#child.once("exit", () => {
      this.#state = "ending";
      this.#signal("SIGKILL");
      if (this.#hasRunCommands) sweep(this.#mark);
      // Something that escaped the group may hold the pipe open.
      setTimeout(() => this.#child.stderr?.destroy(), 100).unref();
    });
    this.exited = once(this.#child, "close")
      .then(([exitCode, signal]) => signal ?? `exit code ${exitCode}`, messageOf)
      .then((cause) => this.#lose(cause));
    if (apiKey) this.#send({ type: "api_key", ...apiKey });
  }

  get load(): number {
    return this.#attempts.size;
  }

  get isUsable(): boolean {
    return this.#state === "serving";
  }

  start(spec: AttemptSpec, providers: Providers, onEvent: (event: AttemptEvent) => void): Attempt {
    const id = this.#nextId++;
    const relay = new Relay(providers, (event) => this.#send({ type: "relay", id, event }));
    const hosted = { spec, onEvent, relay, isStuck: false };
    this.#attempts.set(id, hosted);
    this.#hasRunCommands ||= spec.shell !== undefined;
    let relayedModel = providers.relayedModel(spec.model);
    this.#send({ type: "start", id, spec, relayedModel });
    return {
      send: (command) => {
        if (command.type === "cancel") return this.#cancel(id);
        // An extension may register a provider or a hook between two requests.
        if (command.type === "permit" && !relayedModel) {
          relayedModel = providers.relayedModel(spec.model);
          if (relayedModel) this.#send({ type: "use_relay", id, model: relayedModel });
        }
        this.#send({ ...command, id });
      },
      leftovers: () => (hosted.isStuck ? this.exited : undefined),
    };
  }

  /** Takes no new agents, and stops when those that it has are done. */
  drain(): void {
    if (this.#state === "serving") this.#state = "draining";
    if (this.load === 0) void this.stop();
  }

  /** SIGTERM first: only the host knows the process groups of its agents' commands. */
  stop(): Promise<void> {
    if (this.#state !== "ending") {
      this.#state = "ending";
      this.#signal("SIGTERM");
      const force = setTimeout(async () => {
        await credentialsSaved(this.#agentDir);
        if (this.#child.exitCode === null && this.#child.signalCode === null) this.#signal("SIGKILL");
      }, TERM_GRACE_MS);
      void this.exited.then(() => clearTimeout(force));
    }
    return this.exited;
  }

  #cancel(id: number): void {
    const hosted = this.#attempts.get(id);
    if (!hosted) return;
    this.#send({ type: "cancel", id });
    // A host that is still booting has spent nothing, and need not be waited for.
    if (this.#early) queueMicrotask(() => this.#receive({ type: "ended", id }));
    else hosted.grace ??= new Deadline(CANCEL_GRACE_MS, () => this.#abandon(id, hosted));
  }

  /** A tool that ignores the abort ends only with its host, which the other agents there still need. */
  #abandon(id: number, hosted: OpenAttempt): void {
    // The user's files come before the others' money: such a call ends when its tool can write no more.
    if (writesInPlace(hosted.spec)) return void this.stop();
    hosted.isStuck = true;
    this.drain();
    const message = "The agent did not stop when it was told to.";
    this.#receive({ type: "ended", id, failure: { kind: "host_lost", message } });
  }

  #write(messages: ToAgentHost[]): void {
    if (this.#early) this.#early.push(...messages);
    else if (this.#child.connected) this.#child.send(messages, (error) => error && this.stop());
  }

  #receive(message: FromAgentHost): void {
    if (message.type === "ready") {
      const early = this.#early ?? [];
      this.#early = undefined;
      // A warning at start-up, such as that it has no models of its own, explains no later death.
      this.#stderr = "";
      this.#write(early.filter((waiting) => !("id" in waiting) || this.#attempts.has(waiting.id)));
      return;
    }
    const hosted = this.#attempts.get(message.id);
    if (!hosted) return;
    if (message.type === "relay") {
      hosted.relay.obey(message.command);
      return;
    }
    if (message.type === "ended") {
      this.#attempts.delete(message.id);
      hosted.grace?.cancel();
      // Nobody pays for a reply that no agent waits for.
      hosted.relay.obey({ type: "abort" });
      if (this.#state === "draining") this.drain();
      else if (this.load === 0) this.#onIdle();
    }
    hosted.onEvent(message);
  }

  #lose(cause: string): void {
    this.#state = "ending";
    const said = this.#stderr.trim() ? ` It said: ${headline(this.#stderr.slice(-400), 400)}` : "";
    const message = `The agent host ${this.#early ? "did not start" : "died"} (${cause}).${said}`;
    for (const id of [...this.#attempts.keys()])
      this.#receive({ type: "ended", id, failure: { kind: "host_lost", message } });
  }

  #signal(signal: NodeJS.Signals): void {
    try {
      if (this.#child.pid !== undefined) process.kill(-this.#child.pid, signal);
    } catch {
      this.#child.kill(signal);
    }
  }
}
