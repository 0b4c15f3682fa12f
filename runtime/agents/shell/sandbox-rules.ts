// Our policy in the terms of @anthropic-ai/sandbox-runtime.
import { existsSync } from "node:fs";
import { isIP } from "node:net";
import { homedir } from "node:os";
import { join } from "node:path";
import type { SandboxRuntimeConfig } from "@anthropic-ai/sandbox-runtime";
import { isPrivateHost, PRIVATE_RANGES } from "../../../policy/hosts.ts";
import { isInside, realLocation, secretsOf } from "../../../policy/paths.ts";
import { quoteForShell } from "../../../policy/shell-rule.ts";

/** "*" has no spelling here. Where it is allowed, the sandbox's ask callback decides. */
export function networkRules(hosts: readonly string[]): SandboxRuntimeConfig["network"] {
  const spellings = (host: string) =>
    isIP(host) === 6 ? [`[${host}]`] : isIP(host) || isPrivateHost(host) ? [host] : [host, `*.${host}`];
  return {
    allowedDomains: hosts.filter((host) => host !== "*").flatMap(spellings),
    deniedDomains: [],
    deniedResolvedAddresses: PRIVATE_RANGES,
  };
}

export function fileRules(
  folders: string[],
  linkedAgentDir: string,
  unwritable: readonly string[] = [],
): SandboxRuntimeConfig["filesystem"] {
  // The sandbox mounts real places, and people link their agent directory, or its files, into their dotfiles.
  const agentDir = realLocation(linkedAgentDir);
  const writable = folders.map((folder) => realLocation(folder));
  const hidden = [agentDir, join(homedir(), ".ssh")];
  const strays = secretsOf(agentDir)
    .map((secret) => realLocation(secret))
    .filter((secret) => !isInside(agentDir, secret) || writable.some((folder) => isInside(folder, secret)));
  return {
    denyRead: [...hidden, ...strays],
    // Worktrees lie in the agent directory, and pi keeps its rg and fd there.
    allowRead: [
      ...writable.filter((folder) => isInside(agentDir, folder) && folder !== agentDir),
      join(agentDir, "bin"),
    ],
    allowWrite: writable,
    denyWrite: [
      ...hidden.filter((folder) => !writable.some((inner) => isInside(folder, inner))),
      // For a missing file the sandbox would leave an empty one in its place while the command runs.
      ...unwritable.filter((file) => existsSync(file)),
      // The sandbox's own default for TMPDIR, which all its users share.
      "/tmp/claude",
    ],
  };
}

/** Caches go to the temp folder, as the home folder cannot be written. */
export function withPreamble(command: string, tempDir: string, hosts: readonly string[]): string {
  const temp = quoteForShell(tempDir);
  // The sandbox has a loopback of its own, so a listed private host is reached only through its proxy.
  const proxy = hosts.some(isPrivateHost) ? " NO_PROXY= no_proxy=" : "";
  return `export TMPDIR=${temp} XDG_CACHE_HOME=${temp}/cache npm_config_cache=${temp}/npm${proxy}\n${command}`;
}
