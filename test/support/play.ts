// Plays a script against the real sandbox, with no pi: a function answers its agents.

import { script } from "../../dev/lab/lab.ts";
import { Sandbox } from "../../runtime/sandbox/sandbox.ts";
import { parseScript } from "../../runtime/script/parse.ts";

interface Options {
  args?: unknown;
  limits?: object;
  maxItems?: number;
  /** Which of the open calls is answered next. */
  pick?: (open: number) => number;
}

/** Each agent answers with its prompt. Gives every message, and the script's value or error. */
export async function play(body: string, { args, limits, maxItems = 4096, pick = () => 0 }: Options = {}) {
  const sandbox = new Sandbox(limits);
  const setup = { args, freezesArgs: true, maxDepth: 16, failFastWidth: null, maxItems, outputBudget: null };
  const messages: any[] = [];
  const open: any[] = [];
  try {
    const optionNames = ["label", "phase", "model", "schema"];
    let turn = await sandbox.start(parseScript(script(body), "test.js"), { ...setup, optionNames }, 100_000);
    for (;;) {
      const fresh = turn.messages.map((json) => JSON.parse(json));
      messages.push(...fresh);
      open.push(...fresh.filter(({ type }) => type === "agent"));
      const end = fresh.find(({ type }) => type === "returned" || type === "threw");
      if (turn.fatal || end || open.length === 0) {
        const calls = messages.filter(({ type }) => type === "agent");
        return { messages, calls, value: end?.value, error: turn.fatal ?? end?.error };
      }
      const [{ id, prompt }] = open.splice(pick(open.length), 1);
      turn = await sandbox.deliver({ id, value: prompt });
    }
  } finally {
    sandbox.stop();
  }
}
