import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { ModelRegistry, ModelRuntime } from "@earendil-works/pi-coding-agent";
import { withDefaults } from "../../dev/scripted-model/models.ts";
import { availableModels } from "../../runtime/pi/workarounds.ts";

test("a provider that is registered while pi checks credentials can be launched on, if it has a key", async (t) => {
  const dir = mkdtempSync(join(tmpdir(), "workflow-test-"));
  t.after(() => rmSync(dir, { recursive: true }));
  const runtime = await ModelRuntime.create({ authPath: join(dir, "auth.json"), modelsPath: null });
  const config = {
    api: "openai-completions",
    baseUrl: "http://127.0.0.1:1/v1",
    models: [withDefaults({ id: "main" })],
  };
  // The check that a registration begins is left out, as if it were slow.
  t.mock.method(runtime, "refresh", () => {});

  const olderCheck = runtime.getAvailable();
  runtime.registerProvider("keyed", { ...config, apiKey: "key" });
  runtime.registerProvider("keyless", { ...config, apiKey: "$NO_SUCH_VARIABLE" });
  await olderCheck;

  const providers = availableModels({ modelRegistry: new ModelRegistry(runtime) }).map(({ provider }) => provider);
  assert.deepEqual(
    providers.filter((name) => name.startsWith("key")),
    ["keyed"],
  );
});
