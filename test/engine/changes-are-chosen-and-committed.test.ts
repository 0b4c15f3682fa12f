import assert from "node:assert/strict";
import { chmodSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fingerprint } from "../../dev/lab/repository.ts";
import { addFilter, Checkout, put, sh, stateOf } from "../support/checkout.ts";

const OLD = { "a.txt": "old\n", "b.txt": "old\n", "c.txt": "old\n" };
const renewing = (...names: string[]) => names.map((name) => sh(`echo new > ${name}.txt`));
const renewed = (checkout: Checkout) => Object.keys(OLD).filter((path) => checkout.read(path) !== "old\n");

test("--except leaves changes for later, and a conflict's advice is a command that works", async (t) => {
  const checkout = new Checkout(t, OLD).commit();
  await checkout.run([...renewing("a", "b", "c"), sh("echo newer > a.txt")]);
  await assert.rejects(checkout.apply({ except: "d1", named: ["d2"] }), /with commas: --except d1,d2$/);
  await assert.rejects(checkout.apply({ except: "d9" }), /has no change d9/);
  await assert.rejects(checkout.apply({ except: "D1, a2" }), /d4 builds on d1, which is left out.*--except d1,d2,d4$/s);
  assert.deepEqual(renewed(checkout), []);
  await checkout.apply({ except: "d1,d2,d4" });
  assert.deepEqual(renewed(checkout), ["c.txt"]);
  assert.match(await checkout.apply(), /3 changes: 2 files/);
  assert.equal(checkout.read("a.txt"), "newer\n");
});

test("change by change, each diff is shown alone, and only what is taken is written", async (t) => {
  const checkout = new Checkout(t, OLD).commit();
  await checkout.run(renewing("a", "b", "c"));
  await assert.rejects(checkout.apply({ each: true }), /--each needs a person/);
  const shown: string[] = [];
  const answering =
    (...answers: string[]) =>
    ({ review }) => {
      shown.push(review.diff.match(/(?<=^\+\+\+ b\/)\w/gm).join(""));
      return answers.shift();
    };
  await assert.rejects(checkout.apply({}, answering("each", "take", "cancel")), /Nothing was changed/);
  shown.length = 0;
  await checkout.apply({}, answering("each", "back", "leave", "take_rest", "yes"));
  assert.deepEqual(shown, ["abc", "b", "a", "b", "bc"], "it goes on where it stopped");
  assert.deepEqual(renewed(checkout), ["b.txt", "c.txt"]);
  await assert.rejects(checkout.apply(), /To take one that your review has left, name it: d1/);
  await checkout.apply({ named: ["d1"] });
  assert.equal(renewed(checkout).length, 3);
});

test("--branch commits each change as the user's git would, and leaves the checkout alone", async (t) => {
  const attributes = "*.env filter=shift\n*.bat text eol=crlf\n";
  const checkout = new Checkout(t, { ...OLD, ".gitattributes": attributes, "x.env": "abc\n", "run.bat": "a\r\n" });
  const { top } = checkout;
  addFilter(top);
  checkout.commit();
  put(top, ".git/hooks/reference-transaction", "#!/bin/sh\nexit 1\n");
  await checkout.run([
    sh("echo def >> x.env; printf 'b\\r\\n' >> run.bat"),
    sh("rm a.txt; mkdir a.txt; echo in > a.txt/in; ln -s c.txt link; chmod +x c.txt"),
  ]);
  put(top, "later.txt", "committed since");
  put(checkout.commit().top, "b.txt", "uncommitted\n");
  chmodSync(join(top, ".git/hooks/reference-transaction"), 0o755);
  checkout.setPolicy({ verificationCommands: [["sh", "-c", "grep -q old b.txt && grep -q def x.env"]] });
  const untouched = () => ({ files: stateOf(top), git: fingerprint(join(top, ".git"), /^(objects|logs)\/|moved$/) });
  const before = untouched();

  assert.match(
    await checkout.apply({ branch: "work/moved" }),
    /^Verified and applied 2 changes: 2 commits on the new branch/,
  );
  assert.deepEqual(untouched(), before);
  assert.match(checkout.said, /will not have your uncommitted work in: b.txt$/m);
  const log = checkout.git("log", "--format=%an %ce %s", "--name-status", "--no-renames", "main..work/moved");
  assert.match(
    log,
    /^Ada ada@example.com \S+: a2\s+D\ta.txt\nA\ta.txt\/in\nM\tc.txt\nA\tlink\nAda .*: a1\s+M\trun.bat\nM\tx.env$/,
  );
  assert.equal(checkout.git("rev-parse", "work/moved~2"), checkout.git("rev-parse", "main"));
  assert.equal(checkout.git("show", "work/moved:x.env", "work/moved:run.bat"), "nop\nqrs\na\nb");
  assert.match(checkout.git("ls-tree", "work/moved", "c.txt", "link"), /^100755 .*\n120000 /);
  checkout.git("fsck", "--strict");

  await assert.rejects(checkout.apply(), /no merged changes left/);
  assert.match(await checkout.apply({ undo: true }), /work\/moved is gone/);
  assert.equal(checkout.git("branch", "--format=%(refname:short)"), "main");
});

