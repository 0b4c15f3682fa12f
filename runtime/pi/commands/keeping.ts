import type { Command } from "./command.ts";

export const KEEPING_COMMANDS: Command[] = [];
