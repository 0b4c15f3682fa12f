import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import { after, test } from "node:test";
import { argsOf } from "../../runtime/commands/args.ts";

const project = mkdtempSync(join(tmpdir(), "workflow-args-"));
after(() => rmSync(project, { recursive: true }));

const from = (path: string, more = {}, rest = "") =>
  argsOf({ flags: new Map([["args-file", path]]), words: [], rest }, { places: { project }, ...more } as any);

function read(content: string | Buffer, name = "args") {
  writeFileSync(join(project, name), content);
  return from(name);
}

test("a file of args gives the same, however it was saved", async () => {
  for (const text of ['{"a": [1]}', '\uFEFF{\r\n  "a": [1]\r\n}\r\n', '\n\n {"a": [1]}\n'])
    assert.deepEqual(await read(text), { a: [1] });
  assert.equal(await read("\uFEFFone\r\ntwo --max-cost 2\r\n"), "one\ntwo --max-cost 2");
  assert.equal(await read("[urgent] fix it"), "[urgent] fix it");
  assert.equal(await read("7", "args.JSON"), 7);
  const halves = [Buffer.from("é").subarray(0, 1), Buffer.from("é").subarray(1)];
  assert.equal(await from("-", { stdin: () => Readable.from(halves) }), "é");
});

test("one that cannot be what was meant is refused with its cause", async () => {
  await assert.rejects(read('{"a": 1,}'), /args is not valid JSON/);
  await assert.rejects(read("src", "args.json"), /not valid JSON/);
  await assert.rejects(read(" \n"), /it is empty/);
  await assert.rejects(read(Buffer.from("\uFEFF{}", "utf16le")), /Save it as UTF-8/);
  await assert.rejects(from("absent"), { kind: "not_found" });
  await assert.rejects(from("."), /EISDIR/);
  await assert.rejects(from("/dev/zero"), /larger than 16 MiB/);
  await assert.rejects(from("-"), /Give a path/);
  await assert.rejects(from("args", {}, "src"), /not both/);
});
