// Draws the data that flamegraph.c writes. Names come from the job: set them only as text.

// Narrower frames get no element, which bounds the page's size whatever the run's.
const MIN_FRAME_PIXELS = 1;
const MIN_LABEL_PIXELS = 24;
const LIBRARY = /-packages\/|\/lib(64)?\/python3|\(<frozen |\.so[.\d]*\)$|\[vdso\]/;
// Such as "(no stack)" and "(kernel)".
const LABEL = /^\([^()]*\)$/;

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const isDifference = "baseline" in data;
const isTime = data.unit === "ns";
const amountLabel = isTime ? timeLabel : bytesLabel;
const graph = byId("graph");
const nodes = buildTree();
const root = nodes[0];

let zoomed = root;
let current = root;
let elements = new Map();

// A parent comes before its children, so no walk needs recursion, which a deep stack would break.
function buildTree() {
  const all = [];
  const add = (parent, name, ownBefore, ownAfter) => {
    const depth = parent ? parent.depth + 1 : 0;
    const node = { index: all.length, parent, name, depth, ownBefore, ownAfter, children: [] };
    parent?.children.push(node);
    all.push(node);
  };
  add(null, "all", 0, 0);
  for (const [parent, name, before, after] of data.nodes) {
    add(all[parent + 1], data.names[name], before, after);
  }
  const order = new Intl.Collator("en", { numeric: true });
  for (const node of all) node.children.sort((a, b) => order.compare(a.name, b.name));
  return all;
}

// Sets `key` of every node to the sum of `own` over it and all that it calls.
function total(key, own) {
  for (const node of nodes) node[key] = own(node);
  for (let i = nodes.length - 1; i > 0; i--) nodes[i].parent[key] += nodes[i][key];
}

// The larger side sets the width, so a stack that has vanished still shows.
function measure() {
  const changesOnly = byId("changes").checked;
  total("width", ({ ownBefore, ownAfter }) =>
    changesOnly ? Math.abs(ownAfter - ownBefore) : Math.max(ownBefore, ownAfter));
}

function timeLabel(ns) {
  const [size, unit] = ns >= 999.5e6 ? [ns / 1e9, "s"] : [ns / 1e6, "ms"];
  return `${size.toFixed(size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2)} ${unit}`;
}

// A sum of samples has no exact value to show.
function exactLabel(amount) {
  if (isTime) return timeLabel(amount);
  return `${bytesLabel(amount)} (${amount.toLocaleString("en")} bytes)`;
}

function shareLabel(part, whole) {
  const percent = whole ? (100 * part) / whole : 0;
  return part && percent < 0.1 ? "<0.1%" : `${percent.toFixed(1)}%`;
}

function changeLabel({ before, after }, label) {
  if (after === before) return "no change";
  return (after > before ? "+" : "-") + label(Math.abs(after - before));
}

function figuresOf(node) {
  let pool = node;
  while (pool.depth > 1) pool = pool.parent;
  const parts = [exactLabel(node.after), `${shareLabel(node.after, root.after)} of all`];
  if (pool !== node && root.children.length > 1) {
    parts.push(`${shareLabel(node.after, pool.after)} of ${pool.name}`);
  }
  if (isDifference) {
    parts[0] = `from ${exactLabel(node.before)} to ${parts[0]}`;
    parts.unshift(changeLabel(node, exactLabel));
  }
  return parts.join(" · ");
}

function showDetails(node) {
  byId("name").textContent = node.name;
  byId("figures").textContent = figuresOf(node);
}

// The class of its colour, and a shade from 0 to 1.
function colourOf(node) {
  if (isDifference) {
    const change = node.after - node.before;
    const kind = change > 0 ? "grew" : change < 0 ? "shrank" : "same";
    return [kind, Math.abs(change) / Math.max(node.before, node.after, 1)];
  }
  let hash = 0;
  for (const letter of node.name) hash = (hash * 31 + letter.codePointAt(0)) % 997;
  const isFrame = node.depth > 1 && !LABEL.test(node.name);
  return [!isFrame ? "group" : LIBRARY.test(node.name) ? "library" : "own", hash / 997];
}

