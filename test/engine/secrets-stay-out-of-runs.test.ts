// Snapshots, apply, the offer of what a gate lacks, and the policy's own troubles. Every secret is made up.
import assert from "node:assert/strict";
import { existsSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { loadCeiling, PROJECTS_FILE } from "../../policy/ceiling.ts";
import { describeSnapshot } from "../../runtime/cluster/shared-snapshot.ts";
import { readJson } from "../../runtime/common/files.ts";
import { prepareBase } from "../../runtime/workspace/base.ts";
import { inspectCheckout } from "../../runtime/workspace/checkout.ts";
import { Checkout, put, sh } from "../support/checkout.ts";

const META = { pi: { permissions: { write: true, shell: true } } };

describe("secrets stay out of runs", () => {
  test("a snapshot lacks them and says so, and an apply leaves them as they are", async (t) => {
    const checkout = new Checkout(t, { "a.txt": "old", "people.csv": "rows" }).commit();
    checkout.setPolicy({ files: { deny: ["*.csv"] } });
    put(checkout.top, ".env", "KEY=canary42");
    const outcome = await checkout.run([sh("ls -A; git status --short; echo new > a.txt")]);
    assert.deepEqual(outcome.result, [".git\na.txt\n"]);
    assert.match(outcome.warnings.join(), /secret or denied.*people\.csv.*\.env/);
    await checkout.apply();
    assert.deepEqual(
      ["a.txt", ".env", "people.csv"].map((path) => checkout.read(path)),
      ["new\n", "KEY=canary42", "rows"],
    );
  });

  const inSandbox = async ({ engine }: Checkout, line: string) =>
    (await engine.run(`return agent.exec(["sh", "-c", ${JSON.stringify(line)}])`, { meta: META })).result;
  const ALL_OBJECTS = "git cat-file --batch-all-objects --batch";

  test("a command's git has the history, but for a denied file and a secret that was once committed", async (t) => {
    const files = { "a.txt": "one\n", "empty.txt": "", "people/a.csv": "canary1", "people/b.csv": "" };
    const checkout = new Checkout(t, { ...files, ".env": "KEY=canary2", "secrets/db": "canary4" }).commit();
    checkout.setPolicy({ shellAllowlist: ["sh"], files: { deny: ["people/"] } });
    checkout.git("tag", "-am", "first", "v1");
    put(checkout.top, "people/a.csv", "canary3");
    put(checkout.top, "a.txt", "two\n");
    checkout.git("rm", "-q", "--cached", ".env", "secrets/db");
    checkout.git("commit", "-qam", "second");
    checkout.git("gc", "-q");
    const work = "echo three > a.txt; git stash -q; git stash pop -q; git commit -qam third; git status --short";
    const { exitCode, stdout, stderr } = await inSandbox(
      checkout,
      `set -e; git describe; git show HEAD:empty.txt; ${work}; git log -p; ${ALL_OBJECTS};
      cat ${checkout.top}/.git/objects/pack/*.pack 2>/dev/null | wc -c`,
    );
    assert.deepEqual([exitCode, stderr], [0, ""]);
    assert.match(stdout, /^v1-1-g\w+\ncommit .*\+three.*\+two.*\+This file is withheld.*\+one.*\n *0\n$/s);
    assert.doesNotMatch(stdout, /canary/);
    assert.ok(!existsSync(join(checkout.engine.agentDir, "pi-workflow-worktrees")), "the copy is left");
  });

  for (const [where, words] of Object.entries({ "a stash": ["stash", "-u"], "the index once": ["add", ".env"] }))
    test(`a command finds no secret that git has from ${where}`, async (t) => {
      const checkout = new Checkout(t, { "a.txt": "plain" }).commit();
      checkout.setPolicy({ shellAllowlist: ["sh"] });
      put(checkout.top, ".env", "KEY=canary42");
      checkout.git(...words);
      checkout.git("reset", "-q");
      assert.match(sh(ALL_OBJECTS)(checkout.top), /canary/);
      const { stdout } = await inSandbox(checkout, ALL_OBJECTS);
      assert.deepEqual(stdout.match(/plain|canary/g), ["plain"]);
    });

  test("a change never replaces a secret unseen or a denied file, and an agent's own .env can be undone", async (t) => {
    const checkout = new Checkout(t, { "a.txt": "old" }).commit();
    put(checkout.top, ".env", "KEY=canary42");
    put(checkout.top, ".claude/settings.json", JSON.stringify({ permissions: { deny: ["Edit(*.lock)"] } }));
    await checkout.run(["echo A=1 > .env", "echo x > a.lock", "echo B=1 > .env.test"].map(sh));
    await assert.rejects(checkout.apply({ named: ["a1"] }), /would replace your \.env.*Nothing was changed/);
    await assert.rejects(checkout.apply({ named: ["a2"] }), /a\.lock may not be changed, by Edit\(\*\.lock\)/);
    await checkout.apply({ named: ["a3"] });
    assert.equal(checkout.read(".env.test"), "B=1\n");
    await checkout.apply({ undo: true });
    assert.deepEqual([checkout.read(".env"), existsSync(join(checkout.top, ".env.test"))], ["KEY=canary42", false]);
  });

  test("nothing that goes to a cluster holds one, though git tracks it", async (t) => {
    const checkout = new Checkout(t, { "a.txt": "old", "people.csv": "rows" }).commit();
    checkout.setPolicy({ files: { deny: ["*.csv"] } });
    put(checkout.top, ".env", "KEY=canary42");
    const { agentDir, project } = checkout.engine;
    const ceiling = loadCeiling({ agentDir, project, isTrusted: true });
    const base = await prepareBase(await inspectCheckout(project), agentDir, ceiling);
    const { objects } = await describeSnapshot(base, agentDir);
    const travels = (path: string) => objects.includes(checkout.git("hash-object", path));
    assert.deepEqual(["a.txt", "people.csv", ".env"].map(travels), [true, false, false]);
  });

  test("an AGENTS.md that is a link to a secret is refused", async (t) => {
    const checkout = new Checkout(t, { "api/.env": "KEY=canary42" });
    symlinkSync(".env", join(checkout.top, "api/AGENTS.md"));
    await assert.rejects(checkout.engine.run(`return agent("a", { cwd: "api" })`), /AGENTS\.md is a link to/);
  });

  test("a policy or Claude Code's settings that cannot be read refuse every launch, by name", async (t) => {
    const { engine, top } = new Checkout(t);
    put(top, ".claude/settings.json", '{"permissions": {"deny": ["Read(.env)"');
    await assert.rejects(engine.run("return 1"), /settings\.json is not valid JSON.*It may deny something/s);
    put(top, ".claude/settings.json", "{}");
    writeFileSync(join(engine.agentDir, "workflow-policy.json"), '{"schemaVersion": 1, "files": {"dney": ["a"]}}');
    await assert.rejects(engine.run("return 1"), /workflow-policy\.json.*dney/s);
  });

  test("a consent with no sandbox covers the same run in it, and not the other way round", async (t) => {
    for (const [first, second, questions] of [
      ["unsandboxed", "simple", 1],
      ["simple", "unsandboxed", 2],
    ] as const) {
      const checkout = new Checkout(t, { "a.txt": "" }, { isAttended: true }).commit();
      checkout.engine.approve = () => "always";
      for (const shellMode of [first, second]) {
        checkout.setPolicy({ shellMode });
        await checkout.engine.run("return 1", { meta: META });
      }
      const plans = checkout.engine.questions.map(({ plan }) => plan);
      assert.equal(plans.length, questions);
      assert.match(plans.at(-1).cautions.join(), /^UNSANDBOXED/);
    }
  });
});

describe("what a command lacks before any change is offered", () => {
  const CHECK = `if (!process.env.LAB_DATABASE_URL) { console.error("Set LAB_DATABASE_URL"); process.exit(2); }`;
  const EXEC = `return (await agent.exec(["node", "check.js"])).exitCode`;

  function open(t, answer: string | undefined) {
    process.env.LAB_DATABASE_URL = "canary42";
    t.after(() => delete process.env.LAB_DATABASE_URL);
    const checkout = new Checkout(t, { "check.js": CHECK }, { isAttended: answer !== undefined }).commit();
    checkout.setPolicy({ shellAllowlist: ["node"] });
    checkout.engine.approve = ({ type }) => (type === "raise_ceiling" ? answer : "once");
    const offers = () => checkout.engine.questions.filter(({ type }) => type === "raise_ceiling");
    return { checkout, engine: checkout.engine, offers };
  }

  test("allowed, it is stored, the command runs again, and later agents have it", async (t) => {
    const { engine, offers } = open(t, "this_project");
    const body = `const { exitCode } = await agent.exec(["node", "check.js"]); await agent("a", { tools: ["bash"] }); return exitCode`;
    assert.equal((await engine.run(body, { meta: META })).result, 0);
    assert.match(
      offers()[0].missing.join("\n"),
      /variables.*LAB_DATABASE_URL\n"node check\.js" fails before any change/,
    );
    assert.deepEqual((readJson(join(engine.agentDir, PROJECTS_FILE)) as any).projects[engine.project].env, [
      "LAB_DATABASE_URL",
    ]);
    assert.deepEqual(engine.requests[0].spec.shell?.env, ["LAB_DATABASE_URL"]);
  });

  test("declined, it is asked once and nothing is stored", async (t) => {
    const { engine, offers } = open(t, "cancel");
    assert.equal((await engine.run(`await agent.exec(["node", "check.js"]); ${EXEC}`, { meta: META })).result, 2);
    assert.deepEqual([offers().length, readdirSync(engine.agentDir).includes(PROJECTS_FILE)], [1, false]);
  });

  test("what an agent's code names is not offered", async (t) => {
    const { engine, offers } = open(t, "this_project");
    engine.provider = ({ spec }) => void writeFileSync(join(spec.root, "made.txt"), "made");
    assert.equal((await engine.run(`await agent("a", { tools: ["write"] }); ${EXEC}`, { meta: META })).result, 2);
    assert.deepEqual(offers(), []);
  });

  test("with nobody to ask, the output names it, and a resume runs it again once the policy has it", async (t) => {
    const { checkout, engine } = open(t, undefined);
    const body = `const { exitCode, stderr } = await agent.exec(["node", "check.js"]); if (exitCode) throw new Error(stderr)`;
    const failed = await engine.run(body, { meta: META });
    assert.match(failed.error.message, /withheld: LAB_DATABASE_URL\. "env" passes them/);
    checkout.setPolicy({ shellAllowlist: ["node"], env: ["LAB_DATABASE_URL"] });
    assert.equal((await (await engine.resume(failed.runId)).done).status, "completed");
  });
});
