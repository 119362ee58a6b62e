"use strict";

// MLflow shows the page in a frame that may neither download nor navigate.
const isEmbedded = window.top !== window;
document.body.classList.toggle("embedded", isEmbedded);

function applySwitches() {
  const state = new Map([...document.querySelectorAll("select")].map((s) => [s.name, s.value]));
  for (const view of document.querySelectorAll("[data-when]")) {
    const wanted = Object.entries(JSON.parse(view.dataset.when));
    view.hidden = !wanted.every(([name, value]) => state.get(name) === value);
  }
  hideEmptySections();
}

// A section may have nothing to say of the chosen view.
function hideEmptySections() {
  for (const link of document.querySelectorAll("nav a")) {
    const section = document.querySelector(link.getAttribute("href"));
    const blocks = [...section.querySelectorAll("p, ul, dl, figure, blockquote")];
    section.hidden = link.hidden = blocks.every((block) => block.closest("[data-when][hidden]"));
  }
}

// Moves the switches whose values don't go with this one's.
function moveOthers(select) {
  const others = JSON.parse(select.selectedOptions[0].dataset.with ?? "{}");
  for (const [name, values] of Object.entries(others)) {
    const other = document.querySelector(`select[name="${name}"]`);
    if (!values.includes(other.value)) other.value = values[0];
  }
}

// Another view may recommend another model. The switches that were set on purpose stay.
function followSuggestions(kept) {
  const shown = document.querySelector("[data-suggests]:not([hidden])");
  for (const [name, value] of Object.entries(JSON.parse(shown?.dataset.suggests ?? "{}"))) {
    const select = document.querySelector(`select[name="${name}"]`);
    if (select && !kept.includes(select)) select.value = value;
  }
  applySwitches();
}

function followSwitch(changed) {
  moveOthers(changed);
  sayWhatIsMissing([]);
  applySwitches();
  followSuggestions([changed]);
  rememberSwitches();
}

// In the address, so that a view survives a reload and can be passed on.
function rememberSwitches() {
  const state = [...document.querySelectorAll("select")].map((s) => [s.name, s.value]);
  if (!isEmbedded) history.replaceState(null, "", `#${new URLSearchParams(state)}`);
}

// An address may ask for a view that the page lacks. Its first switch then has its way.
function restoreSwitches() {
  const state = new URLSearchParams(location.hash.slice(1));
  const asked = [...document.querySelectorAll("select")].filter(({ name }) => state.has(name));
  for (const select of [...asked].reverse()) {
    const wanted = state.get(select.name);
    if (![...select.options].some((option) => option.value === wanted)) continue;
    select.value = wanted;
    moveOthers(select);
  }
  sayWhatIsMissing(asked.filter((select) => select.value !== state.get(select.name)));
  applySwitches();
  followSuggestions(asked);
}

function sayWhatIsMissing(selects) {
  const notice = document.getElementById("no-such-view");
  const shown = selects.map(
    (select) => `“${select.previousSibling.textContent.trim()}” is ${select.selectedOptions[0].text}`,
  );
  notice.hidden = !shown.length;
  notice.textContent = `This report lacks the view that its address asks for. Here ${shown.join(", and ")}.`;
}

function showMenu(isOpen) {
  document.querySelector(".menu").setAttribute("aria-expanded", isOpen);
}

// Not by the link itself, which leads nowhere inside MLflow's viewer.
function goTo(link) {
  const section = document.querySelector(link.getAttribute("href"));
  section.querySelector(":scope > details:first-child")?.setAttribute("open", "");
  section.scrollIntoView();
}

// Paper can't scroll, so it gets a table that is too wide in parts.
function splitForPrint(table) {
  for (const columns of JSON.parse(table.dataset.parts)) {
    const part = Object.assign(table.cloneNode(true), { className: "part" });
    part.removeAttribute("data-parts");
    for (const row of part.rows) row.replaceChildren(...columns.map((n) => row.cells[n]));
    table.parentElement.append(part);
  }
}

function removeParts() {
  for (const part of document.querySelectorAll("table.part")) part.remove();
}

const openedForPrint = [];
window.addEventListener("beforeprint", () => {
  removeParts();
  document.querySelectorAll("table[data-parts]").forEach(splitForPrint);
  openedForPrint.push(...document.querySelectorAll("details:not([open])"));
  for (const details of openedForPrint) details.open = true;
});
window.addEventListener("afterprint", () => {
  removeParts();
  for (const details of openedForPrint.splice(0)) details.open = false;
});

function sortBy(header) {
  const direction = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of header.parentElement.children) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
  const body = header.closest("table").tBodies[0];
  const compare = (a, b) => {
    if (!header.classList.contains("n")) {
      return direction * a.textContent.localeCompare(b.textContent, "en", { numeric: true });
    }
    const emptyLast = ("v" in b.dataset) - ("v" in a.dataset);
    return emptyLast || direction * (a.dataset.v - b.dataset.v) || 0;
  };
  const column = header.cellIndex;
  body.append(...[...body.rows].sort((a, b) => compare(a.cells[column], b.cells[column])));
}

async function save(figure, format) {
  const source = new XMLSerializer().serializeToString(figure.querySelector("svg"));
  let address = "data:image/svg+xml;charset=utf-8," + encodeURIComponent(source);
  if (format === "png") {
    const image = Object.assign(new Image(), { src: address });
    await image.decode();
    const canvas = document.createElement("canvas");
    [canvas.width, canvas.height] = [3 * image.width, 3 * image.height];
    canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
    address = canvas.toDataURL("image/png");
  }
  const download = `${figure.dataset.name}.${format}`;
  Object.assign(document.createElement("a"), { href: address, download }).click();
}

function highlight(shape) {
  document.querySelector("svg.highlighting")?.classList.remove("highlighting");
  if (!shape) return;
  shape.ownerSVGElement.classList.add("highlighting");
  for (const other of shape.ownerSVGElement.querySelectorAll("[data-key]")) {
    other.classList.toggle("highlighted", other.dataset.key === shape.dataset.key);
  }
}

document.addEventListener("change", ({ target }) => followSwitch(target));
document.addEventListener("mouseover", ({ target }) => highlight(target.closest("[data-key]")));
document.addEventListener("click", (event) => {
  const { target } = event;
  if (target.closest("th")) sortBy(target.closest("th"));
  if (target.dataset.save) save(target.closest("figure"), target.dataset.save);
  if (target.matches(".enlarge")) {
    target.setAttribute("aria-pressed", target.closest("figure").classList.toggle("enlarged"));
  }
  showMenu(target.matches(".menu[aria-expanded=false]"));
  if (target.matches("nav a")) {
    event.preventDefault();
    goTo(target);
  }
});
// On a phone, the answer's table is stacked, and each cell needs its own title.
for (const cell of document.querySelectorAll(".lead td")) {
  cell.dataset.title = cell.closest("table").rows[0].cells[cell.cellIndex].textContent;
}
// A second column of names stays in view beside the first, however wide that is.
const firstColumns = new ResizeObserver((entries) => {
  for (const { target, borderBoxSize } of entries) {
    target.closest("table").style.setProperty("--first", `${borderBoxSize[0].inlineSize}px`);
  }
});
for (const header of document.querySelectorAll("[data-names='2'] th:first-child")) {
  firstColumns.observe(header);
}
document.addEventListener("keydown", ({ key }) => key === "Escape" && showMenu(false));
window.addEventListener("hashchange", restoreSwitches);
restoreSwitches();
