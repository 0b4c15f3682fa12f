// npm start: a story of real runs on a scripted model. npm start -- --live [folder]: one audit with the user's model.
import { execa } from "execa";
import { messageOf } from "../runtime/common/errors.ts";
import { tellStory } from "./demo-story.ts";
import { Lab } from "./lab/lab.ts";
import { PACKAGE_ROOT, PI_CLI } from "./paths.ts";

const LIVE_CAP_USD = 2;
/** Small enough to finish within the cap. */
const LIVE_FOLDER = "runtime/script";

async function auditLive(path: string): Promise<number> {
  // It loads pi's packages, which the story does without.
  const { withUsersModel } = await import("./own-pi.ts");
  const line = `/workflow run --max-cost ${LIVE_CAP_USD} workflows/audit.js ${JSON.stringify({ path })}`;
  console.error(`This uses your own model and agent directory, with a cap of $${LIVE_CAP_USD}.\n\n$ pi -p '${line}'\n`);
  const { flags } = await withUsersModel(PACKAGE_ROOT);
  const { exitCode = 1 } = await execa(process.execPath, [PI_CLI, ...flags, "--no-session", "-p", line], {
    cwd: PACKAGE_ROOT,
    stdio: ["ignore", "inherit", "inherit"],
    reject: false,
  });
  return exitCode;
}

async function tellInLab(): Promise<number> {
  const lab = await Lab.open({ after() {} });
  try {
    await tellStory(lab);
    return 0;
  } catch (error) {
    console.error(`\nThe demo has stopped: ${messageOf(error)}`);
    return 1;
  } finally {
    await lab.close();
  }
}

const [flag, folder = LIVE_FOLDER, ...extra] = process.argv.slice(2);
if ((flag ?? "--live") !== "--live" || folder.startsWith("-") || extra.length > 0) {
  console.error("Usage: npm start [-- --live [folder]]");
  process.exit(2);
}
// Ctrl+C reaches the command that is running too. This process stays to clean up.
process.on("SIGINT", () => {});
process.exitCode = await (flag ? auditLive(folder) : tellInLab());
