import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { apply } from "../../runtime/commands/apply.ts";
import { feedback } from "../../runtime/commands/launch.ts";
import { about, editReview, readReview } from "../../runtime/store/review.ts";
import { openRun } from "../../runtime/store/stored-run.ts";
import { Checkout, put } from "../support/checkout.ts";

const NAMES = ["a", "b", "c", "d", "e"];
const line = (flag = "") => ({ words: ["last"], flags: new Map(flag ? [[flag, ""]] : []), rest: "" });

/** Each agent writes all that it has been told into its own file. */
async function reviewing(t) {
  const checkout = new Checkout(t, { "README.md": "Hello\n" }, { isAttended: true }).commit();
  const { engine } = checkout;
  engine.provider = ({ spec, before, prompt }) => {
    put(spec.root, `${before[0] ?? prompt}.txt`, `${prompt}\n`);
    return "Done";
  };
  const body = `return parallel(${JSON.stringify(NAMES)}.map((name) => () => agent(name, { label: name, tools: ["write"] })))`;
  const { runDir } = await engine.run(body, { meta: { pi: { permissions: { write: true } } } });
  const shown: string[] = [];
  function session(...answers: unknown[]): any {
    shown.length = 0;
    async function ask(question) {
      if (question.type === "review_change") shown.push(question.review.title.at(-1));
      return answers.shift();
    }
    return { ...engine.host, ask, track() {}, io: { show() {}, waitFor: (run) => run.done } };
  }
  return { checkout, engine, shown, session, run: () => openRun(runDir as string) };
}

test("comments on many changes go out as one resume, and only the changes that it makes anew are asked about again", async (t) => {
  const { checkout, engine, shown, session, run } = await reviewing(t);
  await assert.rejects(apply(line("each"), session("take", "comment", "Shorter", "cancel")), /keeps your marks/);
  assert.deepEqual(shown, ["a", "b", "c"]);

  const place = { file: "b.txt", line: 1, isRemoved: false, quote: "b" };
  const onLine = { type: "comment", id: "x", ...about(run().state.changes.byId.get("d2") as any), place, text: "Why?" };
  await editReview(run().folder, [onLine, onLine] as any);
  const rest = session("leave", "comment", "Kinder", "take", true, "once");
  await assert.rejects(apply(line("each"), rest), /Nothing was applied/);
  assert.deepEqual(shown, ["c", "d", "e"]);
  assert.deepEqual(engine.prompts.slice(5).sort(), ["Kinder", "Shorter\n\nAbout b.txt, line 1:\n> b\nWhy?"]);
  assert.equal(run().state.earlierLaunches.length, 1);
  await assert.rejects(feedback.run(line(), session()), /has no comments to send/);

  await apply(line("each"), session("take", "take", "yes", true));
  assert.deepEqual(shown, ["b", "d"]);
  assert.equal(checkout.git("status", "--short"), "?? a.txt\n?? b.txt\n?? d.txt\n?? e.txt");
  assert.equal(checkout.read("d.txt"), "Kinder\n");
});

test("comments stay unsent when their resume is not approved, and a mark lapses with its change", async (t) => {
  const { engine, shown, session, run } = await reviewing(t);
  const answers = session("leave", "back", "comment", "Again", "send", "cancel");
  await assert.rejects(apply(line("each"), answers), /did not approve/);
  assert.deepEqual([engine.prompts.length, readReview(run().folder).comments[0]?.isSent], [5, undefined]);
  await feedback.run(line(), session("once"));
  await assert.rejects(apply(line("each"), session("cancel")));
  assert.deepEqual(shown, ["a"]);
});

test("a damaged review stops an apply, which would otherwise take what was left", async (t) => {
  const { checkout, run } = await reviewing(t);
  writeFileSync(join(run().folder.dir, "review.json"), '{"formatVersion": 3, "marks": 1}');
  await assert.rejects(checkout.apply(), /review\.json is damaged/);
  assert.equal(checkout.git("status", "--short"), "");
});
