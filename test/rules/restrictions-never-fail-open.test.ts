// Rules in Claude Code's permission syntax: how they are read, which tools they leave, and which commands they admit.
import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { execaSync } from "execa";
import * as fc from "fast-check";
import { loadCeiling } from "../../policy/ceiling.ts";
import { checkClamps, clampedLine } from "../../policy/clamp.ts";
import { grantFor, objectionTo } from "../../policy/grant.ts";
import { formatRule, parseRule, splitRules } from "../../policy/tool-rules.ts";
import { matchesPieces } from "../../policy/wildcard.ts";
import { readAgentDefinition } from "../../runtime/agents/agent-definition.ts";
import { chooseTools } from "../../runtime/engine/call/call-tools.ts";

const dir = mkdtempSync(join(tmpdir(), "workflow-test-"));
after(() => rmSync(dir, { recursive: true }));
const SEEDED = { seed: 18, numRuns: 300 };
const textOf = (pieces: string[], maxLength = 8) =>
  fc.array(fc.constantFrom(...pieces), { maxLength }).map((parts) => parts.join(""));

describe("reading rules", () => {
  test("a wildcard matches what the same regular expression does", async () => {
    const holds = fc.property(textOf([..."ab*"], 6), textOf([..."ab"]), (pattern, text) => {
      const expected = new RegExp(`^${pattern.replaceAll("*", ".*")}$`).test(text);
      assert.equal(matchesPieces(pattern.split("*"), text), expected);
    });
    await fc.assert(holds, { ...SEEDED, numRuns: 3000 });
  });

  test("a list gives back its rules, in whichever way it is written", async () => {
    const specifier = textOf(["a", " b", ":*", ", c", " #d", "(e)", '"f"', "[g]", ": h"]).map((text) => `x${text}`);
    const rule = fc.record({
      tool: fc.constantFrom("bash", "read", "mcp__a-b__*"),
      specifier: fc.option(specifier, { nil: undefined }),
    });
    const forms = fc.constantFrom<(entries: string[]) => string>(
      (entries) => entries.join(","),
      (entries) => entries.join(" "),
      (entries) => `['${entries.join("', '")}'] # a comment (`,
      (entries) => entries.map((entry) => `\n  - ${entry} # why`).join(""),
      (entries) => entries.map((entry) => entry.replace("(", " (")).join(", "),
    );
    const holds = fc.property(fc.array(rule), forms, (rules, write) => {
      const written = rules.map(formatRule);
      assert.deepEqual(splitRules(write(written)).map(parseRule).map(formatRule), written);
    });
    await fc.assert(holds, SEEDED);
  });

  test("a rule with a slip in it is refused, and is never read as the bare tool", () => {
    for (const text of ["Bash(ls", "Bash ls)", "Bash(ls))", "Bash(ls)x", "(ls)"])
      assert.throws(() => splitRules(text).map(parseRule), /is no tool rule/, text);
    for (const text of ["", "Edit, Write", "Edit Write"]) assert.throws(() => parseRule(text), /is no tool rule/, text);
  });
});

