// The page's small parts. Names come from the job, so strings only ever become text nodes.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else if (isKnown(value)) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child || child === 0) element.append(child);
  }
  return element;
}

// Children may be nested in arrays, and false ones are left out.
const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const card = (...children) => html("div", { class: "card stack" }, children);
const bar = (...children) => html("div", { class: "bar" }, children);
const pair = (...children) => html("div", { class: "pair" }, children);
const heading = (...children) => html("h3", {}, children);
const code = (text) => html("code", {}, text);
const faint = (...children) => html("p", { class: "faint" }, children);
const small = (...children) => html("p", { class: "small" }, children);
const empty = (...children) => html("p", { class: "empty" }, children);
const link = (id, text) => html("a", { href: `#${id}` }, text);
const colourOf = (name) => `--colour: var(--${name})`;

function section(id, title, lead, ...children) {
  const parts = [html("h2", {}, title), lead && faint(lead), children];
  return html("section", { id, "data-title": title }, parts);
}

function noteList(notes) {
  return html("ul", { class: "notes" }, notes.map((note) => html("li", {}, note)));
}

// Each entry is a label, a colour and, unless it is a square, a shape.
function legend(entries) {
  const key = ([label, colour, shape]) =>
    html("span", {}, html("i", { class: shape, style: colourOf(colour) }), label);
  return html("div", { class: "legend" }, entries.filter(Boolean).map(key));
}

function figures(entries) {
  const figure = ([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value));
  return html("dl", { class: "card figures" }, entries.filter(Boolean).map(figure));
}

// A card with one of several views, each a label and a function that makes it.
function choices(title, views, first = 0) {
  const body = html("div", { class: "stack" });
  const show = (chosen) => {
    buttons.forEach((button, i) => button.setAttribute("aria-pressed", i === chosen));
    body.replaceChildren();
    fill(body, {}, [views[chosen][1]()]);
  };
  const buttons = views.map(([label], i) => html("button", { onclick: () => show(i) }, label));
  show(first);
  const group = html("div", { class: "choices", role: "group", "aria-label": title }, buttons);
  return card(bar(heading(title), views.length > 1 ? group : small(views[0][0])), body);
}

// It is made when it is first opened.
function folded(label, make) {
  const ontoggle = () => details.children.length === 1 && fill(details, {}, [make()]);
  const details = html("details", { ontoggle }, html("summary", {}, label));
  return details;
}
