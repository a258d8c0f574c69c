// The page of one run.

const FIRST_NOTES = 3;
const SIGNAL_NAMES = { 2: "SIGINT", 6: "SIGABRT", 9: "SIGKILL", 11: "SIGSEGV", 15: "SIGTERM" };

const chosenAttempt = (run) => run.attempts.find(({ number }) => number === run.attempt);

function endingOf({ signal, code: status, ended, ns }) {
  const took = durationLabel(ns);
  if (signal) return `was ended by ${SIGNAL_NAMES[signal] ?? `signal ${signal}`} after ${took}`;
  if (isKnown(status)) return `exited with status ${status} after ${took}`;
  return ended ? `ended after ${took}` : `has ${took} recorded, and no end: it is still running, or its recording was cut off`;
}

function historyOf(run) {
  if (run.importedFrom) return `Imported from ${run.importedFrom}.`;
  const subject = run.attemptCount > 1 ? `Attempt ${run.attempt} of ${run.attemptCount}` : "The job";
  return `${subject} ${endingOf(chosenAttempt(run))}.`;
}

function choiceOf({ chosen: { ranks, steps, from, to } }) {
  const parts = [
    ranks && `ranks ${ranks}`, steps && `steps ${steps}`,
    isKnown(from) && `from ${durationLabel(from)}`, isKnown(to) && `up to ${durationLabel(to)}`,
  ].filter(Boolean);
  return parts.length > 0 && ` Chosen: ${parts.join("; ")}.`;
}

// A run in which little could be seen is not called healthy.
function verdictOf(run) {
  const { code: status, signal, ended } = chosenAttempt(run);
  if (run.findings.length) return [findingsHeadline(run.findings), toneOf(run.findings[0])];
  if (!run.rankCount) return [`No rank was traced${ended ? "" : " so far"}`, "over"];
  const none = `no fault was found${choiceOf(run) ? " in what was chosen" : ""}`;
  if (!run.importedFrom && (signal || status)) return [`The job did not end well, but ${none}`, "over"];
  if (!run.slowdownPermille) return [`${capital(none)}, but speed could not be judged`, "over"];
  if (run.chosen.ranks && run.slowdownPermille > 1000) return ["Other ranks slow down the chosen ones", "warn"];
  return [capital(ended || run.importedFrom ? none : `${none} so far`), "good"];
}

function runFigures(run) {
  const steps = [...new Set([run.fewestSteps, run.mostSteps])].map(countLabel).join(" to ");
  const tensors = run.pools.filter(({ pool }) => pool === "tensor");
  const isWhole = new Set(run.pools.map(({ rank }) => rank)).size === run.ranksWithPools;
  const overhead = run.overheadPpm < 100 ? "<0.01" : (run.overheadPpm / 1e4).toFixed(run.overheadPpm < 1e4 ? 2 : 1);
  return figures([
    ["Ranks", countLabel(run.rankCount)],
    run.hostCount > 0 && ["Hosts", countLabel(run.hostCount)],
    [run.hasSlices ? "Slices of time" : "Steps", steps],
    !run.hasSlices && ["Typical step", durationLabel(run.typicalNs)],
    run.slowdownPermille > 1000 && ["Slowdown, all causes", `${(run.slowdownPermille / 1000).toFixed(2)}×`],
    tensors.length > 0 && isWhole && ["Highest tensor peak", bytesLabel(highest(tensors.map(({ peak }) => peak)))],
    isKnown(run.overheadPpm) && ["Estimated overhead", `${overhead}%`],
    !run.importedFrom && ["Events lost", run.lostEvents ? countLabel(run.lostEvents) : "none"],
  ]);
}

function verdictSection(run) {
  const [headline, tone] = verdictOf(run);
  const limits = run.notes.length > 0 && [" ", link("notes", countOf(run.notes.length, "note")),
    run.notes.length > 1 ? " say" : " says", " what is missing or uncertain."];
  return html("section", { id: "verdict", "data-title": "Verdict" },
    html("h1", { class: tone }, headline),
    faint(historyOf(run), choiceOf(run), limits),
    findingCards(run, true),
    runFigures(run),
    !run.findings.length && run.notes.length > 0 &&
      card(heading(run.notes.length > FIRST_NOTES ? "The first notes" : "Notes"), noteList(run.notes.slice(0, FIRST_NOTES))));
}

function operatorTable(run, side) {
  const rows = side.rows.map(([name, count, total, self, ranks, topRank, topSelf]) =>
    ({ name, count, total, self, ranks, topRank, topSelf }));
  return table(side.title, [
    { title: "Name", kind: "name", value: (row) => row.name },
    { title: "Self", hint: "Without what it calls", sorted: true, value: (row) => row.self, show: durationLabel },
    { title: "Share", value: (row) => row.self, show: (ns) => shareCell(ns, side.ns) },
    { title: "Total", hint: "With what it calls", value: (row) => row.total, show: durationLabel },
    { title: "Calls", value: (row) => row.count, show: countLabel },
    { title: "Mean", hint: "The total over the calls", value: (row) => row.total / row.count, show: durationLabel },
    run.rankCount > 1 && {
      title: "Most on", hint: "The rank with the most self time, and its share",
      value: (row) => (row.self ? row.topSelf / row.self : null),
      show: (_, row) => `rank ${row.topRank} · ${shareLabel(row.topSelf, row.self)}`,
    },
  ], rows);
}

