// The page of two runs, or two steps. A change is B less A.

const SIDES = ["A", "B"];
// The headline calls a smaller change none.
const NOTABLE = 0.02;
const UNLIKE = 0.2;

function changeCell(change, label) {
  return html("span", { class: change > 0 ? "more" : change < 0 ? "less" : "faint" }, changeLabel(change, label));
}

// A search still sees the whole path.
function placeCell(place) {
  return html("span", { title: place }, place.replace(/^.+\/(?=[^/]+\/[^/]+$)/, "…/"));
}

function timePhrase([a, b], subject) {
  if (!(a > 0 && b > 0)) return null;
  if (Math.abs(b / a - 1) < NOTABLE) return `${subject} takes about as long as A's`;
  if (b >= 2 * a) return `${subject} takes ${(b / a).toFixed(1)} times as long as A's`;
  return `${subject} takes ${shareLabel(Math.abs(b - a), a)} ${b > a ? "more" : "less"} time than A's`;
}

function memoryPhrase([a, b]) {
  if (a === b) return "its peak memory is the same";
  return `its peak memory is ${bytesLabel(Math.abs(b - a))} ${b > a ? "higher" : "lower"}`;
}

const haveMemory = (page) => page.runs.every((run) => run.hasMemory);
const comparedNs = (page) => page.totals.map(({ ns }) => (page.hasClock ? Math.round(ns / page.rankCount) : null));

const typicalNs = (page) => page.runs.map((run) => (run.hasSlices ? null : run.typicalNs));
const isOfAskedSteps = (page) => isKnown(page.askedA) || isKnown(page.askedB);

// Typical steps are steadier than one pair, so they lead unless a step was asked for.
function comparisonHeadline(page) {
  const typical = typicalNs(page);
  const isWhole = !isKnown(page.ranks[0].stepB);
  const isOfTypical = !isOfAskedSteps(page) && typical.every(isKnown);
  const time = isOfTypical
    ? timePhrase(typical, "B's typical step")
    : timePhrase(comparedNs(page), isWhole ? "B's recording" : "B's step");
  const memory = haveMemory(page) && memoryPhrase(page.totals.map(({ peak }) => peak));
  const when = isOfTypical && !isWhole ? ` in ${comparedSteps(page, "B")}` : "";
  if (time) return memory ? `${time}, and${when} ${memory}` : time;
  return memory ? `Against A, ${memory.replace("its", "B's")}` : "A and B have no times or memory to compare";
}

function comparedSteps(page, side) {
  const steps = [...new Set(page.ranks.map((rank) => rank[`step${side}`]))];
  if (steps.length > 1) return "a step of each rank";
  return isKnown(steps[0]) ? `step ${steps[0]}` : "the whole recording";
}

function totalsCard(page) {
  const bytes = (name, key) =>
    [name, page.totals.map((total, i) => (page.runs[i].hasMemory ? total[key] : null)), bytesLabel];
  const rows = [
    ["Typical step, over the run", typicalNs(page), durationLabel],
    ["Time of what is compared", comparedNs(page), durationLabel],
    bytes("Allocated in it", "allocated"), bytes("Of that, kept", "kept"),
    bytes("Live at its end", "live"), bytes("Live at its peak", "peak"),
  ].filter(([, values]) => values.some(isKnown));
  const row = ([name, [a, b], label]) => html("tr", {},
    html("td", { class: "text" }, name),
    [a, b].map((value) => html("td", {}, isKnown(value) ? label(value) : UNKNOWN)),
    html("td", {}, isKnown(a) && isKnown(b) ? changeCell(b - a, label) : UNKNOWN),
    html("td", {}, a > 0 && isKnown(b) ? `${(b / a).toFixed(2)}×` : UNKNOWN));
  const heads = ["", "A", "B", "B − A", "B / A"].map((title) => html("th", { scope: "col" }, title));
  return card(html("table", { id: "totals" }, html("thead", {}, html("tr", {}, heads)), html("tbody", {}, rows.map(row))));
}

function settingsCard(page) {
  const column = (title, i) => ({ title, kind: "name", value: (row) => row[i] ?? "(none)" });
  return page.settings.length > 0 &&
    card(heading("Changed settings"), table("settings", ["Setting", ...SIDES].map(column), page.settings));
}

function sideColumn(run, i) {
  const [headline, tone] = verdictOf(run);
  return html("div", { class: "stack side" },
    card(
      heading(html("span", { class: "number", style: `--tone: var(--series-${i})` }, SIDES[i]), run.name),
      html("p", {}, html("b", { class: tone, style: "color: var(--tone)" }, `${headline}. `),
        `${countOf(run.rankCount, "rank")}, up to ${countOf(run.mostSteps, run.hasSlices ? "time slice" : "step")}. `,
        historyOf(run), choiceOf(run))),
    findingCards(run, false));
}

