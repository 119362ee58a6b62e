// The screen.

const LISTED = 100; // events at a time
const MOST_STRETCHES = 200;
const KEYS = {
  a: "accept", r: "reject", u: "unsure", backspace: "undo", arrowleft: "back", arrowright: "forward",
  e: "open-list", i: "open-summary", s: "save",
};
const verdictButtons = [...element("verdicts").children];
const pictureOf = (event, number) => element(`picture-${event.index}-${number}`)?.textContent;
const decisionText = (event) => {
  const isRenamed = reviewOf(event) === "rejected" && labelOf(event);
  return isRenamed ? `rejected, as ${labelOf(event)}` : (reviewOf(event) ?? "waiting");
};
let chosen = []; // the events that pass the filters, in their order
let position; // in `chosen`, or one past the last
let showing; // the frame's number
let listFrom = 0;

function choose() {
  const [video, only] = [element("video").value, element("only").value];
  chosen = events.filter((event) => [`${event.index}`, ""].includes(video) && [event.finding, ""].includes(only));
  if (element("order").value) chosen.sort((a, b) => b.score - a.score);
  tab.filters = [video, only, element("order").value];
}

function nextWaiting(start) {
  const waiting = [...chosen.slice(start), ...chosen.slice(0, start)].find((event) => !reviewOf(event));
  return waiting ? chosen.indexOf(waiting) : chosen.length;
}

function go(to) {
  position = to;
  const event = chosen[to];
  tab.event = event?.id;
  rememberTab();
  element("neighbours").replaceChildren(...(event?.frames ?? []).map((frame) => neighbour(event, ...frame)));
  showFrame(event?.peak);
  show();
}

function goToEvent(event) {
  if (!chosen.includes(event)) {
    element("video").value = element("only").value = "";
    choose();
  }
  go(chosen.indexOf(event));
}

function neighbour(event, number, time) {
  const button = Object.assign(document.createElement("button"), { title: `Frame ${number}`, value: number });
  const src = pictureOf(event, number);
  const picture = src ? Object.assign(new Image(), { alt: "", src }) : document.createElement("i");
  if (!src) picture.textContent = "undecodable";
  button.append(picture, `${number === event.peak ? "★ " : ""}${momentOf(number, time)}`);
  button.disabled = !src;
  button.addEventListener("click", () => showFrame(number));
  return button;
}

function showFrame(number) {
  showing = number;
  element("frame").hidden = number === undefined;
  if (number !== undefined) element("frame").src = pictureOf(chosen[position], number);
  for (const button of element("neighbours").children) button.setAttribute("aria-pressed", button.value === `${number}`);
}

function stepFrame(by) {
  const buttons = [...element("neighbours").children].filter((button) => !button.disabled);
  buttons[buttons.findIndex((button) => button.value === `${showing}`) + by]?.click();
}

function closingWords(waiting) {
  if (!events.length) return "The model flagged nothing. That doesn't show that there is nothing to find.";
  if (!chosen.length) return "No event passes these filters.";
  const left = waiting ? `${count(waiting, "event")} still to review.` : "Every event is reviewed.";
  return `${left} Press “Save labels”, and put labels.csv beside this page.`;
}

function show() {
  const event = chosen[position];
  const last = lastDecided();
  const reviewed = events.filter(reviewOf).length;
  const [number, total] = [position + 1, chosen.length].map((n) => n.toLocaleString("en"));
  Object.assign(element("progress"), { max: events.length || 1, value: reviewed });
  say("count", event ? `Event ${number} of ${total}` : `${count(reviewed, "event")} reviewed`);
  say("finding", event?.finding ?? "");
  say("place", event ? `${event.video.name}, ${spanOf(event)}. Score ${event.score.toFixed(2)} at ★ frame ${event.peak}.` : "");
  say("done", event ? "" : closingWords(events.length - reviewed));
  say("last", last ? `Last: ${last.finding} at frame ${last.peak}, ${decisionText(last)}` : "");
  say("unsaved", `${reviewed.toLocaleString("en")} reviewed, ${count(unsavedEvents().length, "change")} not yet saved to a file`);
  element("no-storage").hidden = keepsProgress();
  for (const button of verdictButtons) {
    button.disabled = !event;
    button.setAttribute("aria-pressed", Boolean(event) && reviewOf(event) === button.dataset.review);
  }
  const others = request.otherClasses.filter((name) => name !== event?.finding);
  const rejectedAs = event && reviewOf(event) === "rejected" ? labelOf(event) : "";
  fill("other", "Reject, as it is another class…", others.map((name) => [`Reject: it is ${name}`, name]));
  Object.assign(element("other"), { value: rejectedAs, disabled: !event, hidden: others.length < 2 });
  element("undo").disabled = !last;
  element("save").disabled = !reviewed && !unsavedEvents().length;
  element("back").disabled = position === 0;
  element("forward").disabled = position + 1 >= chosen.length;
  drawTimeline(shownVideo(), event, goToEvent);
}

const shownVideo = () => chosen[position]?.video ?? videos[element("video").value] ?? lanes.video ?? videos[0];

function fill(id, first, options) {
  element(id).replaceChildren(new Option(first, ""), ...options.map((option) => new Option(...option)));
}

function give(review, label) {
  decide(chosen[position], review, label);
  go(nextWaiting(position));
}

