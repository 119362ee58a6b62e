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

function followSwitch(changed) {
  const others = JSON.parse(changed.selectedOptions[0].dataset.with ?? "{}");
  for (const [name, values] of Object.entries(others)) {
    const other = document.querySelector(`select[name="${name}"]`);
    if (!values.includes(other.value)) other.value = values[0];
  }
  applySwitches();
  rememberSwitches();
}

// In the address, so that a view survives a reload and can be passed on.
function rememberSwitches() {
  const state = [...document.querySelectorAll("select")].map((s) => [s.name, s.value]);
  if (!isEmbedded) history.replaceState(null, "", `#${new URLSearchParams(state)}`);
}

function restoreSwitches() {
  const state = new URLSearchParams(location.hash.slice(1));
  for (const select of document.querySelectorAll("select")) {
    const wanted = state.get(select.name);
    if ([...select.options].some((option) => option.value === wanted)) select.value = wanted;
  }
  applySwitches();
}

// Not by the link itself, which leads nowhere inside MLflow's viewer.
function goTo(link) {
  const section = document.querySelector(link.getAttribute("href"));
  section.querySelector(":scope > details:first-child")?.setAttribute("open", "");
  section.scrollIntoView();
}

const openedForPrint = [];
window.addEventListener("beforeprint", () => {
  openedForPrint.push(...document.querySelectorAll("details:not([open])"));
  for (const details of openedForPrint) details.open = true;
});
window.addEventListener("afterprint", () => {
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
  if (target.matches("nav a")) {
    event.preventDefault();
    goTo(target);
  }
});
// On a phone, the answer's table is stacked, and each cell needs its own title.
for (const cell of document.querySelectorAll(".lead td")) {
  cell.dataset.title = cell.closest("table").rows[0].cells[cell.cellIndex].textContent;
}
window.addEventListener("hashchange", restoreSwitches);
restoreSwitches();
