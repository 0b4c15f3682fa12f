import { runInTurns } from "./support/in-turns.ts";

await runInTurns("sessions", (name) => name >= "c");
