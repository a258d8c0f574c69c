const data = JSON.parse(document.getElementById("data").textContent);

function showPage({ subject, sections }) {
  const shown = sections.filter(Boolean);
  document.querySelector("main").replaceChildren(...shown);
  document.querySelector("nav").append(...shown.map(({ id, dataset }) => link(id, dataset.title)));
  document.getElementById("subject").textContent = subject;
  document.title = `${subject}: ${document.querySelector("h1").textContent}`;
}

showPage(data.kind === "report" ? reportPage(data) : comparisonPage(data));
