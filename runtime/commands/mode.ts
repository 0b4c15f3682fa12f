import { WorkflowError } from "../common/errors.ts";
import { didYouMean } from "../common/text.ts";
import type { Choice, Command } from "./command.ts";

const MODE_WORDS: Choice[] = [
  ["once", "For the next turn only"],
  ["on", "For this session"],
  ["off", "Turn it off"],
  ["toggle", "On if it is off, and off otherwise"],
  ["status", "Say whether it is on"],
];
const KNOWN = MODE_WORDS.map(([word]) => word);

export const mode: Command = {
  name: "mode",
  summary: "Have pi plan big requests as workflows",
  operands: [{ name: KNOWN.join("|"), isOptional: true, choices: () => MODE_WORDS }],
  flags: {},
  async run({ words: [typed = "status"] }, session) {
    const word = typed.toLowerCase();
    if (!session.switchMode)
      throw new WorkflowError("wrong_state", "Workflow Mode belongs to a conversation. Switch it in pi.");
    if (!KNOWN.includes(word))
      throw new WorkflowError("usage", `There is no mode "${typed}".${didYouMean(word, KNOWN)}`);
    return session.switchMode(word);
  },
};
