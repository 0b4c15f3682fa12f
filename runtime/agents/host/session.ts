import {
  type AgentSession,
  createAgentSession,
  DefaultResourceLoader,
  type SessionManager,
  type SettingsManager,
  type ToolDefinition,
} from "@earendil-works/pi-coding-agent";
import { type Authority, createGuard } from "../../../policy/guard.ts";
import { WorkflowError } from "../../common/errors.ts";
import { checkWorkingFolder } from "../authority.ts";
import type { AttemptSpec } from "../executor.ts";
import { extensionPathsOf, mcpExtensionsFor } from "./borrowed-tools.ts";
import type { exchange } from "./exchange.ts";
import { copyContextOnlyForHandlers, loadOrThrow, sessionViewOf } from "./pi-workarounds.ts";
import type { Services } from "./services.ts";
import { sharePrefix } from "./shared-prefix.ts";

/** Where an attempt gets its session, and how its requests reach the provider. */
export interface SessionSource extends Pick<Services, "agentDir"> {
  exchange: typeof exchange;
  /** A guarded session that has exactly the given tools. `manager` has the conversation to go on from. */
  open(
    spec: AttemptSpec,
    authority: Authority,
    tools: ToolDefinition[],
    manager: SessionManager,
  ): Promise<AgentSession>;
  close(session: AgentSession): void;
}

async function loadGuard(spec: AttemptSpec, authority: Authority, agentDir: string, settings: SettingsManager) {
  const loader = new DefaultResourceLoader({
    cwd: authority.cwd,
    agentDir,
    settingsManager: settings,
    noExtensions: true,
    noSkills: true,
    noPromptTemplates: true,
    noThemes: true,
    noContextFiles: true,
    additionalExtensionPaths: extensionPathsOf(spec.borrowed),
    // The guard comes last, so that no other extension can alter a call after its check.
    extensionFactories: [...mcpExtensionsFor(spec.borrowed, agentDir), createGuard(authority)],
    agentsFilesOverride: () => ({ agentsFiles: spec.contextFiles }),
    systemPromptOverride: () => spec.systemPrompt,
    appendSystemPromptOverride: () => [],
  });
  await loadOrThrow(loader);
  return loader;
}

/** It leaves nothing in pi's session list. */
async function openSession(
  spec: AttemptSpec,
  authority: Authority,
  tools: ToolDefinition[],
  manager: SessionManager,
  services: Services,
): Promise<AgentSession> {
  await services.ready;
  const { provider, id } = spec.model;
  const { relay } = services;
  const models = sessionViewOf(services.models, (asked) => asked === relay.model?.provider);
  const model = relay.model ?? models.getModel(provider, id);
  if (!model) {
    const fix =
      "Agents cannot use a virtual model or one that an extension has withdrawn, and a worker has only its own models. " +
      "Name another with --model.";
    throw new WorkflowError("provider", `The agent host has no model ${provider}/${id}. ${fix}`);
  }
  if (!models.hasConfiguredAuth(provider) && !(await models.checkAuth(provider).catch(() => {}))) {
    throw new WorkflowError("auth", `The agent host has no credentials for ${provider}. Use /login, then resume.`);
  }
  checkWorkingFolder(spec.cwd, authority);
  const settings = services.createSettings();
  const { session } = await createAgentSession({
    cwd: authority.cwd,
    model,
    thinkingLevel: spec.thinking,
    modelRuntime: models,
    settingsManager: settings,
    sessionManager: manager,
    resourceLoader: await loadGuard(spec, authority, services.agentDir, settings),
    tools: [...authority.tools],
    customTools: tools,
  });
  copyContextOnlyForHandlers(session);
  sharePrefix(session, spec);
  return session;
}

export const ownSessions = (services: Services): SessionSource => ({
  agentDir: services.agentDir,
  exchange: services.relay.exchange,
  open: (...wanted) => openSession(...wanted, services),
  close: (session) => session.dispose(),
});
