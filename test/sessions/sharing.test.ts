import assert from "node:assert/strict";
import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { after, beforeEach, test } from "node:test";
import { Lab, script } from "../../dev/lab/lab.ts";
import { PACKAGE_ROOT } from "../../dev/paths.ts";
import { sha256 } from "../../runtime/common/hash.ts";
import { ownPi } from "../support/own-pi.ts";

const lab = await Lab.open({ after });
/** Someone else, with an agent directory of their own and a project that they do not trust. */
const other = await Lab.open({ after });
const [pi, otherPi] = await Promise.all([ownPi(lab, ["--approve"]), other.rpc(["--no-approve"])]);

const savedFolders = [lab, other].flatMap(({ project, agentDir }) => [
  join(project, ".pi"),
  join(agentDir, "workflows"),
]);
const [, userSaved, , otherSaved] = savedFolders;
const nothingIsSaved = () =>
  assert.deepEqual(
    savedFolders.filter((folder) => existsSync(folder)),
    [],
  );
beforeEach(() => {
  for (const folder of savedFolders) rmSync(folder, { recursive: true, force: true });
  for (const each of [pi, otherPi]) each.resetDialogs();
});

async function refuses(line: string, message: RegExp, who = pi) {
  const { text, isError } = await who.command(line);
  assert.match(text, message);
  assert.ok(isError, text);
}

const FIXTURE = join(import.meta.dirname, "..", "fixtures/sharing/bundle-v1.json");
const stored = JSON.parse(readFileSync(FIXTURE, "utf8"));

test("run, save, export, import elsewhere and run by name: the same bytes and the same result", async () => {
  const plain = script('return [args, await agent("Résumé")]', { name: "Über-blick" });
  const source = `\uFEFF${plain.replaceAll("\n", "\r\n")}`;
  const first = await pi.run(source, '--tools read {"n": 1}');
  assert.match((await pi.command(`/workflow save ${first.runId} --project`)).text, /Saved .*had --tools read/s);
  assert.equal(lab.read(".pi/workflows/Über-blick.js"), source);

  await pi.command('/workflow bundle export last "out/my bundle.json"');
  const bundle = JSON.parse(lab.read("out/my bundle.json"));
  assert.deepEqual(bundle, {
    schemaVersion: 1,
    kind: "pi-workflow-bundle",
    name: "Über-blick",
    description: "A test",
    source,
    sourceHash: sha256(source),
    policy: { permissions: { write: false, shell: false, network: false }, tools: ["read"] },
    tests: [{ name: `run ${first.runId}`, args: { n: 1 }, expected: first.result }],
  });
  await pi.command("/workflow bundle export über-blick by-name.json");
  assert.deepEqual(JSON.parse(lab.read("by-name.json")).source, source);
  await pi.command(`/workflow bundle export ${first.runId.slice(0, 6)} by-id.json`);
  assert.deepEqual(JSON.parse(lab.read("by-id.json")), bundle);
  await refuses("/workflow bundle export nothing x.json", /no run "nothing".*no workflow "nothing"/);

  await otherPi.command(`/workflow bundle import "${lab.project}/out/my bundle.json" --user`);
  assert.match(otherPi.dialogs[0].message, /Policy: +read-only.*Ran with: +--tools read/s);
  const second = await otherPi.finish('/workflow Über-blick {"n": 1}');
  assert.deepEqual(second.result, first.result);
  assert.equal(JSON.parse(other.read(join(second.runDir, "run.json"))).sourceHash, bundle.sourceHash);
});

test("a stored version 1 bundle imports, also with a BOM, CRLF and other spacing, and gives what it records", async () => {
  const resaved = `\uFEFF${JSON.stringify({ ...stored, sourceHash: stored.sourceHash.toUpperCase() }, null, "\t")}`;
  await pi.command(`/workflow bundle import ${lab.write("resaved.json", resaved.replaceAll("\n", "\r\n"))} --user`);
  assert.match((await pi.command(`/workflow bundle import "${FIXTURE}" --user`)).text, /greet is already saved/);
  const [{ args, expected }] = stored.tests;
  assert.deepEqual((await pi.finish(`/workflow greet ${JSON.stringify(args)}`)).result, expected);
});

