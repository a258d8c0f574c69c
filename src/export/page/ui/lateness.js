// The heat map of ranks by steps, and the table of ranks.

// Shares of the typical step. They are fixed, so that a healthy job looks calm.
const HEAT_LEVELS = [0.02, 0.05, 0.1, 0.25, 0.5, 1];

const LATENESS_GAPS = {
  oneRank: () => ["Lateness compares ranks, and this run has only one with steps. Put ", code("steptrace run"), " in front of the launcher on every node, with one output directory."],
  noSteps: () => "No step can be compared: that takes one that all ranks finished, past start-up and compilation. Record a longer run, or choose more steps.",
  noCollectives: () => ["No collective was recorded in the ranks' steps, so none is known to wait for another. ", code("steptrace doctor"), " says which libraries can be traced."],
  unlikeSteps: () => ["The ranks' mean steps differ too much in length to be the same steps. Calling ", code("steptrace.step()"), " marks the same on all."],
  noDeviceTimes: () => ["Collectives were seen without times from the devices, so a rank's own time is not known. ", link("notes", "The notes"), " say what was not traced."],
};

function heatLevel(ns, typicalNs) {
  return HEAT_LEVELS.filter((share) => ns >= share * typicalNs).length;
}

function latenessLabel(ns, typicalNs) {
  if (ns <= 0) return ns ? `${durationLabel(-ns)} early` : "on time";
  return `${durationLabel(ns)} late, ${shareLabel(ns, typicalNs)} of a typical step`;
}

function describeCell(run, row, column) {
  const { lateness, typicalNs } = run;
  const steps = columnSteps(lateness, column);
  const host = row.first === row.last && run.ranks.find(({ rank }) => rank === row.first)?.host;
  const title = `${rangeLabel("Rank", row.first, row.last)}${host ? ` (${host})` : ""}, ${rangeLabel("step", steps.first, steps.last)}`;
  if (!row.cells[column]) return [title, "Not compared"];
  const [mean, meanRank, worst, worstRank, worstStep] = row.cells[column];
  const who = (rank) => (row.first < row.last ? `rank ${rank} is ` : "");
  if (lateness.width === 1) return [title, capital(who(meanRank) + latenessLabel(mean, typicalNs))];
  return [
    title,
    `On average, ${who(meanRank)}${latenessLabel(mean, typicalNs)}`,
    `At worst, in step ${worstStep}, ${who(worstRank)}${latenessLabel(worst, typicalNs)}`,
  ];
}

function latestCell(rows, field) {
  let [most, place] = [-Infinity, [0, 0]];
  rows.forEach((row, r) => row.cells.forEach((cell, c) => {
    if (cell && cell[field] > most) [most, place] = [cell[field], [c, r]];
  }));
  return place;
}

// `field` is the place in a cell of the lateness to show.
function heatMap(run, field) {
  const { rows } = run.lateness;
  const rowHeight = Math.max(6, Math.min(30, Math.floor(320 / rows.length)));
  const bottom = rows.length * rowHeight;
  const labelEvery = Math.ceil(20 / rowHeight);
  const range = stepChartRange([run], findingMarks(run));
  const rowLabel = (row, r) => r % labelEvery === 0 &&
    svg("text", { x: MARGIN.left - 8, y: (r + 0.5) * rowHeight + 4, "text-anchor": "end" }, `rank ${row.first}`);

  return plot("Lateness of each rank in each step", bottom + MARGIN.bottom, latestCell(rows, field), (width) => {
    const { x, marks } = stepAxis(range, width, bottom);
    const spans = rows[0].cells.map((_, c) => columnSteps(run.lateness, c))
      .map(({ first, last }) => [x(first - 0.5), x(last + 0.5) - x(first - 0.5)]);
    const gap = spans[0][1] >= 8 ? 1 : 0;
    const box = (c, r) => `M${spans[c][0].toFixed(1)},${r * rowHeight} h${Math.max(spans[c][1] - gap, 1).toFixed(1)} ` +
      `v${rowHeight - (rowHeight >= 8)} H${spans[c][0].toFixed(1)} z`;
    const paths = ["", ...HEAT_LEVELS.map(() => "")];
    rows.forEach((row, r) => row.cells.forEach((cell, c) => {
      if (cell) paths[heatLevel(cell[field], run.typicalNs)] += box(c, r);
    }));
    return {
      shapes: [marks, rows.map(rowLabel), paths.map((d, level) =>
        d && svg("path", { class: "cells", "data-level": level, style: colourOf(`heat-${level}`), d }))],
      columns: spans.map(([left, size]) => left + size / 2),
      rows: rows.map((_, r) => (r + 0.5) * rowHeight),
      read: (c, r) => ({ cursor: svg("path", { class: "cursor", d: box(c, r) }), lines: describeCell(run, rows[r], c) }),
    };
  });
}