function collectivesCard(run) {
  const ranksOf = (row) => (isKnown(row.sender) ? `${row.sender} to ${row.receiver}` : row.ranks);
  return card(
    bar(heading("Collectives"), small("A transfer begins when the last rank has arrived")),
    table("collectives", [
      { title: "Operation", kind: "name", value: (row) => row.name },
      { title: "Ranks", kind: "name", value: ranksOf },
      { title: "Calls", value: (row) => row.count, show: countLabel },
      { title: "Mean size", value: (row) => row.bytes, show: bytesLabel },
      { title: "Median transfer", value: (row) => row.ns, show: durationLabel },
      { title: "All transfers", sorted: true, value: (row) => row.totalNs, show: durationLabel },
      { title: "Bandwidth", value: (row) => row.bytesPerSecond, show: (bytes) => `${bytesLabel(bytes)}/s` },
    ], run.collectives));
}

function whyNoOperators(run) {
  if (run.importedFrom) return empty("These files hold no operators in what was chosen. ", code("steptrace run"), " records them.");
  if (!run.framework) return empty("Operators come from PyTorch, which was not seen in this job. ", code("steptrace run --level kernel"), " records a device's kernels without it.");
  return empty("None of these steps has operators on record. ", code("steptrace run --level op"),
    " records them on every step, and ", code("--steps"), " on chosen ones.");
}

function operatorsSection(run) {
  const collectives = run.collectives.length > 0 && collectivesCard(run);
  if (!run.operators.length) return section("operators", "Operators", null, whyNoOperators(run), collectives);
  const views = run.operators.map((side) => [capital(side.title), () => operatorTable(run, side)]);
  const hasKernels = run.importedFrom || run.operators.some((side) => !side.isOnHost);
  return section("operators", "Operators", null,
    choices(`Summed over ${run.rankCount > 1 ? `${countOf(run.rankCount, "rank")} and ` : ""}${run.operatorSteps ?? "the recording"}`, views),
    !hasKernels && small("For a device's kernels, copies and runtime calls, record with ", code("steptrace run --level kernel"), "."),
    collectives);
}

function runMemorySection(run) {
  const { leaked, peak, live } = run.flames;
  const views = [leaked?.nodes.length && ["Leaked", leaked], peak && ["At the peak", peak], live && ["At the end", live]];
  const drawn = new Set(run.pools.map(({ rank }) => rank)).size;
  const lead = drawn < run.ranksWithPools &&
    `The pools of ${drawn} of ${countOf(run.ranksWithPools, "rank")}: those in findings, then those with the highest peak.`;
  return memorySection([run], [""], lead, views.filter(Boolean).map(([title, flame]) => flameView(title, flame, "bytes")));
}

function recordingFacts(run) {
  const { began } = chosenAttempt(run);
  const others = run.attempts.filter(({ number }) => number !== run.attempt);
  const unlisted = run.attemptCount - run.attempts.length;
  return [
    run.command && !run.importedFrom && ["The first rank ran ", code(run.command)],
    run.framework && `Framework: ${run.framework}.`,
    began > 0 && `Recorded from ${new Date(began).toISOString().slice(0, 19).replace("T", " ")} UTC${run.level ? ` at level ${run.level}` : ""}.`,
    ...others.map((attempt) => [`Attempt ${attempt.number} ${endingOf(attempt)}. See `, code(`--attempt ${attempt.number}`), "."]),
    unlisted > 0 && `The run holds ${countOf(unlisted, "more attempt")}.`,
  ].filter(Boolean);
}

function notesSection(notes, facts) {
  return section("notes", "Not traced", null,
    notes.length
      ? card(heading("Missing or uncertain in the recording"), noteList(notes))
      : empty("The recording reports nothing as missing."),
    data.cuts.length > 0 && html("div", { id: "cuts", class: "card stack" },
      heading("Left out to keep this page small"), noteList(data.cuts)),
    facts.length > 0 && card(heading("The recording"), noteList(facts)));
}

function reportPage(run) {
  const hung = run.findings.some((finding) => finding.kind === "hang");
  const lost = run.lossySteps ? [`Events were lost in ${run.lossySteps}.`] : [];
  return {
    subject: run.name,
    sections: [
      verdictSection(run),
      hung && stacksSection(run),
      stepsSection([run], [""]),
      latenessSection(run),
      timeSection(run),
      operatorsSection(run),
      runMemorySection(run),
      !hung && stacksSection(run),
      notesSection([...run.notes, ...lost], recordingFacts(run)),
    ],
  };
}
