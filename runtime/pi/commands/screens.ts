import type { Command } from "./command.ts";

export const SCREEN_COMMANDS: Command[] = [];
