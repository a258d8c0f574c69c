// Bars that split a whole into parts. Each part is its index in the data, a name and a colour.

const MOST_BARS = 8;

const SPLITS = {
  phases: {
    title: "By phase",
    parts: [[1, "loader", 2], [2, "forward", 0], [3, "backward", 3], [4, "optimizer", 5], [5, "compile", 4], [0, "other", "rest"]],
  },
  parts: {
    title: "By what a rank worked on or waited for",
    parts: [[0, "work", 0], [1, "loader", 2], [2, "GC", 5], [3, "I/O", 6], [5, "device", 3], [6, "CPU queue", 4], [4, "other ranks", 1]],
  },
  uses: {
    title: "Compute and communication",
    parts: [[0, "compute", 0], [2, "both at once", 3], [1, "communication", 1], [3, "idle", "rest"]],
  },
  tasks: {
    title: "On the device, while kernels were recorded",
    parts: [[0, "compute", 0], [2, "both at once", 3], [1, "communication", 1], [3, "copies", 2], [4, "idle", "rest"]],
  },
};

// Each bar is a label and its amounts.
function splitBars(allParts, bars, amountLabel) {
  const parts = allParts.filter(([index]) => bars.some(([, amounts]) => amounts[index] > 0));
  const longest = highest(bars.map(([, amounts]) => sum(amounts)));
  const row = ([label, amounts]) => {
    const present = parts.filter(([index]) => amounts[index] > 0);
    const lines = present.map(([index, name]) =>
      `${name}: ${amountLabel(amounts[index])} (${shareLabel(amounts[index], sum(amounts))})`);
    const piece = ([index, , colour]) =>
      html("i", { style: `width: ${(100 * amounts[index]) / longest}%; ${colourOf(`series-${colour}`)}` });
    return [
      html("span", {}, label),
      html("div", { class: "parts", tabindex: 0, role: "img", "aria-label": `${label}: ${lines.join(", ")}` },
        present.map(piece),
        html("div", { class: "readout" }, [label, ...lines].map((line) => html("p", {}, line)))),
      html("span", {}, amountLabel(sum(amounts))),
    ];
  };
  return [
    legend(parts.map(([, name, colour]) => [name, `series-${colour}`])),
    html("div", { class: "split" }, bars.map(row)),
  ];
}

// Each owner is a label and an object with some of the splits. A split of one part says nothing.
function splitCards(owners) {
  return Object.entries(SPLITS).flatMap(([key, { title, parts }]) => {
    const bars = owners.filter(([, owner]) => owner[key]).map(([label, owner]) => [label, owner[key]]);
    const says = bars.some(([, amounts]) => amounts.slice(key === "tasks" ? 0 : 1).some((ns) => ns > 0));
    return says ? card(heading(title), splitBars(parts, bars, durationLabel)) : [];
  });
}

function whyNoSplits(run) {
  if (!run.mean.phases) return whyNoSteps(run);
  return run.importedFrom
    ? empty("These files show no phases or waits within a step. ", code("steptrace run"), " records them.")
    : empty("No phase or wait was seen within a step. Phases come from PyTorch and MindSpore; ", code("steptrace doctor"), " says what can be traced.");
}

function timeSection(run) {
  const isCut = run.rankCount > MOST_BARS;
  const ranks = run.ranks.slice(0, isCut ? MOST_BARS - 1 : MOST_BARS);
  if (!isCut) ranks.sort((a, b) => a.rank - b.rank);
  const cards = splitCards([
    ...(isCut ? [["all ranks", run.mean]] : []),
    ...ranks.map((rank) => [`rank ${rank.rank}`, rank]),
    ...run.devices.map((device) => [`rank ${device.rank}, ${device.device}`, device]),
  ]);
  const lead = cards.length > 0 && run.mean.phases &&
    "Each bar is a rank's mean step. Start-up and compilation are left out where there are other steps. " +
    (isCut ? "Below the mean of all ranks come those in findings, then the latest." : "");
  const cpu = run.flames.cpu
    ? choices("CPU time by call stack", [flameView("Sampled", run.flames.cpu, "ns")])
    : !run.importedFrom && small("For CPU time by call stack, record with ", code("steptrace run --sample-hz 99"), ".");
  return section("time", "Where time goes", lead, cards.length ? pair(cards) : whyNoSplits(run), cpu);
}
