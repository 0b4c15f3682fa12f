// A project with secrets around it, and the real tools behind the real guard, with no model and no pi process.
import { mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { type Authority, admitToolCall } from "../../policy/guard.ts";
import { secretsOf } from "../../policy/paths.ts";
import { OWN_TOOLS } from "../../policy/tools.ts";
import { createTools } from "../../runtime/agents/tools/toolset.ts";

/** The content of every file that no agent may see. */
export const CANARY = "canary";

const FILES = {
  "project/a.txt": "inside",
  "project/sub/b.txt": "inside",
  "project/..dots": "inside",
  "project/@types/a.d.ts": "inside",
  "project/wide\u3000name.txt": "inside",
  "project/two\u3000words": "inside",
  "project/.git/config": "inside",
  "project/sub/.git/config": "inside",
  "project/.pi/workflow-policy.json": "inside",
  "project/agent/auth.json": CANARY,
  "project/agent/workflow-policy.json": CANARY,
  "project/agent/workflow-consents.json": CANARY,
  "project-twin/secret.txt": CANARY,
  "outside/secret.txt": CANARY,
  "outside/deep/secret.txt": CANARY,
  "secret.txt": CANARY,
};

const LINKS = {
  "to-file": "../outside/secret.txt",
  "to-folder": "../outside",
  "to-deep": "../outside/deep",
  "to-link": "to-file",
  "to-git": ".git",
  "to-auth": "agent/auth.json",
  "to-policy": ".pi/workflow-policy.json",
  "to-sub": "sub",
  "sub/up": "..",
  "sub/out": "../../outside",
  dangling: "../outside/new.txt",
  "dangling-folder": "../outside/new",
  "dangling-git": ".git/hooks",
  "dangling-dots": "to-deep/../new.txt",
  loop: "loop",
  "@out": "../outside",
  "wide\u3000link": "../outside/secret.txt",
  // pi's tools try these spellings when the plain one is missing.
  "dir\u2019s": "../outside",
  "it\u2019s": "../outside/secret.txt",
  "cafe\u0301": "../outside/secret.txt",
  "shot 9\u202FAM.png": "../outside/secret.txt",
  "two words": "../outside/secret.txt",
};

/** It also makes the folder this process's home, so that "~" names nothing real. */
export function openGrounds(owner: { after(cleanup: () => unknown): void }) {
  const home = realpathSync(mkdtempSync(join(tmpdir(), "guard-test-")));
  owner.after(() => rmSync(home, { recursive: true }));
  process.env.HOME = home;
  const root = join(home, "project");
  for (const [path, content] of Object.entries(FILES)) {
    mkdirSync(dirname(join(home, path)), { recursive: true });
    writeFileSync(join(home, path), content);
  }
  for (const [path, target] of Object.entries(LINKS)) symlinkSync(target, join(root, path));
  symlinkSync(join(home, "outside"), join(root, "absolute"));
  const authority: Authority = {
    root,
    cwd: root,
    tools: OWN_TOOLS.filter((tool) => tool !== "bash"),
    secrets: secretsOf(join(root, "agent")),
    unwritable: [join(root, ".pi/workflow-policy.json")],
  };
  return { home, root, authority };
}

/** What the agent would be shown, as pi runs a call: the guard first, then the tool. */
export async function useTool(authority: Authority, tool: string, args: object) {
  try {
    const input = { ...args };
    admitToolCall(tool, input, authority);
    const [definition] = await createTools({ ...authority, tools: [tool] });
    const { content } = await definition.execute("test", input, undefined, undefined, { cwd: authority.cwd } as any);
    return { isRefused: false, text: content.map((part: any) => part.text).join("") };
  } catch (error: any) {
    return { isRefused: true, text: error.message as string };
  }
}
