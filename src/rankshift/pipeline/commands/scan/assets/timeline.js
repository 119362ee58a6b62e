// One video's timeline: a lane per finding, and one for what was not examined.

const NARROWEST = 2; // pixels, so that a single frame shows in an examination of hours
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const momentOf = (number, time) => time || `frame ${number.toLocaleString("en")}`;
let lanes = { video: null, canvases: new Map() };

function spanOf({ start, end, times }) {
  const numbers = start === end ? `frame ${start}` : `frames ${start} to ${end}`;
  return times[0] ? `${[...new Set(times)].join(" to ")} (${numbers})` : numbers;
}

function makeLanes(video, pick) {
  const found = new Set(video.events.map((event) => event.finding));
  lanes = { video, canvases: new Map() };
  const rows = request.findings.filter((finding) => found.has(finding)).map((finding) => {
    const row = Object.assign(document.createElement("div"), { className: "lane" });
    const canvas = Object.assign(document.createElement("canvas"), { role: "img", ariaLabel: `Events of ${finding}` });
    row.append(Object.assign(document.createElement("span"), { textContent: finding, title: finding }), canvas);
    canvas.addEventListener("click", (click) => {
      const at = click.offsetX / canvas.clientWidth;
      const distance = (event) => Math.max(event.left - at, at - event.right);
      const own = video.events.filter((event) => event.finding === finding);
      pick(own.reduce((nearest, event) => (distance(event) < distance(nearest) ? event : nearest)));
    });
    lanes.canvases.set(finding, canvas);
    return row;
  });
  element("lanes").replaceChildren(...rows);
  const ends = [momentOf(video.start, video.times[0]), momentOf(video.end, video.times[1])];
  element("axis").replaceChildren(...ends.map((textContent) => Object.assign(document.createElement("span"), { textContent })));
  const reasons = [...new Set(video.notExamined.map((stretch) => stretch.reason))].join(", ");
  const lacking = video.scanned - video.examined;
  const examined = lacking ? `${lacking.toLocaleString("en")} not examined (${reasons})` : "all examined";
  say("timeline-title", `${video.name}: ${count(video.events.length, "event")} in ${count(video.scanned, "scanned frame")}, ${examined}`);
}

// `groups` has [colour, share of the lane's height, spans]. Later ones are drawn over earlier ones.
function paint(canvas, groups, current) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const leftOf = (span) => Math.min(span.left * width, width - NARROWEST);
  for (const [name, share, spans] of groups) {
    pen.fillStyle = colour(name);
    for (const span of spans) {
      pen.fillRect(leftOf(span), height * (1 - share), Math.max((span.right - span.left) * width, NARROWEST), height);
    }
  }
  if (current) {
    pen.fillStyle = "#fff";
    pen.fillRect(Math.min((current.left + current.right) * width / 2, width - 1), 0, 1, height);
  }
}

function drawTimeline(video, current, pick) {
  if (lanes.video !== video) makeLanes(video, pick);
  // Height tells the states apart too, for those who can't by colour.
  const states = [["rejected", 0.3], ["waiting", 0.65], ["unsure", 0.65], ["accepted", 1]];
  for (const [finding, canvas] of lanes.canvases) {
    const own = video.events.filter((event) => event.finding === finding);
    const inState = (state) => own.filter((event) => (reviewOf(event) ?? "waiting") === state);
    paint(canvas, states.map(([state, share]) => [state, share, inState(state)]), current);
  }
  paint(element("not-examined"), [["not-examined", 1, video.notExamined]], current);
}

