import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import * as fc from "fast-check";
import { Timeline } from "../../runtime/views/timeline.ts";
import { parsePatch } from "../../runtime/web/page/patch.ts";
import { git, initRepository, put, sh } from "../support/checkout.ts";

function repository(t) {
  const top = mkdtempSync(join(tmpdir(), "workflow-patch-"));
  t.after(() => rmSync(top, { recursive: true }));
  initRepository(top);
  const tree = () => git(top, "add", "-A") + git(top, "write-tree");
  const diff = (from: string, to: string) =>
    git(top, "-c", "core.quotePath=false", "diff-tree", "-r", "-p", "-M", "--binary", from, to);
  return { top, tree, diff };
}

test("each line of git's patch has the number that it has in its file, whatever the file holds", async (t) => {
  const { top, tree, diff } = repository(t);
  const line = fc.constantFrom(
    "a",
    "b",
    "c",
    "",
    "-- a/x",
    "++ b/x",
    "@@ -1 +1 @@",
    "diff --git a/x b/x",
    "\\ No",
    "d\r",
  );
  const file = fc.array(line, { maxLength: 30, size: "max" }).map((lines) => [...lines, "end"]);
  const [files] = await fc.sample(fc.array(file, { minLength: 80, maxLength: 80 }), { seed: 1 });
  const trees = [0, 1].map((side) => {
    for (let nth = 0; nth < 40; nth++) put(top, `f ${nth}`, files[nth * 2 + side].join("\n"));
    return tree();
  });
  const parsed = parsePatch(diff(trees[0], trees[1]));
  assert.equal(parsed.length, 40);
  for (const { path, hunks } of parsed)
    for (const { text, before, after } of hunks.flatMap(({ lines }) => lines))
      for (const [side, number] of [before, after].entries())
        if (number) assert.equal(files[Number(path.slice(2)) * 2 + side][number - 1].replace("\r", ""), text);
});

test("a file that is renamed, removed, binary, made executable or oddly named is shown as such", (t) => {
  const { top, tree, diff } = repository(t);
  sh("seq 20 > old; echo x > gone; echo y > tool")(top);
  const before = tree();
  sh(`mv old 'a b'; rm gone; chmod +x tool; printf '\\0\\1' > bin; echo z > 'é"q'; ln -s /x link`)(top);
  assert.deepEqual(
    Object.fromEntries(parsePatch(diff(before, tree())).map(({ path, notes }) => [path, notes.join()])),
    {
      "a b": "rename from old",
      bin: "new file,binary",
      gone: "deleted",
      link: "new file mode 120000",
      tool: "old mode 100644,new mode 100755",
      'é"q': "new file",
    },
  );
});

test("a timeline keeps waits apart from work, and leaves out the time between launches", () => {
  const events = [
    [1000, "run_started"],
    [1010, "call_queued"],
    [1020, "attempt_started"],
    [1030, "call_waiting", { reason: "provider" }],
    [1060, "call_waiting"],
    [1070, "call_ended"],
    [1080, "run_ended"],
    [5000, "apply_undone"],
    [9000, "run_continued"],
    [9010, "call_queued"],
    [9010, "attempt_started"],
    [9020, "call_ended"],
  ].map(([at, type, more]: any) => ({ at, type, ...(/^(call|attempt)/.test(type) && { callId: "c1" }), ...more }));
  const timeline = new Timeline().add(events.slice(0, 4)).add(events.slice(4));
  assert.equal(timeline.trackOf("c1").steps.join(" "), "10,slot 20,work 30,provider 60,work 70, 90,work 100,");
  assert.equal(timeline.lengthMs, 100);
});
