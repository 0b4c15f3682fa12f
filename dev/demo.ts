// npm start [-- [--live] [folder]]: the bundled audit over this repository, through real pi.
import { execa } from "execa";
import { FOCUS, playAuditor } from "./demo-auditor.ts";
import { withScriptedModel, withUsersModel } from "./own-pi.ts";
import { PACKAGE_ROOT, PI_CLI } from "./paths.ts";

const LIVE_CAP_USD = 2;
/** Small enough to finish within the cap. */
const LIVE_FOLDER = "runtime/script";

const words = process.argv.slice(2);
const isLive = words.includes("--live");
const [path = isLive ? LIVE_FOLDER : ".", ...extra] = words.filter((word) => word !== "--live");
if (path.startsWith("-") || extra.length > 0) {
  console.error("Usage: npm start [-- [--live] [folder]]");
  process.exit(2);
}

const line = isLive
  ? `/workflow run --max-cost ${LIVE_CAP_USD} workflows/audit.js ${JSON.stringify({ path })}`
  : `/workflow run workflows/audit.js ${JSON.stringify({ path, focus: FOCUS })}`;
const notice = isLive
  ? `This uses your own model and agent directory, with a cap of $${LIVE_CAP_USD}.`
  : "The model is scripted: it follows one fixed rule and costs nothing. pi, the agents and their tool calls are real.\n" +
    "For your own model: npm start -- --live";

console.error(`${notice}\n\n$ pi -p '${line}'\n`);
const { flags, env, close } = isLive ? await withUsersModel(PACKAGE_ROOT) : await withScriptedModel(playAuditor);
// Ctrl+C reaches pi too, which ends the run. This process stays to clean up.
process.on("SIGINT", () => {});
const { exitCode = 1 } = await execa(process.execPath, [PI_CLI, ...flags, "--no-session", "-p", line], {
  cwd: PACKAGE_ROOT,
  env,
  stdio: ["ignore", "inherit", "inherit"],
  reject: false,
});
close();
if (!isLive) console.error(`\n${notice}`);
process.exitCode = exitCode;
