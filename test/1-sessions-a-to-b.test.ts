// Files start in the order of their names, so the longest have a number.
import { runInTurns } from "./support/in-turns.ts";

await runInTurns("sessions", (name) => name < "c");