function warnOfUnlikeSteps(page) {
  const [typical, compared] = [typicalNs(page), comparedNs(page)].map(([a, b]) => b / a);
  return !isOfAskedSteps(page) && typicalNs(page).every(isKnown) && Math.abs(compared / typical - 1) > UNLIKE &&
    html("p", { id: "unlike" }, html("b", {}, "These steps do not differ as the typical ones do."),
      " Choose others with ", code("RUN@STEP"), " or ", code("--steps"), ".");
}

function comparisonVerdict(page) {
  return html("section", { id: "verdict", "data-title": "Verdict" },
    html("h1", {}, comparisonHeadline(page)),
    faint(`Compared in detail: ${comparedSteps(page, "A")} of A and ${comparedSteps(page, "B")} of B. `,
      page.rankCount > 1 && `Bytes are sums over ${countOf(page.rankCount, "rank")}, and times are means. `,
      "The time of a single step is noisy."),
    warnOfUnlikeSteps(page), totalsCard(page), settingsCard(page), pair(page.runs.map(sideColumn)));
}

function changeColumn(title, key, label, isShown = () => true) {
  const value = (row) => (isShown(row) ? row.sides[1][key] - row.sides[0][key] : null);
  return { title, hint: "B less A", value, show: (change) => changeCell(change, label) };
}

function sideColumns(title, key, label) {
  const has = (row, i) => row.change !== ["inserted", "removed"][i];
  return SIDES.map((side, i) =>
    ({ title: `${title} in ${side}`, value: (row) => (has(row, i) ? row.sides[i][key] : null), show: label }));
}

function differencesSection(page) {
  const rank = page.rankCount > 1 && { title: "Rank", kind: "text", value: (row) => row.rank };
  const inputs = (row) => row.inputs && small(row.inputs.map((text) => text ?? "(none)").join(" → "));
  const name = {
    title: "Name", kind: "name", value: (row) => (row.name ?? "") + (row.within ? ` in ${row.within}` : ""),
    show: (text, row) => [text, inputs(row)],
  };
  const where = { title: "Where", kind: "name", value: (row) => row.where, show: placeCell };
  const count = { title: "Calls", value: (row) => row.count, show: countLabel };
  const memory = (title, key) => haveMemory(page) && changeColumn(title, key, bytesLabel);
  const time = page.hasClock && changeColumn("Time", "ns", durationLabel, (row) => row.timed ?? true);
  const pools = [memory("Allocated", "allocated"), memory("Kept", "kept"), memory("Live", "live"), memory("Peak", "peak")];
  const view = (title, rows, whyNone, columns) =>
    [title, () => (rows.length ? table(title.toLowerCase(), columns, rows) : faint(whyNone))];
  const views = [
    view("Changed calls", page.changes, "Nothing was inserted, removed or changed.", [
      page.inSequence && { title: "Place", value: (row) => row.position || null },
      name, where, rank, { title: "Change", kind: "text", value: (row) => row.change }, count, pools[0], pools[1], time]),
    view("Times", page.times, ["No call was timed on both sides. Record both runs with ", code("steptrace run --level op"), "."],
      [name, where, rank, count, ...sideColumns("Time", "ns", durationLabel), time]),
    view("Source lines", page.lines, "No source line's memory differs.", [where, rank, ...pools]),
    view("Ranks", page.ranks, "", [
      { title: "Rank", kind: "text", value: (row) => row.rank }, { title: "Aligned by", kind: "text", value: (row) => row.by },
      ...SIDES.map((side) => ({ title: `Step of ${side}`, value: (row) => row[`step${side}`] })), ...pools, time]),
  ];
  return section("differences", "Differences", "A call has changed if its bytes or its input shapes differ. Time alone changes none.",
    choices("B less A", views, page.changes.length || !page.times.length ? 0 : 1));
}

function comparisonPage(page) {
  const { runs, flames } = page;
  const splits = splitCards(runs.map((run, i) => [SIDES[i], run.mean]));
  const sides = { run: "B", baseline: "A" };
  const flameViews = flames.peak && haveMemory(page)
    ? [flameView("At the peak", flames.peak, "bytes", sides), flameView("At the step's end", flames.live, "bytes", sides)]
    : [];
  const notes = [...page.notes, ...runs.flatMap((run, i) => run.notes.map((note) => `${SIDES[i]}: ${note}`))];
  return {
    subject: `${runs[0].name} and ${runs[1].name}`,
    sections: [
      comparisonVerdict(page),
      stepsSection(runs, SIDES),
      section("time", "Where time goes", splits.length > 0 && "Each run's mean step, over its ranks.",
        splits.length ? pair(splits) : whyNoSplits(runs[0])),
      differencesSection(page),
      memorySection(runs, SIDES, page.rankCount > 1 && "The rank whose memory differs most.", flameViews),
      notesSection(notes, []),
    ],
  };
}
