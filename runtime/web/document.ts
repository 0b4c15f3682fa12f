// The page as one HTML document, for the server and for a report alike. It is bundled when it is first asked for.
import { createHash } from "node:crypto";
import { fileURLToPath } from "node:url";
import { build, stop } from "esbuild";

const ICON = `data:image/svg+xml,${encodeURIComponent(
  '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16"><rect width="16" height="16" rx="4" fill="#4f56d9"/><path d="M4 5h5M6 8h6M5 11h4" stroke="#fff" stroke-width="1.7" stroke-linecap="round"/></svg>',
)}`;

async function bundle() {
  const { outputFiles } = await build({
    entryPoints: [fileURLToPath(new URL("./page/main.tsx", import.meta.url))],
    bundle: true,
    minify: true,
    jsx: "automatic",
    jsxImportSource: "preact",
    tsconfigRaw: {},
    alias: { "csv-stringify/sync": "csv-stringify/browser/esm/sync" },
    // Aliases are looked up from here.
    absWorkingDir: fileURLToPath(new URL(".", import.meta.url)),
    logLevel: "silent",
    outdir: "page",
    write: false,
    // Or its process would stay for as long as this one.
  }).finally(stop);
  const textOf = (extension: string) => outputFiles.find(({ path }) => path.endsWith(extension))?.text ?? "";
  // After "<!--" and "<script", a parser would pass over the tag that ends the script.
  return { script: textOf(".js").replaceAll("<!--", "\\x3c!--"), style: textOf(".css") };
}
let bundled: ReturnType<typeof bundle> | undefined;

const allowing = (text: string) => `'sha256-${createHash("sha256").update(text).digest("base64")}'`;

/** With `views`, the page shows those and asks no server. The result has no doctype. */
export async function pageDocument(views?: object): Promise<{ html: string; contentPolicy: string }> {
  bundled ??= bundle();
  const { script, style } = await bundled;
  const contentPolicy = [
    "default-src 'none'",
    `script-src ${allowing(script)}`,
    `style-src ${allowing(style)}`,
    "img-src data:",
    "base-uri 'none'",
    "form-action 'none'",
    "require-trusted-types-for 'script'",
  ].join("; ");
  const lines = [
    '<html lang="en"><head><meta charset="utf-8">',
    views && `<meta http-equiv="Content-Security-Policy" content="${contentPolicy}">`,
    '<meta name="viewport" content="width=device-width, initial-scale=1">',
    `<title>Workflows</title><link rel="icon" href="${ICON}"><style>${style}</style></head>`,
    '<body><noscript>This page needs JavaScript. A report to a name that ends in .md does not.</noscript><div id="page"></div>',
    views && `<script type="application/json" id="views">${JSON.stringify(views).replaceAll("<", "\\u003c")}</script>`,
    `<script>${script}</script></body></html>\n`,
  ];
  return { html: lines.filter(Boolean).join("\n"), contentPolicy };
}
