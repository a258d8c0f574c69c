// What charts share: an axis of steps, and a cursor that the mouse and the arrow keys move.

const MARGIN = { left: 76, right: 20, bottom: 36 };
const PIXELS_PER_TICK = 100;

// 1, 2 or 5 times a power of ten.
function roundStride(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least * 0.999);
}

function multiplesOf(stride, from, to) {
  const first = Math.ceil(from / stride - 1e-9);
  const length = Math.min(Math.floor(to / stride + 1e-9) - first + 1, 40);
  return Array.from({ length }, (_, i) => (first + i) * stride);
}

// A step is one unit wide, around its number.
function stepAxis({ first, last }, width, bottom) {
  const pixels = width - MARGIN.left - MARGIN.right;
  const steps = last - first + 1;
  const x = (step) => MARGIN.left + ((step - first + 0.5) / steps) * pixels;
  const stride = roundStride(Math.max(1, (steps * PIXELS_PER_TICK) / pixels));
  const tick = (step) => [
    svg("line", { class: "grid", x1: x(step), x2: x(step), y1: bottom, y2: bottom + 4 }),
    svg("text", { x: x(step), y: bottom + 17, "text-anchor": "middle" }, countLabel(step || 0)),
  ];
  const middle = MARGIN.left + pixels / 2;
  const title = svg("text", { x: middle, y: bottom + 33, "text-anchor": "middle" }, "step");
  return { x, marks: [multiplesOf(stride, first, last).map(tick), title] };
}

// The steps of a column, for data that has `first`, `last` and `width`.
function columnSteps(data, index) {
  const first = data.first + index * data.width;
  return { first, last: Math.min(first + data.width - 1, data.last) };
}

function nearestIndex(places, wanted) {
  const distance = (i) => Math.abs(places[i] - wanted);
  return places.reduce((best, _, i) => (distance(i) < distance(best) ? i : best), 0);
}

// Gives the move along columns and rows.
const PLOT_KEYS = {
  ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1],
  PageUp: [-10, 0], PageDown: [10, 0], Home: [-Infinity, 0], End: [Infinity, 0],
};

// `draw` takes the width, and gives `shapes`, the pixel places of `columns` and `rows`, and `read`.
// That takes a column and a row, and gives the `cursor` and the `lines` to show.
function plot(label, height, start, draw) {
  const picture = svg("svg", { height, "aria-hidden": true });
  const cursor = svg("g", {});
  const readout = html("div", { class: "readout", role: "status", hidden: "" });
  let [column, row] = start;
  let drawn;

  const moveTo = (wantedColumn, wantedRow) => {
    column = Math.max(0, Math.min(wantedColumn, drawn.columns.length - 1));
    row = Math.max(0, Math.min(wantedRow, drawn.rows.length - 1));
    const reading = drawn.read(column, row);
    cursor.replaceChildren(reading.cursor);
    readout.replaceChildren(...reading.lines.filter(Boolean).map((line) => html("p", {}, line)));
    readout.hidden = false;
    const x = drawn.columns[column];
    const fits = x + 16 + readout.offsetWidth < area.clientWidth;
    readout.style.left = `${fits ? x + 16 : Math.max(0, x - 16 - readout.offsetWidth)}px`;
    readout.style.top = `${drawn.rows[row] + 12}px`;
  };
  const hide = () => {
    cursor.replaceChildren();
    readout.hidden = true;
  };
  const onpointermove = (event) => {
    const box = area.getBoundingClientRect();
    moveTo(nearestIndex(drawn.columns, event.clientX - box.left),
      nearestIndex(drawn.rows, event.clientY - box.top));
  };
  const onkeydown = (event) => {
    const move = PLOT_KEYS[event.key];
    if (event.key === "Escape") hide();
    if (!move || event.altKey || event.metaKey || (move[1] && drawn.rows.length === 1)) return;
    event.preventDefault();
    moveTo(column + move[0], row + move[1]);
  };
  const redraw = () => {
    drawn = draw(Math.max(area.clientWidth, 240));
    picture.replaceChildren();
    fill(picture, {}, [drawn.shapes, cursor]);
    hide();
  };

  const area = html("div", {
    class: "plot", tabindex: 0, role: "application",
    "aria-label": `${label}. The arrow keys read its values.`,
    onpointermove, onkeydown, onpointerleave: hide, onblur: hide, onfocus: () => moveTo(column, row),
  }, picture, readout);
  redraw();
  new ResizeObserver(redraw).observe(area);
  return area;
}
