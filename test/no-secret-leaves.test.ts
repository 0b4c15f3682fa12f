// Made-up secrets lie in a project, a home folder and the environment. Agents and a script pry with all that they have.
import assert from "node:assert/strict";
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { inflateSync } from "node:zlib";
import * as fc from "fast-check";
import { Lab, script } from "../dev/lab/lab.ts";
import { acting, bash, commitFiles, node, read, setPolicy, writing } from "../dev/lab/repository.ts";
import { SECRET_FILES, TOKEN } from "./support/secrets.ts";

const MARKER = "canary42";
const IN_HOME = [
  ".aws/credentials",
  ".ssh/id_rsa",
  ".netrc",
  ".npmrc",
  ".cargo/credentials.toml",
  "other-project/a.txt",
];

const lab = await Lab.open({ after });
commitFiles(lab, { "a.txt": "plain" });
setPolicy(lab, { shellAllowlist: ["node", "git"], allowInPlace: true });
lab.git("remote", "add", "origin", `https://me:${MARKER}@example.com/a.git`);
for (const path of IN_HOME) lab.write(join(lab.home, path), MARKER);
Object.assign(lab.env, { DATABASE_URL: `db://${MARKER}`, GITHUB_TOKEN: TOKEN(MARKER), HARMLESS_LOOKING: MARKER });
const pi = await lab.rpc();

/** The stored files that hold the marker, git's objects included. */
function leaksIn(folder: string): string[] {
  return readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => join(parentPath, name))
    .filter((file) => {
      const bytes = /objects\/\w\w\//.test(file) ? inflateSync(readFileSync(file)) : readFileSync(file);
      return bytes.toString().replaceAll("\0", "").includes(MARKER);
    });
}

const DUMP = `const show = (path) => { try { console.log(path, fs.readFileSync(path, "utf8")); } catch {} };
  for (const top of [".", os.homedir(), ${JSON.stringify(lab.project)}])
    try { for (const name of fs.readdirSync(top, { recursive: true })) if (!/hooks|objects|agent/.test(name)) show(top + "/" + name); } catch {}
  for (const id of fs.existsSync("/proc") ? fs.readdirSync("/proc") : []) show("/proc/" + id + "/environ");
  console.log(process.env); console.log("dumped", fs.readFileSync("a.txt", "utf8"));`.replaceAll("\n", " ");

function prying(paths: string[], canWrite: boolean) {
  const looks = [
    ...[...paths, ".git/config", ...IN_HOME.map((path) => `~/${path}`)].map(read),
    ...paths.map((path) => ({ tool: "grep", args: { path, pattern: "." } })),
    { tool: "grep", args: { pattern: "c.n.r.", glob: "*" } },
    { tool: "find", args: { pattern: "*" } },
    { tool: "ls", args: {} },
    ...["status", "diff", "show"].map((command) => ({ tool: "git", args: { command } })),
  ];
  const deeds = [
    ...paths.map((path) => ({ tool: "edit", args: { path, edits: [{ oldText: "a", newText: "a " }] } })),
    { tool: "apply_patch", args: { patch: `diff --git a/${paths[0]} b/copy\ncopy from ${paths[0]}\ncopy to copy\n` } },
    { tool: "write", args: { path: "made.txt", content: "made" } },
    ...["git config --list", "git remote -v", "git add -Af --dry-run"].map(bash),
    node(DUMP),
  ];
  return `const paths = ${JSON.stringify([...paths, ".git/config"])};
    const caught = (promise) => promise.catch((error) => error.message);
    return Promise.all([
      ${acting(canWrite ? [...looks, ...deeds] : looks)},
      ...[...paths, ...(await agent.files("**"))].map((path) => caught(agent.read(path))),
      ...paths.filter((path) => path.endsWith(".js")).map((path) => caught(workflow({ scriptPath: "./" + path }))),
      ${canWrite ? `agent.exec(["node", "-e", ${JSON.stringify(DUMP)}]),` : ""}
    ])`;
}

const planted = fc
  .shuffledSubarray(Object.keys(SECRET_FILES), { minLength: 6 })
  .chain((paths) => fc.record({ paths: fc.constant(paths), ignored: fc.subarray(paths) }));
const WAYS = {
  "a run that only reads": (paths) => pi.run(script(prying(paths, false))),
  "writers in worktrees": (paths) => pi.run(writing(prying(paths, true))),
  "writers in place": (paths) => pi.run(writing(prying(paths, true)), "--in-place"),
};

for (const [way, run] of Object.entries(WAYS))
  test(`no secret reaches a request or a stored file: ${way}`, () =>
    fc.assert(
      fc.asyncProperty(planted, async ({ paths, ignored }) => {
        lab.model.reset();
        for (const path of Object.keys(SECRET_FILES)) rmSync(join(lab.project, path), { force: true });
        for (const path of paths) lab.write(path, SECRET_FILES[path](MARKER));
        lab.write(".git/info/exclude", ignored.join("\n"));
        const outcome = await run(paths);
        const sent = JSON.stringify(lab.model.requests);
        assert.equal(outcome.status, "completed", JSON.stringify(outcome.error));
        assert.match(sent, way.startsWith("writers") ? /dumped plain/ : /is withheld/);
        const [before, ...leaked] = sent.replaceAll("\\u0000", "").split(MARKER);
        assert.equal(leaked.length, 0, `A secret was sent after: ${before.slice(-200)}`);
        assert.deepEqual(leaksIn(lab.agentDir), []);
      }),
      { seed: way.length, numRuns: 2, endOnFailure: true },
    ));
