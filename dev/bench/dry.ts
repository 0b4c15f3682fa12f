// A dry run of the bundled audit on 500 files, from the command to its answer. A new pi's first also loads the package.
import { commitFiles } from "../lab/repository.ts";
import { numbered } from "../lab/runs.ts";
import { PACKAGE_ROOT } from "../paths.ts";
import { inLab } from "./contenders.ts";
import { inTurns } from "./rounds.ts";

const [FILES, ROUNDS, TARGET_MS] = [500, 5, 3000];

export const benchDry = () =>
  inLab([PACKAGE_ROOT], async (lab) => {
    const text = "export const one = 1;\n".repeat(100);
    commitFiles(lab, Object.fromEntries(numbered(FILES).map((name) => [`src/${name}.ts`, text])));
    const inNewPi = async () => {
      const pi = await lab.rpc();
      const timed = async () => {
        const began = performance.now();
        const { status, forecast } = await pi.json("/workflow run audit --dry-run --json src");
        const audit = forecast.byPhase.find(({ phase }: { phase: string }) => phase === "Audit");
        if (status !== "completed" || audit?.agents !== FILES || audit.dependsOnAnswers)
          throw new Error(`The dry run ended as ${status}, and counted ${JSON.stringify(audit)}.`);
        return Math.round(performance.now() - began);
      };
      return { firstMs: await timed(), secondMs: await timed() };
    };
    const times = (await inTurns(ROUNDS, { inNewPi })).inNewPi;
    return { files: FILES, ...times, targetMs: TARGET_MS, requests: lab.model.requests.length };
  });
