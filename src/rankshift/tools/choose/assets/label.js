// The screen. It follows judging.js and progress.js in one script.

// Nobody judges a frame faster. A click waits for as long as a double click may take.
const KEY_MILLISECONDS = 250;
const CLICK_MILLISECONDS = 500;

const buttons = [...document.querySelectorAll(".choice")];
const boxes = [...document.querySelectorAll(".finding")];
const drafts = new Map(); // by frame: ticks that are no answer yet, as the list may be unfinished
let rater = new Rater(tab.rater ?? 0);
let position; // in `frames`, or one past the last
let shownAt = Infinity;

function nextWaiting(start) {
  const onward = [...frames.slice(start), ...frames.slice(0, start)];
  const waiting = onward.find((frame) => !rater.answer(frame));
  return waiting ? frames.indexOf(waiting) : frames.length;
}

function go(to) {
  position = to;
  shownAt = to < frames.length ? Infinity : performance.now();
  if (to < frames.length) element("frame").src = frames[to].image;
  show();
}

const ticks = (frame) => drafts.get(frame) ?? rater.answer(frame)?.ticked ?? [];

function toggle(index) {
  const frame = frames[position];
  const ticked = ticks(frame);
  drafts.set(frame, ticked.includes(index) ? ticked.filter((other) => other !== index) : [...ticked, index]);
  const given = rater.answer(frame)?.ticked ?? [];
  if (given.length === ticks(frame).length && given.every((other) => ticks(frame).includes(other))) drafts.delete(frame);
  show();
}

function answer(choice) {
  drafts.delete(frames[position]);
  rater.give(frames[position], choice);
  go(nextWaiting(position));
}

function showTicks(frame) {
  const ticked = frame ? ticks(frame) : [];
  boxes.forEach((box, index) => {
    box.disabled = !frame;
    box.setAttribute("aria-pressed", ticked.includes(index));
  });
  const confirm = element("confirm");
  confirm.disabled = !ticked.length;
  confirm.classList.toggle("waiting", drafts.has(frame) && !confirm.disabled);
  confirm.lastChild.textContent = ticked.length ? `That is all: ${count(ticked.length, "finding")}` : "Tick every finding, then Enter";
  const others = frames.flatMap((other, index) => (other !== frame && drafts.has(other) ? [index + 1] : []));
  say("unconfirmed", others.length ? `The ticks on frame ${others.join(", ")} are not confirmed, and won't be saved.` : "");
}

function show() {
  const frame = frames[position];
  const last = rater.lastAnswered();
  const answered = frames.filter((other) => rater.answer(other)).length;
  const unsaved = rater.unsaved().length;
  const differing = frames.filter((other) => rater.differsFromScored(other)).length;
  const end = answered < frames.length ? "Some frames still have no answer." : "That was the last frame.";
  element("frame").hidden = !frame;
  element("name").textContent = frame?.name ?? "";
  element("rater").textContent = `${rater.name}: change`;
  Object.assign(element("progress"), { max: frames.length || 1, value: answered });
  say("count", frame ? `Frame ${position + 1} of ${frames.length}` : `${answered} of ${frames.length} labelled`);
  say("done", frame ? "" : `${end} Press “Save answers”, and pass on the file ${rater.file}.`);
  say("last", last ? `Last answer: ${rater.answer(last)?.text ?? "none"}, for frame ${frames.indexOf(last) + 1}` : "Press a key or a button.");
  say("unsaved", `${answered} answered, ${count(unsaved, "change")} not yet saved to a file`);
  say("differing", differing ? `The scored file differs on ${count(differing, "frame")}: see “All answers”.` : "");
  element("no-storage").hidden = keepsProgress();
  buttons.forEach((button, index) => {
    button.disabled = !frame;
    button.setAttribute("aria-pressed", Boolean(frame) && rater.answer(frame) === choices[index]);
  });
  showTicks(frame);
  element("undo").disabled = !last;
  element("back").disabled = position === 0;
  element("forward").disabled = position + 1 >= frames.length + (answered === frames.length);
}