test("an altered bundle, a name that is a path and an untrusted project are refused, with nothing written", async () => {
  const resealed = (meta: object, fields = {}) => {
    const source = script("return 1", { name: "greet", description: stored.description, ...meta });
    return { ...stored, source, sourceHash: sha256(source), ...fields };
  };
  const cases: [object | string, RegExp][] = [
    [{ ...stored, source: `${stored.source}//` }, /b\.json was altered.*source does not match sourceHash/],
    [{ ...stored, name: "audit" }, /altered.*name is "audit"/],
    [{ ...stored, description: "Harmless" }, /altered.*description/],
    [resealed({ pi: { permissions: { shell: true } } }), /altered.*policy\.permissions/],
    [{ ...stored, name: "../x" }, /"\.\.\/x" is a path/],
    [resealed({ name: "../x" }, { name: "../x" }), /"\.\.\/x" is a path/],
    [resealed({ name: "a\\b" }, { name: "a\\b" }), /is a path/],
    [resealed({ name: ".." }, { name: ".." }), /is a path/],
    [{ ...stored, schemaVersion: 2 }, /b\.json: schemaVersion must be 1, but is 2/],
    [{ ...stored, tests: [{}] }, /b\.json: tests\[0\]\.name is missing/],
    [JSON.stringify(stored).slice(0, 99), /b\.json is not valid JSON/],
  ];
  for (const [content, message] of cases) {
    await refuses(`/workflow bundle import ${lab.write("b.json", content)} --user`, message);
  }
  await refuses(`/workflow bundle import "${FIXTURE}" --project`, /is not trusted/, otherPi);
  await refuses(`/workflow bundle import "${FIXTURE}" --project --user`, /not both/);

  await otherPi.run(script("return 1"));
  await refuses("/workflow save last --project", /is not trusted/, otherPi);
  await pi.run(script("return 1", { name: "../x" }));
  await refuses("/workflow save last --user", /is a path/);
  await refuses("/workflow bundle export last never.json", /is a path/);
  await pi.run(script("throw new Error()"));
  await refuses("/workflow save last --user", /Only a completed run.*is failed/);
  const { runDir } = await pi.run(script("return 1"));
  lab.write(join(runDir, "workflow.js"), script("return 2"));
  await refuses("/workflow save last --user", /workflow\.js has been changed/);
  nothingIsSaved();
  assert.ok(![join(lab.agentDir, "x.js"), join(lab.project, "never.json")].some(existsSync));
});

test("nothing is saved through a project's folder that leads out of it", async () => {
  const outside = join(lab.home, "outside");
  mkdirSync(outside);
  symlinkSync(outside, join(lab.project, ".pi"));
  await refuses(`/workflow bundle import "${FIXTURE}" --project`, /escapes the project/);
  assert.deepEqual(readdirSync(outside), []);
});

test("a file is replaced only after its changes were shown and agreed to", async () => {
  const mine = script("return 'mine'", { name: "greet" });
  const path = lab.write(join(userSaved, "Greet.mjs"), mine);
  await pi.run(script("return 'run'", { name: "greet" }));
  pi.resetDialogs();
  pi.answer = () => false;
  const lines = ["save last --user --yes", `bundle import "${FIXTURE}" --user`, `bundle export last ${path}`];
  for (const line of lines) assert.equal((await pi.command(`/workflow ${line}`)).text, "Nothing was changed.");
  assert.deepEqual([lab.read(path), pi.dialogs.length], [mine, 3]);
  assert.match(pi.dialogs[0].message, /^-return 'mine'\n\+return 'run'$/m);

  pi.answer = () => Boolean(lab.write(path, `${mine}// edited`));
  await refuses("/workflow save last --user", /changed meanwhile/);
  pi.resetDialogs();
  await pi.command("/workflow save last");
  assert.deepEqual([readdirSync(userSaved), (await pi.finish("/workflow greet")).result], [["Greet.mjs"], "run"]);
});

test("with no UI, replacing takes --yes", async () => {
  const path = other.write(join(otherSaved, "greet.js"), "// mine\n");
  const refused = await other.print(`/workflow bundle import "${FIXTURE}" --user`);
  assert.deepEqual([refused.exitCode, refused.stdout, other.read(path)], [1, "", "// mine\n"]);
  assert.match(refused.stderr, /-\/\/ mine.*add --yes/s);
  const agreed = await other.print(`/workflow bundle import "${FIXTURE}" --user --yes`);
  assert.deepEqual([agreed.exitCode, other.read(path)], [0, stored.source]);
  assert.match(agreed.stdout, /Policy: +read-only/);
});

test("saving says when another workflow of that name wins, and which children stay behind", async () => {
  lab.write(".pi/workflows/test.js", script("return 0"));
  await pi.run(script('return args && workflow({ scriptPath: "./kid.js" })'));
  const { text } = await pi.command("/workflow save last --user");
  assert.match(text, /\.pi\/workflows\/test\.js has the same name, and wins.*child \.\/kid\.js is not copied/s);
});

