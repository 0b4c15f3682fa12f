// node dev/toolchain.mjs [--tests | --real] COMMAND...
// Runs COMMAND with the npm packages installed and with the programs that it needs on PATH. What this machine lacks
// comes from conda-forge into .toolchain/, and what serves a real model into .real/programs/.
// This file must run on a Node that is too old for everything else.
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { constants } from "node:os";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("..", import.meta.url));
const TOOLCHAIN = ".toolchain";
const REAL_PROGRAMS = join(".real", "programs");
const forTests = process.argv[2] === "--tests";
const forRealModel = process.argv[2] === "--real";
const [command = "", ...commandArguments] = process.argv.slice(forTests || forRealModel ? 3 : 2);
const binFolders = ["node_modules/.bin", `${TOOLCHAIN}/bin`, ...(forRealModel ? [`${REAL_PROGRAMS}/bin`] : [])];
const env = {
  ...process.env,
  PATH: [...binFolders.map((folder) => join(root, folder)), process.env.PATH].join(delimiter),
};

const works = (/** @type {string} */ program, /** @type {string[]} */ ...probe) =>
  spawnSync(program, probe, { env }).status === 0;
const NEW_ENOUGH =
  "const [major, minor] = process.versions.node.split('.'); process.exit(major * 1000 + +minor >= 22019 ? 0 : 1)";

const PROGRAMS = [
  { name: "Node 22.19 or newer", conda: "nodejs>=22.19,<23", isThere: () => works("node", "-e", NEW_ENOUGH) },
  { name: "ripgrep (rg)", conda: "ripgrep", isThere: () => works("rg", "--version") },
  { name: "fd", conda: "fd-find", isThere: () => works("fd", "--version") || works("fdfind", "--version") },
];
if (forTests) {
  PROGRAMS.push(
    { name: "Python 3", conda: "python", isThere: () => works("python3", "-V") },
    { name: "pytest", conda: "pytest", isThere: () => works("python3", "-c", "import pytest") },
    { name: "Rust", conda: "rust", isThere: () => works("cargo", "--version") },
    { name: "jq", conda: "jq", isThere: () => works("jq", "--version") },
    { name: "tmux", conda: "tmux", isThere: () => works("tmux", "-V") },
    { name: "valkey-server", conda: "valkey-server", isThere: () => works("valkey-server", "--version") },
  );
}
if (forTests && process.platform === "linux") {
  PROGRAMS.push(
    { name: "bubblewrap", conda: "bubblewrap", isThere: () => works("bwrap", "--version") },
    { name: "socat", conda: "socat", isThere: () => works("socat", "-V") },
  );
}

/** The checks read the server's log, so its version is fixed. */
const REAL_MODEL_PROGRAMS = [
  { name: "llama.cpp", conda: "llama.cpp=9222=cpu*", file: "llama-server" },
  { name: "nginx", conda: "nginx", file: "nginx" },
  { name: "Python's gguf", conda: "gguf", file: "gguf-dump" },
  { name: "Hugging Face's hf", conda: "huggingface_hub", file: "hf" },
].map(({ name, conda, file }) => ({ name, conda, isThere: () => existsSync(join(root, REAL_PROGRAMS, "bin", file)) }));

/** @type {(message: string) => never} */
function giveUp(message) {
  console.error(message);
  process.exit(1);
}

/** Set-up talks on stderr, so that stdout is the command's alone. */
const setUp = (/** @type {string} */ program, /** @type {string[]} */ programArguments) =>
  spawnSync(program, programArguments, { env, cwd: root, stdio: ["ignore", 2, 2] }).status === 0;

function providePrograms(/** @type {typeof PROGRAMS} */ programs, /** @type {string} */ folder) {
  const prefix = join(root, folder);
  const missing = programs.filter(({ isThere }) => !isThere());
  if (missing.length === 0) return;
  const names = missing.map(({ name }) => name).join(", ");
  if (!works("micromamba", "--version"))
    giveUp(`Install ${names}. Or install micromamba, and this script fetches them itself.`);
  console.error(`Fetching ${names} from conda-forge into ${folder}/`);
  const action = existsSync(join(prefix, "conda-meta")) ? "install" : "create";
  const packages = missing.map(({ conda }) => conda);
  if (
    !setUp("micromamba", [
      action,
      "--yes",
      "--quiet",
      "--prefix",
      prefix,
      "--override-channels",
      "-c",
      "conda-forge",
      ...packages,
    ])
  ) {
    giveUp(`micromamba could not fetch them. Install ${names} yourself.`);
  }
}

function providePackages() {
  const stamp = join(root, "node_modules", ".installed-lock");
  const wanted = createHash("sha256")
    .update(readFileSync(join(root, "package-lock.json")))
    .digest("hex");
  if (existsSync(stamp) && readFileSync(stamp, "utf8") === wanted) return;
  console.error("Installing the npm packages");
  if (!setUp("npm", ["ci", "--include=dev", "--no-audit", "--no-fund"])) giveUp("npm ci failed.");
  writeFileSync(stamp, wanted);
}

if (forRealModel && !works("micromamba", "--version")) giveUp("Install micromamba: it fetches llama.cpp and nginx.");
providePrograms(PROGRAMS, TOOLCHAIN);
if (forRealModel) providePrograms(REAL_MODEL_PROGRAMS, REAL_PROGRAMS);
providePackages();
// Ctrl+C is the command's to handle.
process.on("SIGINT", () => {});
const { status, signal, error } = spawnSync(command, commandArguments, { env, cwd: root, stdio: "inherit" });
if (error) giveUp(`Cannot run ${command}: ${error.message}`);
process.exit(status ?? 128 + (signal ? constants.signals[signal] : 0));
