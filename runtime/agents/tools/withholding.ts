// The guard's second look, for what takes time to find out: whether the path that a tool is given is withheld.
import { resolve } from "node:path";
import type { ToolDefinition } from "@earendil-works/pi-coding-agent";
import { type Authority, isOutput, PATH_ACCESS } from "../../../policy/guard.ts";
import { checkerOfParts, checkFile } from "../../workspace/withheld.ts";

/** These check the file that they open, which pi may have found by another spelling. */
const CHECK_FOR_THEMSELVES = new Set(["read", "edit"]);

export function withholding(tool: ToolDefinition, authority: Authority): ToolDefinition {
  const access = PATH_ACCESS.get(tool.name);
  if (!access) return tool;
  return {
    ...tool,
    async execute(id, input, ...rest) {
      const path = resolve(authority.cwd, (input as { path?: string }).path || ".");
      if (isOutput(path, authority)) return tool.execute(id, input, ...rest);
      if (!CHECK_FOR_THEMSELVES.has(tool.name)) await checkFile(path, access, authority);
      const result = await tool.execute(id, input, ...rest);
      const checkPart = tool.name === "read" ? await checkerOfParts(path, authority) : undefined;
      await checkPart?.(result.content.map((part) => (part.type === "text" ? part.text : "")).join("\n"));
      return result;
    },
  };
}
