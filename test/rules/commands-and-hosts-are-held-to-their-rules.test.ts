// The shell rule and the host rule. Only loopback servers made here are ever dialled; other hosts meet the pure rule.
import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import { gzipSync } from "node:zlib";
import { execaSync } from "execa";
import * as fc from "fast-check";
import { admitToolCall } from "../../policy/guard.ts";
import { checkAddress, checkUrl, isHostAllowed } from "../../policy/hosts.ts";
import { checkSimpleCommand } from "../../policy/shell-rule.ts";
import { openGrounds, useTool } from "../support/guarded.ts";
import { serve } from "../support/site.ts";

const { root, authority } = openGrounds({ after });
const DENIED = { kind: "policy_denied" };

describe("the simple shell rule", () => {
  const argvOf = (command: string) => checkSimpleCommand(command, ["npm", "words"]);
  const operators = [
    "|",
    "|&",
    "||",
    "&&",
    ";",
    ";;",
    "&",
    "\n",
    "\r\n",
    ">",
    ">>",
    ">|",
    "<",
    "<>",
    "<<",
    "<<<",
    "&>",
  ];
  // biome-ignore-start lint/suspicious/noTemplateCurlyInString: these are the shell's.
  const expansions = ["$(x)", "`x`", "$X", "${X}", "$((1))", "$[1]", "$1", "$@", "$$"];
  // biome-ignore-end lint/suspicious/noTemplateCurlyInString: these are the shell's.
  const refused = [
    ...operators.map((operator) => `npm a ${operator} npm b`),
    ...expansions.flatMap((word) => [`npm ${word}`, `npm "a${word}"`]),
    ...["<(x)", ">(x)", "*", "a?", "[ab]", "a/**/b", "@(a|b)", "{a,b}", "{1..3}", "~", "~/x", "$'a'", '$"a"'].map(
      (word) => `npm ${word}`,
    ),
    ...["npm a 2>&1", "npm a;", "npm a &", "npm a # b", "# npm", ">a npm", "A=b npm", "A=b", "npm 'a", 'npm "a'],
    ...["./npm", "/bin/npm", "x/../npm", "NPM", "npmx", "'npm'", "n\\pm", "nрm", "env npm", "time npm", "! npm"],
    ...["(npm)", "{ npm; }", "npm() { x; }", "if npm; then npm; fi", "coproc npm", "[[ npm ]]", "", " ", "npm a\0b"],
    ...["npm )", "npm $[", "npm a\\\n; x", "npm\u00A0a"],
  ];
  for (const command of refused)
    test(`${JSON.stringify(command)} is refused`, () => assert.throws(() => argvOf(command), DENIED));

  test("literal words pass, however they are quoted", () => {
    const words = String.raw` npm run 'a b' "c|d" e\ f '$(x)' "\$y" '*' --flag=1 CC=gcc a#b HEAD~1 @scope/x é '' stash@{0}`;
    const meant = ["a b", "c|d", "e f", "$(x)", "$y", "*", "--flag=1", "CC=gcc", "a#b", "HEAD~1", "@scope/x", "é"];
    assert.deepEqual(argvOf(`${words}\n`), ["npm", "run", ...meant, "", "stash@{0}"]);
  });

  test("a command that is too long or too deep is refused", () => {
    for (const tail of ["a".repeat(200_000), "$(".repeat(40_000)]) assert.throws(() => argvOf(`npm ${tail}`), DENIED);
  });

  test("whatever passes means to bash just what it means to us", async () => {
    const pieces = [..."aa  '\"\\$`*?[]{},#;&|()=!\n\t-", "''", '"a"', "sub"];
    const tails = await fc.sample(fc.array(fc.constantFrom(...pieces), { maxLength: 7 }), { seed: 5, numRuns: 8000 });
    const passed = tails.flatMap((tail) => {
      const command = `words ${tail.join("")} z`;
      try {
        return [{ command, argv: argvOf(command) }];
      } catch {
        return [];
      }
    });
    assert.ok(passed.length > 1000 && passed.length < 7000);
    // With no PATH, bash has only its built-ins.
    const prelude = `PATH=; words() { printf '%s\\0' words "$@"; printf '\\1'; }`;
    const input = [prelude, ...passed.map(({ command }) => command), ""].join("\n");
    const seen = execaSync("bash", [], { input, cwd: root, reject: false }).stdout.split("\0\x01");
    for (const [index, { command, argv }] of passed.entries())
      assert.deepEqual(argv, seen[index].split("\0"), JSON.stringify(command));
  });
});

