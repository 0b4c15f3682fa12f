// Real pi in a real terminal: a tmux server of its own, driven by keys and read as a person would see it.
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { execa } from "execa";
import { PI_CLI } from "../paths.ts";
import { type Lab, until } from "./lab.ts";
import { stillAlive } from "./processes.ts";

let terminals = 0;

export class TerminalPi {
  readonly #lab: Lab;
  readonly #socket: string;
  #hasHungUp = false;

  constructor(lab: Lab) {
    this.#lab = lab;
    this.#socket = join(lab.home, `tmux-${++terminals}.socket`);
  }

  /** The pane stays when pi exits, so that a crash can be read. */
  static async launch(
    lab: Lab,
    { columns = 80, rows = 30, args = [] as string[], program = [process.execPath, PI_CLI] } = {},
  ) {
    const pi = new TerminalPi(lab);
    const settings = ["extended-keys on", "remain-on-exit on", "status off", "default-terminal tmux-256color"];
    const config = lab.write(join(lab.home, "tmux.conf"), settings.map((line) => `set -g ${line}\n`).join(""));
    const window = ["-x", String(columns), "-y", String(rows), "-c", lab.project, "-e", "COLORTERM=truecolor"];
    await pi.#tmux("-f", config, "new-session", "-d", ...window, ...program, ...args);
    lab.onClose(() => pi.#close());
    return pi;
  }

  /** Gives a pi that takes commands. */
  static async open(lab: Lab, options?: Parameters<typeof TerminalPi.launch>[1]) {
    const pi = await TerminalPi.launch(lab, options);
    await until(async () => {
      await pi.type("\x15/workflow-cl");
      await sleep(300);
      return /workflow-clear/.test(await pi.screen());
    }, "pi to start");
    await pi.keys("C-u");
    return pi;
  }

  screen({ colours = false } = {}) {
    return this.#tmux("capture-pane", "-p", ...(colours ? ["-e", "-N"] : []));
  }

  title() {
    return this.#pane("title");
  }

  /** Waits until the screen matches all the patterns at once, and gives it. */
  async sees(...patterns: RegExp[]) {
    let screen = "";
    const matches = async () => {
      screen = await this.screen();
      // Each look starts a process.
      return patterns.every((pattern) => pattern.test(screen)) || sleep(60, false);
    };
    await until(matches).catch(() => {
      throw new Error(`The screen never showed ${patterns.join(" and ")}:\n${screen}`);
    });
    return screen;
  }

  /** tmux's names: "Enter", "Down", "C-u", "p". */
  keys(...names: string[]) {
    return this.#tmux("send-keys", ...names);
  }

  type(text: string) {
    return this.#tmux("send-keys", "-l", "--", text);
  }

  /** Pastes a line and sends it. Pasted text opens no list of completions to take the Enter. */
  async enter(line: string) {
    await this.type(`\x1b[200~${line}\x1b[201~\r`);
  }

  /** In the encoding that cannot be taken for the start of a sequence. */
  escape() {
    return this.type("\x1b[27u");
  }

  resize(columns: number, rows: number) {
    return this.#tmux("resize-window", "-x", String(columns), "-y", String(rows));
  }

  /** Ends the terminal under pi, and waits for pi to go. */
  async hangUp() {
    const pid = Number(await this.#pane("pid"));
    await this.#tmux("kill-server");
    this.#hasHungUp = true;
    await until(() => stillAlive([pid]).length === 0, "pi to end");
  }

  /** pi still writes files as it ends, so the lab's folder must wait for it. */
  async #close() {
    if (this.#hasHungUp) return;
    const hasEnded = async () => (await this.#pane("dead")) === "1";
    try {
      // Not run-shell, which never returns if tmux misses its child's end: https://github.com/tmux/tmux/issues/4559
      if (!(await hasEnded())) await execa("sh", ["-c", `kill ${await this.#pane("pid")}`], { reject: false });
      await until(hasEnded, "pi to end");
    } finally {
      await this.#tmux("kill-server");
    }
  }

  #pane(field: string) {
    return this.#tmux("display-message", "-p", `#{pane_${field}}`);
  }

  async #tmux(...args: string[]) {
    const options = { env: this.#lab.env, extendEnv: false, timeout: 60_000 };
    return (await execa("tmux", ["-u", "-S", this.#socket, ...args], options)).stdout;
  }
}
