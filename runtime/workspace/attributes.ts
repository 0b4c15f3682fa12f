// A file's ACL and extended attributes. Node cannot read them, so they pass by way of a copy that the system makes.
import { constants } from "node:fs";
import { copyFile } from "node:fs/promises";
import { execa } from "execa";
import { inputOf } from "./git.ts";
import { encodeNames } from "./names.ts";

/** The names go through xargs, as an argument from Node cannot hold one that is not UTF-8. */
export async function copyWithAttributes(source: string, target: string): Promise<void> {
  if (process.platform === "win32") return copyFile(source, target, constants.COPYFILE_FICLONE);
  await execa("xargs", ["-0", "cp", "-a", "--"], { input: encodeNames(inputOf([source, target])) });
}
