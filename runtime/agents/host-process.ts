import type { ChildProcess } from "node:child_process";
import { randomUUID } from "node:crypto";
import { fileURLToPath } from "node:url";
import { execa } from "execa";
import { headline } from "../common/text.ts";
import type { Attempt, AttemptEvent, AttemptSpec } from "./executor.ts";
import { batched, type FromHost, HOST_MARK, type ToHost } from "./host-protocol.ts";
import { sweep } from "./shell/sweep.ts";

/** How to start a host. Equal launches share their hosts. */
export interface HostLaunch {
  cwd: string;
  /** pi's flags that decide which of the user's extensions, and so which providers, it has. */
  flags: string[];
  apiKey: { provider: string; key: string } | undefined;
  /** Changes with the user's credentials and models, so that no run gets a host that has the old ones. */
  configStamp: string;
}

const HOST_EXTENSION = fileURLToPath(new URL("./host/extension.ts", import.meta.url));
const UNUSED = ["mcp", "skills", "prompt-templates", "themes", "context-files"];
const HOST_FLAGS = ["--mode", "rpc", "--no-session", ...UNUSED.map((part) => `--no-${part}`)];
const CANCEL_GRACE_MS = 1200;
const TERM_GRACE_MS = 500;
const STDERR_TAIL_LENGTH = 2000;

/** Most hosts end before V8's optimiser has paid for itself, so it waits for code that is hotter than by default. */
const PATIENT_V8 = ["--invocation-count-for-turbofan=20000", "--wasm-tiering-budget=2000000000"];
/** Node refuses a flag that it does not know, so a later one gets none. */
const ENGINE_FLAGS = !process.versions.bun && Number.parseInt(process.versions.node, 10) <= 26 ? PATIENT_V8 : [];

/** The user's own pi: Node and its script, or a Bun binary that holds both. */
function piScript(): string[] {
  const script = process.argv[1];
  return script && !/^\/\$bunfs|^B:[\\/]~BUN/.test(script) ? [script] : [];
}

/** One pi subprocess, and the attempts that it hosts. */
export class HostProcess {
  readonly exited: Promise<void>;
  readonly #child: ChildProcess;
  readonly #listeners = new Map<number, (event: AttemptEvent) => void>();
  readonly #send = batched<ToHost>((messages) => this.#write(messages));
  readonly #onIdle: () => void;
  /** What was sent before the host could listen; undefined once it does. */
  #early: ToHost[] | undefined = [];
  /** In the environment of every command that its agents run. */
  readonly #mark = randomUUID();
  #hasRunCommands = false;
  #nextId = 1;
  #stderr = "";
  #isEnding = false;

  constructor({ cwd, flags, apiKey }: HostLaunch, onIdle: () => void) {
    this.#onIdle = onIdle;
    const words = [...ENGINE_FLAGS, ...piScript(), ...HOST_FLAGS, ...flags, "-e", HOST_EXTENSION];
    const subprocess = execa(process.execPath, words, {
      cwd,
      env: { [HOST_MARK]: this.#mark },
      // The host exits when its stdin closes, so it never outlives us.
      stdin: "pipe",
      stdout: "ignore",
      ipc: true,
      serialization: "json",
      buffer: false,
      reject: false,
      // A group of its own: Ctrl+C is for the user's pi, and the host's children can be ended with it.
      detached: true,
      windowsHide: true,
    });
    this.#child = subprocess.nodeChildProcess;
    this.#child.stderr?.on("data", (chunk) => {
      this.#stderr = (this.#stderr + chunk).slice(-STDERR_TAIL_LENGTH);
    });
    this.#child.on("message", (messages) => {
      // The user's own extensions share this channel.
      if (Array.isArray(messages)) for (const message of messages) this.#receive(message);
    });
    this.#child.once("exit", () => {
      this.#isEnding = true;
      this.#signal("SIGKILL");
      if (this.#hasRunCommands) sweep(this.#mark);
      // Something that escaped the group may hold the pipe open.
      setTimeout(() => this.#child.stderr?.destroy(), 100).unref();
    });
    this.exited = subprocess.then(({ signal, exitCode, shortMessage }) =>
      this.#lose(signal ?? (exitCode === undefined ? shortMessage : `exit code ${exitCode}`)),
    );
    if (apiKey) this.#send({ type: "api_key", ...apiKey });
  }

  get load(): number {
    return this.#listeners.size;
  }

  get isUsable(): boolean {
    return !this.#isEnding;
  }

  start(spec: AttemptSpec, onEvent: (event: AttemptEvent) => void): Attempt {
    const id = this.#nextId++;
    this.#listeners.set(id, onEvent);
    this.#hasRunCommands ||= spec.shell !== undefined;
    this.#send({ type: "start", id, spec });
    return { send: (command) => (command.type === "cancel" ? this.#cancel(id) : this.#send({ ...command, id })) };
  }

  /** SIGTERM first: only the host knows the process groups of its agents' commands. */
  stop(): Promise<void> {
    if (!this.#isEnding) {
      this.#isEnding = true;
      this.#signal("SIGTERM");
      const force = setTimeout(() => this.#signal("SIGKILL"), TERM_GRACE_MS);
      void this.exited.then(() => clearTimeout(force));
    }
    return this.exited;
  }

  #cancel(id: number): void {
    this.#send({ type: "cancel", id });
    // A host that is still booting has spent nothing, and need not be waited for.
    if (this.#early) queueMicrotask(() => this.#receive({ type: "ended", id }));
    else setTimeout(() => this.#listeners.has(id) && this.stop(), CANCEL_GRACE_MS).unref();
  }

  #write(messages: ToHost[]): void {
    if (this.#early) this.#early.push(...messages);
    else if (this.#child.connected) this.#child.send(messages, (error) => error && this.stop());
  }

  #receive(message: FromHost): void {
    if (message.type === "ready") {
      const early = this.#early ?? [];
      this.#early = undefined;
      this.#write(early.filter((waiting) => !("id" in waiting) || this.#listeners.has(waiting.id)));
      return;
    }
    const listener = this.#listeners.get(message.id);
    if (listener && message.type === "ended") {
      this.#listeners.delete(message.id);
      if (this.load === 0) this.#onIdle();
    }
    listener?.(message);
  }

  #lose(cause: string | undefined): void {
    this.#isEnding = true;
    const said = this.#stderr.trim() ? ` It said: ${headline(this.#stderr.slice(-400), 400)}` : "";
    const message = `The agent host ${this.#early ? "did not start" : "died"} (${cause}).${said}`;
    for (const id of [...this.#listeners.keys()])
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
