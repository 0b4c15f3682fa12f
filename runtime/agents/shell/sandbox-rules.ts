// Our policy in the terms of @anthropic-ai/sandbox-runtime.
import { existsSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { isIP } from "node:net";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import type { SandboxRuntimeConfig } from "@anthropic-ai/sandbox-runtime";
import { isPrivateHost, PRIVATE_RANGES } from "../../../policy/hosts.ts";
import { isInside, realLocation } from "../../../policy/paths.ts";
import { quoteForShell } from "../../../policy/shell-rule.ts";
import { programOnPath, SHARED_CACHES } from "./toolchains.ts";
import { isVisible, type View } from "./view.ts";

/** macOS loads programs from more places than can be listed, so there it is the places for data that are hidden. */
const DATA_ON_MACOS = ["/Users", "/Volumes", "/opt", "/private/tmp", "/private/var/folders", "/private/var/root"];

/** In a git config: a URL's user and password, and the value of a key such as extraheader or token. */
const GIT_CREDENTIAL =
  "(?:(?<=[hH][tT][tT][pP][sS]?://)(?=[^/\\s]*@)|(?<=(?:[hH]eader|[tT]oken|[pP]ass(?:word)?|[sS]ecret|[hH]elper)[ \\t]*=[ \\t]*)(?=\\S))((?<=://)[^/\\s]*(?=@)|.+)";

/** All that one command may reach. */
export interface Confinement {
  view: View;
  hosts: readonly string[];
  /** Its own, and writable. */
  tempDir: string;
}

/**
 * On Linux a socket is reached by its file, also on a read-only mount, so those that are in view are hidden one by one.
 * Abstract sockets and ports belong to a network namespace, and the command has its own.
 */
function socketsIn(view: View): string[] {
  const paths = new Set(readFileSync("/proc/net/unix", "utf8").match(/(?<= )\/.*$/gm));
  return [...paths]
    .filter((path) => existsSync(path))
    .map((path) => realLocation(path))
    .filter((path) => isVisible(path, view));
}

/** "*" has no spelling here. Where it is allowed, the sandbox's ask callback decides. */
function spellingsOf(host: string): string[] {
  if (host === "*") return [];
  return isIP(host) === 6 ? [`[${host}]`] : isIP(host) || isPrivateHost(host) ? [host] : [host, `*.${host}`];
}

/** `helpers` are the sandbox's own files, which it needs inside. */
export function configOf(
  { view, hosts, tempDir }: Confinement,
  helpers: string[],
  platform = process.platform,
): SandboxRuntimeConfig {
  const isLinux = platform === "linux";
  const writable = [...view.writable, tempDir];
  const literally = (paths: string[]) => paths.map((path) => ({ path, literal: true as const }));
  const withCredentials = view.gitConfigs.filter((file) => new RegExp(GIT_CREDENTIAL).test(readFileSync(file, "utf8")));
  return {
    network: {
      allowedDomains: hosts.flatMap(spellingsOf),
      deniedDomains: [],
      deniedResolvedAddresses: PRIVATE_RANGES,
      // Linux can only allow all sockets or none, and macOS only all local ports or none.
      ...(isLinux
        ? { allowAllUnixSockets: true }
        : { allowUnixSockets: [tempDir, ...(view.original ? view.writable : [])], allowLocalBinding: true }),
    },
    filesystem: {
      denyRead: literally([...(isLinux ? ["/", ...socketsIn(view)] : DATA_ON_MACOS), ...view.hidden]),
      allowRead: literally([
        ...view.shown,
        ...writable,
        ...helpers,
        ...(isLinux ? [] : view.links.map(([name]) => name)),
      ]),
      allowWrite: literally(writable),
      // The sandbox's own default for TMPDIR, which all its users share.
      denyWrite: literally([...view.unwritable, "/tmp/claude"]),
    },
    credentials: {
      files: withCredentials.map((path) => ({ path, mode: "mask", extract: GIT_CREDENTIAL, injectHosts: [] })),
      // The sandbox would copy it from our own environment.
      envVars: process.env.JAVA_TOOL_OPTIONS ? [{ name: "JAVA_TOOL_OPTIONS", mode: "deny" }] : [],
    },
    // It starts inside, before the links of the PATH have been made there.
    socatPath: hosts.length > 0 ? programOnPath("socat") : undefined,
    // It searches this process's folder before each command. The view has already said what is protected.
    mandatoryDenySearchDepth: 1,
  };
}

/** On Linux each hidden folder is an empty one in memory, in which the names that programs ask for are made again. */
function furnishing({ links, original }: View): string[] {
  const quoted = (...paths: string[]) => paths.map(quoteForShell).join(" ");
  const linking = links.map(
    ([name, real]) => `[ -e ${quoted(name)} ] || { mkdir -p ${quoted(dirname(name))} && ln -s ${quoted(real, name)}; }`,
  );
  // A write to the checkout's path must fail, and not vanish.
  const locking = original && !isInside(original, homedir()) ? [`chmod a-w ${quoted(original)}`] : [];
  return [`{ ${['[ -d "$HOME" ] || mkdir -p "$HOME"', ...linking, ...locking].join("\n")}; } 2>/dev/null`];
}

/** Caches go to the temp folder, as the home folder keeps nothing. */
export function withPreamble(command: string, { view, hosts, tempDir }: Confinement): string {
  const temp = quoteForShell(tempDir);
  // The sandbox has a loopback of its own, so a listed private host is reached only through its proxy.
  const proxy = hosts.some(isPrivateHost) ? " NO_PROXY= no_proxy=" : "";
  const variables = `export TMPDIR=${temp} XDG_CACHE_HOME=${temp}/cache npm_config_cache=${temp}/npm${proxy}`;
  return [variables, ...(process.platform === "linux" ? furnishing(view) : []), command].join("\n");
}

/** Browsers and package managers that are installed in the user's cache are found from the command's own. */
export function linkSharedCaches(tempDir: string): void {
  for (const name of SHARED_CACHES) {
    const [real, link] = [join(homedir(), ".cache", name), join(tempDir, "cache", name)];
    if (!existsSync(real)) continue;
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(real, link);
  }
}
