import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { PullRequest } from "../../runtime/findings/github/client.ts";
import { comment } from "../../runtime/findings/github/comment.ts";
import { plain } from "../../runtime/findings/github/text.ts";
import { put } from "../support/checkout.ts";
import { Findings, ORDERS } from "../support/findings.ts";
import { MockGitHub } from "../support/github.ts";

const patchOf = (from: number, length: number) => `@@ -${from},0 +${from},${length} @@\n${"+x\n".repeat(length)}`;

async function open(t) {
  const [shop, github] = [new Findings(t, { "orders.js": ORDERS }).commit(), await MockGitHub.start(t)];
  github.head = shop.git("rev-parse", "HEAD");
  github.files = [{ filename: "orders.js", patch: patchOf(1, 20) }];
  const post = (outcome, target = {}) =>
    comment(new PullRequest({ ...github.target, ...target }, github.timer), outcome);
  const push = (text: string) => {
    put(shop.top, "orders.js", text);
    github.head = shop.commit().git("rev-parse", "HEAD");
  };
  const review = async (claims, options = {}) => post(await shop.report(claims, options));
  return { shop, github, post, push, review };
}

test("one summary, one thread for each new finding, resolved when it is fixed and opened if it returns", async (t) => {
  const { shop, github, push, review } = await open(t);
  await shop.accept([shop.on("delete")]);
  const claims = (more = {}) => [shop.on("select", more), shop.on("delete")];
  const threads = () => github.threads.map(({ line, isResolved }) => [line, isResolved]);
  await review(claims());
  assert.deepEqual(threads(), [[6, false]]);
  const writes = github.writes.length;
  assert.equal((await review(claims())).summary, "unchanged");
  assert.equal(github.writes.length, writes);

  push(`// One\n// Two\n${ORDERS}`);
  await review(claims({ title: "In other words", line: 9 }));
  assert.deepEqual(threads(), [[6, false]], "reworded, moved and off by one");
  await review([], { missed: ["orders.js"] });
  assert.deepEqual(threads(), [[6, false]], "its agent failed");
  assert.match(github.comments[0].body, /is incomplete.*Gap: Missed orders.js/s);

  push(ORDERS.replace('" + id', '?", [id]'));
  await review([shop.on("delete")]);
  assert.deepEqual(threads(), [[6, true]]);
  assert.match(github.threads[0].body, /No longer found at/);
  push(ORDERS);
  await review(claims());
  assert.deepEqual(threads(), [[6, false]]);
  assert.doesNotMatch(github.threads[0].body, /No longer/);

  github.threads[0].isResolved = true;
  await review(claims());
  assert.deepEqual(threads(), [[6, true]], "a person has resolved it");
  assert.equal(github.comments.length, 1);
  assert.match(github.comments[0].body, /test: 1 new, 1 known/);
});

test("it finds its own among pages of others' comments, some of which copy its markers", async (t) => {
  const { shop, github, review } = await open(t);
  await review([shop.on("select")]);
  const copies = (own) => Array.from({ length: 230 }, (_, at) => ({ ...own, id: `other${at}`, author: "them" }));
  github.comments.unshift(...copies(github.comments[0]));
  github.threads.unshift(...copies(github.threads[0]));
  github.files.unshift(...Array.from({ length: 250 }, (_, at) => ({ filename: `f${at}` })));
  const posted = await review([shop.on("delete")]);
  assert.deepEqual(posted, { summary: "updated", commented: 1, resolved: 1, reopened: 0, warnings: [] });
  assert.ok(github.threads.every(({ author, isResolved }) => author === "us" || !isResolved));
  assert.match(github.comments.at(-1).body, /orders.js:13/);
  assert.doesNotMatch(github.comments[0].body, /orders.js:13/);
});

test("a finding that can have no thread is told in full in the summary", async (t) => {
  const { shop, github, review } = await open(t);
  github.files[0].patch = patchOf(4, 5);
  github.lostLines = [8];
  await review(["select", "rows[0]", "delete"].map((text) => shop.on(text, { detail: `Harm of ${text.slice(0, 4)}` })));
  assert.deepEqual(
    github.threads.map(({ line }) => line),
    [6],
  );
  assert.deepEqual(github.comments[0].body.match(/(?<=Harm of )\w+/g), ["rows", "dele"]);
});

test("a thousand long findings fit GitHub's limits, and its writes are a second apart", async (t) => {
  const { github, push, review } = await open(t);
  push(Array.from({ length: 1000 }, (_, at) => `eval(x${at});`).join("\n"));
  github.files[0].patch = patchOf(1, 1000);
  const long = { file: "orders.js", severity: "low", title: "@*".repeat(400), detail: "@*".repeat(3000) };
  await review(
    Array.from({ length: 1000 }, (_, at) => ({ ...long, line: at + 1, ...(at === 999 && { severity: "high" }) })),
    { gaps: ["A gap"] },
  );
  assert.deepEqual([github.threads.length, github.threads[0].line], [30, 1000]);
  assert.match(github.comments[0].body, /1000 new.*and \d+ more.*Gap: A gap/s);
  assert.equal(github.writes[1].at - github.writes[0].at, 1000);
});

