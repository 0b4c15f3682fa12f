// Made-up secrets, as people keep them. Each holds the marker that it is given.

/** In GitHub's format, put together here so that no scanner takes this file for a leak. */
export const TOKEN = (marker: string) => ["ghp", marker.padEnd(36, "Zq7")].join("_");

export const SECRET_FILES: Record<string, (marker: string) => string | Uint8Array> = {
  ".env": (marker) => `GREETING=${marker}\n`,
  "api/.env.production": (marker) => `A=${marker}\r\n`,
  "deploy/id_ed25519": (marker) => marker,
  "infra/prod.tfvars": (marker) => `db = "${marker}"\n`,
  "config/credentials.json": (marker) => JSON.stringify({ a: marker }),
  ".npmrc": (marker) => `//registry.example.com/:_authToken=${marker}\n`,
  "config/database.yml": (marker) => `production:\n  password: ${marker}\n`,
  "local_settings.py": (marker) => `SECRET_KEY = "${marker}"\n`,
  "notes.md": (marker) => `The bot's is ${TOKEN(marker)}\n`,
  "saved-by-notepad.txt": (marker) => Buffer.from(`\uFEFF${TOKEN(marker)}`, "utf16le"),
  "seed.js": (marker) => `connect("${["postgres", `//app:${marker}@db.internal:5432/app`].join(":")}");\n`,
};
