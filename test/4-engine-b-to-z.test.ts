import { runInTurns } from "./support/in-turns.ts";

await runInTurns("engine", (name) => name >= "b");
