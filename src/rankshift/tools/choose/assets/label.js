"use strict";

const element = (id) => document.getElementById(id);
const { store, rows, frames } = JSON.parse(element("request").textContent);
const choices = [...document.querySelectorAll("[data-cell]")];
let given = []; // [row, cell of the answers file], in the order of answering

// Browsers may refuse storage to a local file, or in a private window.
function withStorage(action) {
  try {
    action();
  } catch {
    element("unsaved").hidden = false;
  }
}

function restore() {
  withStorage(() => (given = JSON.parse(localStorage.getItem(store) ?? "[]")));
  show();
}

function waiting() {
  const answered = new Set(given.map(([row]) => row));
  return frames.filter((frame) => !answered.has(frame.row));
}

function show() {
  const left = waiting();
  const done = frames.length - left.length;
  element("frame").hidden = !left.length;
  element("done").hidden = Boolean(left.length);
  if (left.length) element("frame").src = left[0].image;
  element("count").textContent = left.length
    ? `Frame ${done + 1} of ${frames.length}`
    : `All ${frames.length} frames are labelled`;
  Object.assign(element("progress"), { max: frames.length || 1, value: done });
  for (const choice of choices) choice.disabled = !left.length;
  element("undo").disabled = !given.length;
  const last = choices.find((choice) => choice.dataset.cell === given.at(-1)?.[1]);
  element("last").textContent = last ? `Last answer: ${last.lastChild.textContent}` : "";
}

function keep() {
  withStorage(() => localStorage.setItem(store, JSON.stringify(given)));
  show();
}

function save() {
  const answers = new Map(given);
  const lines = rows.map(([item, earlier], row) => `${item},${answers.get(row) ?? earlier}\r\n`);
  const file = new Blob(["\ufeffitem,label\r\n", ...lines], { type: "text/csv;charset=utf-8" });
  const link = { href: URL.createObjectURL(file), download: "answers.csv" };
  Object.assign(document.createElement("a"), link).click();
}

for (const choice of choices) {
  choice.addEventListener("click", () => {
    given.push([waiting()[0].row, choice.dataset.cell]);
    choice.blur(); // or the space bar would repeat it
    keep();
  });
}
element("undo").addEventListener("click", () => {
  given.pop();
  keep();
});
element("save").addEventListener("click", save);
document.addEventListener("keydown", (event) => {
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  const button = key === "backspace" ? element("undo") : choices.find((c) => c.dataset.key === key);
  if (!button) return;
  event.preventDefault();
  button.click();
});
window.addEventListener("storage", restore); // from another tab
restore();
