// What a text says about credentials.
import { basename, extname } from "node:path";
import { lintSource } from "@secretlint/core";
import { secretLintProfiler } from "@secretlint/profiler";
import { rules } from "@secretlint/secretlint-rule-preset-recommend";
import { isCodeOrProse, isExample, PAGE_TOKEN_PREFIX } from "./secret-names.ts";

// It would keep a hundred marks for each file, for good.
secretLintProfiler.setEnabled(false);

/** Without the preset's filter, which lets a comment in the file turn the scan off. */
const config = {
  rules: rules.filter(({ meta }) => meta.type === "scanner").map((rule) => ({ id: rule.meta.id, rule })),
};

/** secretlint knows keys by their issuer's format. A password has none, and only its label gives it away. */
const LABELLED =
  /(?:passw(?:or)?d|passphrase|(?<![a-z])(?:pass|pwd)|secret|token|(?:api|access|secret|private|account|auth)[_-]?key|_auth|authorization)(?:_?base)?["']?[ \t]*(?:=>|[:=>]|,(?= ?["']))[ \t]*(["']?)(?:(?:bearer|basic) )?([^\s"'<,;]{6,200})/gi;
const PLACEHOLDER =
  /^[$%{[(*&/~]|^![a-z!]+$|[({]|example|sample|dummy|placeholder|change_?me|your|xxx|^\w+:\/\/|^[\d.]+$/i;
const LOOKS_CHOSEN = /[\d!#]|^[^_.-]{16}/;

/** A label that says little, as in STRIPE_KEY, counts before a value that no person would write. */
const GENERATED =
  /(?<!(?:pub|public|cache|site|publishable)[_-]?)(?:key|token|secret)\\?["']?[ \t]*[:=][ \t]*\\?["']?([\w+/-]{24,200})/gi;
const looksGenerated = (value: string) => (value.match(/\d[a-z]/gi)?.length ?? 0) >= 3;
const IN_URL = /:\/\/[^\s:/@]{0,100}:([^\s/@"']{6,200})@/g;
/** The keys of Google's and OpenRouter's models, which secretlint's preset lacks. */
const OTHER_FORMATS = /\b(?:AIza[\w-]{35}|sk-or-v1-[0-9a-f]{64})(?![\w-])/g;

const PAGE_TOKEN = new RegExp(`${PAGE_TOKEN_PREFIX}[\\w-]{43}`);

/** In logs, data and ordinary code, "token" and "password" are just words. */
const SETTINGS =
  /(^[^.]+|^\.[^.]+|\.(ya?ml|toml|ini|cfg|cnf|conf|config|properties|jsonc?|xml|plist|(ba|z|fi)?sh|ps1|bat|cmd|http|local|txt))$/i;
const SETTINGS_IN_CODE = /config|settings|secret|credential|local|env/i;
const MAX_SETTINGS_LENGTH = 64 * 1024;

const valuesIn = (text: string, pattern: RegExp) => [...text.matchAll(pattern)].map(([, value = ""]) => value);

/** Those whose value gives them away, wherever it stands. */
const evidentIn = (text: string): string[] =>
  [
    ...valuesIn(text, GENERATED).filter(looksGenerated),
    ...valuesIn(text, IN_URL).filter((value) => LOOKS_CHOSEN.test(value)),
  ].filter((value) => !PLACEHOLDER.test(value));

function hasLabelledSecret(text: string, given: string): boolean {
  const name = given.replace(/(?<=.)(\.(bak|backup|old|orig)|~)$/i, "");
  if (name.endsWith(".ipynb")) return evidentIn(text).length > 0;
  const isCode = isCodeOrProse(name);
  if (text.length > MAX_SETTINGS_LENGTH || isExample(name)) return false;
  if (isCode ? /test|spec/i.test(name) : !SETTINGS.test(name)) return false;
  if (evidentIn(text).length > 0) return true;
  if (isCode && !SETTINGS_IN_CODE.test(name)) return false;
  return text
    .matchAll(LABELLED)
    .some(([, quote, value = ""]) => (quote || !isCode) && !PLACEHOLDER.test(value) && LOOKS_CHOSEN.test(value));
}

async function scan(content: string, name: string) {
  const { messages } = await lintSource({
    // The rule for .p12 would open the file by this name, and the name alone already withholds such a file.
    source: { content, filePath: name, ext: extname(name).replace(".p12", ""), contentType: "text" },
    options: { config, noPhysicFilePath: true },
  });
  return messages;
}

/** The kind of credential in the text of a file, if it has one. Never the credential itself. */
export async function credentialIn(text: string, path: string): Promise<string | undefined> {
  // So UTF-16 reads as the ASCII that credentials are written in.
  const content = text.replaceAll("\0", "");
  const name = basename(path);
  if (PAGE_TOKEN.test(content)) return "the token of the page for your runs";
  if (hasLabelledSecret(content, name)) return "a password or a token";
  if (content.search(OTHER_FORMATS) >= 0) return "an API key";
  const messages = await scan(content, name);
  return messages[0] && `a credential (${messages[0].ruleId.replace("@secretlint/secretlint-rule-", "")})`;
}

/** The credentials themselves, in code or prose, to be masked. */
export async function credentialsIn(text: string): Promise<string[]> {
  const labelled = [...text.matchAll(LABELLED)].flatMap(([, quote, value = ""]) => {
    const word = value.replace(/[`.)]+$/, "");
    return !PLACEHOLDER.test(word) && (quote ? LOOKS_CHOSEN : /\d/).test(word) ? word : [];
  });
  const scanned = (await scan(text, "text")).map(({ range }) => text.slice(...range));
  return [...labelled, ...evidentIn(text), ...(text.match(OTHER_FORMATS) ?? []), ...scanned].filter(Boolean);
}
