// A user's checkout, agents that are functions of their folder, and apply: the real engine and real git, with no pi.
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { applyChanges } from "../../runtime/engine/apply/apply.ts";
import { TestEngine } from "./engine.ts";

/** Here a path is its bytes, one to a character, so that no name is mended on the way. */
export const at = (top: string, path: string) => Buffer.from(join(top, path), "latin1");

export const git = (cwd: string, ...args: string[]) =>
  execFileSync("git", ["-c", "protocol.file.allow=always", "-c", "init.defaultBranch=main", ...args], {
    cwd,
    env: { PATH: process.env.PATH, GIT_CONFIG_GLOBAL: "/dev/null", GIT_CONFIG_NOSYSTEM: "1" },
    encoding: "utf8",
    stdio: "pipe",
  }).trimEnd();

export const sh = (command: string) => (cwd: string) =>
  execFileSync("sh", ["-ec", command], { cwd, env: { PATH: process.env.PATH }, encoding: "utf8", stdio: "pipe" });

export function put(top: string, path: string, content: string | Buffer): void {
  fs.mkdirSync(at(top, dirname(path)), { recursive: true });
  fs.writeFileSync(at(top, path), content);
}

export function initRepository(top: string): void {
  git(top, "init", "-q", "--template=");
  fs.appendFileSync(join(top, ".git/config"), "[user]\nname = Ada\nemail = ada@example.com\n");
}

/** Stores letters shifted by 13, as git-crypt stores them encrypted. */
export const addFilter = (top: string) =>
  fs.appendFileSync(join(top, ".git/config"), '[filter "shift"]\nclean = tr a-z n-za-m\nsmudge = tr a-z n-za-m\n');

/** Every path below a folder. A .git is listed, and not entered. */
export function pathsBelow(top: string, folder = "."): string[] {
  return fs
    .readdirSync(at(top, folder), "latin1")
    .sort()
    .map((name) => join(folder, name))
    .flatMap((path) =>
      fs.lstatSync(at(top, path)).isDirectory() && !`/${path}`.endsWith("/.git")
        ? [path, ...pathsBelow(top, path)]
        : path,
    );
}

/** Each file, link and folder, with its mode and content. */
export function stateOf(top: string): Record<string, string> {
  const describe = (path: string) => {
    const stats = fs.lstatSync(at(top, path));
    if (stats.isSymbolicLink()) return `link to ${fs.readlinkSync(at(top, path), "latin1")}`;
    const content = stats.isFile() ? fs.readFileSync(at(top, path), "latin1") : "folder";
    return `${(stats.mode & 0o777).toString(8)} ${content}`;
  };
  return Object.fromEntries(pathsBelow(top).map((path) => [path, describe(path)]));
}

const META = { pi: { permissions: { write: true, shell: true } } };

export class Checkout {
  readonly engine: TestEngine;
  readonly top: string;
  /** All that apply has shown, the latest last. */
  readonly reviews: any[] = [];

  constructor(t, files: Record<string, string> = {}, options = {}) {
    this.engine = new TestEngine(t, options);
    this.top = this.engine.project;
    this.setPolicy();
    initRepository(this.top);
    for (const [path, content] of Object.entries(files)) put(this.top, path, content);
  }

  setPolicy(more: object = {}): void {
    const policy = { schemaVersion: 1, permissions: META.pi.permissions, shellAllowlist: ["git"], ...more };
    fs.writeFileSync(join(this.engine.agentDir, "workflow-policy.json"), JSON.stringify(policy));
  }

  git(...args: string[]): string {
    return git(this.top, ...args);
  }

  commit(): this {
    this.git("add", "-Af");
    this.git("commit", "-qm", "work");
    return this;
  }

  read(path: string): string {
    return fs.readFileSync(at(this.top, path), "utf8");
  }

  /** Runs the agents one after the other. The first is labelled "a1", and makes the change d1. */
  async run(agents: ((folder: string) => unknown)[], tools = ["bash"]) {
    this.engine.provider = async ({ prompt, spec }) => String(await agents[Number(prompt) - 1](spec.root));
    const calls = agents.map(
      (_, nth) => `await agent("${nth + 1}", ${JSON.stringify({ label: `a${nth + 1}`, tools })})`,
    );
    return this.engine.run(`return [${calls}]`, { meta: META });
  }

  /** As with --yes and --no-verify, unless `ask` answers. */
  apply(request: object = {}, ask: (question: any) => any = () => undefined): Promise<string> {
    return applyChanges(
      { reference: "last", named: [], yes: true, noVerify: true, ...request },
      {
        ...this.engine.host,
        ask: async (question) => ask(question),
        show: async (review) => void this.reviews.push(review),
        watch: (verify) => verify({ onStart() {} }),
      },
    );
  }

  /** The warnings and notes of the last review. */
  get said(): string {
    const { warnings, notes } = this.reviews.at(-1);
    return [...warnings, ...notes].join("\n");
  }
}
