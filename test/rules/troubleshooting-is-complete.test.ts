import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { PACKAGE_ROOT } from "../../dev/paths.ts";
import { ERROR_KINDS } from "../../runtime/common/errors.ts";

test("the troubleshooting page has an entry for every error kind", () => {
  const page = readFileSync(join(PACKAGE_ROOT, "docs", "reference", "troubleshooting.md"), "utf8");
  assert.deepEqual(
    ERROR_KINDS.filter((kind) => !page.includes(`\n- \`${kind}\`: `)),
    [],
  );
});
