import { runInTurns, usesGit } from "./support/in-turns.ts";

await runInTurns("sessions", (path) => !usesGit(path));
