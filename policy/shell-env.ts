// The variables that commands get. A secret can have any name, so this lists what is known to be harmless.
import { existsSync } from "node:fs";
import { delimiter, isAbsolute } from "node:path";
import { words } from "../runtime/common/text.ts";

import { isCovered } from "./wildcard.ts";

/** Each names files or folders that a toolchain reads, so the sandbox shows those too. */
export const TOOLCHAIN_LOCATIONS = words(
  "NODE_PATH NVM_DIR VOLTA_HOME FNM_DIR PNPM_HOME BUN_INSTALL DENO_DIR COREPACK_HOME PLAYWRIGHT_BROWSERS_PATH",
  "PYTHONPATH PYTHONHOME VIRTUAL_ENV CONDA_PREFIX PYENV_ROOT UV_PYTHON_INSTALL_DIR UV_PROJECT_ENVIRONMENT",
  "GOROOT GOMODCACHE RUSTUP_HOME JAVA_HOME JDK_HOME MAVEN_HOME M2_HOME GRADLE_HOME CLASSPATH ANDROID_HOME",
  "GEM_HOME GEM_PATH RUBYLIB RBENV_ROOT PERL5LIB R_HOME R_LIBS R_LIBS_USER DOTNET_ROOT ASDF_DIR ASDF_DATA_DIR",
  "LD_LIBRARY_PATH LIBRARY_PATH CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH PKG_CONFIG_PATH CMAKE_PREFIX_PATH",
  "SDKROOT DEVELOPER_DIR LOCALE_ARCHIVE SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE",
  "CURL_CA_BUNDLE PIP_CERT",
);

const HARMLESS = [
  ...TOOLCHAIN_LOCATIONS,
  ...words(
    "PATH HOME USER LOGNAME SHELL TMPDIR TZ LANG LANGUAGE LC_* CI",
    "TERM COLORTERM NO_COLOR FORCE_COLOR COLUMNS LINES",
    "GOPATH GOBIN GOTOOLCHAIN CGO_ENABLED CARGO_HOME RUSTUP_TOOLCHAIN PYENV_VERSION RBENV_VERSION CC CXX",
    "PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE PYTHONUTF8 PYTHONIOENCODING NO_PROXY",
    // No program starts on Windows without these.
    "SYSTEMROOT SYSTEMDRIVE WINDIR COMSPEC PATHEXT TEMP TMP USERPROFILE APPDATA LOCALAPPDATA PROGRAMFILES*",
  ),
];

/**
 * The variables that say where modules are, or where the project is, as in CI. Not those for programs: an agent's file
 * must not pass for an allowed one.
 */
export const isSearchPath = (name: string): boolean =>
  /^(?!LD_|DYLD_|GIT_)(.+PATH|.*(LIB|WORKSPACE|ROOT|PROJECT_DIR|CWD))$/.test(name);

/** These would point git at the user's own repository, or a child at our IPC channel, so no policy passes them. */
const MISLEADING =
  /^(GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|OBJECT_DIRECTORY|CONFIG.*)|NODE_CHANNEL_.*|PI_WORKFLOW_.*|_|SHLVL|PWD|OLDPWD|INIT_CWD|npm_(config_local_prefix|package_.*|lifecycle_.*))$/;

function isHarmless(name: string, value: string): boolean {
  if (isCovered(name.toUpperCase(), HARMLESS)) return true;
  if (/^(https?|all)_proxy$/i.test(name)) return !value.includes("@");
  return isSearchPath(name) && value.split(delimiter).every((path) => isAbsolute(path) && existsSync(path));
}

/** The environment of commands, and the names that it lacks. `allowed` is the policy's `env`. */
export function shellEnvironment(given: NodeJS.ProcessEnv, allowed: readonly string[] = []) {
  const env: Record<string, string> = {};
  const withheld: string[] = [];
  for (const [name, value] of Object.entries(given)) {
    if (value === undefined || MISLEADING.test(name)) continue;
    if (isHarmless(name, value) || isCovered(name, allowed)) env[name] = value;
    else withheld.push(name);
  }
  // A relative entry would let a file that the agent writes pass for an allowed program.
  env.PATH = (given.PATH ?? "").split(delimiter).filter(isAbsolute).join(delimiter);
  return { env, withheld };
}
