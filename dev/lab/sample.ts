// A lab's stored runs and its project as one JSON file, since git keeps no nested .git and no empty folder, and may
// convert line endings.
import { isUtf8 } from "node:buffer";
import { mkdirSync, readdirSync, readFileSync, statSync, utimesSync } from "node:fs";
import { join } from "node:path";
import type { Lab } from "./lab.ts";

/** Where a sample is made, so that it holds no path of its maker's. */
export const SAMPLE_HOME = "/tmp/sample";

type Entry = { text: string } | { base64: string } | "folder";

function entryOf(path: string): Entry {
  if (statSync(path).isDirectory()) return "folder";
  const bytes = readFileSync(path);
  return isUtf8(bytes) && !bytes.includes(0) ? { text: bytes.toString() } : { base64: bytes.toString("base64") };
}

export function packSample({ home }: Lab): Record<string, Entry> {
  const paths = ["project", "agent/workflow-runs"].flatMap((top) =>
    readdirSync(join(home, top), { recursive: true, encoding: "utf8" }).map((path) => join(top, path)),
  );
  return Object.fromEntries(paths.sort().map((path) => [path, entryOf(join(home, path))]));
}

/** Lays the files out as if they had been made in this lab, long ago. */
export function unpackSample(lab: Lab, files: Record<string, Entry>): void {
  for (const [name, entry] of Object.entries(files)) {
    const path = join(lab.home, name);
    // Transcripts name each other by length, so they stay as they are.
    const home = name.includes("/agents/") ? SAMPLE_HOME : lab.home;
    if (entry === "folder") mkdirSync(path, { recursive: true });
    else
      lab.write(path, "text" in entry ? entry.text.replaceAll(SAMPLE_HOME, home) : Buffer.from(entry.base64, "base64"));
    if (name.endsWith("owner.lock")) utimesSync(path, 0, 0);
  }
}
