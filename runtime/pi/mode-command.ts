import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Reply } from "../commands/io.ts";
import { WorkflowError } from "../common/errors.ts";
import { someOf } from "../common/text.ts";
import type { Setting, WorkflowMode } from "./mode.ts";
import { isEnabled } from "./startup.ts";

const MODE_STATES: Record<Setting, string> = {
  on: "Workflow Mode is on: pi plans substantial requests as workflows. To end it: /workflow mode off",
  once: "Workflow Mode is on for the next turn only.",
  off: "Workflow Mode is off.",
};

export function switchMode(word: string, mode: WorkflowMode, ctx: ExtensionContext): Reply {
  const { setting, rivals } = mode;
  const blocked = rivals.size > 0 ? `It stays off while another exclusive mode is on: ${someOf([...rivals])}.` : "";
  if (word === "status") return { text: `${MODE_STATES[setting]} ${blocked}`.trim(), view: { mode: setting } };
  const wanted = (word === "toggle" ? (setting === "off" ? "on" : "off") : word) as Setting;
  if (wanted !== "off" && blocked) throw new WorkflowError("wrong_state", `${MODE_STATES.off} ${blocked}`);
  if (wanted !== "off" && !isEnabled(ctx))
    throw new WorkflowError("policy_denied", 'Workflows are off: workflows.json has "enabled": false.');
  mode.set(wanted);
  return { text: MODE_STATES[wanted], view: { mode: wanted } };
}