describe("clamps", () => {
  const admits = (rule: string, line: string) => {
    try {
      return Boolean(clampedLine(line, [[rule]]));
    } catch (error: any) {
      assert.equal(error.kind, "policy_denied", error.stack);
      return false;
    }
  };
  const rows: [rule: string, allowed: string[], refused: string[]][] = [
    [
      "ls:*",
      ["ls", "ls -la", " ls  'a b'", "ls && ls a | ls; ls\nls", "ls 2>&1 >/dev/null"],
      ["lsof", "./ls", "'ls a'"],
    ],
    ["ls *", ["ls", "ls -la"], ["lsof", "ls; x", "ls || x", "ls | x", "ls |& x", "ls\nx", "ls & ls", "ls &", ""]],
    ["ls:*", [], ["ls $(x)", "ls `x`", 'ls "$(x)"', "ls <(x)", "ls $X", "ls *", "ls ~", "ls {a,b}", "ls $'a'"]],
    ["ls:*", [], ["ls > a", "ls >> a", "ls 2> a", "ls &> a", "ls >& a", "ls < a", "ls <<E\n$(x)\nE", "> a ls"]],
    ["ls:*", [], ["A=b ls", "env ls", "time ls", "! ls", "sh -c ls", "(ls)", "{ ls; }", "ls() { x; }; ls", "xargs ls"]],
    ["ls*", ["ls", "lsof"], ["als"]],
    ["git diff:*", ["git diff", "git 'diff' HEAD"], ["git difftool", "git -c a=b diff", "git 'diff x'", "git"]],
    ["git * main", ["git checkout main", "git log -1 main"], ["git main x", "git log 'a main'", "git a; x main"]],
    ["npm test", ["npm test", "npm  'test'"], ["npm test x", "npm", "npm test; npm x"]],
    ['git commit -m "a b"', ["git commit -m 'a b'"], ["git commit -m a b"]],
    ["find . -name '*.ts'", ['find . -name "*.ts"'], ["find . -name a -delete -name b.ts", "find . -name a.ts"]],
    ["find:*", ["find . -name a"], ["find . -exec x {} +", "find . -delete", "find . -fprint a"]],
    ["timeout:*", [], ["timeout 5 x"]],
    ["timeout 5 npm test:*", ["timeout 5 npm test a"], ["timeout 5 x"]],
    ["rm a && ls $B", ["rm a && ls $B"], ["rm a", "rm a '&&' ls '$B'", "rm a && ls $B; x"]],
  ];
  test("a rule admits its commands, and nothing that is joined to them, put into them or wrapped around them", () => {
    for (const [rule, allowed, refused] of rows) {
      for (const line of allowed) assert.ok(admits(rule, line), `Bash(${rule}) refused ${JSON.stringify(line)}`);
      for (const line of refused) assert.ok(!admits(rule, line), `Bash(${rule}) admitted ${JSON.stringify(line)}`);
    }
  });

  test("a command must pass every clamp, and an empty one admits none", () => {
    checkClamps(["git", "diff"], [["git:*", "ls"], ["git diff:*"]]);
    assert.throws(() => checkClamps(["ls"], [["git:*", "ls"], ["git diff:*"]]), /no rule allows "ls"/);
    assert.throws(() => clampedLine("a; b", [["a; b"], ["a"]]), /no rule allows "b"/);
    assert.throws(() => checkClamps(["ls"], [[]]), /one of: none/);
  });

  test("whatever passes makes bash start only what the rule allows, and write no file", async () => {
    const pieces = [..." ;|&\n'\"\\$`()<>#*=!{}", "&&", " ok a ", "; ok a", "| ok a", " no ", "$(no)", " 2>&1", " b"];
    const tails = await fc.sample(textOf(pieces, 6), { seed: 18, numRuns: 1500 });
    const lines = [...new Set(tails)].map((tail) => `ok a ${tail}`).filter((line) => admits("ok a:*", line));
    assert.ok(lines.length > 100, `only ${lines.length} lines passed`);
    const folder = mkdtempSync(join(dir, "bash-"));
    // With no PATH, bash has only its built-ins. A program that it looks for is reported on descriptor 3.
    const prelude = `exec 3>&1; PATH=; exec() { echo "$1 $2" >&3; }; command_not_found_handle() { echo "$1" >&3; }`;
    const input = [prelude, ...lines.map((line) => clampedLine(line, [["ok a:*"]])), "echo *"].join("\n");
    const { stdout, stderr } = execaSync("bash", [], { input, cwd: folder });
    assert.deepEqual({ seen: [...new Set(stdout.split("\n"))], stderr }, { seen: ["ok a", "*"], stderr: "" });
  });

  test("a built-in that evaluates its arguments is not what runs", () => {
    const line = clampedLine("printf -v 'a[$(echo ran >&2)]' x", [["printf:*"]]);
    assert.doesNotMatch(execaSync("bash", ["-c", line], { cwd: dir, reject: false }).stderr, /^ran$/m);
  });
});

