import { runInTurns } from "./support/in-turns.ts";

await runInTurns("rules");