function heatView(run, field) {
  const { width, height } = run.lateness;
  const remarks = [
    height > 1 && `A row shows the latest of ${countLabel(height)} ranks.`,
    width > 1 && `A column stands for ${countLabel(width)} steps.`,
    "Not compared are steps that hold start-up, compile, evaluate, lost events, were summed up, or recorded operators on only some ranks.",
  ];
  return [
    legend([
      [`under ${100 * HEAT_LEVELS[0]}%`, "heat-0"],
      ...HEAT_LEVELS.map((share, i) => [`${i ? "" : "from "}${100 * share}%`, `heat-${i + 1}`]),
      ["not compared", "card", "blank"],
    ]),
    heatMap(run, field),
    small(remarks.filter(Boolean).join(" ")),
  ];
}

function ranksTable(run) {
  const has = (key) => run.ranks.some((rank) => isKnown(rank[key]));
  const findingOf = (rank) => run.findings[rank.finding];
  return card(heading("Ranks"), table("ranks", [
    { title: "Rank", kind: "text", value: (rank) => rank.rank },
    has("host") && { title: "Host", kind: "text", value: (rank) => rank.host },
    has("device") && { title: "Device", kind: "text", value: (rank) => rank.device },
    has("finding") && { title: "Named in", kind: "text", value: (rank) => findingOf(rank) && titleOf(findingOf(rank)) },
    { title: "Steps", value: (rank) => rank.steps, show: countLabel },
    { title: "Typical step", value: (rank) => rank.ns, show: durationLabel },
    has("late") && { title: "Mean lateness", value: (rank) => rank.late, show: (ns) => changeLabel(ns, durationLabel) },
    has("lastPermille") && {
      title: "Last to arrive", hint: "The share of its collectives at which it arrived last",
      value: (rank) => rank.lastPermille, show: (permille) => shareCell(permille, 1000),
    },
  ], run.rankCount > FIRST_ROWS ? run.ranks : [...run.ranks].sort((a, b) => a.rank - b.rank)));
}

function latenessSection(run) {
  const { gap, width, isOnDevices } = run.lateness;
  const ranks = run.ranks.length > 0 && ranksTable(run);
  if (gap) {
    const why = run.mean.phases ? empty(LATENESS_GAPS[gap]()) : whyNoSteps(run);
    return section("lateness", "Late ranks", null, why, ranks);
  }
  const views = width > 1
    ? [["Mean", () => heatView(run, 0)], ["Worst step", () => heatView(run, 2)]]
    : [["", () => heatView(run, 0)]];
  return section("lateness", "Late ranks",
    `A rank is late by how much its own time${isOnDevices ? " on the device" : ""} exceeds that of the median rank in the same step. ` +
    "Own time is the step less its waits for other ranks, so a rank that is only held up is not late.",
    choices(`Lateness, as a share of the typical step of ${durationLabel(run.typicalNs)}`, views), ranks);
}