function labelOf(node) {
  const withoutFolders = node.name.replace(/ \([^()]*\/([^/]*)$/, " ($1");
  const size = isDifference ? changeLabel(node, amountLabel) : amountLabel(node.after);
  return `${withoutFolders} · ${size}`;
}

// `left` and `width` are shares of the graph's width, which is `pixels`.
function addFrame(node, left, width, pixels) {
  const element = document.createElement("div");
  const [kind, shade] = colourOf(node);
  element.id = `frame-${node.index}`;
  element.className = `frame ${kind}`;
  element.classList.toggle("above", node.depth < zoomed.depth);
  element.classList.toggle("match", node.matches);
  element.setAttribute("role", "treeitem");
  element.setAttribute("aria-level", node.depth + 1);
  element.setAttribute("aria-label", node.name);
  element.style.setProperty("--shade", shade.toFixed(3));
  element.style.left = `${100 * left}%`;
  element.style.width = `${100 * width}%`;
  element.style.top = `calc(${node.depth} * var(--row))`;
  if (width * pixels >= MIN_LABEL_PIXELS) element.textContent = labelOf(node);
  element.onclick = () => zoom(node);
  element.onmouseenter = () => showDetails(node);
  elements.set(node, element);
}

function draw() {
  byId("empty").hidden = root.width > 0;
  byId("empty").textContent = nodes.length > 1 ? "Nothing changed." : data.whyEmpty;
  byId("reset").disabled = zoomed === root;
  graph.hidden = !root.width;

  const pixels = graph.clientWidth;
  elements = new Map();
  for (let node = zoomed.parent; node; node = node.parent) addFrame(node, 0, 1, pixels);
  let deepest = 0;
  for (const pending = root.width ? [[zoomed, 0]] : []; pending.length; ) {
    let [node, left] = pending.pop();
    addFrame(node, left, node.width / zoomed.width, pixels);
    deepest = Math.max(deepest, node.depth);
    for (const child of node.children) {
      const width = child.width / zoomed.width;
      if (width * pixels >= MIN_FRAME_PIXELS) pending.push([child, left]);
      left += width;
    }
  }
  const frames = document.createDocumentFragment();
  for (const element of elements.values()) frames.append(element);
  graph.replaceChildren(frames);
  graph.style.height = `calc(${deepest + 1} * var(--row))`;
  select(elements.has(current) ? current : zoomed);
}

function select(node) {
  elements.get(current)?.classList.remove("current");
  current = node;
  elements.get(node)?.classList.add("current");
  graph.setAttribute("aria-activedescendant", `frame-${node.index}`);
  showDetails(node);
}

function zoom(node) {
  zoomed = current = node;
  draw();
}

const widest = (list) => list.reduce((a, b) => (b.width > (a?.width ?? 0) ? b : a), undefined);

// Gives the matches that are inside no other, so that their amounts count once.
function search() {
  const wanted = byId("search").value.toLowerCase();
  const outermost = [];
  for (const node of nodes) {
    node.matches = wanted !== "" && node !== root && node.name.toLowerCase().includes(wanted);
    node.insideMatch = node !== root && (node.parent.matches || node.parent.insideMatch);
    if (node.matches && !node.insideMatch) outermost.push(node);
  }
  const sum = (key) => outermost.reduce((amount, node) => amount + node[key], 0);
  const found = { before: sum("before"), after: sum("after") };
  const summary = isDifference
    ? changeLabel(found, amountLabel)
    : `${amountLabel(found.after)}, ${shareLabel(found.after, root.after)}`;
  byId("matches").textContent = outermost.length ? `Matched: ${summary}` : wanted && "No match";
  draw();
  return outermost;
}

function sibling(node, direction) {
  const row = (node.parent?.children ?? []).filter((other) => other.width > 0);
  return row[row.indexOf(node) + direction];
}

function moveTo(node) {
  if (!node) return;
  // Zooming reaches a frame that is outside the view or too narrow to draw.
  if (elements.has(node)) select(node);
  else zoom(node);
  elements.get(node).scrollIntoView({ block: "nearest" });
}

const GRAPH_KEYS = {
  ArrowUp: () => moveTo(current.parent),
  ArrowDown: () => moveTo(widest(current.children)),
  ArrowLeft: () => moveTo(sibling(current, -1)),
  ArrowRight: () => moveTo(sibling(current, 1)),
  Enter: () => zoom(current),
};

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const inSearch = event.target === byId("search");
  if (event.key === "Escape") {
    byId("search").value = "";
    zoomed = current = root;
    search();
    graph.focus();
  } else if (inSearch && event.key === "Enter") {
    zoom(widest(search()) ?? zoomed);
    graph.focus();
  } else if (!inSearch && event.key === "/") {
    byId("search").select();
    byId("search").focus();
  } else if (event.key in GRAPH_KEYS && !event.target.closest("#controls")) {
    graph.focus({ preventScroll: true });
    GRAPH_KEYS[event.key]();
  } else {
    return;
  }
  event.preventDefault();
}

function addText(parent, tag, text, className = "") {
  parent.append(Object.assign(document.createElement(tag), { textContent: text, className }));
}

function describePage() {
  document.title = `${data.title}: ${data.run}`;
  byId("title").textContent = data.title + (isDifference ? ": the difference" : "");
  byId("subject").textContent = data.run + (isDifference ? ` against ${data.baseline}` : "");
  byId("changes-label").hidden = !isDifference;
  const legend = isDifference
    ? { grew: "grew", shrank: "shrank", same: "no change" }
    : { own: "your code", library: "libraries" };
  for (const [kind, text] of Object.entries(legend)) addText(byId("legend"), "span", text, kind);
  byId("legend").hidden = nodes.length === 1;
  for (const note of data.notes) {
    if (nodes.length > 1 || note !== data.whyEmpty) addText(byId("notes"), "li", note);
  }
}

describePage();
total("before", (node) => node.ownBefore);
total("after", (node) => node.ownAfter);
measure();
search();

byId("search").oninput = search;
byId("reset").onclick = () => zoom(root);
byId("changes").onchange = () => {
  measure();
  zoom(zoomed.width ? zoomed : root);
};
graph.onmouseleave = () => showDetails(current);
document.onkeydown = onKey;
window.onresize = draw;
