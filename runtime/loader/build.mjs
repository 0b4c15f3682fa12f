// Turns the package's TypeScript and its light dependencies into one script.
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { build, stop } from "esbuild";

/** They are large and seldom needed, or read files of their own. They must be imported by name, not by default. */
export const EXTERNAL = [
  "@anthropic-ai/sandbox-runtime",
  "@anthropic-ai/sdk",
  "@modelcontextprotocol/server",
  "@secretlint/*",
  "bullmq",
  "croner",
  "diff",
  "esbuild",
  "html-to-text",
  "ioredis",
  "json-schema-faker",
  "marked",
  "open",
  "prettier",
  "yaml",
];

const OWN_REQUIRE = "const require = createRequire(import.meta.url);";

/**
 * A file keeps its own URL, and what it requires is bundled too.
 * @param {string} root
 * @returns {import("esbuild").Plugin}
 */
function ownUrls(root) {
  const sources = globSync("{policy,runtime}/**/*.{ts,mjs}", { cwd: root }).map((name) => join(root, name));
  const paths = sources.filter((path) => readFileSync(path).includes("import.meta.url"));
  // Each file that passes the filter costs a round trip to esbuild.
  const filter = new RegExp(
    paths
      .map((path) => path.slice(root.length).replace(/\W/g, "."))
      .join("$|")
      .concat("$"),
  );
  return {
    name: "own-urls",
    setup: ({ onLoad }) =>
      onLoad({ filter }, ({ path }) => {
        const text = readFileSync(path, "utf8").replace(OWN_REQUIRE, "");
        return { contents: text.replaceAll("import.meta.url", `"${pathToFileURL(path)}"`), loader: "ts" };
      }),
  };
}

/**
 * The script is an expression: a function of `require`, which gives the entries. `inputs` are the files that it depends
 * on, with a dependency's manifest standing for all of that.
 * @param {string} root
 */
export async function bundle(root) {
  const { outputFiles, metafile } = await build({
    absWorkingDir: root,
    entryPoints: ["runtime/loader/entries.ts"],
    bundle: true,
    platform: "node",
    format: "cjs",
    target: "node22",
    // Outside a module there is no import(). As `require`, it still evaluates a file only when that is asked for.
    supported: { "dynamic-import": false },
    external: ["@earendil-works/*", ...EXTERNAL],
    tsconfigRaw: { compilerOptions: { verbatimModuleSyntax: true } },
    banner: { js: '(function (require) { "use strict"; const module = {};' },
    footer: { js: "return module.exports; })" },
    plugins: [ownUrls(root)],
    logLevel: "silent",
    logOverride: { "empty-import-meta": "error" },
    metafile: true,
    write: false,
  }).finally(stop);
  const inputs = Object.keys(metafile.inputs).map((name) =>
    name.replace(/^(.*node_modules\/(?:@[^/]+\/)?[^/]+)\/.*/, "$1/package.json"),
  );
  return { script: outputFiles[0]?.text ?? "", inputs: [...new Set(["runtime/loader/build.mjs", ...inputs])] };
}