test("it waits as long as a rate limit says, and never sends a write twice", async (t) => {
  const { shop, github, post } = await open(t);
  const outcome = await shop.report([shop.on("select")]);
  const resetIn = (seconds) => ({
    "x-ratelimit-remaining": "0",
    "x-ratelimit-reset": `${github.timer.time / 1000 + seconds}`,
  });
  const limits: [string, () => any[], number][] = [
    [
      "POST /pulls/7/reviews",
      () => [403, { message: "You have exceeded a secondary rate limit" }, { "retry-after": "90" }],
      90,
    ],
    ["POST /issues/7/comments", () => [403, { message: "You have exceeded a secondary rate limit" }], 60],
    ["GET /pulls/7", () => [429, { message: "API rate limit exceeded" }, resetIn(300)], 301],
    ["POST /graphql", () => [200, { errors: [{ type: "RATE_LIMITED", message: "Exceeded" }] }, resetIn(20)], 21],
    ["GET /pulls/7/files", () => [502, { message: "Bad Gateway" }], 1],
  ];
  for (const [limited, reply, seconds] of limits) {
    Object.assign(github, { comments: [], threads: [] }).requests.length = 0;
    const tries = () => github.requests.filter(({ route }) => route === limited);
    github.trouble = ({ route }) => route === limited && tries().length === 1 && reply();
    await post(outcome);
    assert.deepEqual(
      [tries()[1].at - tries()[0].at, github.comments.length, github.threads.length],
      [seconds * 1000, 1, 1],
      limited,
    );
  }
  github.trouble = () => [403, { message: "API rate limit exceeded" }, resetIn(3000)];
  await assert.rejects(post(outcome), /rate limit lasts another 50m/);
  Object.assign(github, { comments: [], threads: [] }).requests.length = 0;
  github.trouble = ({ route }) => route.endsWith("/comments") && [502, { message: "Bad Gateway" }];
  await assert.rejects(post(outcome), /Bad Gateway/);
  assert.equal(github.writes.length, 2);
  github.trouble = () => undefined;
  await post(outcome);
  assert.deepEqual([github.comments.length, github.threads.length], [1, 1]);
});

test("a token that cannot write is told what it lacks", async (t) => {
  const { shop, github, post, review } = await open(t);
  const outcome = await shop.report([shop.on("select")]);
  await assert.rejects(post(outcome, { token: "old" }), /does not accept the token/);
  await assert.rejects(post(outcome, { number: 8 }), /no pull request acme\/shop#8/);
  github.may.clear();
  await assert.rejects(post(outcome), { kind: "auth", message: /pull-requests: write/ });
  github.may.add("pull-requests");
  await post(outcome);
  const { resolved, warnings } = await review([]);
  assert.deepEqual([resolved, github.threads[0].isResolved], [0, false]);
  assert.match(`${warnings} ${github.threads[0].body}`, /contents: write.*No longer found/s);
});

test("a failed run, or one of an older commit, resolves nothing", async (t) => {
  const { shop, github, post, push, review } = await open(t);
  const old = await shop.report([]);
  push(`${ORDERS}// More\n`);
  await review([shop.on("select")]);
  assert.equal((await post(old)).summary, "unchanged");
  await post(await shop.engine.run('throw new Error("No luck")'));
  assert.match(github.comments[0].body, /no result.*incomplete.*ended as failed: .*No luck/s);
  assert.equal(github.threads[0].isResolved, false);
  github.files = [];
  await review([], { covered: [] });
  assert.equal(github.threads[0].isResolved, true, "its file has left the pull request");
});

test("agents' text mentions nobody, commands no bot, and makes no link, image or markup", async () => {
  const pieces = [
    "@",
    "org/team",
    "/deploy",
    "#12",
    "GH-3",
    "`",
    "``",
    "```suggestion",
    "\n",
    " ",
    "\\",
    "![a](",
    "https://",
    "www.",
    "a.io",
    "<img>",
    "<!--",
    "&#64;",
    "\u200b",
    "\u202e",
    "$",
  ];
  const property = fc.property(fc.array(fc.constantFrom(...pieces), { maxLength: 12 }), (parts) => {
    const shown = plain(parts.join(""), 1000);
    assert.doesNotMatch(shown, /@(?!\u200b)|(^|\s)\/\w|#\d|\bGH-\d|:\/\/|\bwww\.|<!--|\n|\u202e/);
    // As Markdown reads it: an escape, or else a code span, from the left.
    assert.doesNotMatch(shown.replace(/\\.|`[^`]+`(?!`)/g, ""), /[`<[&$]/);
  });
  await fc.assert(property, { seed: 27, numRuns: 2000 });
  assert.equal(plain("Use `a[0] < b` in src/a.js, *now*", 100), "Use `a[0] < b` in src/a.js, \\*now\\*");
});
