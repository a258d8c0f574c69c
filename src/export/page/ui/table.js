// A table that sorts and searches. A column has a `title`, a `value` of a row to sort by, and may
// have `show` for that value and the row, a `kind` ("text" or "name") and a `hint`.

const FIRST_ROWS = 12;
const MORE_ROWS = 200;
const textOrder = new Intl.Collator("en", { numeric: true });

function shareCell(part, whole) {
  const width = whole > 0 ? Math.min(100, (100 * part) / whole) : 0;
  const meter = html("span", { class: "share" }, html("i", { style: `width: ${width}%` }));
  return [shareLabel(part, whole), meter];
}

function tableCell(column, row) {
  const value = column.value(row);
  const content = !isKnown(value) ? UNKNOWN : column.show ? column.show(value, row) : String(value);
  return html("td", { class: column.kind }, content);
}

// Rows without a value come last either way.
function sortedRows(rows, column, direction) {
  return [...rows].sort((left, right) => {
    const [a, b] = [column.value(left), column.value(right)];
    if (!isKnown(a) || !isKnown(b)) return isKnown(b) - isKnown(a);
    return direction * (typeof a === "string" ? textOrder.compare(a, b) : a - b);
  });
}

function rowMatches(row, columns, words) {
  const searched = columns.filter((column) => column.kind).map((column) => column.value(row));
  const text = searched.join(" ").toLowerCase();
  return words.every((word) => text.includes(word));
}

// The rows come in their first order, which is by the column with `sorted`, if there is one.
function table(name, allColumns, rows) {
  const columns = allColumns.filter(Boolean);
  let sorted = columns.find((column) => column.sorted);
  let direction = -1;
  let limit = FIRST_ROWS;

  const draw = () => {
    const words = search.value.toLowerCase().split(/\s+/);
    const found = rows.filter((row) => rowMatches(row, columns, words));
    const shown = (sorted ? sortedRows(found, sorted, direction) : found).slice(0, limit);
    const cells = (row) => columns.map((column) => tableCell(column, row));
    body.replaceChildren(...shown.map((row) => html("tr", {}, cells(row))));
    heads.forEach((head, i) => {
      if (columns[i] !== sorted) head.removeAttribute("aria-sort");
      else head.setAttribute("aria-sort", direction < 0 ? "descending" : "ascending");
    });
    status.textContent = found.length
      ? `${countLabel(shown.length)} of ${countOf(found.length, "row")}`
      : "No row matches";
    more.hidden = shown.length === found.length;
  };
  const sortBy = (column) => {
    direction = column === sorted ? -direction : column.kind ? 1 : -1;
    sorted = column;
    draw();
  };
  const showMore = () => {
    limit += MORE_ROWS;
    draw();
  };

  const heads = columns.map((column) =>
    html("th", { class: column.kind, scope: "col" },
      html("button", { title: column.hint, onclick: () => sortBy(column) }, column.title)));
  const body = html("tbody", {});
  const label = `Search ${name}`;
  const search = html("input", { type: "search", placeholder: label, "aria-label": label, oninput: draw });
  const status = html("output", { class: "small" });
  const more = html("button", { onclick: showMore }, "Show more");
  draw();
  const grid = html("table", { "aria-label": name }, html("thead", {}, html("tr", {}, heads)), body);
  return [rows.length > 4 && bar(search, status), html("div", { class: "scrolls" }, grid), more];
}
