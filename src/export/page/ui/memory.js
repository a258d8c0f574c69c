// Memory over the steps, what it is for, and who holds it.

const MEMORY_USES = [[0, "weights", 0], [1, "gradients", 3], [2, "optimizer state", 5], [3, "activations", 2], [4, "other", "rest"]];
const PEAK = 2;
const LIVE = 3;
const RESERVED = 4;

const poolKind = (pool) => `${pool.device.split(":")[0]} ${pool.pool}`;

// Figures hold until they change, so a line has no gaps.
function poolLines({ pool, name }, index) {
  const describe = (values) => () =>
    `${name}: peak ${bytesLabel(values[PEAK])}, ${bytesLabel(values[LIVE])} at the end` +
    (isKnown(values[RESERVED]) ? `, ${bytesLabel(values[RESERVED])} reserved` : "");
  return [PEAK, LIVE].map((field) => ({
    colour: `series-${index % 7}`,
    dashed: field === PEAK,
    isContinuous: true,
    points: pool.points.map((values) =>
      ({ first: values[0], last: values[1], y: values[field], describe: field === LIVE ? describe(values) : null })),
  }));
}

function poolView(pools, marks) {
  return [
    legend([
      ...pools.map(({ name }, i) => [name, `series-${i % 7}`]),
      ["at the step's end", "faint", "solid"], ["peak within the step", "faint", "dashed"],
    ]),
    lineChart({ label: "Memory", lines: pools.flatMap(poolLines), marks, unitOf: bytesUnit }),
  ];
}

function residentLine(run, name, index) {
  const points = run.steps.rss.flatMap(([y, rank], i) => !y ? [] : {
    ...columnSteps(run.steps, i), y,
    describe: () => `${name && `${name}: `}${bytesLabel(y)}${run.rankCount > 1 ? ` on rank ${rank}` : ""}`,
  });
  return { name, colour: `series-${index}`, isContinuous: true, points };
}

function residentView(lines, marks) {
  return [
    legend(lines.map(({ name, colour }) => [`${name && `${name}: `}resident memory of the largest rank`, colour, "solid"])),
    lineChart({ label: "Resident memory", lines, marks, unitOf: bytesUnit }),
  ];
}

function namedPools(runs, names) {
  return runs.flatMap((run, i) => run.pools.map((pool) => ({
    pool,
    name: `${names[i] && `${names[i]}: `}rank ${pool.rank}${pool.device === "cpu" ? "" : `, ${pool.device}`}`,
  })));
}

function memoryChart(runs, names) {
  const marks = runs.flatMap((run, i) => findingMarks(run, isOfMemory, names[i]));
  const pools = namedPools(runs, names).filter(({ pool }) => pool.points?.length);
  const weight = (kind) => 2 * !kind.startsWith("cpu") + kind.endsWith("tensor");
  const kinds = [...new Set(pools.map(({ pool }) => poolKind(pool)))].sort((a, b) => weight(b) - weight(a));
  const views = kinds.map((kind) => [kind, () => poolView(pools.filter(({ pool }) => poolKind(pool) === kind), marks)]);
  const resident = runs.map((run, i) => residentLine(run, names[i], i)).filter((line) => line.points.length);
  if (resident.length) views.push(["process", () => residentView(resident, marks)]);
  return views.length > 0 && choices("Over the steps", views);
}

// Their column makes the table too wide for half a page.
const hasReserves = (pools) => pools.some(({ pool }) => isKnown(pool.reserved));

function poolsCard(pools) {
  const bytes = (title, key) => ({ title, value: ({ pool }) => pool[key], show: bytesLabel });
  return card(heading("Pools"), table("pools", [
    { title: "Owner", kind: "text", value: ({ name }) => name },
    { title: "Pool", kind: "text", value: ({ pool }) => pool.pool },
    bytes("Peak", "peak"),
    { title: "In step", value: ({ pool }) => pool.peakStep },
    bytes("At the end", "live"),
    hasReserves(pools) && bytes("Reserved then", "reserved"),
  ], pools));
}

function usesCard(pools) {
  const split = pools.filter(({ pool }) => pool.uses?.slice(0, -1).some((bytes) => bytes > 0));
  const bars = split.slice(0, MOST_BARS).map(({ pool, name }) => [name, pool.uses]);
  return bars.length > 0 && card(heading("What tensors at the peak are for"), splitBars(MEMORY_USES, bars, bytesLabel));
}

function whyNoPools(run) {
  return run.importedFrom
    ? empty("These files hold no allocations. Turn on the profiler's memory option, or record the job with ", code("steptrace run"), ".")
    : empty("No allocation was recorded. PyTorch's tensors are recorded by default; ", code("steptrace run --host-heap"), " adds malloc and mmap.");
}

function memorySection(runs, names, lead, flameViews) {
  const pools = namedPools(runs, names);
  const chart = memoryChart(runs, names);
  if (!pools.length) return section("memory", "Memory", null, chart, whyNoPools(runs[0]));
  return section("memory", "Memory", lead,
    chart || empty("Memory is drawn by step, and no step finished here. Have the profiler mark steps, or choose more of them."),
    hasReserves(pools) ? [poolsCard(pools), usesCard(pools)] : pair(poolsCard(pools), usesCard(pools)),
    flameViews.length > 0 && choices("By call stack", flameViews));
}
