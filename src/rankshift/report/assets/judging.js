// For pages on which a person judges frames: what a browser keeps, and small helpers.
"use strict";

const element = (id) => document.getElementById(id);
const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const request = JSON.parse(element("request").textContent);

// A sandbox, such as MLflow's frame, refuses downloads without a word.
const isSandboxed = window.top !== window || (window.origin === "null" && location.protocol !== "file:");

// The tab's history entry outlives a reload. It has the tab's settings, and takes what storage refuses.
const tab = history.state?.store === request.store ? history.state : { store: request.store, refused: {} };

function rememberTab() {
  try {
    history.replaceState(tab, "");
  } catch {} // The answers are still in `tab`, and the page warns before it is left.
}

function read(key) {
  try {
    return tab.refused[key] ?? JSON.parse(localStorage.getItem(key));
  } catch {
    return null;
  }
}

function write(key, value) {
  writeAll([[key, value]]);
}

function writeAll(entries) {
  for (const [key, value] of entries) {
    try {
      localStorage.setItem(key, JSON.stringify(value));
      delete tab.refused[key];
    } catch {
      tab.refused[key] = value;
    }
  }
  rememberTab();
}

const keepsProgress = () => !Object.keys(tab.refused).length;

function say(id, text) {
  Object.assign(element(id), { textContent: text, hidden: !text });
}

function listEntry(title, detail, action) {
  const entry = document.createElement("button");
  const text = entry.appendChild(document.createElement("span"));
  text.append(title, Object.assign(document.createElement("small"), { textContent: detail }));
  entry.addEventListener("click", action);
  return entry;
}

function download(name, csv) {
  const file = new Blob([csv], { type: "text/csv;charset=utf-8" });
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: name }).click();
}

// A clicked button would keep the focus, and Enter or the space bar would press it again.
document.addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur(), true);