function listEvents(from) {
  listFrom = from;
  const entries = chosen.slice(from, from + LISTED).map((event, offset) => {
    const title = `${from + offset + 1}. ${event.finding}: ${decisionText(event)}`;
    const entry = listEntry(title, `${event.video.name}, ${spanOf(event)}, score ${event.score.toFixed(2)}`, () => {
      element("list").close();
      go(from + offset);
    });
    entry.prepend(Object.assign(new Image(), { loading: "lazy", alt: "", src: pictureOf(event, event.peak) }));
    return entry;
  });
  element("event-list").replaceChildren(...entries);
  element("event-list").scrollTop = 0;
  element("earlier").disabled = from === 0;
  element("later").disabled = from + LISTED >= chosen.length;
}

function showSummary() {
  const all = videos.flatMap((video) => video.notExamined.map((stretch) => `${video.name}, ${spanOf(stretch)}: ${stretch.reason}`));
  const more = all.length > MOST_STRETCHES ? [`not_examined.csv has all ${all.length.toLocaleString("en")}.`] : [];
  const lines = [...all.slice(0, MOST_STRETCHES), ...more];
  element("stretches").replaceChildren(...lines.map((textContent) => Object.assign(document.createElement("li"), { textContent })));
  say("stretches-title", all.length ? "Not examined" : "");
  element("start-over").value = "";
  say("start-over", events.some(reviewOf) ? "Start over, as another reader" : "");
  element("summary").showModal();
}

function startOver(click) {
  const button = element("start-over");
  if (click.detail > 1) return;
  if (!button.value) {
    button.value = "asked";
    const unsaved = `${count(unsavedEvents().length, "change")} not yet saved`;
    return say("start-over", `Press again to forget ${count(events.filter(reviewOf).length, "decision")} (${unsaved})`);
  }
  forgetAll();
  element("summary").close();
  go(0);
}

function press(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open], select:focus")) return;
  const key = event.key.toLowerCase();
  const step = { arrowup: -1, arrowdown: 1 }[key];
  if (step || KEYS[key] || (event.repeat && key === "enter")) event.preventDefault();
  if (step) stepFrame(step);
  // A key that is held down may leaf through events, but decides only one.
  else if (KEYS[key] && (!event.repeat || key.startsWith("arrow"))) element(KEYS[key]).click();
}

function listen() {
  const on = (id, action, type = "click") => element(id).addEventListener(type, action);
  for (const button of verdictButtons) {
    const review = button.dataset.review;
    const label = () => ({ accepted: chosen[position].finding, rejected: request.background })[review] ?? "";
    // The second half of a double click would decide an event that nobody has seen.
    on(button.id, (click) => click.detail <= 1 && give(review, label()));
  }
  on("other", ({ target }) => {
    if (target.value) give("rejected", target.value);
    target.blur();
  }, "change");
  // On a closed list, an arrow or a letter would pick a class at once.
  on("other", (event) => {
    if (event.key.length > 1 && !/^(Arrow|Page|Home|End)/.test(event.key)) return;
    event.preventDefault();
    event.target.showPicker();
  }, "keydown");
  for (const id of ["video", "only", "order"]) {
    on(id, ({ target }) => {
      choose();
      go(nextWaiting(0) % (chosen.length || 1));
      target.blur();
    }, "change");
  }
  on("undo", () => {
    const event = lastDecided();
    takeBack(event);
    goToEvent(event);
  });
  on("back", () => go(position - 1));
  on("forward", () => go(position + 1));
  on("save", () => {
    download("labels.csv", labelsCsv());
    markSaved();
    show();
  });
  on("open-list", () => {
    listEvents(Math.floor(Math.max(Math.min(position, chosen.length - 1), 0) / LISTED) * LISTED);
    element("list").showModal();
    element("event-list").children[position - listFrom]?.focus();
  });
  on("earlier", () => listEvents(listFrom - LISTED));
  on("later", () => listEvents(listFrom + LISTED));
  on("open-summary", showSummary);
  on("start-over", startOver);
  document.querySelectorAll(".close").forEach((button) => button.addEventListener("click", () => button.closest("dialog").close()));
  document.addEventListener("keydown", press);
  window.addEventListener("resize", () => drawTimeline(shownVideo(), chosen[position], goToEvent));
  window.addEventListener("storage", ({ key }) => {
    (key === null ? events : [byKey.get(key)].filter(Boolean)).forEach(load);
    if (byKey.has(key) || key === null) requestShow(); // Another tab never changes the event here.
  });
  window.addEventListener("beforeunload", (event) => !keepsProgress() && unsavedEvents().length && event.preventDefault());
}

let pendingShow;
function requestShow() {
  cancelAnimationFrame(pendingShow);
  pendingShow = requestAnimationFrame(show);
}

function start() {
  element("cannot-save").hidden = true;
  element("page").hidden = false;
  const found = new Set(events.map((event) => event.finding));
  fill("video", "All videos", videos.map((video, index) => [`${video.name} (${video.events.length})`, index]));
  fill("only", "All findings", request.findings.filter((name) => found.has(name)).map((name) => [name, name]));
  element("video").hidden = videos.length < 2;
  if (request.background) element("reject").title = `It is ${request.background}`;
  ["video", "only", "order"].forEach((id, index) => {
    element(id).value = tab.filters?.[index] ?? "";
    if (element(id).selectedIndex < 0) element(id).value = "";
  });
  listen();
  choose();
  const left = chosen.findIndex((event) => event.id === tab.event);
  go(left < 0 ? nextWaiting(0) : left);
}

if (!isSandboxed) start();
