// What `npm run real` has shown, played by the scripted model.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Lab, plan } from "../../dev/lab/lab.ts";
import { fanOut } from "../../dev/lab/runs.ts";
import { ownPi } from "../support/own-pi.ts";

test("an answer that a small context window cuts off names the window, and one that the output limit cuts does not", async (t) => {
  const models = [
    { id: "main", contextWindow: 32_768, maxTokens: 100 },
    { id: "narrow", contextWindow: 4096, maxTokens: 100 },
  ];
  const lab = await Lab.open(t, { models });
  const pi = await ownPi(lab);
  const prompt = `${"words ".repeat(2000)}${plan({ words: 200 })}`;
  const failureOn = async (model: string) => (await pi.run(fanOut([prompt], {}, { model }))).failures[0];

  const cramped = await failureOn("scripted/narrow");
  assert.equal(cramped.kind, "output_limit");
  assert.match(cramped.message, /cut off after 1 token.*context window of 4,096 tokens/);
  assert.match((await failureOn("scripted/main")).message, /cut off at the model's output limit/);
});
