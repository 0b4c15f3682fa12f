// The tests of the engine start no pi. They share this one process, as loading their imports takes longer than they do.
import { readdirSync } from "node:fs";

for (const name of readdirSync(new URL("engine", import.meta.url))) await import(`./engine/${name}`);
