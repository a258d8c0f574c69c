// Step time over the run, of one run or two.

// A value so far above the usual would flatten all the others.
const OFF_SCALE = 4;

function stepPoints(run, name) {
  return run.steps.points.flatMap((values, i) => {
    if (!values) return [];
    const [y, low, high, longestStep, longestRank, hasDetail, hasCompile, hasSums] = values;
    const steps = columnSteps(run.steps, i);
    const place = [
      run.steps.width > 1 && isKnown(longestStep) && `step ${longestStep}`,
      run.rankCount > 1 && `rank ${longestRank}`,
    ].filter(Boolean).join(" on ");
    const describe = () => [
      `${name}${low < high || hasSums ? "mean " : ""}${durationLabel(y)}`,
      low < high && `${name}longest ${durationLabel(high)}${place && `, ${place}`}`,
      hasDetail && !run.importedFrom && `${name}operators were recorded, which takes time`,
      hasCompile && `${name}includes compilation`,
      hasSums && `${name}old steps are summed up: only their mean is known`,
    ].filter(Boolean).map(capital);
    const ring = hasDetail && !run.importedFrom && run.steps.width === 1 && run.level !== "op";
    return { ...steps, y, low, high, ring, describe };
  });
}

function scaleTop(lines) {
  const usual = highest(lines.map(({ points }) => {
    const means = points.map((point) => point.y).sort((a, b) => a - b);
    return means[Math.floor(0.9 * (means.length - 1))] ?? 0;
  }));
  const highs = lines.flatMap((line) => line.points.map((point) => point.high));
  const top = highest(highs);
  const ordinary = highest(highs.filter((high) => high <= OFF_SCALE * usual));
  return top > OFF_SCALE * usual ? Math.max(1.5 * usual, ordinary) : top;
}

function whyNoSteps(run) {
  if (!run.hasClock) return empty("These files give the order of events, and no times. Record the job with ", code("steptrace run"), " to time its steps.");
  if (run.importedFrom) return empty("These files mark no whole step. Have the profiler mark steps, or record the job with ", code("steptrace run"), ".");
  return empty("No step finished in what was chosen. If the job's loop is not recognised, call ", code("steptrace.step()"), " at the end of each iteration.");
}

function stepRemarks(run, name) {
  const { startUpStep, startUpNs, width, points } = run.steps;
  return [
    width > 1 && `${name}each point stands for ${countLabel(width)} steps.`,
    isKnown(startUpStep) && `${name}step ${startUpStep} holds start-up and took up to ${durationLabel(startUpNs)}; it is left out.`,
    points.some((point) => point?.[7]) && `${name}old steps were summed up to save space, so a single slow one among them may not show.`,
  ].filter(Boolean).map(capital);
}

function stepChartRange(runs, marks) {
  return stepRange(runs.map((run) => run.steps).filter((steps) => steps.points.length), marks);
}

// `names` are empty for one run.
function stepsSection(runs, names) {
  const prefix = (i) => (names[i] ? `${names[i]}: ` : "");
  const lines = runs.map((run, i) => ({ colour: `series-${i}`, points: stepPoints(run, prefix(i)) }));
  const points = lines.flatMap((line) => line.points);
  if (!points.length) return section("steps", "Step time", null, whyNoSteps(runs[0]));
  const marks = runs.flatMap((run, i) => findingMarks(run, undefined, names[i]));
  const top = scaleTop(lines);
  const hasBand = points.some((point) => point.low < point.high);
  const chart = lineChart({ label: "Step time", lines, marks, unitOf: timeUnit, top, range: stepChartRange(runs, marks) });
  const remarks = [
    runs.map((run, i) => stepRemarks(run, prefix(i))),
    points.some((point) => point.high > top) && "A triangle marks a time that is off the scale.",
    marks.length > MOST_MARKS && `Only the first ${MOST_MARKS} findings are marked.`,
  ];
  return section("steps", "Step time", !names[0] && runs[0].stepsAre && `Steps are ${runs[0].stepsAre}.`,
    card(
      legend([
        ...runs.map((run, i) => [names[i] ? `${names[i]}: ${run.name}` : hasBand ? "mean" : "step time", `series-${i}`, "solid"]),
        hasBand && ["shortest to longest", "series-0", "band"],
        points.some((point) => point.ring) && ["operators recorded", "series-0", "ring"],
      ]),
      chart,
      small(remarks.flat(2).filter(Boolean).join(" "))));
}
