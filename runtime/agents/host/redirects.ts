// In case of a redirect, fetch keeps copies of a request until its reply has ended. Each has a whole conversation, so they
// are most of what an agent host has to collect. It makes none if it is told that there will be no redirect.

const NO_REDIRECT = { redirect: "error", window: null } as const;

/** The addresses whose last reply came with no redirect. */
const direct = new Set<string>();

/** If a provider begins to redirect, the request fails as on a lost connection, and its next try follows. */
export async function fetchWithoutCopies(send: typeof fetch, url: Parameters<typeof fetch>[0], init?: RequestInit) {
  const address = url instanceof Request ? url.url : String(url);
  try {
    const response = await send(url, direct.has(address) ? { ...init, ...NO_REDIRECT } : init);
    if (!response.redirected) direct.add(address);
    return response;
  } catch (error) {
    direct.delete(address);
    throw error;
  }
}
