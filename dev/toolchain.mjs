// node dev/toolchain.mjs [--tests] COMMAND...
// Runs COMMAND with the npm packages installed and with the programs that it needs on PATH. What this machine lacks
// comes from conda-forge into .toolchain/. This file must run on a Node that is too old for everything else.
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { constants } from "node:os";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("..", import.meta.url));
const prefix = join(root, ".toolchain");
const forTests = process.argv[2] === "--tests";
const [command = "", ...commandArguments] = process.argv.slice(forTests ? 3 : 2);
const env = {
  ...process.env,
  PATH: [join(root, "node_modules", ".bin"), join(prefix, "bin"), process.env.PATH].join(delimiter),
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

/** @type {(message: string) => never} */
function giveUp(message) {
  console.error(message);
  process.exit(1);
}

/** Set-up talks on stderr, so that stdout is the command's alone. */
const setUp = (/** @type {string} */ program, /** @type {string[]} */ programArguments) =>
  spawnSync(program, programArguments, { env, cwd: root, stdio: ["ignore", 2, 2] }).status === 0;

function providePrograms() {
  const missing = PROGRAMS.filter(({ isThere }) => !isThere());
  if (missing.length === 0) return;
  const names = missing.map(({ name }) => name).join(", ");
  if (!works("micromamba", "--version"))
    giveUp(`Install ${names}. Or install micromamba, and this script fetches them itself.`);
  console.error(`Fetching ${names} from conda-forge into .toolchain/`);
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

providePrograms();
providePackages();
// Ctrl+C is the command's to handle.
process.on("SIGINT", () => {});
const { status, signal, error } = spawnSync(command, commandArguments, { env, cwd: root, stdio: "inherit" });
if (error) giveUp(`Cannot run ${command}: ${error.message}`);
process.exit(status ?? 128 + (signal ? constants.signals[signal] : 0));
