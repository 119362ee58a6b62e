// The decisions that this browser holds. Nothing here touches the screen.

const { videos } = request;
const events = videos.flatMap((video, index) => video.events.map((event) => Object.assign(event, { video, index })));

// Each event has its own key, so that no tab or other page writes over decisions that it lacks.
const keyOf = (event) => `${request.store}/${event.id}`;
const byKey = new Map(events.map((event) => [keyOf(event), event]));

// `given` has [time, review, label] of each decision, the last one last. `saved` is the one in a file.
function load(event) {
  event.kept = read(keyOf(event)) ?? { given: [], saved: "" };
}

function change(changed, update) {
  changed.forEach(load);
  changed.forEach((event) => update(event.kept, event));
  writeAll(changed.map((event) => [keyOf(event), event.kept]));
}

const decidedAt = (event) => event.kept.given.at(-1)?.[0] ?? 0;
const reviewOf = (event) => event.kept.given.at(-1)?.[1];
const labelOf = (event) => event.kept.given.at(-1)?.[2] ?? "";
const stateOf = (event) => (reviewOf(event) ? `${reviewOf(event)} ${labelOf(event)}` : "");
const unsavedEvents = () => events.filter((event) => stateOf(event) !== event.kept.saved);

function lastDecided() {
  return events.reduce((last, event) => (decidedAt(event) > (last ? decidedAt(last) : 0) ? event : last), undefined);
}

function decide(event, review, label) {
  const last = lastDecided();
  const time = Math.max(Date.now(), last ? decidedAt(last) + 1 : 0);
  change([event], (kept) => kept.given.push([time, review, label]));
}

const takeBack = (event) => change([event], (kept) => kept.given.pop());
const forgetAll = () => change(events.filter(reviewOf), (kept) => Object.assign(kept, { given: [], saved: "" }));
const markSaved = () => change(unsavedEvents(), (kept, event) => (kept.saved = stateOf(event)));

function labelsCsv() {
  const cell = (name) => (Object.hasOwn(request.cells, name) ? request.cells[name] : "");
  const rows = events.filter(reviewOf).map((event) => {
    const place = [event.item, event.video.cell, event.peak, event.start, event.end];
    return [...place, cell(event.finding), reviewOf(event), cell(labelOf(event)), request.note].join(",");
  });
  return `\ufeff${[request.header, ...rows].join("\r\n")}\r\n`;
}

events.forEach(load);

