// Every place where the user's pi is used in a way that it does not document. Each names a pi in which it was found
// necessary. pi loads this at start-up, so it imports nothing heavy.
import { existsSync, realpathSync } from "node:fs";
import { join, sep } from "node:path";
import type { Api, Model } from "@earendil-works/pi-ai";
import {
  type ExtensionContext,
  ExtensionRunner,
  getPackageDir,
  type ModelRegistry,
  parseArgs,
} from "@earendil-works/pi-coding-agent";
import { readJson } from "../common/files.ts";

/** 1.10.0: an extension is not told pi's own flags, so they are parsed again. */
export const commandLine = () => parseArgs(process.argv.slice(2));

/** 1.10.0: an extension's boolean flag takes the word after it, even if that was meant as the prompt. */
export const hasSwallowedWord = (flag: string): boolean =>
  typeof commandLine().unknownFlags.get(flag) === "string" && process.argv.includes(`--${flag}`);

/** 1.10.0: with no UI, process.stdout.write goes to stderr. The stream's own method still reaches stdout. */
export function writeRealStdout(text: string): Promise<void> {
  const { stdout } = process;
  // A reader that has gone, as after `| head`, is no reason to crash.
  if (stdout.listenerCount("error") === 0) stdout.on("error", () => {});
  return new Promise((resolve) => {
    Object.getPrototypeOf(stdout).write.call(stdout, text, () => resolve());
  });
}

/** 1.10.0: /reload evaluates every module again, and only globalThis is kept. Gives the one value of this name. */
export function keptAcrossReloads<Value>(name: string, create: () => Value): Value {
  const key = Symbol.for(`pi-workflow-runtime.${name}`);
  const globals = globalThis as Record<symbol, Value | undefined>;
  globals[key] ??= create();
  return globals[key];
}

/** 1.10.0: a replaced session does not lead to the one in its place, whose hooks a run that outlives it needs. */
export const latestSession = keptAcrossReloads<{ ctx?: ExtensionContext }>("latest-session", () => ({}));

/**
 * 1.10.0: a project with nothing to load counts as trusted, though nobody was asked. An extension that appears in it
 * later must not run on that. So each session notes whether there was something to trust.
 */
export const trust = keptAcrossReloads("trust", () => ({ wasGiven: false }));

/**
 * 1.10.0: an extension has no way to the others' handlers. But a context asks its runner whether it is still
 * active, so the runner shows itself to whoever stands in for that method. One of another copy of pi does not.
 */
export function runnerOf(ctx: ExtensionContext): ExtensionRunner | undefined {
  const prototype = ExtensionRunner.prototype as unknown as { assertActive(this: ExtensionRunner): void };
  const { assertActive } = prototype;
  let runner: ExtensionRunner | undefined;
  prototype.assertActive = function () {
    runner = this;
  };
  try {
    void ctx.cwd;
  } finally {
    prototype.assertActive = assertActive;
  }
  return runner;
}

/** 1.10.0: a handler's `ctx.model` is the session's, and hooks go by it to tell which wire a payload is for. */
export const asRunnerFor = (model: Model<Api>, runner: ExtensionRunner): ExtensionRunner =>
  Object.assign(Object.create(runner), { getModel: () => model });

/**
 * 1.11.0: once its session is replaced, a registry finds no credentials, and the next one lacks the providers that a
 * command has registered. This view of it is never retired.
 */
export function outlivingItsSession(registry: ModelRegistry): ModelRegistry {
  const { runtime } = registry as unknown as { runtime: object };
  const lasting = Object.assign(Object.create(runtime), { lifetime: new AbortController() });
  return Object.assign(Object.create(registry), { runtime: lasting });
}

/** 1.10.0: a context tells that its session has been replaced only by throwing. */
export function isActive(ctx: ExtensionContext): boolean {
  try {
    return ctx.cwd !== undefined;
  } catch {
    return false;
  }
}

const INSIDE_BUN_BINARY = /^\/\$bunfs|^B:[\\/]~BUN/;

/** 1.10.0: an extension is not told how to start pi, nor whether it is in another program that uses pi as a library. */
export function findPi(): { piArguments: string[] | undefined; isEmbedded: boolean } {
  const home = getPackageDir();
  const script = process.argv[1] ?? "";
  const { piConfig, bin } = (readJson(join(home, "package.json")) ?? {}) as { piConfig?: object; bin?: object };
  if (INSIDE_BUN_BINARY.test(script)) return { piArguments: piConfig && [], isEmbedded: !piConfig };
  // In a bundle that has pi built in, the package is the program's own.
  if (!piConfig) return { piArguments: undefined, isEmbedded: true };
  const isIn = (folder: string) => realpathSync(script).startsWith(join(realpathSync(home), folder, sep));
  if (existsSync(script) && ["dist", "src"].some(isIn)) return { piArguments: [script], isEmbedded: false };
  const [command] = Object.values(bin ?? {});
  return { piArguments: command && [join(home, command)], isEmbedded: true };
}

/** 1.10.0: pi takes no message while it is still starting a session. */
export const afterSessionStart = (act: () => void): void => void setImmediate(act);

/** 1.10.0: a renderer cannot ask for a redraw. Clearing a status causes one. */
export const requestRedraw = ({ ui }: ExtensionContext): void => ui.setStatus("workflow-redraw", undefined);

/** 1.10.0: after SIGTERM pi exits with 143, whatever process.exitCode says. */
export function exitWith(code: number): void {
  process.once("exit", () => {
    process.exitCode = code;
  });
}

/** 1.10.0: a check of credentials that began before a provider was registered takes it off the list, until the next ends. */
export function availableModels({ modelRegistry }: ExtensionContext): Model<Api>[] {
  const listed = modelRegistry.getAvailable();
  const isMissed = (id: string) =>
    modelRegistry.getProviderAuthStatus(id).configured && !listed.some(({ provider }) => provider === id);
  const missed = modelRegistry.getRegisteredProviderIds().filter(isMissed);
  return [...listed, ...modelRegistry.getAll().filter(({ provider }) => missed.includes(provider))];
}

/** 1.10.0: no output cap is sent under Sign in with ChatGPT, and the model does not say so. */
export function markCapless(model: Model<Api>, { modelRegistry }: ExtensionContext): Model<Api> {
  if (model.provider !== "openai" || !modelRegistry.isUsingOAuth(model)) return model;
  return { ...model, compat: { ...model.compat, supportsMaxOutputTokens: false } } as Model<Api>;
}

/**
 * 1.10.0: on a quit, pi takes its screen down before it tells extensions, so no dialog shows, but the terminal is free.
 * After a signal it tells them first, with the terminal still raw.
 */
export const hasReleasedTerminal = (ctx: ExtensionContext): boolean =>
  ctx.mode === "tui" && process.stdin.isTTY && process.stdout.isTTY && !process.stdin.isRaw;
