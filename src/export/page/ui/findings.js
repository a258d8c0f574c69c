// Findings as cards, as marks on charts and in a headline, and the stacks of a hang.

const FIRST_FINDINGS = 4;
const LIBRARY_FILE = /-packages\/|\/lib(64)?\/python3|^<frozen /;

// What is said of one rank and of several, now and once it is over. Or a whole phrase.
const FINDING_KINDS = {
  oom: { title: "Out of memory", tone: "bad", see: "memory", verbs: ["ran out of memory"] },
  crash: { title: "Crash", tone: "bad", verbs: ["crashed"] },
  hang: { title: "Hang", tone: "bad", see: "stacks", phrase: (who, over) => `the job hung${who ? ` on ${who}` : ""}${over ? " for a while" : ""}` },
  leak: { title: "Leak", tone: "warn", see: "memory", verbs: ["leaks memory", "leak memory", "leaked memory"] },
  slow_rank: { title: "Slow rank", tone: "warn", see: "lateness", verbs: ["is slow", "are slow", "slowed the job for a while"] },
  slow_steps: { title: "Slow steps", tone: "warn", see: "steps", phrase: (_, over) => over ? "some steps were slow" : "steps are slower than they could be" },
  imbalance: { title: "Imbalance", tone: "warn", see: "lateness", phrase: (_, over) => `work ${over ? "was" : "is"} shared out unevenly` },
};
const SECTION_NAMES = { memory: "memory", stacks: "stacks", lateness: "heat map", steps: "step time" };

const toneOf = (finding) => (finding.resolved ? "over" : FINDING_KINDS[finding.kind].tone);
const titleOf = (finding) => FINDING_KINDS[finding.kind].title + (finding.resolved ? " (over)" : "");
const isOfMemory = (finding) => FINDING_KINDS[finding.kind].see === "memory";

function whoOf({ ranks, rankCount }) {
  return ranks?.length > 18 ? countOf(rankCount, "rank") : ranks;
}

function phraseOf(finding) {
  const { verbs, phrase } = FINDING_KINDS[finding.kind];
  if (phrase) return phrase(whoOf(finding), finding.resolved);
  const verb = verbs[finding.resolved ? 2 : Number(finding.rankCount > 1)] ?? verbs[0];
  return `${whoOf(finding) ?? "a process"} ${verb}`;
}

// What has stopped the job stands alone.
function findingsHeadline(findings) {
  const alike = findings.filter((finding) => toneOf(finding) === toneOf(findings[0]));
  const [first, second] = new Set(alike.map(phraseOf));
  if (!second) return capital(first);
  const who = `${whoOf(findings[0])} `;
  const isOfSame = first.startsWith(who) && second.startsWith(who);
  return capital(isOfSame ? `${first} and ${second.slice(who.length)}` : `${first}, and ${second}`);
}

function priceOf(finding) {
  if (finding.slowdownPermille) return [`${(finding.slowdownPermille / 1000).toFixed(2)}×`, "step time"];
  if (finding.bytesPerStep > 0) return [bytesLabel(finding.bytesPerStep), "more each step"];
  if (finding.stalledNs) return [durationLabel(finding.stalledNs), "without progress"];
  if (finding.requestedBytes) return [bytesLabel(finding.requestedBytes), "was asked for"];
  return isKnown(finding.step) && [`Step ${finding.step}`, ""];
}

function withPlace(text, place) {
  return place ? text.split(place).map((part, i) => [i > 0 && code(place), part]) : text;
}

function findingCard(finding, index, hasLinks) {
  const price = priceOf(finding);
  const see = hasLinks && FINDING_KINDS[finding.kind].see;
  return html("article", { class: `card finding ${toneOf(finding)}` },
    html("div", {},
      heading(html("span", { class: "number" }, String(index + 1)), titleOf(finding)),
      price && [html("p", { class: "price" }, price[0]), small(price[1])]),
    html("div", {},
      html("p", { class: "message" }, withPlace(finding.message, finding.where)),
      finding.evidence.length > 0 && html("ul", {}, finding.evidence.map((line) => html("li", {}, line))),
      html("p", { class: "advice" }, finding.advice && [html("b", {}, "Next step. "), finding.advice, " "],
        see && link(see, `See the ${SECTION_NAMES[see]} ↓`))));
}

function findingCards(run, hasLinks) {
  const cards = run.findings.map((finding, i) => findingCard(finding, i, hasLinks));
  const rest = cards.splice(FIRST_FINDINGS);
  const unlisted = run.findingCount - run.findings.length;
  return [
    cards,
    rest.length > 0 && folded(countOf(run.findingCount - cards.length, "more finding"), () =>
      html("div", { class: "stack" }, rest)),
    unlisted > 0 && small(`The ${countOf(unlisted, "mildest finding")} did not fit on this page.`),
  ];
}

function findingMarks(run, wanted = () => true, prefix = "") {
  return run.findings.flatMap((finding, i) => {
    if (!isKnown(finding.step) || !wanted(finding)) return [];
    const last = finding.lastStep ?? (finding.kind === "leak" ? run.steps.last : finding.step);
    const label = `${prefix}${i + 1} · ${titleOf(finding)}${finding.ranks ? `, ${whoOf(finding)}` : ""}`;
    return { first: finding.step, last: Math.max(last, finding.step), label, tone: toneOf(finding) };
  });
}

function frameItem(frame) {
  if (typeof frame === "number") return html("li", { class: "library" }, `… ${countOf(frame, "frame")} left out`);
  const [name, file, line] = frame;
  const place = html("span", {}, ` ${file ?? ""}${line ? `:${line}` : ""}`);
  return LIBRARY_FILE.test(file) || !line
    ? html("li", { class: "library" }, name, place)
    : html("li", {}, html("b", {}, name), place);
}

function stackCard(group, namesFinding) {
  const who = [group.ranks ?? "A process", group.isWorker && "loader worker", !group.leads && "another thread"];
  const state = [
    group.rankCount > 1 && countOf(group.rankCount, "rank"), group.state,
    namesFinding && `finding ${group.finding + 1}`,
  ];
  return html("div", { class: group.isBlamed && group.leads ? "card blamed" : "card" },
    bar(heading(who.filter(Boolean).join(", ")), small(state.filter(Boolean).join(" · "))),
    group.frames.length
      ? html("ol", { class: "frames" }, group.frames.map(frameItem))
      : faint("No Python stack."));
}

function stacksSection(run) {
  if (!run.stacks.length) {
    if (run.importedFrom) return section("stacks", "Hang stacks", null, empty("Stacks of a hang are taken only from a job under ", code("steptrace run"), "."));
    const hung = run.findings.some((finding) => finding.kind === "hang");
    return section("stacks", "Hang stacks", null, hung
      ? empty("No stack was read from the ranks. ", code("steptrace doctor"), " on their node says what can be traced there.")
      : empty("No hang was found. Stacks are taken when steps stop for too long; ",
        code("steptrace run --hang-after SECONDS"), " says how long that is."));
  }
  const namesFinding = run.stacks.some((group) => group.finding !== run.stacks[0].finding);
  const cards = (groups) => pair(groups.map((group) => stackCard(group, namesFinding)));
  const main = run.stacks.filter((group) => group.matters && group.leads).slice(0, 8);
  const others = run.stacks.filter((group) => !main.includes(group));
  return section("stacks", "Hang stacks",
    "Where the ranks stood, innermost call first. Ranks at the same place share a stack, and those that the finding blames are outlined.",
    cards(main),
    others.length > 0 && folded(countOf(others.length, "more stack"), () => cards(others)));
}
