// Holds the journal and run.json to "Format versions" in docs/architecture.md.
// support/format-shapes/v<N>.txt lists what version N added. A version gets its list when it is released, and
// the list never changes.
import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Type } from "typebox";
import { parseJob } from "../../runtime/cluster/protocol.ts";
import { EVENTS, RepeatSchema } from "../../runtime/store/events.ts";
import { FORMAT_VERSION } from "../../runtime/store/format-version.ts";
import { RunRecordSchema } from "../../runtime/store/record.ts";
import { shapeOf } from "../support/format-shape.ts";

const TESTS = join(import.meta.dirname, "..");
const LISTS = join(TESTS, "support", "format-shapes");
const VERSIONS = Array.from({ length: readdirSync(LISTS).length }, (_, index) => index + 1);
const SCHEMAS = { ...EVENTS, repeat: RepeatSchema, record: RunRecordSchema };

const listOf = (version: number) =>
  readFileSync(join(LISTS, `v${version}.txt`), "utf8")
    .trim()
    .split(/\r?\n/);

function differencesOf(schemas: Record<string, object>) {
  const listed = new Set(VERSIONS.flatMap(listOf));
  const shape = shapeOf(schemas);
  const present = new Set(shape.map(({ text }) => text));
  const unlisted = shape.filter(({ text, inside }) => !listed.has(text) && inside.every((field) => listed.has(field)));
  return { unlisted: unlisted.map(({ text }) => text), lost: [...listed].filter((text) => !present.has(text)) };
}

test("whatever an older reader would refuse belongs to a format version", () => {
  const { unlisted } = differencesOf(SCHEMAS);
  const needed = VERSIONS.length + (unlisted.length > 0 ? 1 : 0);
  assert.ok(FORMAT_VERSION >= needed, [`Raise FORMAT_VERSION to ${needed}, for:`, ...unlisted].join("\n"));
});

test("nothing that a format version has stored is changed or removed", () => {
  assert.deepEqual(differencesOf(SCHEMAS).lost, []);
});

test("a later version requires no new field of what an earlier one wrote", () => {
  for (const version of [...VERSIONS.slice(1), VERSIONS.length + 1]) {
    const earlier = new Set(
      VERSIONS.slice(0, version - 1)
        .flatMap(listOf)
        .map((text) => text.split(/\??: /)[0]),
    );
    const added = VERSIONS.includes(version) ? listOf(version) : differencesOf(SCHEMAS).unlisted;
    const required = added.filter((text) => earlier.has(/^(\S+)\.\w+: /.exec(text)?.[1]));
    assert.deepEqual(required, [], `version ${version} must make these optional`);
  }
});

test("every released format version has its list and its stored sample", () => {
  assert.ok(VERSIONS.length >= FORMAT_VERSION - 1);
  assert.deepEqual(readdirSync(LISTS).sort(), VERSIONS.map((version) => `v${version}.txt`).sort());
  const missing = VERSIONS.filter(
    (version) => !existsSync(join(TESTS, "fixtures", `runs-v${version}`, "writers.json")),
  );
  assert.deepEqual(missing, [], "dev/make-sample.ts makes one");
});

test("the check sees a new event, a new value and a changed field, and lets a new optional field pass", () => {
  const today = differencesOf(SCHEMAS);
  const withLog = (fields: object) => ({ ...SCHEMAS, log: Type.Object({ ...EVENTS.log.properties, ...fields }) });
  const added = (schemas) => differencesOf(schemas).unlisted.filter((text) => !today.unlisted.includes(text));
  assert.deepEqual(added({ ...SCHEMAS, sneezed: Type.Object({}) }), ["sneezed: object"]);
  assert.deepEqual(added(withLog({ level: Type.Enum(["info", "warn", "error", "debug"]) })), ["log.level = debug"]);
  assert.deepEqual(added(withLog({ color: Type.Optional(Type.Enum(["red"])) })), []);
  assert.deepEqual(differencesOf(withLog({ message: Type.Number() })).lost, ["log.message: string"]);
});

test("the cluster jobs of a released version are refused, with the way out", () => {
  const jobs = JSON.parse(readFileSync(join(TESTS, "fixtures", "runs-v2", "cluster-jobs.json"), "utf8"));
  assert.deepEqual(jobs.map(({ version }) => version).sort(), [1, 2]);
  for (const job of jobs) assert.throws(() => parseJob(job), /another version.*Install the same/);
});
