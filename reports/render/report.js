"use strict";
const byId = (id) => document.getElementById(id);

function filter() {
  const rows = [...byId("matrix").tBodies[0].rows];
  const heads = [...byId("matrix").tHead.rows[0].cells];
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const status = byId("status").value;
  const column = byId("backend").selectedIndex;
  const fits = (cell) => cell.dataset.status && (!status || cell.dataset.status === status);
  const showColumns = (cells) => cells.forEach((cell, i) => (cell.hidden = column > 0 && i > 0 && i !== column));
  showColumns(heads);
  for (const row of rows) {
    const cells = [...row.cells];
    const op = cells[0].textContent.toLowerCase();
    row.hidden = !words.every((word) => op.includes(word)) || !(column ? [cells[column]] : cells).some(fits);
    showColumns(cells);
  }
  byId("shown").textContent = `${rows.filter((row) => !row.hidden).length} of ${rows.length} ops`;
}

function reveal(hash) {
  const target = byId(hash.slice(1));
  for (let part = target; part; part = part.parentElement.closest("details")) part.open = true;
  target?.querySelector("summary")?.focus();
}

async function copy(button) {
  const code = button.previousElementSibling;
  getSelection().selectAllChildren(code);
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    // A page that is not served securely has no clipboard.
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

for (const control of document.querySelectorAll("#filters, .command button")) control.hidden = false;
addEventListener("hashchange", () => reveal(location.hash));
addEventListener("click", (event) => {
  if (event.target.matches(".command button")) copy(event.target);
  if (event.target.closest("a")) reveal(event.target.closest("a").hash);
});
// A comparison of two models has no matrix.
if (byId("matrix")) {
  byId("filters").addEventListener("input", filter);
  byId("filters").addEventListener("submit", (event) => event.preventDefault());
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === byId("search")) return;
    event.preventDefault();
    byId("search").focus();
  });
  filter();
}
reveal(location.hash);
