"use strict";
// Users' text is only ever read from the page here, never written to it as markup.
const FOLDED_ROWS = { features: 15, shifts: 15, outputs: 15, groups: 8, pairs: 6, interactions: 5 };

function element(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

function sortKey(cell) {
  if (!("sort" in cell.dataset)) return cell.textContent;
  const value = Number(cell.dataset.sort);
  return Number.isNaN(value) ? -Number.MAX_VALUE : value;
}

function order(a, b) {
  return typeof a === "number" ? a - b : a.localeCompare(b, undefined, { numeric: true });
}

function enhance(container) {
  const body = container.querySelector("tbody");
  const heads = [...container.querySelectorAll("thead th")];
  const rows = [...body.rows];
  const filter = element("input", { type: "search", placeholder: "Filter", ariaLabel: "Filter" });
  const fold = element("button", { className: "action" });
  const nothing = element("p", { className: "note", textContent: "No row matches." });
  const folded = FOLDED_ROWS[container.id] ?? 12;
  let open = false;

  function show() {
    const wanted = filter.value.trim().toLowerCase();
    let matches = 0;
    for (const row of rows) {
      const words = [...row.querySelectorAll("th, td:not([data-sort])")];
      const match = words.some((cell) => cell.textContent.toLowerCase().includes(wanted));
      matches += match;
      for (const more of row.querySelectorAll("details")) {
        more.open = wanted !== "" && more.textContent.toLowerCase().includes(wanted);
      }
      row.hidden = !match || (!open && matches > folded);
    }
    fold.hidden = matches <= folded;
    fold.textContent = open ? "Show fewer" : `Show all ${matches.toLocaleString("en")}`;
    nothing.hidden = matches > 0;
  }

  function sortBy(head) {
    const next = { ascending: "descending", descending: "ascending" }[head.getAttribute("aria-sort")];
    const direction = next ?? head.dataset.first ?? "ascending";
    heads.forEach((other) => other.removeAttribute("aria-sort"));
    head.setAttribute("aria-sort", direction);
    const key = (row) => sortKey(row.cells[head.cellIndex]);
    rows.sort((a, b) => order(key(a), key(b)) * (direction === "ascending" ? 1 : -1));
    body.append(...rows);
    show();
  }

  for (const head of heads) {
    head.replaceChildren(element("button", { textContent: head.textContent }));
    head.addEventListener("click", () => sortBy(head));
  }
  filter.addEventListener("input", show);
  fold.addEventListener("click", () => {
    open = !open;
    show();
    if (!open) container.scrollIntoView({ block: "nearest" });
  });
  if (rows.length > folded && container.id !== "interactions") container.prepend(filter);
  container.querySelector(".scroll").after(nothing, fold);
  show();
}

function offerCopy(code) {
  const button = element("button", { className: "action", textContent: "Copy" });
  button.addEventListener("click", () => {
    // MLflow's sandboxed frame has no navigator.clipboard.
    getSelection().selectAllChildren(code);
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  });
  code.after(button);
}

function chooseOutput(select) {
  select.addEventListener("change", () => {
    for (const panel of document.querySelectorAll(".panel")) {
      const { output, main } = panel.dataset;
      panel.hidden = select.value ? output !== select.value : main === undefined;
    }
  });
}

// MLflow shows the page in a sandboxed frame with no address, from which no link leads anywhere.
if (window !== top) document.querySelectorAll("a").forEach((a) => a.removeAttribute("href"));
document.querySelectorAll("#effects select").forEach(chooseOutput);
document.querySelectorAll(".table").forEach(enhance);
document.querySelectorAll("#snippet, #droppable").forEach(offerCopy);
