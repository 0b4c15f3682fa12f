// A user's repository, and ways to script writing agents in it.
import { createHash } from "node:crypto";
import { lstatSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import type { Step } from "../scripted-model/script.ts";
import { type Lab, plan, script } from "./lab.ts";

const OPEN_POLICY = {
  schemaVersion: 1,
  permissions: { write: true, shell: true, network: false },
  shellAllowlist: ["node", "npm", "git"],
  networkAllowlist: [],
  verificationCommands: [],
};

export const setPolicy = (lab: Lab, changes: object = {}) =>
  lab.write(join(lab.agentDir, "workflow-policy.json"), { ...OPEN_POLICY, ...changes });

/** Makes the project a repository with these files committed. The tests' own scripts are ignored. */
export function commitFiles(lab: Lab, files: Record<string, string | Uint8Array | object>) {
  for (const [path, content] of Object.entries({ ".gitignore": "node_modules/\nscripts/\n*.log\n", ...files }))
    lab.write(path, content);
  lab.git("init", "-q");
  lab.git("add", "-A");
  lab.git("commit", "-qm", "start");
}

/** Every file below a folder, .git included, with its mode and a hash of its content. */
export function fingerprint(dir: string, leftOut = /^scripts\//) {
  // Node's own recursive listing would follow symlinks.
  const below = (folder: string): string[] =>
    readdirSync(join(dir, folder), { withFileTypes: true }).flatMap((entry) =>
      entry.isDirectory() ? below(join(folder, entry.name)) : join(folder, entry.name),
    );
  const entries = below(".")
    .sort()
    .filter((path) => !leftOut.test(path));
  return Object.fromEntries(
    entries.flatMap((path) => {
      const stats = lstatSync(join(dir, path));
      const content = stats.isSymbolicLink() ? readlinkSync(join(dir, path)) : readFileSync(join(dir, path));
      return [[path, `${stats.mode.toString(8)} ${createHash("sha1").update(content).digest("hex")}`]];
    }),
  );
}

export const writing = (body: string, pi: object = {}) =>
  script(body, { pi: { permissions: { write: true, shell: true }, ...pi } });

/** The source of an agent() call that plays these steps, has the tools that they use, and says the last tool's result. */
export function acting(steps: Step[], options: object = {}) {
  const tools = [...new Set(steps.flatMap(({ tool }) => tool ?? []))];
  return `agent(${JSON.stringify(plan(...steps, { echoTool: true }))}, ${JSON.stringify({ tools, ...options })})`;
}

export const write = (path: string, content: string): Step => ({ tool: "write", args: { path, content } });
export const read = (path: string): Step => ({ tool: "read", args: { path } });
export const bash = (command: string): Step => ({ tool: "bash", args: { command } });
/** Runs JavaScript in node, with `fs` at hand. */
export const node = (code: string): Step => bash(`node -e '${code.replaceAll("'", `'\\''`)}'`);

/** The tool results that the model was shown in the longest conversation whose prompt has this text. */
export function toolResults(lab: Lab, promptPart = "") {
  const conversation = lab.agentRequests
    .filter(({ prompt }) => prompt.includes(promptPart))
    .sort((a, b) => b.turn - a.turn)[0];
  if (!conversation) throw new Error(`No agent's prompt had "${promptPart}".`);
  return conversation.messages.filter(({ role }) => role === "tool").map(({ text }) => text);
}
