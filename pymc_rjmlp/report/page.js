const alphabet = new Intl.Collator("en", { numeric: true });

function sortBy(head) {
  const numeric = head.classList.contains("number");
  const before = head.getAttribute("aria-sort");
  const descending = before ? before === "ascending" : numeric;
  for (const other of head.parentNode.cells) other.removeAttribute("aria-sort");
  head.setAttribute("aria-sort", descending ? "descending" : "ascending");

  const body = head.closest("table").tBodies[0];
  const rows = Array.from(body.rows, (row) => {
    const cell = row.cells[head.cellIndex];
    const number = Number(cell.dataset.key?.replace("inf", "Infinity"));
    return { row, blank: cell.textContent === "", key: numeric ? number : cell.textContent };
  });
  const compare = numeric ? (a, b) => a - b : alphabet.compare;
  // Blank cells go last in either direction.
  rows.sort((a, b) => a.blank - b.blank || (descending ? -1 : 1) * compare(a.key, b.key) || 0);
  body.append(...rows.map(({ row }) => row));
}

for (const head of document.querySelectorAll("table.sortable th")) {
  head.addEventListener("click", () => sortBy(head));
}
