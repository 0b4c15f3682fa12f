export const meta = {
  name: "deep-research",
  description: "Research a topic on the web, have every claim cross-checked, and write a cited report",
  whenToUse: 'For a question that needs web sources. Takes the topic as text, or {"topic": …, "urls": […]}',
  phases: [
    { title: "Plan", detail: "Split the topic into questions" },
    { title: "Research", detail: "One agent a question" },
    { title: "Check", detail: "One agent a claim: open its source, and look for another" },
    { title: "Write", detail: "Answer from the claims that held" },
  ],
  pi: { permissions: { network: true } },
};

const MAX_QUESTIONS = 5;
const MAX_CLAIMS = 4;
const USAGE =
  'Usage: deep-research <topic>, or deep-research {"topic": …, "urls": ["https://…"], "searchTools": ["my_search"]}';

const { topic, urls = [], searchTools = [], ...unknown } = typeof args === "string" ? { topic: args } : (args ?? {});
const isList = (value) => Array.isArray(value) && value.every((item) => typeof item === "string");
const isValid = typeof topic === "string" && topic.trim() && isList(urls) && isList(searchTools);
if (!isValid || Object.keys(unknown).length > 0) throw new Error(USAGE);

// WebResearch has fetch_content, and the common search tools that the user allows. It cannot read the project's files.
const webTools = searchTools.length > 0 ? ["fetch_content", ...searchTools] : undefined;
const address = { type: "string", pattern: "^https?://[^\\s<>]+$", description: "The page that you opened" };

phase("Plan");
const plan = await agent(
  `Plan web research on this topic: ${topic}

Write two to ${MAX_QUESTIONS} questions that together cover the topic and do not overlap. Each goes to a separate researcher.
Make one of them look for evidence against the most obvious answer.`,
  {
    label: "plan",
    tools: [],
    schema: {
      type: "object",
      properties: { questions: { type: "array", items: { type: "string" }, minItems: 1, maxItems: MAX_QUESTIONS } },
      required: ["questions"],
    },
  },
);
if (!plan) throw new Error("Could not plan the research: the agent failed.");
const questions = [...new Set(plan.questions)].sort();

const answers = await pipeline(questions, research, checkAll, { key: (question) => question.slice(0, 50) });
if (answers.every((answer) => !answer)) throw new Error("No question was researched: every agent failed.");

const claims = answers.flatMap((answer) => answer?.claims ?? []);
const held = claims.filter(({ verdict }) => verdict === "supported");
const gaps = answers.flatMap((answer, index) => answer?.gaps ?? [`${questions[index]} (its agent failed)`]);
const sources = [...new Set(held.flatMap(sourcesOf))];
const notes = held.map((claim) => `- ${claim.text} ${citationsOf(claim)}`).join("\n");
const corroborated = held.filter((claim) => sourcesOf(claim).length > 1);

return [
  `# ${topic.trim()}`,
  `Claims: ${claims.length}. Held when checked: ${held.length}, of which ${corroborated.length} on a second site too.`,
  held.length > 0 ? await writeReport() : "No claim could be confirmed from a source, so there is no report.",
  ...section("Disputed", doubts("disputed")),
  ...section("Unverified", doubts("unverified")),
  ...section("Not covered", [...new Set(gaps)].sort()),
  ...section(
    "Sources",
    sources.map((url, index) => `[${index + 1}] <${url}>`),
  ),
].join("\n\n");

function research(question) {
  return agent(
    `As part of research on "${topic}", answer this question: ${question}
${urls.length > 0 ? `\nStart from these pages: ${urls.join(" ")}\n` : ""}
Give the claims that matter most, each specific enough to be checked, with the page and the words that say it.
Put what you could not establish, and each site that you were refused, in "gaps". No claims at all is a fair answer.`,
    {
      agentType: "WebResearch",
      tools: webTools,
      label: `research:${question.slice(0, 50)}`,
      phase: "Research",
      schema: {
        type: "object",
        properties: {
          claims: {
            type: "array",
            maxItems: MAX_CLAIMS,
            items: {
              type: "object",
              properties: { text: { type: "string" }, url: address, quote: { type: "string" } },
              required: ["text", "url", "quote"],
            },
          },
          gaps: { type: "array", items: { type: "string" } },
        },
        required: ["claims", "gaps"],
      },
    },
  );
}

async function checkAll(answer) {
  const checks = await parallel(answer.claims.map((claim) => () => check(claim)));
  const unchecked = { verdict: "unverified", reason: "Its checker failed or could not be run." };
  return {
    gaps: answer.gaps,
    claims: answer.claims.map(({ text, url }, index) => ({ text, url, ...(checks[index] ?? unchecked) })),
  };
}

function check({ text, url, quote }) {
  return agent(
    `Check this claim. Researchers misquote, and pages are wrong or out of date.

${JSON.stringify({ text, url, quote }, null, 2)}

Open its page and see whether that really says so. Then look on another site for evidence either way.
Answer "supported" if the page says it and nothing better contradicts it, "disputed" if the page does not say it or a
better source contradicts it, and "unverified" if you could not open the page.`,
    {
      agentType: "WebResearch",
      tools: webTools,
      label: `check:${text.slice(0, 50)}`,
      phase: "Check",
      schema: {
        type: "object",
        properties: {
          verdict: { enum: ["supported", "disputed", "unverified"] },
          reason: { type: "string", description: "The deciding evidence, in a sentence or two" },
          secondUrl: { ...address, description: "A page on another site that you opened, and that says the same" },
        },
        required: ["verdict", "reason"],
        additionalProperties: false,
      },
    },
  );
}

async function writeReport() {
  // A call that the budget refuses rejects, and the notes are worth returning even then.
  const report = await agent(
    `Write a short Markdown report, with no title and no list of sources, on this topic: ${topic}

Open with the answer, then give the evidence. Use only the checked claims below, and keep each one's [n] citations.
Say so where an important claim has one source only, or where claims disagree.

<claims>
${notes}
</claims>`,
    { label: "write", phase: "Write", tools: [] },
  ).catch(() => null);
  if (!report) return `The report could not be written, so these are the claims that held.\n\n${notes}`;
  // An index, as in argv[0], follows a name and is no citation.
  return report.replace(/(?<!\w)\[(\d+)\]/g, (mark, number) => (sources[number - 1] ? mark : "[no such source]"));
}

/** A second page counts only if it is on another site. */
function sourcesOf({ url, secondUrl = url }) {
  const siteOf = (page) => (URL.canParse(page) ? new URL(page).hostname.replace(/^www\./, "") : "");
  return siteOf(secondUrl) === siteOf(url) ? [url] : [url, secondUrl];
}

function citationsOf(claim) {
  return sourcesOf(claim)
    .map((url) => `[${sources.indexOf(url) + 1}]`)
    .join("");
}

function doubts(verdict) {
  return claims.filter((claim) => claim.verdict === verdict).map(({ text, url, reason }) => `${text} (<${url}>) ${reason}`);
}

function section(title, items) {
  return items.length > 0 ? [`## ${title}`, items.map((item) => `- ${item.replaceAll("\n", " ")}`).join("\n")] : [];
}
