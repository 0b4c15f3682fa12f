// Files start in the order of their names, so the longest have a number.
import { runInTurns, usesGit } from "./support/in-turns.ts";

await runInTurns("sessions", usesGit);
