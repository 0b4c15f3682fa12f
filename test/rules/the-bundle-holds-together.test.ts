import assert from "node:assert/strict";
import { test } from "node:test";
import { build } from "esbuild";
import { PACKAGE_ROOT } from "../../dev/paths.ts";
import { EXTERNAL } from "../../runtime/loader/build.mjs";
import { requireAsImport } from "../../runtime/loader/load.mjs";

const { metafile } = await build({
  absWorkingDir: PACKAGE_ROOT,
  entryPoints: ["runtime/loader/entries.ts"],
  bundle: true,
  platform: "node",
  format: "esm",
  packages: "external",
  tsconfigRaw: { compilerOptions: { verbatimModuleSyntax: true } },
  metafile: true,
  write: false,
});

/** They are loaded on first use, which comes only in a pi. */
const ONLY_IN_PI = /^runtime\/(ui\/\w+-screen|agents\/host\/exchange)\.ts$/;

test("the front ends outside pi reach none of pi's packages", () => {
  const ways = new Map(
    ["runtime/api/api.ts", "runtime/cli/main.ts", "runtime/mcp/server.ts", "runtime/standalone/detached-run.ts"].map(
      (path) => [path, path],
    ),
  );
  for (const [path, way] of ways) {
    for (const { path: next, kind } of metafile.inputs[path]?.imports ?? [])
      if (!ways.has(next) && !(kind === "dynamic-import" && ONLY_IN_PI.test(next))) ways.set(next, `${way} > ${next}`);
  }
  assert.ok(ways.has("runtime/engine/run.ts"));
  assert.deepEqual(
    [...ways].flatMap(([path, way]) => (path.startsWith("@earendil-works/") ? way : [])),
    [],
  );
});

test("the bundle can require each package that it leaves out", () => {
  const imported = Object.values(metafile.inputs).flatMap(({ imports }) => imports.map(({ path }) => path));
  const names = imported.filter((name) => EXTERNAL.some((pattern) => name.startsWith(pattern.replace("*", ""))));
  assert.ok(names.includes("json-schema-faker"));
  for (const name of new Set(names)) assert.ok(Object.keys(requireAsImport(name)).length > 0, name);
});