describe("the host rule", () => {
  const lookAlikes = ["evil.test", "notdocs.test", "docs.test.evil.test", "docs-test", "docs.tes", "test", "dоcs.test"];
  const tricks = ["docs.test@evil.test", "evil.test/docs.test", "evil.test#.docs.test", "evil.test?.docs.test"];
  const refused = [
    ...[...lookAlikes, ...tricks, "docs.test\\@evil.test", "me:pw@docs.test", "docs.\ttest"].map(
      (host) => `https://${host}/`,
    ),
    ...["ftp://docs.test/", "file:///docs.test", "data:,docs.test", "javascript:1", "//docs.test", "docs.test", ""],
  ];
  for (const url of refused)
    test(`${JSON.stringify(url)} is not docs.test`, () => assert.throws(() => checkUrl(url, ["docs.test"]), DENIED));

  const privateHosts = [
    ...["localhost", "LOCALHOST.", "a.localhost", "127.0.0.1", "127.1", "0x7f.1", "2130706433", "0177.0.0.1", "0"],
    ...["10.1.2.3", "172.31.0.1", "192.168.1.1", "169.254.1.1", "100.64.0.1", "[::1]", "[::]", "[fd00::1]"],
    ...["[fe80::1]", "[::ffff:127.0.0.1]", "[::ffff:10.0.0.1]", "[64:ff9b::10.0.0.1]", "[2002:7f00:1::]"],
  ];
  for (const host of privateHosts)
    test(`"*" does not cover ${host}`, () => assert.throws(() => checkUrl(`http://${host}/`, ["*"]), DENIED));

  test("a listed host, its subdomains and any public host pass", () => {
    for (const url of ["https://docs.test", "HTTP://DOCS.TEST.:8080/a?b#c", "https://a.b.docs.test/"])
      assert.match(checkUrl(url, ["docs.test"]).hostname, /docs\.test/);
    for (const host of ["any.test", "203.0.113.7", "[2001:db8::1]", "[64:ff9b::cb00:7107]"])
      assert.equal(checkUrl(`http://${host}/`, ["*"]).host, host);
  });

  test("a host is allowed exactly when its labels end in those of an entry", async () => {
    const name = fc.array(fc.constantFrom("a", "b", "ab", "a-b"), { minLength: 1, maxLength: 4 });
    const property = fc.property(name, name, (host, entry) => {
      const expected = String(host.slice(-entry.length)) === String(entry);
      assert.equal(isHostAllowed(host.join("."), [entry.join(".")]), expected);
    });
    await fc.assert(property, { seed: 5, numRuns: 2000 });
  });

  test("a private address must be listed itself, however it is spelt and whichever name leads to it", async () => {
    const address = fc.tuple(fc.constantFrom("10.7", "127.0", "172.20", "192.168"), fc.nat(255), fc.nat(255));
    const property = fc.property(address, (parts) => {
      const dotted = parts.join(".");
      const number = dotted.split(".").reduce((sum, part) => sum * 256 + Number(part), 0);
      for (const host of [dotted, number, `0x${number.toString(16)}`, `${dotted}.`, `[::ffff:${dotted}]`])
        assert.throws(() => checkUrl(`http://${host}/`, ["*", "docs.test"]), DENIED);
      assert.throws(() => checkAddress("docs.test", dotted, ["*", "docs.test"]), DENIED);
      checkAddress("docs.test", dotted, ["docs.test", dotted]);
      checkUrl(`http://${number}/`, [dotted]);
    });
    await fc.assert(property, { seed: 5, numRuns: 200 });
  });

  test("an extension's network tool is held to it, wherever the URL stands", () => {
    const online = { ...authority, tools: ["web_search"], hosts: ["docs.test"] };
    const url = "https://evil.test/";
    for (const input of [{ url }, { urls: [url] }, { a: [{ b: url }] }, { url: "evil.test" }, { link: "file:///x" }])
      assert.throws(() => admitToolCall("web_search", input, online), DENIED);
    admitToolCall("web_search", { query: "what is evil.test?", url: "https://docs.test/" }, online);
  });
});

