import { resolve } from "node:path";
import { defineTool } from "@earendil-works/pi-coding-agent";
import { execa } from "execa";
import { Type } from "typebox";
import type { Authority } from "../../../policy/guard.ts";
import { NULL_DEVICE } from "../../workspace/git.ts";
import { checkFile } from "../../workspace/withheld.ts";
import { isAscii, isOtherThanUtf8, refuseNonAscii } from "./text-files.ts";

/** Outside any repository and configuration, git apply is a plain patch program that changes all files or none. */
const BARE_GIT = { GIT_DIR: NULL_DEVICE, GIT_CONFIG_GLOBAL: NULL_DEVICE, GIT_CONFIG_NOSYSTEM: "1", LC_ALL: "C" };

export function createApplyPatchTool(authority: Authority) {
  return defineTool({
    name: "apply_patch",
    label: "apply_patch",
    description:
      "Apply a unified diff, as git diff prints it, to one or more files: all of it or nothing. It can add, delete " +
      "and rename files. Paths are relative to the working directory.",
    parameters: Type.Object({ patch: Type.String() }),
    executionMode: "sequential",
    async execute(_id, { patch }, signal) {
      const input = patch.endsWith("\n") ? patch : `${patch}\n`;
      const strip = /^(diff --git "?a\/|--- "?a\/|\+\+\+ "?b\/)/m.test(input) ? "-p1" : "-p0";
      const git = (...flags: string[]) =>
        execa("git", ["apply", strip, "--whitespace=nowarn", ...flags], {
          cwd: authority.cwd,
          env: BARE_GIT,
          input,
          cancelSignal: signal,
          reject: false,
        });
      // Models often miscount the lines of a hunk, and write LF for a file that has CRLF.
      const lenience = (await git("--numstat")).failed ? ["--recount", "--ignore-whitespace"] : ["--ignore-whitespace"];

      // git names only the new side of a rename or a copy. The reverse patch gives the old.
      const listings = await Promise.all([
        git(...lenience, "--numstat", "-z"),
        git(...lenience, "--numstat", "-z", "--reverse"),
      ]);
      const unreadable = listings.find(({ failed }) => failed);
      if (unreadable) throw new Error(`That is not a unified diff. ${unreadable.stderr || unreadable.shortMessage}`);
      const rows = listings.flatMap(({ stdout }) => stdout.split("\0").filter(Boolean));
      const paths = [...new Set(rows.map((row) => row.replace(/^\S+\t\S+\t/, "")))];
      for (const path of paths) await checkFile(resolve(authority.cwd, path), "write", authority);
      if (!isAscii(input.match(/^\+(?!\+\+ ).*/gm)?.join("") ?? ""))
        for (const path of paths) if (await isOtherThanUtf8(resolve(authority.cwd, path))) throw refuseNonAscii(path);

      const result = await git(...lenience);
      if (result.failed) throw new Error(`Nothing was changed. ${result.stderr || result.shortMessage}`);
      return { content: [{ type: "text", text: `Patched ${paths.join(", ")}` }], details: undefined };
    },
  });
}
