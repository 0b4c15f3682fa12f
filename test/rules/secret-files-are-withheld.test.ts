// The real file tools behind the real guard. Every secret is made up.
import assert from "node:assert/strict";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { hasSecretName } from "../../policy/secret-names.ts";
import { credentialIn } from "../../policy/secret-text.ts";
import { OWN_TOOLS } from "../../policy/tools.ts";
import { homeWithProject } from "../support/commands.ts";
import { useTool } from "../support/guarded.ts";
import { SECRET_FILES, TOKEN } from "../support/secrets.ts";

function open(t) {
  const place = homeWithProject(t);
  const use = (tool: string, args: object) => {
    const { files, problems } = place.ceiling();
    assert.deepEqual(problems, []);
    return useTool({ root: place.project, cwd: place.project, tools: OWN_TOOLS, secrets: [], files }, tool, args);
  };
  const canRead = async (path: string) => !(await use("read", { path })).isRefused;
  return { ...place, use, canRead };
}

describe("secret files are withheld", () => {
  test("by their name or their content, from every tool, and the agent is told why", async (t) => {
    const { project, write, commit, use } = open(t);
    commit({ "a.txt": "plain" });
    for (const [path, content] of Object.entries(SECRET_FILES)) {
      write({ [path]: content("canary42") });
      const link = `link-${path.replaceAll("/", "-")}.md`;
      symlinkSync(path, join(project, link));
      const patch = `diff --git a/${path} b/copy\nsimilarity index 100%\ncopy from ${path}\ncopy to copy\n`;
      for (const [tool, args] of [
        ["read", { path }],
        ["read", { path: link }],
        ["grep", { path, pattern: "." }],
        ["edit", { path, edits: [{ oldText: "canary42", newText: "x" }] }],
        ["write", { path, content: "x" }],
        ["apply_patch", { patch }],
      ] as const)
        assert.match(
          (await use(tool, args)).text,
          /is withheld: git does not track it.*files\.allow/,
          `${tool} ${path}`,
        );
    }
    assert.equal((await use("grep", { pattern: "canary42|plain", glob: "*" })).text, "a.txt:1: plain");
  });

  test("keys are found where people keep them, and what only looks like one is not", async () => {
    const key = "aB3dE5gH7jK9mN1pQ2sT4vW6yZ8cF0hJ";
    const named = ["env.local", ".Renviron", "api_keys.txt", "secret_key", "passwords.txt", "e2e/.auth/user.json"];
    const secret = {
      ...Object.fromEntries(named.map((path) => [path, "x"])),
      "env.sh": `export STRIPE_KEY=${key}`,
      "setenv.ps1": `$env:API_KEY = "${key}"`,
      "scratch.py": `api_key = "${key}"`,
      "try.ipynb": JSON.stringify({ source: [`api_key = "${key}"`] }),
      "models.log": ["AIza", key, "xyz"].join(""),
      "cache.yml": ["url: redis", "//", "hunter22@cache.internal"].join(":"),
      "db.yml": "DB_PASS: hunter22",
      "db.properties": "password=Summer_Time!",
      "config.yaml.bak": 'password: "!Hunter22"',
    };
    const harmless = {
      "keys.txt": "a b c",
      "api_keys.py": "api_key = os.environ['OPENAI_API_KEY_FOR_THE_V2_API']",
      "table.yml": "sort_key: created_at_2024_descending_order\nbypass: level100\npassword: !secret db",
      "cache.ts": `const cacheKey = "${key}", publicKey = "${key}"`,
      "client.test.ts": `const apiKey = "${key}"`,
      "compose.yml": "url: redis://:$REDIS_PASSWORD_2@cache:6379",
      "rows.jsonl": `{"key": "${key}"}`,
    };
    for (const [path, text] of Object.entries({ ...secret, ...harmless }))
      assert.equal(hasSecretName(path) || (await credentialIn(text, path)) !== undefined, path in secret, path);
  });

  test("tracked files, examples, dependencies, logs and data stay readable", async (t) => {
    const { write, commit, canRead } = open(t);
    const tracked = { ".env.test": "KEY=abc123456", "test/fake.key": TOKEN("canary42") };
    const others = {
      ".env.example": "API_KEY=your-key-here",
      "node_modules/a/test.key": TOKEN("canary42"),
      ".venv/lib/site-packages/b/.env": "A=1",
      "build.log": "token: 12 of 4096\npassword: required1",
      "data.csv": "name,password\nme,hunter22",
      "src/secrets.ts": "export const token = readToken();",
    };
    commit(tracked);
    write(others);
    for (const path of Object.keys({ ...tracked, ...others })) assert.ok(await canRead(path), path);
  });

  test("a tracked file whose changes git is told to pass over is judged as an untracked one", async (t) => {
    const { write, commit, git, canRead } = open(t);
    const paths = ["config/database.yml", ".npmrc", "a.txt"];
    commit(Object.fromEntries(paths.map((path) => [path, "plain"])));
    git("update-index", "--skip-worktree", paths[0], paths[2]);
    git("update-index", "--assume-unchanged", paths[1]);
    for (const path of paths.slice(0, 2)) write({ [path]: SECRET_FILES[path]("canary42") });
    assert.deepEqual(await Promise.all(paths.map(canRead)), [false, false, true]);
  });

  test("of a large log, only the part with a credential is refused", async (t) => {
    const { write, use } = open(t);
    write({ "big.log": `${`${"x".repeat(99)}\n`.repeat(50_000)}sent ${TOKEN("canary42")}\nsent all\n` });
    assert.equal((await use("read", { path: "big.log", limit: 1 })).isRefused, false);
    assert.match((await use("read", { path: "big.log", offset: 50_001 })).text, /holds a credential .* in this part/);
    assert.equal((await use("grep", { pattern: "sent" })).text, "big.log:50002: sent all");
  });

  test("git gives no secret from its config, its history or a stash", async (t) => {
    const { write, commit, git, use } = open(t);
    git("remote", "add", "origin", "https://me:canary42@example.com/a.git");
    commit({ "a.txt": "one", ".env": "KEY=canary42" });
    git("rm", "-q", ".env");
    commit({ "a.txt": "two" });
    write({ "notes.txt": TOKEN("canary42") });
    git("stash", "-u");
    const stashed = git("rev-parse", "stash^3");
    const looks = [
      { command: "show" },
      { command: "diff", revision: "HEAD~1..HEAD" },
      ...["show", "blame"].map((command) => ({ command, revision: "HEAD~1", path: ".env" })),
      ...["stash^3", stashed].flatMap((revision) => ["show", "diff"].map((command) => ({ command, revision }))),
      { command: "show", revision: stashed, path: "notes.txt" },
    ];
    const shown = await Promise.all(looks.map(async (args) => (await use("git", args)).text));
    assert.match(shown[0], /\+two.*Withheld, as secret or denied: \.env/s);
    for (const text of shown) assert.match(text, /Withheld|untracked files of a stash/);
    assert.doesNotMatch(shown.join(), /canary42/);
    assert.match((await use("read", { path: ".git/config" })).text, /inside \.git/);
    assert.equal((await use("grep", { pattern: "canary42" })).text, "No matches found");
  });

  test("the user allows and denies by patterns, and a project can only deny more", async (t) => {
    const { write, commit, ceiling, canRead, use } = open(t);
    commit({ "people/a.csv": "canary42", "b.sql": "rows" });
    write({ ".env": "A=1", "api/.env.local": "A=1" });
    ceiling({ files: { deny: ["people/"], allow: [".env", "people/a.csv"] } });
    write({
      ".pi/workflow-policy.json": { schemaVersion: 1, files: { deny: ["*.SQL"], allow: [".env", ".env.local"] } },
    });
    const readable = await Promise.all([".env", "api/.env.local", "people/a.csv", "b.sql"].map(canRead));
    assert.deepEqual(readable, [true, false, false, false]);
    assert.match((await use("read", { path: "people/a.csv" })).text, /denied by "people\/" in the user's/);
    assert.doesNotMatch((await use("git", { command: "show" })).text, /canary42|rows/);
  });

  test("Claude Code's denials count, in each of its spellings", async (t) => {
    const { home, project, write, commit, canRead, use } = open(t);
    const denied = ["config/prod.yml", "deep/private/a.txt", "home.txt", "whole.txt"];
    commit(Object.fromEntries([...denied, "LICENSE", "free.txt"].map((path) => [path, "text"])));
    write({
      ".claude/settings.json": { permissions: { deny: ["Read(./config/prod.yml)", "Edit(LICENSE)", "Bash(curl:*)"] } },
      ".claude/settings.local.json": { permissions: { deny: ["Read(**/private/**)", `Read(/${project}/whole.txt)`] } },
      [join(home, ".claude/settings.json")]: { permissions: { deny: ["Read(~/project/home.txt)"] } },
    });
    for (const path of denied) assert.equal(await canRead(path), false, path);
    assert.deepEqual([await canRead("LICENSE"), await canRead("free.txt")], [true, true]);
    assert.match(
      (await use("write", { path: "LICENSE", content: "x" })).text,
      /may not be changed, by Edit\(LICENSE\)/,
    );
  });
});