test("--branch refuses a change that depends on uncommitted work, and a name that git would", async (t) => {
  const checkout = new Checkout(t, OLD).commit();
  put(checkout.top, "a.txt", "uncommitted\n");
  put(checkout.top, "untracked.txt", "mine\n");
  checkout.git("update-index", "--assume-unchanged", "c.txt");
  put(checkout.top, "c.txt", "a local password\n");
  await checkout.run(["a", "b", "c", "untracked"].map((name) => sh(`echo more >> ${name}.txt`)));
  const objects = checkout.git("count-objects");
  for (const branch of ["two words", "-x", "@{-1}", ""])
    await assert.rejects(checkout.apply({ branch }), /not a name that git takes/, branch);
  await assert.rejects(checkout.apply({ branch: "main/x" }), /There is a branch main already/);
  await assert.rejects(
    checkout.apply({ branch: "new" }),
    /d1, d3, d4 depend on your uncommitted work: a.txt, c.txt, untracked.txt.*--except d1,d3,d4$/s,
  );
  assert.equal(checkout.git("count-objects"), objects);
  await checkout.apply({ branch: "new", except: "d1,d3,d4" });
  assert.equal(checkout.git("diff", "--name-only", "main", "new"), "b.txt");

  checkout.git("branch", "-f", "new", "main");
  assert.match(await checkout.apply({ undo: true }), /has other commits by now, so it stays/);
});

test("a pattern takes the changes whose label or file it matches, and --except takes patterns too", async (t) => {
  const checkout = new Checkout(t, { "api/a.js": "", "api/b.js": "", "web/c.js": "", "web/d.md": "" }).commit();
  await checkout.run(["api/a.js", "api/b.js", "web/c.js", "web/d.md"].map((path) => sh(`echo new > ${path}`)));
  const changed = () => checkout.git("diff", "--name-only").split("\n");
  await assert.rejects(checkout.apply({ named: ["lib/**"] }), /has a label or a file that matches "lib/);
  await checkout.apply({ named: ["api/"], except: "*/{a,x}.js" });
  assert.deepEqual(changed(), ["api/b.js"]);
  assert.match(await checkout.apply({ named: ["**/*.js"] }), /2 changes/);
  assert.match(await checkout.apply({ named: ["a*"] }), /1 change/);
  assert.equal(changed().length, 4);
});

test("--branch adds to a branch that has gone its own way, with the given text, and undo takes only that back", async (t) => {
  const checkout = new Checkout(t, {
    ".gitattributes": "* text eol=crlf\n",
    a: "1\r\n2\r\n3\r\n4\r\n",
    b: "b\r\n",
  }).commit();
  checkout.git("switch", "-qc", "topic");
  put(checkout.top, "a", "mine\r\n2\r\n3\r\n4\r\n");
  checkout.commit().git("switch", "-q", "main");
  await checkout.run([sh("sed -i.old s/4/new/ a; rm a.old"), sh("printf 'new\\r\\n' > b")]);
  await assert.rejects(checkout.apply({ branch: "main" }), /main is checked out in/);
  await assert.rejects(checkout.apply({ message: "Text" }), /commits that --branch makes/);
  await checkout.apply({ branch: "topic", named: ["d1"], message: "Renew {files}\n\nBy {label}." });
  assert.equal(checkout.git("log", "-1", "--format=%B", "topic"), "Renew a\n\nBy a1.");
  assert.equal(checkout.git("show", "topic:a"), "mine\n2\n3\nnew");
  const tip = checkout.git("rev-parse", "topic");
  assert.match(await checkout.apply({ branch: "topic" }), /1 commit on the branch topic/);
  assert.equal(checkout.git("rev-parse", "topic^"), tip);
  assert.match(await checkout.apply({ undo: true }), /topic is back at/);
  assert.deepEqual([checkout.git("rev-parse", "topic"), checkout.git("status", "--short")], [tip, ""]);
});
