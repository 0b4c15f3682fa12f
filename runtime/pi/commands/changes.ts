import type { Command } from "./command.ts";

export const CHANGE_COMMANDS: Command[] = [];
