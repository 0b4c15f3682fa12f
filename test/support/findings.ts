// A checkout whose findings a test reports by hand, through the real call, and triages through the real commands.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { runCommand } from "../../runtime/commands/dispatch.ts";
import { NOBODY } from "../../runtime/commands/io.ts";
import { Checkout } from "./checkout.ts";

export const ORDERS = `import { db } from "./db.js";

export function findOrder(id) {
  log("looking");
  const user = current();
  const rows = db.query("select * from orders where id = " + id);
  count(rows);
  return rows[0].total;
}

export function remove(id) {
  audit(id);
  return db.query("delete from orders where id = " + id);
}
`;

export class Findings extends Checkout {
  read = (path: string) => readFileSync(join(this.top, path), "utf8");

  /** A claim about the first line that has this text. */
  on(text: string, more = {}, file = "orders.js") {
    const line =
      this.read(file)
        .split("\n")
        .findIndex((each) => each.includes(text)) + 1;
    return { file, line, kind: "injection", severity: "high", title: `About ${line}`, ...more };
  }

  report(findings: object[], options: object = {}): Promise<any> {
    const args = { findings, options: { covered: ["orders.js"], ...options } };
    return this.engine.run("return agent.report(args.findings, args.options)", { args });
  }

  /** Gives what the command showed, or `error`, with its exit code. */
  async command(line: string | string[]): Promise<any> {
    let reply: object;
    const io = {
      ...NOBODY,
      show: async (shown) => (reply ??= shown),
      fail: (error, exitCode) => (reply = { error, exitCode }),
      waitFor: (run) => run.done,
      follow: (run) => run.done,
      warn() {},
    };
    await runCommand(line, { ...this.engine.host, io, track() {} } as any);
    return reply;
  }

  async accept(findings: object[], options = {}) {
    const outcome = await this.report(findings, options);
    await this.command(`findings accept ${outcome.runId}`);
    return outcome.findings;
  }
}

export const statesOf = ({ findings }) => findings.map(({ state }) => state);
