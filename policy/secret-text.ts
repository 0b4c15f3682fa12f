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
  /(?:passw(?:or)?d|passphrase|secret|token|(?:api|access|secret|private|account|auth)[_-]?key|_auth|authorization)(?:_?base)?["']?[ \t]*(?:=>|[:=>]|,(?= ?["']))[ \t]*(["']?)(?:(?:bearer|basic) )?([^\s"'<,;]{6,200})/gi;
const PLACEHOLDER = /^[$%{[(*!&/~]|[({]|example|sample|dummy|placeholder|change_?me|your|xxx|^\w+:\/\/|^[\d.]+$/i;
const LOOKS_CHOSEN = /\d|^[^_.-]{16}/;

const PAGE_TOKEN = new RegExp(`${PAGE_TOKEN_PREFIX}[\\w-]{43}`);

/** In logs, data and ordinary code, "token" and "password" are just words. */
const SETTINGS =
  /(^[^.]+|^\.[^.]+|\.(ya?ml|toml|ini|cfg|cnf|conf|config|properties|jsonc?|xml|plist|(ba|z)?sh|http|local|txt))$/i;
const SETTINGS_IN_CODE = /config|settings|secret|credential|local|env/i;
const MAX_SETTINGS_LENGTH = 64 * 1024;

function hasLabelledSecret(text: string, name: string): boolean {
  const isCode = isCodeOrProse(name);
  if (text.length > MAX_SETTINGS_LENGTH || isExample(name)) return false;
  if (isCode ? !SETTINGS_IN_CODE.test(name) || /test|spec/i.test(name) : !SETTINGS.test(name)) return false;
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
  const messages = await scan(content, name);
  return messages[0] && `a credential (${messages[0].ruleId.replace("@secretlint/secretlint-rule-", "")})`;
}

/** The credentials themselves, in code or prose, to be masked. */
export async function credentialsIn(text: string): Promise<string[]> {
  const labelled = [...text.matchAll(LABELLED)].flatMap(([, quote, value = ""]) => {
    const word = value.replace(/[`.)]+$/, "");
    return !PLACEHOLDER.test(word) && (quote ? LOOKS_CHOSEN : /\d/).test(word) ? word : [];
  });
  return [...labelled, ...(await scan(text, "text")).map(({ range }) => text.slice(...range))].filter(Boolean);
}
