import { runInTurns, usesGit } from "./support/in-turns.ts";

await runInTurns("engine", (path) => usesGit(path) && path >= "engine/b");
