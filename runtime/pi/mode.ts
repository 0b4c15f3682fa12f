// Workflow Mode. pi loads this at start-up, so it imports nothing.
import type { BeforeAgentStartEvent, ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";

const ENTRY = "workflow-mode-state";
const EXCLUSIVE = "firstpick:exclusive-mode:v1";

const GUIDANCE = `Workflow Mode is on: the user wants substantial requests done as workflows.
- Plan a request that spans many files, sources or independent steps as a reusable workflow, with its inputs in args. Answer a small one yourself.
- Use a saved workflow if one fits. Otherwise read the workflow-authoring skill, then write the script.
- Declare in meta.pi.permissions the permissions that its agents need, and no others. Never edit a policy file to gain one.
- Launch it with workflow_run. The user approves the launch, and the result comes to you by itself.`;

export type Setting = "on" | "once" | "off";

export class WorkflowMode {
  setting: Setting = "off";
  /** The other exclusive modes that have announced themselves as enabled. */
  readonly rivals = new Set<string>();
  readonly #pi: ExtensionAPI;
  #ctx: ExtensionContext | undefined;
  /** The turn that is under way has the guidance. */
  #isGuiding = false;

  constructor(pi: ExtensionAPI) {
    this.#pi = pi;
    pi.events.on(EXCLUSIVE, (announcement) => this.#hear({ ...(announcement as object) }));
    pi.on("before_agent_start", (event) => this.#guide(event));
    pi.on("agent_settled", () => {
      if (!this.#isGuiding) return;
      this.#isGuiding = false;
      if (this.setting === "once") this.set("off");
      else this.#publish();
    });
  }

  /** Takes up the setting of the session's current branch. */
  restore(ctx: ExtensionContext, isAvailable: boolean): void {
    const entry = ctx.sessionManager.getBranch().findLast((one) => one.type === "custom" && one.customType === ENTRY);
    const { enabled, behavior } = { ...(entry as { data?: Record<string, unknown> } | undefined)?.data };
    const isOn = enabled === true && isAvailable && this.rivals.size === 0;
    this.#ctx = ctx;
    this.setting = !isOn ? "off" : behavior === "once" ? "once" : "on";
    this.#publish();
  }

  set(setting: Setting): void {
    [this.setting, this.#isGuiding] = [setting, false];
    this.#pi.appendEntry(ENTRY, { version: 1, ...this.#state() });
    this.#publish();
  }

  #hear({ mode, enabled }: Record<string, unknown>): void {
    if (typeof mode !== "string" || mode === "workflow") return;
    if (enabled === false) this.rivals.delete(mode);
    else this.rivals.add(mode);
    if (this.rivals.size === 0 || this.setting === "off") return;
    this.set("off");
    this.#ctx?.ui.notify(`Workflow Mode is off, as the mode ${JSON.stringify(mode)} was turned on.`, "warning");
  }

  #guide({ messageType, systemPrompt, systemPromptOptions }: BeforeAgentStartEvent) {
    // "once" is for the user's next turn, not for one that a run's result happens to start first.
    if (this.setting === "off" || (this.setting === "once" && messageType === "custom")) return undefined;
    this.#isGuiding = true;
    this.#publish();
    // Where another extension has replaced the whole prompt, pi leaves the sections out.
    if (systemPromptOptions.forceSystemPrompt !== undefined) return { systemPrompt: `${systemPrompt}\n\n${GUIDANCE}` };
    systemPromptOptions.sections.workflow_mode = GUIDANCE;
    return undefined;
  }

  #state() {
    const enabled = this.setting !== "off";
    return {
      enabled,
      behavior: this.setting === "once" ? "once" : "persistent",
      phase: !enabled ? "off" : this.#isGuiding ? "running" : "armed",
      updatedAt: new Date().toISOString(),
    };
  }

  #publish(): void {
    const state = this.#state();
    const { enabled, updatedAt } = state;
    const ctx = this.#ctx;
    ctx?.ui.setStatus("workflow-mode", enabled ? `Workflow: ${this.#isGuiding ? "running" : this.setting}` : undefined);
    if (ctx?.mode === "rpc") {
      const payload = { type: "firstpick.pi-extension-workflows.mode", version: 1, ...state };
      ctx.ui.setWidget("workflow-mode:rpc", [`WORKFLOW_MODE_RPC_PAYLOAD ${JSON.stringify(payload)}`]);
    }
    this.#pi.events.emit(EXCLUSIVE, { version: 1, mode: "workflow", enabled, updatedAt });
  }
}
