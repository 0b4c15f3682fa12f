import { fileURLToPath } from "node:url";
import { changesFiles } from "../../policy/tools.ts";
import { Deadline } from "../common/deadline.ts";
import { headline } from "../common/text.ts";
import type { Attempt, AttemptEvent, AttemptSpec } from "./executor.ts";
import { batched, type FromAgentHost, type ToAgentHost } from "./host-protocol.ts";
import { type PiCommand, PiProcess } from "./pi-process.ts";
import { type Providers, Relay } from "./relay.ts";
import { sweep } from "./shell/sweep.ts";

/** How to start a host. Equal launches share their hosts. */
export interface AgentHostLaunch extends PiCommand {
  apiKey: { provider: string; key: string } | undefined;
  /** Changes with the user's credentials and models, so that no run gets a host that has the old ones. */
  configStamp: string;
}

const AGENT_HOST_EXTENSION = fileURLToPath(new URL("../loader/agent-host.ts", import.meta.url));
const UNUSED = ["extensions", "approve", "mcp", "skills", "prompt-templates", "themes", "context-files"];
const AGENT_HOST_FLAGS = ["--mode", "rpc", "--no-session", ...UNUSED.map((part) => `--no-${part}`)];
const CANCEL_GRACE_MS = 1200;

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
  readonly #pi: PiProcess;
  readonly #attempts = new Map<number, OpenAttempt>();
  readonly #send = batched<ToAgentHost>((messages) => this.#write(messages));
  readonly #onIdle: () => void;
  /** What was sent before the host could listen; undefined once it does. */
  #early: ToAgentHost[] | undefined = [];
  #hasRunCommands = false;
  #nextId = 1;
  #isDraining = false;

  /** `started` is a pi that is running already, and is about to serve as a host. */
  constructor(launch: AgentHostLaunch, onIdle: () => void, started?: PiProcess) {
    this.#onIdle = onIdle;
    // The host exits when its stdin closes, so it never outlives us.
    this.#pi = started ?? new PiProcess(launch, [...AGENT_HOST_FLAGS, "-e", AGENT_HOST_EXTENSION], "pipe");
    const { child, mark, exited } = this.#pi;
    child.on("message", (messages) => {
      // An extension whose tool is borrowed shares this channel.
      if (Array.isArray(messages)) for (const message of messages) this.#receive(message);
    });
    child.once("exit", () => this.#hasRunCommands && sweep(mark));
    this.exited = exited.then((cause) => this.#lose(cause));
    if (launch.apiKey) this.#send({ type: "api_key", ...launch.apiKey });
  }

  get load(): number {
    return this.#attempts.size;
  }

  get isUsable(): boolean {
    return !this.#isDraining && !this.#pi.isEnding;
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
    this.#isDraining = true;
    if (this.load === 0) void this.stop();
  }

  stop(): Promise<void> {
    void this.#pi.stop();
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
    else if (this.#pi.child.connected) this.#pi.child.send(messages, (error) => error && this.stop());
  }

  #receive(message: FromAgentHost): void {
    if (message.type === "ready") {
      const early = this.#early ?? [];
      this.#early = undefined;
      // A warning at start-up, such as that it has no models of its own, explains no later death.
      this.#pi.takeStderr();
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
      if (this.#isDraining) this.drain();
      else if (this.load === 0) this.#onIdle();
    }
    hosted.onEvent(message);
  }

  #lose(cause: string): void {
    const stderr = this.#pi.takeStderr();
    const said = stderr && ` It said: ${headline(stderr.slice(-400), 400)}`;
    const message = `The agent host ${this.#early ? "did not start" : "died"} (${cause}).${said}`;
    for (const id of [...this.#attempts.keys()])
      this.#receive({ type: "ended", id, failure: { kind: "host_lost", message } });
  }
}