describe("fetch_content", async () => {
  const site = await serve({ after }, { "/plain": "<p>Hello</p>" });
  const fetched = async (path: string, page?: (typeof site.pages)[string], args = {}, hosts = ["127.0.0.1"]) => {
    if (page) site.pages[path] = page;
    return (await useTool({ ...authority, hosts }, "fetch_content", { url: site.url + path, ...args })).text;
  };
  const redirect = (location: string) => ({ status: 302, headers: { location } });

  test("gives a page as text, with links that can be followed", async () => {
    const html = '<script>no()</script><h1>Title</h1><p>See <a href="next">this</a> &amp; <a href="/top">that</a>';
    const expected = `${site.url}/docs/page\n\nTitle\n\nSee this [${site.url}/docs/next] & that [${site.url}/top]`;
    assert.equal(await fetched("/docs/page", html), expected);
  });

  test("reads other encodings, and a long page in parts", async () => {
    const latin = { headers: { "content-type": "text/plain; charset=ISO-8859-1" }, body: Buffer.from([0xe9]) };
    assert.match(await fetched("/latin", latin), /é$/);
    assert.match(
      await fetched("/zip", { headers: { "content-encoding": "gzip" }, body: gzipSync("packed") }),
      /packed$/,
    );
    assert.match(await fetched("/long", `${"a".repeat(40_000)}end`), /3 more characters. Go on with offset 40000/);
    assert.match(await fetched("/long", undefined, { offset: 40_000 }), /\n\nend$/);
  });

  test("says why it has no text", async () => {
    const huge = Buffer.alloc(6 * 1024 * 1024, "a");
    assert.match(await fetched("/missing"), /answered 404/);
    assert.match(await fetched("/png", { headers: { "content-type": "image/png" } }), /image\/png, not text/);
    assert.match(await fetched("/huge", { body: huge }), /larger than 5 MiB/);
    const bomb = { headers: { "content-encoding": "gzip" }, body: gzipSync(huge) };
    assert.match(await fetched("/bomb", bomb), /larger than 5 MiB/);
    assert.match(await fetched("/circle", redirect("/circle")), /redirects more than 5 times/);
  });

  test("checks each redirect, and never dials what it refuses", async () => {
    assert.match(await fetched("/moved", redirect("/plain")), /\/plain\n\nHello$/);
    site.requests.length = 0;
    const elsewhere = `localhost:${site.port}/plain`;
    assert.match(await fetched("/a", redirect(`http://${elsewhere}`)), /localhost is not allowed.*workflow-setup/);
    assert.match(await fetched("/b", redirect(`//${elsewhere}`)), /localhost is not allowed/);
    assert.match(await fetched("/c", redirect(`file://${root}/a.txt`)), /not an http or https URL/);
    assert.match(await fetched("/plain", undefined, {}, ["*"]), /127.0.0.1 is not allowed/);
    assert.deepEqual(site.requests, ["127.0.0.1/a", "127.0.0.1/b", "127.0.0.1/c"]);
  });
});
