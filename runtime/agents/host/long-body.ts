// Node's fetch keeps three copies of a body until the reply has ended, in case of a redirect. With a whole conversation in
// each request, those are most of what an agent host has to collect. Of a stream it keeps one.

const LONG_BODY_LENGTH = 64 * 1024;

export const fetchWithOneCopy: typeof fetch = async (url, init) => {
  if (process.versions.bun || typeof init?.body !== "string" || init.body.length < LONG_BODY_LENGTH)
    return fetch(url, init);
  const bytes = Buffer.from(init.body);
  const headers = new Headers(init.headers);
  headers.set("content-length", String(bytes.length));
  const body = ReadableStream.from([bytes]);
  const response = await fetch(url, { ...init, headers, body, duplex: "half", redirect: "manual" });
  if (response.status < 300 || response.status >= 400) return response;
  // A stream cannot be sent twice, so fetch cannot follow a redirect with it.
  await response.body?.cancel();
  return fetch(url, init);
};
