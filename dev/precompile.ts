// pi compiles the package once and keeps the result in the temp folder. `npm test` does that first, or each of the tests
// that start together would do it again, slowly enough to time out.
import { Lab } from "./lab/lab.ts";
import { fanOut } from "./lab/runs.ts";

const lab = await Lab.open({ after() {} });
try {
  const pi = await lab.rpc();
  const source = fanOut(["compile"], {}, { schema: { type: "object" } });
  await pi.run(source);
  await pi.json(pi.lineFor(source, "--dry-run --json"));
} finally {
  await lab.close();
}