// An answer or an undo counts only once the frame has been on the screen.
function onceSeen(button, action) {
  button.addEventListener("click", (event) => {
    const wait = event.detail ? CLICK_MILLISECONDS : KEY_MILLISECONDS;
    if (event.detail <= 1 && performance.now() - shownAt >= wait) return action();
    say("last", "Too quick: that press was not counted.");
  });
}

function listAnswers() {
  const entries = frames.map((frame, index) => {
    const scored = rater.differsFromScored(frame) ? ` (scored as ${rater.scored(frame).text})` : "";
    const title = `${index + 1}. ${rater.answer(frame)?.text ?? "No answer yet"}${scored}`;
    const entry = listEntry(title, frame.name, () => {
      element("answers").close();
      go(index);
    });
    entry.prepend(Object.assign(new Image(), { loading: "lazy", alt: "", src: frame.image }));
    return entry;
  });
  element("answer-list").replaceChildren(...entries);
  element("answers").showModal();
}

function listRaters() {
  const entries = Rater.all().map((other) => {
    const answers = count(frames.filter((frame) => other.answer(frame)).length, "answer");
    const detail = `${answers}, ${other.unsaved().length} not yet saved to a file`;
    return listEntry(`Go on as ${other.name}`, detail, () => labelAs(other));
  });
  element("rater-list").replaceChildren(...entries);
  element("new-name").value = "";
  element("raters").showModal();
}

function labelAs(chosen) {
  if (chosen.number !== rater.number) drafts.clear();
  rater = chosen;
  tab.rater = rater.number;
  write(`${request.store}/raters`, Rater.names()); // which also shows whether storage works
  element("raters").close();
  go(nextWaiting(0));
}

function save() {
  download(rater.file, rater.csv());
  rater.markSaved();
  show();
}

function press(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  const key = event.key.toLowerCase();
  const moves = { backspace: "undo", arrowleft: "back", arrowright: "forward" };
  // As in a form, the space bar ticks a box that has the focus, and Enter confirms.
  if (findings.length && !event.target.closest("button:not(.finding)")) moves.enter = "confirm";
  const keyed = [...buttons, ...boxes][[...choices, ...findings].findIndex((choice) => choice.key === key)];
  const button = moves[key] ? element(moves[key]) : keyed;
  if (button || (event.repeat && key === "enter")) event.preventDefault();
  if (!event.repeat) button?.click();
}

function start() {
  element("cannot-save").hidden = true;
  element("page").hidden = false;
  element("frame").addEventListener("load", () => (shownAt = performance.now()));
  buttons.forEach((button, index) => onceSeen(button, () => answer(choices[index])));
  boxes.forEach((box, index) => onceSeen(box, () => toggle(index)));
  onceSeen(element("confirm"), () => answer(listOf(ticks(frames[position]))));
  onceSeen(element("undo"), () => {
    const frame = rater.lastAnswered();
    const ticked = rater.answer(frame)?.ticked;
    rater.takeBack(frame);
    if (ticked && !rater.answer(frame)) drafts.set(frame, ticked); // to be mended, not ticked anew
    go(frames.indexOf(frame));
  });
  element("back").addEventListener("click", () => go(position - 1));
  element("forward").addEventListener("click", () => go(position + 1));
  element("review").addEventListener("click", listAnswers);
  element("save").addEventListener("click", save);
  element("rater").addEventListener("click", listRaters);
  document.querySelector(".close").addEventListener("click", () => {
    element("answers").close();
    go(position); // or the second half of a double click would answer
  });
  element("raters").addEventListener("close", () => tab.rater === undefined && listRaters());
  element("new-rater").addEventListener("submit", (event) => {
    event.preventDefault();
    labelAs(Rater.add(element("new-name").value.trim()));
  });
  document.addEventListener("keydown", press);
  window.addEventListener("storage", show); // Another tab's answer never changes the frame here.
  window.addEventListener("beforeunload", (event) => {
    if (!keepsProgress() && Rater.all().some((other) => other.unsaved().length)) event.preventDefault();
  });

  const holdsAnswers = Rater.all().some((other) => frames.some((frame) => other.own(frame)));
  if (tab.rater !== undefined || !holdsAnswers) return labelAs(rater);
  go(nextWaiting(0));
  listRaters();
}

if (!isSandboxed) start();
