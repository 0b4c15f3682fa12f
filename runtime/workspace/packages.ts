// Tells installed packages from the other ignored files, such as a build's output, which an agent's gate may need as the
// agent has left them.
import { posix } from "node:path";
import { isCovered } from "../../policy/wildcard.ts";
import { isNamedAsByProduct } from "./by-products.ts";

/** A dot folder right inside is generated, as .cache and .prisma are. */
const PACKAGE_PATH = /(^|\/)(node_modules|site-packages|vendor)($|\/[^.])/;

const MANIFESTS = [
  "package.json",
  "pyproject.toml",
  "setup.py",
  "setup.cfg",
  "requirements*",
  "Pipfile",
  "Gemfile",
  "composer.json",
  "go.mod",
  "npm-shrinkwrap.json",
  "pnpm-workspace.yaml",
  "*.lock",
  "*.lockb",
  "*-lock.*",
  "*.patch",
];

export const isOfPackage = (path: string): boolean => PACKAGE_PATH.test(path) && !isNamedAsByProduct(path);

/** Whether the file says what is installed. */
export const isManifest = (path: string): boolean => isCovered(posix.basename(path), MANIFESTS);
