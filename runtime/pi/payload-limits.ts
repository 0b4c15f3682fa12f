// A hook is written for the user's own conversation. It may not hand an agent a tool, or lift a budget's cap.

type Fields = Record<string, unknown>;

/** Where the wires have them, as a section of the payload and a field in it. */
type Place = [section: string | undefined, field: string];
const TOOL_LISTS: Place[] = [
  [undefined, "tools"],
  ["config", "tools"],
  ["toolConfig", "tools"],
];
const OUTPUT_LIMITS: Place[] = [
  [undefined, "max_tokens"],
  [undefined, "max_completion_tokens"],
  [undefined, "max_output_tokens"],
  [undefined, "maxTokens"],
  ["options", "maxTokens"],
  ["config", "maxOutputTokens"],
  ["generation_config", "max_output_tokens"],
  ["inferenceConfig", "maxTokens"],
];

const holderOf = (payload: unknown, [section]: Place) =>
  (section === undefined ? payload : (payload as Fields | undefined)?.[section]) as Fields | undefined;
const valueAt = (payload: unknown, place: Place) => holderOf(payload, place)?.[place[1]];
const hasLimitAt = (payload: unknown, place: Place) => typeof valueAt(payload, place) === "number";

function put(payload: unknown, place: Place, value: unknown): void {
  const holder = holderOf(payload, place);
  if (holder) holder[place[1]] = value;
}

/** Notes a payload's tools and cap, and gives the function that holds the hooks' payload to them. */
export function limitsOf(payload: unknown, isCapped: boolean): (hooked: unknown) => unknown {
  // Copies, as a hook may change the payload in place.
  const lists = TOOL_LISTS.map((place) => ({
    place,
    tools: (valueAt(payload, place) as unknown[] | undefined)?.slice(),
  }));
  const capPlace = isCapped ? OUTPUT_LIMITS.find((place) => hasLimitAt(payload, place)) : undefined;
  const cap = capPlace && Number(valueAt(payload, capPlace));

  return (hooked) => {
    for (const { place, tools } of lists) {
      const now = valueAt(hooked, place);
      if (Array.isArray(now) && now.length > (tools?.length ?? 0)) put(hooked, place, tools);
    }
    if (!capPlace || cap === undefined) return hooked;
    // A hook may have given the limit the name that its gateway knows.
    const places = OUTPUT_LIMITS.filter((place) => hasLimitAt(hooked, place));
    for (const place of places) put(hooked, place, Math.min(cap, Number(valueAt(hooked, place))));
    if (places.length === 0) put(hooked, capPlace, cap);
    return hooked;
  };
}
