import { existsSync, renameSync } from "node:fs";
import { basename, join } from "node:path";
import { execa } from "execa";
import { REAL_DIR } from "./setup.ts";

export const MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct";
const HUB_FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"];

/** The path of the model as a GGUF file. The first call downloads and converts it. */
export async function provideWeights(): Promise<string> {
  const folder = join(REAL_DIR, basename(MODEL));
  const weights = `${folder}.gguf`;
  if (existsSync(weights)) return weights;
  console.error(`Fetching ${MODEL} into .real/`);
  // One at a time needs no listing of the repository, which a mirror may lack.
  for (const file of HUB_FILES) await execa("hf", ["download", MODEL, file, "--local-dir", folder]);
  await execa("python", [join(import.meta.dirname, "to-gguf.py"), folder, `${weights}.part`]);
  renameSync(`${weights}.part`, weights);
  return weights;
}
