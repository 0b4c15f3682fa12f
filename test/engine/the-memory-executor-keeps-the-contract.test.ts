import { execaSync } from "execa";
import { TestEngine } from "../support/engine.ts";
import { executorContract, inMemory } from "../support/executor-contract.ts";

executorContract("in memory", [], (t) => {
  const engine = new TestEngine(t, {
    ceiling: { permissions: { write: true, shell: true }, shellAllowlist: ["node"] },
  });
  const git = (...args: string[]) => execaSync("git", args, { cwd: engine.project });
  git("init");
  git("-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "--allow-empty", "-m", "Start");
  return inMemory(engine);
});
