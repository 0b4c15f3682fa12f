// Node's fetch keeps three copies of a body until the reply has ended, in case of a redirect. With a whole conversation in
// each request, those are most of what an agent host has to collect. Of a stream it keeps one.

const LONG_BODY_LENGTH = 64 * 1024;

const ABOUT_THE_BODY = ["content-length", "content-type", "content-encoding", "content-language", "content-location"];
const FOR_THE_ORIGIN = ["authorization", "proxy-authorization", "cookie", "host"];

/** A 303 says that the request was taken, so to send it again would pay twice. Its answer is got as fetch would get it. */
function fetchAnswer(from: string, location: string, init: RequestInit): Promise<Response> {
  const url = new URL(location, from);
  const headers = new Headers(init.headers);
  for (const name of [...ABOUT_THE_BODY, ...(url.origin === new URL(from).origin ? [] : FOR_THE_ORIGIN)])
    headers.delete(name);
  return fetch(url, { ...init, method: "GET", headers, body: null });
}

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
  const location = response.headers.get("location");
  return response.status === 303 && location ? fetchAnswer(response.url, location, init) : fetch(url, init);
};
