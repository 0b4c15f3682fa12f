// Real toolchains, in a worktree and the real OS sandbox, with only their own program allowed.
import assert from "node:assert/strict";
import { cpSync, mkdirSync, symlinkSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { describe, test } from "node:test";
import { execaSync } from "execa";
import { PACKAGE_ROOT } from "../../dev/paths.ts";
import { isInside } from "../../policy/paths.ts";
import { homeWithProject } from "../support/commands.ts";
import { TestEngine } from "../support/engine.ts";

const printed = (program: string, ...words: string[]) => execaSync(program, words).stdout;

async function runIn(t, places, argv: string[], policy: object = {}) {
  const engine = new TestEngine(t, {
    places,
    ceiling: { permissions: { shell: true }, shellAllowlist: [argv[0]], ...policy },
  });
  const outcome = await engine.run(`return agent.exec(${JSON.stringify(argv)})`, {
    meta: { pi: { permissions: { shell: true } } },
  });
  assert.equal(outcome.result?.exitCode, 0, JSON.stringify(outcome.result ?? outcome.error));
  return outcome.result.stdout;
}

describe("an ordinary suite passes in the sandbox", () => {
  test("Node, with tsx and a port of its own", async (t) => {
    const place = homeWithProject(t);
    place.commit({
      ".gitignore": "node_modules/\n",
      "package.json": { type: "module", scripts: { test: "tsx serve.ts" } },
      "serve.ts": `import { createServer } from "node:http";
        const server = createServer((_, reply) => reply.end("served")).listen(0, "127.0.0.1", async () => {
          const { port } = server.address() as { port: number };
          console.log(await (await fetch("http://127.0.0.1:" + port)).text());
          server.close();
        });`,
    });
    for (const name of ["tsx", "esbuild", "@esbuild"])
      cpSync(join(PACKAGE_ROOT, "node_modules", name), join(place.project, "node_modules", name), { recursive: true });
    mkdirSync(join(place.project, "node_modules/.bin"));
    symlinkSync("../tsx/dist/cli.mjs", join(place.project, "node_modules/.bin/tsx"));
    assert.match(await runIn(t, place, ["npm", "test"]), /^served$/m);
  });

  test("pytest in a virtual environment, with multiprocessing's manager", async (t) => {
    const python = printed("python3", "-c", "import sys; print(sys.executable)");
    const place = homeWithProject(t);
    place.commit({
      ".gitignore": ".venv/\n",
      "test_shared.py": `import multiprocessing, sys
def test_manager():
    assert ".venv" in sys.prefix
    with multiprocessing.Manager() as manager:
        assert manager.dict(a=1)["a"] == 1
`,
    });
    const venv = join(place.project, ".venv");
    printed(python, "-m", "venv", "--without-pip", "--system-site-packages", venv);
    place.write(
      { ".venv/bin/pytest": `#!${venv}/bin/python\nimport pytest\nraise SystemExit(pytest.main())\n` },
      0o755,
    );
    assert.match(await runIn(t, place, [".venv/bin/pytest"]), /1 passed/);
    Object.assign(process.env, { VIRTUAL_ENV: venv, PATH: `${venv}/bin${delimiter}${process.env.PATH}` });
    assert.match(await runIn(t, place, ["pytest"]), /1 passed/);
  });

  test("Rust, whose toolchain is in the home folder", async (t) => {
    const sysroot = printed("rustc", "--print", "sysroot");
    const HOME = isInside(homedir(), sysroot) ? homedir() : dirname(sysroot);
    const place = homeWithProject(t, { HOME });
    place.commit({
      ".gitignore": "target/\nCargo.lock\n",
      "Cargo.toml": '[package]\nname = "sum"\nversion = "0.1.0"\nedition = "2021"\n',
      "src/lib.rs": "#[test]\nfn adds() { assert_eq!(1 + 1, 2); }\n",
    });
    assert.match(await runIn(t, place, ["cargo", "test", "--lib"]), /1 passed/);
  });
});
