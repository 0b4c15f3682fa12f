import type { Choice, Command } from "../commands/command.ts";
import { WorkflowError } from "../common/errors.ts";
import { didYouMean, someOf } from "../common/text.ts";
import type { Setting } from "./mode.ts";
import { isEnabled } from "./startup.ts";

const MODE_WORDS: Choice[] = [
  ["once", "For the next turn only"],
  ["on", "For this session"],
  ["off", "Turn it off"],
  ["toggle", "On if it is off, and off otherwise"],
  ["status", "Say whether it is on"],
];

const MODE_STATES: Record<Setting, string> = {
  on: "Workflow Mode is on: pi plans substantial requests as workflows. To end it: /workflow mode off",
  once: "Workflow Mode is on for the next turn only.",
  off: "Workflow Mode is off.",
};

export const mode: Command = {
  name: "mode",
  summary: "Have pi plan substantial requests as workflows",
  operands: [{ name: MODE_WORDS.map(([word]) => word).join("|"), isOptional: true, choices: () => MODE_WORDS }],
  flags: {},
  run({ words: [typed = "status"] }, session) {
    const { setting, rivals } = session.mode;
    const [word, known] = [typed.toLowerCase(), MODE_WORDS.map(([name]) => name)];
    if (!known.includes(word))
      throw new WorkflowError("usage", `There is no mode "${typed}".${didYouMean(word, known)}`);
    const blocked = rivals.size > 0 ? `It stays off while another exclusive mode is on: ${someOf([...rivals])}.` : "";
    if (word === "status") return session.io.answer(`${MODE_STATES[setting]} ${blocked}`.trim(), { mode: setting });
    const wanted = (word === "toggle" ? (setting === "off" ? "on" : "off") : word) as Setting;
    if (wanted !== "off" && blocked) throw new WorkflowError("wrong_state", `${MODE_STATES.off} ${blocked}`);
    if (wanted !== "off" && !isEnabled(session.ctx))
      throw new WorkflowError("policy_denied", 'Workflows are off: workflows.json has "enabled": false.');
    session.mode.set(wanted);
    return session.io.answer(MODE_STATES[wanted], { mode: wanted });
  },
};