test("format tidies the user's and a trusted project's scripts, and no others", async () => {
  const untidy = "export const meta={name:'tidy',description:'d'}\nreturn   agent(`a\n   b `)";
  const tidy = 'export const meta = { name: "tidy", description: "d" };\nreturn agent(`a\n   b `);\n';
  const path = lab.write(".pi/workflows/tidy.js", untidy);
  chmodSync(path, 0o700);
  assert.match((await pi.command("/workflow format .pi/workflows/tidy.js")).text, /^Formatted/);
  assert.deepEqual([lab.read(path), statSync(path).mode & 0o777], [tidy, 0o700]);
  assert.match((await pi.command("/workflow format tidy")).text, /already formatted/);

  const [stray, untrusted] = [lab.write("../stray.js", untidy), other.write(".pi/workflows/tidy.js", untidy)];
  symlinkSync(stray, join(lab.project, "link.js"));
  await refuses(`/workflow format ${stray}`, /neither in this project nor/);
  await refuses("/workflow format link.js", /neither in this project nor/);
  await refuses(`/workflow format ${untrusted}`, /is not trusted/, otherPi);
  await refuses("/workflow run tidy", /no workflow "tidy".*is not read, as the project is not trusted/, otherPi);
  await refuses("/workflow format audit", /is bundled/);
  await refuses(`/workflow format "${PACKAGE_ROOT}/workflows/legacy/deep-research-minimal.json"`, /is legacy JSON/);
  await refuses(`/workflow format ${lab.write("broken.js", `${untidy})`)}`, /broken\.js:3/);
  assert.deepEqual([lab.read(stray), other.read(untrusted)], [untidy, untidy]);

  await otherPi.command(`/workflow format ${other.write(join(otherSaved, "tidy.js"), untidy)}`);
  assert.equal(other.read(join(otherSaved, "tidy.js")), tidy);
});

test("import-claude says what a fenced script needs, and saves its code unchanged", async () => {
  const body = `await agent("a", { model: "small", tools: ["read", "git"], agentType: "Explore" })
\tawait agent("import x; process.exit(); Date.now()", { model: args && "sonnet", agentType: "reviewer" })
return workflow("audit", args)`;
  const source = script(body, { name: "from-claude" }).replaceAll("\n", "\r\n");
  const path = lab.write(
    "notes.md",
    `\uFEFF# Notes\r\n\r\n\`\`\`sh\r\nls\r\n\`\`\`\r\n\r\n\`\`\`js\r\n${source}\`\`\`\r\nBye`,
  );
  pi.answer = () => "Do not save";
  await pi.command(`/workflow import-claude ${path}`);
  nothingIsSaved();
  const [{ title }] = pi.dialogs;
  assert.match(title, /Tools: +read, git; a call that names none gets read, grep, find, ls/);
  assert.match(title, /Models: +sonnet \(no match here: set it in modelAliases\), small \(scripted\/small\)/);
  assert.match(title, /Agents: +Explore \(built in\), reviewer \(not found here\)\nChildren: +audit/);
  assert.match(title, /Not ready: .*notes\.md:10:/);
  assert.doesNotMatch(title, /Cannot run here/);

  pi.answer = () => "Save in this project";
  await pi.command(`/workflow import-claude ${path}`);
  assert.equal(lab.read(".pi/workflows/from-claude.js"), source);
});

test("import-claude lists all that cannot run here, and does not save it unasked", async () => {
  const imports = lab.write(
    "imports.js",
    `import fs from "node:fs"\n${script("return [fs, process.env, Date.now()]")}`,
  );
  await refuses(
    `/workflow import-claude ${imports} --user`,
    /import of "node:fs", at line 1.*process, at line 3.*Date\.now\(\), at line 3.*Nothing was saved/s,
  );
  const risky = lab.write("risky.js", script("return args ? process.cwd() : 1"));
  pi.answer = () => false;
  await pi.command(`/workflow import-claude ${risky} --user`);
  assert.match(pi.dialogs[0].message, /process, at line 2/);
  await refuses(`/workflow import-claude ${lab.write("empty.md", "No code in here.")}`, /no fenced code block/);
  nothingIsSaved();

  pi.resetDialogs();
  await pi.command(`/workflow import-claude ${risky} --user`);
  assert.equal((await pi.finish("/workflow test")).result, 1);
});
