import { type ExtensionContext, getAgentDir, hasTrustRequiringProjectResources } from "@earendil-works/pi-coding-agent";
import { isEnabledIn } from "../commands/startup.ts";
import type { Places } from "../library/places.ts";
import { commandLine, trust } from "./workarounds.ts";

export const placesOf = (ctx: ExtensionContext): Places => ({
  project: ctx.cwd,
  isTrusted: ctx.isProjectTrusted(),
  wasTrustGiven: trust.wasGiven,
  trustFlag: commandLine().projectTrustOverride,
  agentDir: getAgentDir(),
});

export function noteTrust(ctx: ExtensionContext): void {
  const wasDecided = commandLine().projectTrustOverride ?? hasTrustRequiringProjectResources(ctx.cwd);
  trust.wasGiven = ctx.isProjectTrusted() && wasDecided;
}

export const isEnabled = (ctx: ExtensionContext): boolean => isEnabledIn(placesOf(ctx));
