// What a file's name says about credentials. Paths have "/" between folders, and start at the project.

/** The start of the page's token. It gives away a log that has the page's address. */
export const PAGE_TOKEN_PREFIX = "piwf_page_";

/** Installed packages are public, and full of test keys. */
const DEPENDENCY_FOLDER =
  /(^|\/)(node_modules|bower_components|(site|dist)-packages|vendor|Pods|\.yarn\/(cache|unplugged)|\.pnpm-store)(\/|$)/;

const EXAMPLE = /[._-](example|sample|template|tmpl|dist|defaults?|schema)(\.[a-z]+)?$/i;
const CODE_OR_PROSE =
  /\.([cm]?[jt]sx?|py[ic]?|rb|go|rs|java|kts?|scala|swift|php|cs|[ch](pp)?|cc|exs?|dart|lua|vue|svelte|s?css|html|mdx?|rst)$/i;

const SECRET_NAMES = [
  /(^|\/)(\.env([._-][^/]*)?|[^/]+\.env|\.envrc(\.[^/]*)?|\.flaskenv|\.dev\.vars(\.[^/]*)?)$/i,
  /(^|\/)([._]netrc|\.(pgpass|pypirc|htpasswd|git-credentials|dockercfg|s3cfg|boto|my\.cnf|vault[_-](pass|token)[^/]*))$/i,
  /(^|\/)(id_(rsa|dsa|ecdsa|ed25519)(_[^/.]*)?|kubeconfig[^/]*|auth\.json|\.docker\/config\.json|\.\w+_history)$/i,
  /(^|\/)(\.?(secrets?|credentials?)(\.[^/]*)?|client_secret[^/]*|\.?(access_|api_)?token(\.json|\.txt|\.pickle)?)$/i,
  /\.(key|p8|p12|pfx|ppk|jks|keystore|keytab|kdbx|ovpn|secrets?|tfvars(\.json)?|tfstate(\.backup)?)$/i,
  /(^|\/)(\.?(secrets?|credentials)|\.auth)\//i,
  /(^|\/)(env\.(local|dev|prod|staging|development|production)|\.Renviron|cookies\.txt|[^/]*accessKeys\.csv)$/i,
  /(^|\/)(([^/]*[._-])?(api|secret|private|openai)[_-]?keys?(\.txt)?|passwords?\.(txt|csv))$/i,
];
const SECRET_FOLDER = /(^|\/)\.(ssh|aws|azure|gnupg|kube|config\/(gcloud|gh))(\/|$)/i;

export const isDependency = (path: string): boolean => DEPENDENCY_FOLDER.test(path);
export const isExample = (path: string): boolean => EXAMPLE.test(path);
export const isCodeOrProse = (path: string): boolean => CODE_OR_PROSE.test(path);

/** Code about secrets, such as secrets.ts, is judged by its content alone. */
export const hasSecretName = (path: string): boolean =>
  SECRET_FOLDER.test(path) ||
  (!isExample(path) && !isCodeOrProse(path) && SECRET_NAMES.some((name) => name.test(path)));
