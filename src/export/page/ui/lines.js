// A chart of lines over steps, with findings marked above it.
// A line has a `colour`, `points` and perhaps `dashed`. A point has steps `first` to `last`, a `y`,
// and perhaps `low` and `high`, a `ring`, and `describe`, which gives the lines of its read-out.

const PLOT_HEIGHT = 190;
const LANE_HEIGHT = 21;
const MOST_MARKS = 6;
const middleOf = (point) => (point.first + point.last) / 2;

// From zero to a round number at or above `top`.
function valueAxis(top, unitOf, width, bottom) {
  const [size, , name] = unitOf(top);
  const stride = roundStride(Math.max(top / size / 5, size === 1 ? 1 : 0.01));
  const end = Math.ceil(Math.max(top, 1) / size / stride) * stride;
  const y = (value) => bottom - Math.min(value / size / end, 1) * PLOT_HEIGHT;
  const tick = (value) => {
    const at = y(value * size);
    const label = value ? `${Number(value.toPrecision(4))} ${name}` : "0";
    return [
      svg("line", { class: "grid", x1: MARGIN.left, x2: width - MARGIN.right, y1: at, y2: at }),
      svg("text", { x: MARGIN.left - 8, y: at + 4, "text-anchor": "end" }, label),
    ];
  };
  return { y, end: end * size, marks: multiplesOf(stride, 0, end).map(tick) };
}

// Stretches of points without a gap in their steps.
function unbroken(points) {
  const stretches = [];
  points.forEach((point, i) => {
    if (!i || point.first > points[i - 1].last + 1) stretches.push([]);
    stretches[stretches.length - 1].push(point);
  });
  return stretches;
}

function lineShapes(line, x, { y, end }) {
  const path = (points, key) =>
    points.map((point) => `${x(middleOf(point)).toFixed(1)},${y(point[key]).toFixed(1)}`).join(" ");
  const dot = (point, kind) =>
    svg("circle", { class: kind, cx: x(middleOf(point)), cy: y(point.y), r: 2.5 });
  const stretch = (points) => [
    isKnown(points[0].high) &&
      svg("polygon", { class: "band", points: `${path(points, "high")} ${path([...points].reverse(), "low")}` }),
    points.length === 1
      ? dot(points[0], "dot")
      : svg("polyline", { class: line.dashed ? "line dashed" : "line", points: path(points, "y") }),
  ];
  const offScale = (point) =>
    svg("path", { class: "dot off-scale", d: `M${x(middleOf(point))},${y(end) - 7} l4.5,7 h-9 z` });
  return svg("g", { style: colourOf(line.colour) },
    (line.isContinuous ? [line.points] : unbroken(line.points)).map(stretch),
    line.points.filter((point) => point.ring).map((point) => dot(point, "ring")),
    line.points.filter((point) => (point.high ?? point.y) > end * 1.001).map(offScale));
}

// A mark has steps `first` to `last`, a `label` and a `tone`.
function markShape(mark, lane, x, width, bottom) {
  const [left, right] = [x(mark.first), x(mark.last)];
  const y = lane * LANE_HEIGHT + 11;
  const fits = left + 7 * mark.label.length < width;
  return svg("g", { class: `mark ${mark.tone}` },
    svg("text", { x: fits ? left + 5 : right, y, "text-anchor": fits ? "start" : "end" }, mark.label),
    svg("rect", { x: left - 1.5, y: y + 4, width: right - left + 3, height: 3, rx: 1.5 }),
    svg("line", { x1: left, x2: left, y1: y + 7, y2: bottom }));
}

// The steps that an axis needs for these points and marks. A fault may lie in the step after the last.
function stepRange(points, marks) {
  const first = points.reduce((least, point) => Math.min(least, point.first), Infinity);
  const last = highest(points.map((point) => point.last));
  return {
    first: first - marks.some((mark) => mark.first === first - 1),
    last: last + marks.some((mark) => mark.first === last + 1),
  };
}

function marksWithin(marks, { first, last }) {
  const within = marks.filter((mark) => mark.first <= last && mark.last >= first);
  return within.slice(0, MOST_MARKS).map((mark) =>
    ({ ...mark, first: Math.max(mark.first, first), last: Math.min(mark.last, last) }));
}

// `top` may lie below some values, which are then marked as off the scale.
function lineChart({ label, lines, marks = [], unitOf, top, range }) {
  const points = lines.flatMap((line) => line.points);
  const steps = range ?? stepRange(points, marks);
  const shownMarks = marksWithin(marks, steps);
  const plotTop = shownMarks.length * LANE_HEIGHT + 12;
  const bottom = plotTop + PLOT_HEIGHT;
  const stops = [...new Set(points.map(middleOf))].sort((a, b) => a - b);
  const linesAt = (step) => {
    const here = lines.map((line) => line.points.find((point) => point.first <= step && step <= point.last));
    const found = here.filter(Boolean);
    return [
      rangeLabel("Step", Math.min(...found.map((p) => p.first)), Math.max(...found.map((p) => p.last))),
      ...found.flatMap((point) => point.describe?.() ?? []),
    ];
  };

  return plot(label, bottom + MARGIN.bottom, [0, 0], (width) => {
    const { x, marks: stepMarks } = stepAxis(steps, width, bottom);
    const values = valueAxis(top ?? highest(points.map((p) => p.high ?? p.y)), unitOf, width, bottom);
    const columns = stops.map(x);
    return {
      shapes: [
        values.marks, stepMarks,
        shownMarks.map((mark, lane) => markShape(mark, lane, x, width, bottom)),
        lines.filter((line) => line.points.length).map((line) => lineShapes(line, x, values)).reverse(),
      ],
      columns,
      rows: [plotTop],
      read: (i) => ({
        cursor: svg("line", { class: "cursor", x1: columns[i], x2: columns[i], y1: plotTop, y2: bottom }),
        lines: linesAt(stops[i]),
      }),
    };
  });
}
