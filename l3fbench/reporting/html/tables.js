// The width of the page's text in a window of 1280 px.
const WIDEST_TABLE_PX = 1220;

// Takes the columns `from` up to `to` out of a table.
function removeColumns(table, from, to) {
  for (const row of table.rows) {
    let start = 0;
    for (const cell of [...row.cells]) {
      const lost = Math.max(0, Math.min(start + cell.colSpan, to) - Math.max(start, from));
      start += cell.colSpan;
      if (lost === cell.colSpan) cell.remove();
      else if (lost) cell.colSpan -= lost;
    }
  }
}

// Sets a table that is too wide more tightly. If that is not enough, its last columns go to a further table
// below, which repeats the leading columns of words.
function fitTable(table) {
  const isTooWide = (each) => each.offsetWidth > Math.max(WIDEST_TABLE_PX, each.parentElement.clientWidth);
  if (isTooWide(table)) table.classList.add("tight");
  if (!isTooWide(table)) return;
  const headings = [...table.querySelectorAll("th[scope=col]")];
  const repeated = Math.max(1, headings.findIndex((heading) => heading.matches(".number")));
  const fits = (cell) => cell.offsetLeft + cell.offsetWidth <= WIDEST_TABLE_PX;
  // The columns under one heading stay together, if they fit.
  const [byGroup, byColumn] = [[...table.rows[0].cells], headings].map((cells) => cells.filter(fits).reduce((sum, cell) => sum + cell.colSpan, 0));
  const end = byGroup > repeated ? byGroup : Math.max(byColumn, repeated + 1);
  if (end >= headings.length) return;
  const rest = table.cloneNode(true);
  removeColumns(table, end, Infinity);
  removeColumns(rest, repeated, end);
  table.after(rest);
  fitTable(rest);
}

document.querySelectorAll("table").forEach(fitTable);

// A click on a heading sorts by it; a second reverses; a third restores the report's order.
for (const table of document.querySelectorAll("table")) {
  const body = table.tBodies[0];
  const given = [...body.rows];
  const headings = [...table.querySelectorAll("th[scope=col]")];
  headings.forEach((heading, column) => heading.addEventListener("click", () => {
    const cycle = heading.dataset.first === "descending" ? ["descending", "ascending"] : ["ascending", "descending"];
    const order = cycle[cycle.indexOf(heading.getAttribute("aria-sort")) + 1];
    headings.forEach((other) => other.removeAttribute("aria-sort"));
    if (!order) return body.append(...given);
    heading.setAttribute("aria-sort", order);
    const sign = order === "ascending" ? 1 : -1;
    body.append(...[...given].sort((first, second) => {
      const [a, b] = [first.cells[column], second.cells[column]];
      if (a.dataset.value === undefined) {
        return sign * a.textContent.localeCompare(b.textContent, "en", { numeric: true });
      }
      const [x, y] = [Number(a.dataset.value), Number(b.dataset.value)];
      // Missing values go last in both directions.
      if (isNaN(x) || isNaN(y)) return isNaN(x) - isNaN(y);
      return sign * ((x > y) - (x < y));
    }));
  }));
}
