// The guides are followed in new homes. The commands that install the package are run in package-installs.test.ts.
import assert from "node:assert/strict";
import { mkdirSync, symlinkSync } from "node:fs";
import { delimiter, join } from "node:path";
import { after, beforeEach, test } from "node:test";
import { Lab, until } from "../dev/lab/lab.ts";
import { stillAlive } from "../dev/lab/processes.ts";
import { commitFiles } from "../dev/lab/repository.ts";
import { BIN } from "../dev/paths.ts";
import { widthLimit } from "../dev/scripted-model/faults.ts";
import { indexRuns } from "../runtime/store/run-index.ts";
import { blocksOf, pageOf, Reader } from "./support/guides.ts";
import { playShop, SHOP } from "./support/shop.ts";

async function openShop(t) {
  const lab = await Lab.open(t);
  commitFiles(lab, SHOP);
  lab.model.respond = playShop;
  const edit = (path: string, from: string, to: string) => {
    assert.ok(lab.read(path).includes(from), `${path} does not have ${from}`);
    lab.write(path, lab.read(path).replace(from, to));
  };
  return { lab, edit, reader: new Reader(lab) };
}

// A start of pi costs seconds, so the guides that begin with one share it.
const shared = await openShop({ after });
beforeEach(() => {
  shared.lab.git("checkout", ".");
  shared.lab.git("clean", "-fd");
  shared.lab.model.reset();
  shared.lab.model.respond = playShop;
});

test("the audit guide", async () => {
  const { lab, edit, reader } = shared;
  await reader.follow(pageOf("docs/guides/audit.md"), {
    "Fix the defects": () => edit("src/orders.js", '" + id', '?", [id]'),
    "If the cap is reached": async () => {
      await reader.type("/workflow audit --max-cost 0.02 src");
      await reader.choose("Run once");
    },
  });
  assert.match(lab.read(join(lab.home, "audit.html")), /SQL injection through id/);
});

test("the README's run", async () => {
  await shared.reader.startPi();
  await shared.reader.follow(pageOf("README.md").split("## Install")[0]);
});

test("the migration guide", async () => {
  const { lab, edit, reader } = shared;
  const changed = () => lab.git("status", "--short").split("\n").filter(Boolean);
  await reader.follow(pageOf("docs/guides/migrate.md"), {
    "Read the diff. Add": () => assert.deepEqual(changed(), [], "before the apply"),
    "Nothing is staged": () => assert.deepEqual(changed(), [" M src/cart.js", " M src/orders.js", " M src/prices.js"]),
    "When two agents": () => assert.deepEqual(changed(), [], "after the undo"),
    "When you have edited a line": () => edit("src/prices.js", "cents / count", "cents / Math.floor(count)"),
  });
  assert.deepEqual(changed(), [" M src/prices.js"], "after the conflict");
});

test("the guide to writing a workflow", async () => {
  const { edit, reader } = shared;
  const path = ".pi/workflows/untested.js";
  await reader.follow(pageOf("docs/guides/write-a-workflow.md"), {
    'Change "in one line" to "in one sentence"': () => edit(path, "in one line", "in one sentence"),
    "With `line.map` in the last line": () => edit(path, "lines.map", "line.map"),
  });
});

test("the overnight guide, with a provider that throttles and a terminal that closes", async (t) => {
  const { lab, reader } = shared;
  const { faults, traffic } = lab.model;
  const livePids = () =>
    stillAlive(
      indexRuns(lab.agentDir).flatMap(({ rawRecord }) => (rawRecord.isDetached ? rawRecord.owner.pid : [])) as number[],
    );
  const ended = () => until(() => livePids().length === 0, "the detached run to end");
  // A test that fails must leave no run behind.
  t.after(() => {
    for (const pid of livePids()) process.kill(pid, "SIGKILL");
    return ended();
  });
  faults.add(widthLimit(2));
  const liftLimit = faults.add(({ request }) => (request.turn > 0 ? { kind: "usage-limit", waitMs: 2000 } : undefined));

  await reader.follow(pageOf("docs/guides/overnight.md"), {
    "Close the terminal": async () => {
      await reader.closeTerminal();
      liftLimit();
      await ended();
      assert.equal(traffic.repeats, 0, "replies that were paid for twice");
    },
    "If the run is killed": async () => {
      let held = 0;
      faults.clear();
      lab.model.respond = (request) => (request.turn < 2 ? playShop(request) : new Promise(() => held++));
      await reader.type("/workflow audit src");
      await reader.choose("Run once");
      await until(() => held === 3, "each agent's third request");
      await reader.closeTerminal();
      lab.model.respond = playShop;
    },
    "The next pi in the project": () => reader.startPi(),
  });
});

test("the CI guide fails a job on a high finding or a gap, and only then", async (t) => {
  const { lab, edit, reader } = await openShop(t);
  const bin = join(lab.home, "bin");
  mkdirSync(bin);
  symlinkSync(BIN, join(bin, "pi-workflow"));
  Object.assign(lab.env, { PATH: [bin, lab.env.PATH].join(delimiter), MODEL: "scripted/small" });
  lab.git("update-ref", "refs/remotes/origin/main", "HEAD");
  edit("src/orders.js", "var rows", "const rows");
  lab.write(".pi/workflows/review-changes.js", 'export const meta = { name: "review-changes", description: "Mine" }');
  lab.git("add", "-A");
  lab.git("commit", "-qm", "A pull request that brings its own reviewer");

  const page = pageOf("docs/guides/ci.md");
  const [install, , , verdict] = blocksOf(page);
  const readmeInstall = blocksOf(pageOf("README.md")).find(({ body }) => body.startsWith("pi install"));
  assert.ok(install.body.endsWith(readmeInstall.body.replace(/ +#.*/g, "")), "it installs as the README does");
  await reader.follow(page.slice(install.end));
  assert.deepEqual(reader.exitCodes, [0, 1], "the exit codes of the review and of the verdict");
  assert.deepEqual([...new Set(lab.model.requests.map(({ model }) => model))], ["small"]);

  const path = join(lab.home, "review.json");
  const review = JSON.parse(lab.read(path));
  review.findings[0].severity = "medium";
  lab.write(path, review);
  assert.equal(await reader.shell(verdict.body), 0, "the verdict on a medium finding");
  review.coverage.gaps.push("Over the limit of files");
  lab.write(path, review);
  assert.equal(await reader.shell(verdict.body), 1, "the verdict on a gap");
});
