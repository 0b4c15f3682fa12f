// Makes docs/page.png from real runs under the scripted model. It needs Chromium:
//   tsx dev/page-picture.ts
import { join } from "node:path";
import { launchBrowser } from "./browser.ts";
import { Lab } from "./lab/lab.ts";
import { startUi } from "./lab/page.ts";
import { makeSampleRuns } from "./page-sample.ts";
import { PACKAGE_ROOT } from "./paths.ts";

const lab = await Lab.open({ after() {} });
const browser = await launchBrowser();
try {
  const { audited } = await makeSampleRuns(lab);
  const { url } = await startUi(lab, [audited, "--port", "0", "--no-open"]);
  const page = await browser.newPage({ viewport: { width: 1200, height: 800 }, deviceScaleFactor: 1.5 });
  await page.goto(url);
  await page.locator(".line.flagged").waitFor();
  await page.screenshot({ path: join(PACKAGE_ROOT, "docs", "page.png") });
} finally {
  await browser.close();
  await lab.close();
}
