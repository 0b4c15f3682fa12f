// A throw-away home, agent directory and project for real pi. Only the model is scripted.

import { mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { execa, execaSync } from "execa";
import { BIN, PACKAGE_ROOT, PI_CLI, PI_RUNTIME } from "../paths.ts";
import { ScriptedModel } from "../scripted-model/server.ts";
import { RpcPi } from "./rpc-pi.ts";
import type { Wire } from "./wire.ts";

export { plan } from "../scripted-model/script.ts";
export { until } from "./until.ts";

/** A workflow's source. `meta` is merged over a name and a description. */
export const script = (body: string, meta: object = {}) =>
  `export const meta = ${JSON.stringify({ name: "test", description: "A test", ...meta })}\n${body}\n`;

const MODELS = [{ id: "main" }, { id: "small" }, { id: "deep-thinker", reasoning: true }];

interface StartOptions {
  cwd?: string;
  stdin?: "ignore" | "pipe";
}

export class Lab {
  home = realpathSync(mkdtempSync(join(tmpdir(), "workflow-test-")));
  agentDir = join(this.home, "agent");
  project = join(this.home, "project");
  env: Record<string, string | undefined> = {
    PATH: [join(PACKAGE_ROOT, "node_modules", ".bin"), process.env.PATH].join(delimiter),
    TMPDIR: process.env.TMPDIR,
    NODE_OPTIONS: process.env.LAB_NODE_OPTIONS,
    HOME: this.home,
    LANG: "C.UTF-8",
    PI_OFFLINE: "1",
    PI_CODING_AGENT_DIR: this.agentDir,
  };
  model!: ScriptedModel;
  #cleanups: (() => unknown)[] = [];

  /**
   * `after` is a test's context, or `{ after }` from node:test. `piSettings` goes into pi's settings.json.
   * `wires` adds the providers claude, gpt and gemini of scripted-model/models.ts.
   */
  static async open(
    owner: { after(cleanup: () => unknown): void },
    { models = MODELS as Wire[], piSettings = {}, wires = false } = {},
  ) {
    const lab = new Lab();
    owner.after(() => lab.close());
    mkdirSync(lab.project);
    lab.model = await ScriptedModel.start();
    lab.model.writeAgentDir(lab.agentDir, { packages: [PACKAGE_ROOT], ...piSettings }, models, wires);
    return lab;
  }

  /** The requests of workflow agents, as against those of the main conversation. */
  get agentRequests() {
    return this.model.requests.filter((request) => !request.tools.workflow_run);
  }

  /** Writes text, bytes or JSON to a path that is absolute or in the project. Gives the absolute path. */
  write(path: string, content: string | Uint8Array | object) {
    const file = resolve(this.project, path);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(
      file,
      typeof content === "string" || content instanceof Uint8Array ? content : JSON.stringify(content),
    );
    return file;
  }

  read(path: string) {
    return readFileSync(resolve(this.project, path), "utf8");
  }

  /** Replaces the user's workflows.json. */
  settings(settings: object) {
    this.write(join(this.agentDir, "workflows.json"), settings);
  }

  journal(runDir: string): Wire[] {
    return this.read(join(runDir, "journal.jsonl"))
      .split("\n")
      .filter(Boolean)
      .map((line) => JSON.parse(line));
  }

  git(...args: string[]) {
    const identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "init.defaultBranch=main"];
    return execaSync("git", [...identity, ...args], { cwd: this.project, env: this.env, extendEnv: false }).stdout;
  }

  onClose(cleanup: () => unknown) {
    this.#cleanups.push(cleanup);
  }

  /** Starts pi with these arguments. Await it for `stdout`, `stderr` and `exitCode`. */
  pi(args: string[], options: StartOptions = {}) {
    return this.#start(PI_RUNTIME, [PI_CLI, ...args], options);
  }

  /** The same for pi-workflow, or for an installed copy of it. */
  bin(args: string[], { path = BIN, ...options }: StartOptions & { path?: string } = {}) {
    return this.#start(path, args, options);
  }

  #start(program: string, args: string[], { cwd = this.project, stdin = "ignore" }: StartOptions) {
    const options = { cwd, stdin, env: this.env, extendEnv: false, reject: false, buffer: stdin === "ignore" } as const;
    const subprocess = execa(program, args, options);
    this.onClose(async () => {
      subprocess.kill();
      await subprocess;
    });
    return subprocess;
  }

  /** pi -p. */
  print(line: string, flags: string[] = []) {
    return this.pi([...flags, "-p", line]) as unknown as Promise<{ stdout: string; stderr: string; exitCode: number }>;
  }

  /** pi -p on a line that has --json: the printed object, with the exit code and stderr beside its fields. */
  async json(line: string, flags: string[] = []): Promise<Wire> {
    const { stdout, stderr, exitCode } = await this.print(line, flags);
    if (!stdout) throw new Error(`pi printed nothing and exited with ${exitCode}: ${stderr}`);
    return { ...JSON.parse(stdout), exitCode, stderr };
  }

  /** A pi in RPC mode that answers. One serves many tests, as a start costs seconds. */
  async rpc(flags: string[] = [], { cwd = this.project } = {}) {
    const pi = new RpcPi(this.pi(["--mode", "rpc", ...flags], { cwd, stdin: "pipe" }).nodeChildProcess, this);
    await pi.request({ type: "get_state" });
    return pi;
  }

  async close() {
    try {
      for (const cleanup of this.#cleanups.splice(0).reverse()) await cleanup();
    } finally {
      // A server that is left listening would keep the test's process from ending.
      this.model?.close();
    }
    rmSync(this.home, { recursive: true, force: true, maxRetries: 5 });
  }
}
