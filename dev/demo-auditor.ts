// The demo's stand-in for a model. It has one fixed rule, and knows only what its tool calls return.
import type { ModelRequest, Step } from "./scripted-model/script.ts";

export const FOCUS = "errors that are caught and dropped";

const DROPS_AN_ERROR = /\.catch\(\(\) => (\{\}|null|undefined)\)|\bcatch \{$/;
const COMMENT = /^\s*(\/\/|\/\*\*)\s*(.*?)(\s*\*\/)?$/;

const answer = (args: object): Step => ({ tool: "StructuredOutput", args });
const quotedIn = (prompt: string): string => JSON.parse(/"(?:[^"\\]|\\.)*"/.exec(prompt)?.[0] ?? '"."');

function findDroppedErrors(lines: string[]): Step {
  const findings = lines.flatMap((text, index) =>
    DROPS_AN_ERROR.test(text)
      ? { line: index + 1, severity: "low", title: "The cause of an error is dropped", detail: `\`${text.trim()}\`` }
      : [],
  );
  return answer({ findings });
}

function lookForReasons(lines: string[], prompt: string): Step {
  const claims: { id: number; line: number }[] = JSON.parse(/^\[$.*^\]$/ms.exec(prompt)?.[0] ?? "[]");
  const verdicts = claims.map(({ id, line }) => {
    const comment = lines.slice(Math.max(0, line - 2), line + 1).find((text) => COMMENT.test(text));
    return comment
      ? { id, verdict: "refuted", reason: `a comment gives the reason: "${COMMENT.exec(comment)?.[2]}"` }
      : { id, verdict: "unverified", reason: "No comment beside it gives a reason. A real model would trace it." };
  });
  return answer({ verdicts });
}

/** Plays the two kinds of agent in workflows/audit.js, told apart by what they must answer. */
export function playAuditor(request: ModelRequest): Step {
  const { prompt, tools, lastToolResult } = request;
  const wanted = tools.StructuredOutput?.properties ?? {};
  if (lastToolResult === undefined) return { tool: "read", args: { path: quotedIn(prompt) } };
  const lines = lastToolResult.split("\n");
  return wanted.findings ? findDroppedErrors(lines) : lookForReasons(lines, prompt);
}
