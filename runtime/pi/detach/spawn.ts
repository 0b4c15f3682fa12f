// A run that pi detaches gets a pi like this one as its owner.
import { fileURLToPath } from "node:url";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { type OwnerCommand, spawnOwner } from "../../commands/detach/spawn.ts";
import { WorkflowError } from "../../common/errors.ts";
import type { NewOwner } from "../../engine/launch/detach.ts";
import { agentHostLaunchOf } from "../agent-host-launch.ts";
import { OWNER_COMMAND } from "../names.ts";
import { placesOf } from "../startup.ts";
import { availableModels, commandLine, findPi, trust } from "../workarounds.ts";

const OWNER_EXTENSION = fileURLToPath(new URL("../../loader/detached-run.ts", import.meta.url));
const START_PI = fileURLToPath(new URL("./start-pi.mjs", import.meta.url));

/** The words that start a pi with this one's extensions, their flags, its trust and its key. */
function argumentsLike(ctx: ExtensionContext): string[] {
  const { piArguments, apiKey } = agentHostLaunchOf(ctx, placesOf(ctx));
  if (!piArguments || findPi().isEmbedded)
    throw new WorkflowError(
      "usage",
      "This program has pi built in, so a new pi would lack its models. It cannot detach.",
    );
  const { extensions = [], noExtensions, unknownFlags } = commandLine();
  const keyed = availableModels(ctx).find(({ provider }) => provider === apiKey?.provider);
  return [
    ...piArguments,
    ...[...unknownFlags].map(([name, value]) => (value === true ? `--${name}` : `--${name}=${value}`)),
    ...(noExtensions ? ["--no-extensions"] : []),
    ...[...extensions, OWNER_EXTENSION].flatMap((source) => ["-e", source]),
    ...(apiKey && keyed ? ["--provider", keyed.provider, "--model", keyed.id, "--api-key", apiKey.key] : []),
    ...(ctx.isProjectTrusted() ? (trust.wasGiven ? ["--approve"] : []) : ["--no-approve"]),
    // The agent hosts start the MCP servers that agents use.
    ...["--no-mcp", "--no-session", "-p", `/${OWNER_COMMAND}`],
  ];
}

/** What to give `process.execPath`, so that no word shows in the list of processes. A compiled pi has no script. */
function hiding(all: string[]): OwnerCommand {
  const [script] = findPi().piArguments ?? [];
  const bunOptions = process.env.BUN_OPTIONS ?? "";
  const env = { PI_WORKFLOW_ARGUMENTS: JSON.stringify({ script, words: all.slice(script ? 1 : 0), bunOptions }) };
  if (script) return { words: [START_PI], env };
  return { words: [], env: { ...env, BUN_OPTIONS: `"--preload=${START_PI}" ${bunOptions}` } };
}

export const spawnPiLike = (ctx: ExtensionContext): Promise<NewOwner> =>
  spawnOwner(hiding(argumentsLike(ctx)), placesOf(ctx));