describe("a call's tools", () => {
  const EXTENSIONS = ["lint", "exa_search", "mcp__my_notes__pid", "mcp__my_notes__erase", "mcp__other__pid"];
  const installed = new Map(EXTENSIONS.map((name) => [name, "/extension.ts"]));
  const OPEN = {
    ...loadCeiling({ agentDir: dir, project: dir, isTrusted: false }),
    permissions: { write: true, shell: true, network: true },
    extensionTools: EXTENSIONS,
  };
  const typeOf = (frontmatter: string) => {
    writeFileSync(join(dir, "type.md"), `---\n${frontmatter}\n---\nWork.`);
    const { type } = readAgentDefinition(join(dir, "type.md"));
    if (type instanceof Error) throw type;
    return type;
  };
  const choose = (frontmatter: string, options = {}, defaultTools = ["all"]) =>
    chooseTools(typeOf(frontmatter), options, grantFor({ defaultTools }, OPEN, installed), installed);
  const ALL = choose("").tools;

  test("no pattern reaches beyond the grant, and a denial only ever takes away", async () => {
    const patterns = fc.subarray(["*", "mcp__*", "mcp__my-notes", "*_*", "e*", "Read", "Bash", "lint"]);
    const permissions = fc.record({ write: fc.boolean(), shell: fc.boolean(), network: fc.boolean() });
    const holds = fc.property(
      permissions,
      fc.subarray(EXTENSIONS),
      patterns,
      patterns,
      (asked, listed, tools, denials) => {
        const grant = grantFor({ permissions: asked }, { ...OPEN, extensionTools: listed }, installed);
        const type = { name: "a", instructions: "", tools };
        const before = chooseTools(type, {}, grant, installed).tools;
        const left = chooseTools(type, { disallowedTools: denials }, grant, installed).tools;
        for (const tool of before) assert.equal(objectionTo(tool, grant, installed), undefined);
        for (const tool of left) assert.ok(before.includes(tool), `${tool} came with a denial`);
        const named = chooseTools({ ...type, tools: denials }, {}, grant, installed).tools;
        for (const tool of named) assert.ok(!left.includes(tool), `${tool} outlasted its denial`);
      },
    );
    await fc.assert(holds, SEEDED);
  });

  test("a denial takes what it names, however it is spelt, and the tools that do the same work", () => {
    const notes = ["mcp__my_notes__erase", "mcp__my_notes__pid"];
    for (const [denial, gone] of Object.entries({
      Edit: ["edit", "apply_patch"],
      " MULTIEDIT ": ["edit", "apply_patch"],
      Read: ["read", "git"],
      WebSearch: ["exa_search"],
      "Bash(rm:*)": ["bash"],
      "mcp__my-notes__*": notes,
      "mcp__my-notes": notes,
      "mcp__my-notes__erase": ["mcp__my_notes__erase"],
      mcp__my: [],
      Task: [],
      "*": ALL,
    })) {
      for (const { tools } of [choose("", { disallowedTools: [denial] }), choose(`disallowedTools: ${denial}`)])
        assert.deepEqual(
          ALL.filter((tool) => !tools.includes(tool)),
          gone,
          denial,
        );
    }
    assert.match(choose("disallowedTools: Bash(rm:*)").warnings.join(), /takes all of bash away/);
    assert.deepEqual(choose("tools: Read, LS, Grep\ndisallowedTools: LS\ndisallowed_tools: grep").tools, ["read"]);
  });

  test("each list's rules on bash hold, whichever list gave the tool", () => {
    const options = { tools: ["Bash"], bashCommandClamp: ["Bash(c)"] };
    assert.deepEqual(choose("tools: Bash(b:*)", options, ["all", "Bash(a *)"]).clamps, [["a *"], ["b:*"], ["c"]]);
    assert.deepEqual(choose("tools: *, Bash(b)").clamps, [["b"]]);
    assert.equal(choose("tools: Bash(b), Bash").clamps, undefined);
  });

  test("what cannot be enforced is refused, unless the agent lacks that tool anyway", () => {
    const hook = (matcher: string) => `hooks:\n  PreToolUse:\n    - matcher: "${matcher}"`;
    for (const [frontmatter, options, reason] of [
      ["tools: Write(docs/**)", {}, /write\(docs\/\*\*\) cannot be enforced/],
      ["", { tools: ["WebFetch(domain:a.org)"] }, /cannot be enforced/],
      [hook("Edit|Write"), {}, /guards write with a PreToolUse hook/],
      [hook("(?!x)"), { tools: ["ls"] }, /guards ls/],
      ["", { disallowedTools: ["Edti"] }, /Did you mean "edit"/],
      ["", { bashCommandClamp: ["ls"] }, /takes rules such as/],
      ["", { tools: ["mcp__gone__*"] }, /matches no tool/],
      ["tools: Bash(git diff:*", {}, /type\.md: .* is no tool rule/],
    ] as const)
      assert.throws(() => choose(frontmatter, options), reason);
    assert.deepEqual(choose(`tools: Read, Write(docs/**), Bash\n${hook("Bash")}`, {}, ["read"]).tools, ["read"]);
  });

  test("a restriction holds below a comment and in each spelling, or the file is refused", () => {
    const read = (text: string): any => {
      writeFileSync(join(dir, "type.md"), text);
      return readAgentDefinition(join(dir, "type.md")).type;
    };
    const file = "---\ntools: Read\n---\nWork.";
    for (const above of ["<!-- a\n---\nb -->", "\uFEFF\n# a.md\n\n<!-- a --> <!-- b -->", "// a\r"]) {
      const { tools, instructions } = read(`${above}\n${file}`);
      assert.deepEqual([tools, instructions], [["read"], "Work."], above);
    }
    for (const text of [
      `Here it is:\n${file}`,
      `\`\`\`md\n${file}\n\`\`\``,
      file.slice(4),
      '+++\ntools = ["Read"]\n+++',
    ])
      assert.match(read(text).message, /"tools" would not hold/, text);
    for (const text of ["# Title\n---\nWork.\n---\nMore.", `Write files such as:\n\`\`\`\n${file}\n\`\`\``])
      assert.equal(read(text).instructions, text);

    const lists = {
      "allowed-tools: Read, Grep": ["read", "grep"],
      "# why\ntools: Read": ["read"],
      "tools: Read, Edit, Bash\nallowedTools: Read, Grep, Bash(ls:*)": ["read", "bash(ls:*)"],
      'allowed_tools: Read\ntools: "*"': ["read"],
      "tools: Read\nallowed-tools:": ["read"],
    };
    for (const [lines, tools] of Object.entries(lists)) assert.deepEqual(typeOf(lines).tools, tools, lines);
    assert.deepEqual(typeOf("denied-tools: Edit\ndisallowedTools: Bash").disallowedTools, ["edit", "bash"]);
    assert.equal(typeOf("readonly: true").isReadOnly, true);
    for (const line of ["tool: Read", "disalowedTools: Bash", "permission:\n  edit: deny"])
      assert.throws(() => typeOf(line), /Did you mean|cannot be enforced/, line);
  });

  test("the restrictions of other extensions' files hold", () => {
    assert.deepEqual(choose("permissionMode: plan").tools, ["read", "grep", "find", "ls", "git", "fetch_content"]);
    for (const line of ["extensions: false", "isolated: true", "extensions: [mcp]", "exclude_extensions: x"])
      assert.deepEqual(choose(line, {}, ["read", "lint"]).tools, ["read"], line);
    assert.deepEqual(choose("extensions: True\nisolated: false", {}, ["read", "lint"]).tools, ["read", "lint"]);
  });
});
