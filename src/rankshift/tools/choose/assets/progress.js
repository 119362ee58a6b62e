// The answers that this browser holds, for each rater. Nothing here touches the screen.

const { rows, frames, choices, findings } = request;

// A list of findings is a choice like any other, made when it is first needed.
const lists = new Map();
const inner = (cell) => cell.slice(1, -1);

function listOf(ticked) {
  const code = `${request.among}:${[...ticked].sort((a, b) => a - b)}`;
  if (!lists.has(code)) {
    const named = findings.filter((_, index) => ticked.includes(index));
    const text = named.map((finding) => finding.text).join(" | ");
    // Only the start of a cell can be taken for a formula.
    const cell = `"${inner(named[0].cell)}${text.slice(named[0].text.length).replaceAll('"', '""')}"`;
    lists.set(code, { text, code, cell, ticked });
  }
  return lists.get(code);
}

function withCode(code) {
  const [among, ticked] = code.split(":");
  if (findings.length && among === request.among && ticked) return listOf(ticked.split(",").map(Number));
  return choices.find((choice) => choice.code === code);
}

function withCell(cell) {
  const choice = choices.find((other) => other.cell === cell);
  if (choice || !findings.length || !cell || !inner(cell)) return choice;
  const text = inner(cell).replaceAll('""', '"').replace(/^'(?='*\s*[=+\-@])/, "");
  const ticked = findings.flatMap((finding, index) => (text.split(" | ").includes(finding.text) ? [index] : []));
  if (ticked.length && listOf(ticked).cell === cell) return listOf(ticked);
  // A table's answer may leave some findings unscored. It stays as it is until it is replaced.
  if (!lists.has(cell)) lists.set(cell, { text, code: cell, cell, ticked });
  return lists.get(cell);
}

const firstFormatCells = new Map(request.firstFormatStores.flatMap((store) => read(store) ?? []));

// The first rater goes on from the answers that were scored. Each other one starts with none.
class Rater {
  static names() {
    return read(`${request.store}/raters`) ?? ["Rater 1"];
  }

  static all() {
    return Rater.names().map((_, number) => new Rater(number));
  }

  static add(name) {
    const names = Rater.names();
    write(`${request.store}/raters`, [...names, name || `Rater ${names.length + 1}`]);
    return new Rater(names.length);
  }

  constructor(number) {
    this.number = number;
    this.name = Rater.names()[number] ?? `Rater ${number + 1}`;
    this.file = number ? `answers-${this.name.replace(/[^\p{L}\p{N}]+/gu, "-")}.csv` : "answers.csv";
  }

  // Each frame has its own key, so that no tab or other page writes over answers that it lacks.
  key(name) {
    return `${request.store}/${this.number}/${name}`;
  }

  // [order, code] of each answer to the frame, the last one last.
  given(frame) {
    return read(this.key(frame.id)) ?? [];
  }

  scored(frame) {
    return this.number ? undefined : withCell(rows[frame.row][1]);
  }

  own(frame) {
    const code = this.given(frame).at(-1)?.[1];
    if (code !== undefined) return withCode(code);
    return this.number ? undefined : withCell(firstFormatCells.get(frame.row));
  }

  answer(frame) {
    return this.own(frame) ?? this.scored(frame);
  }

  differsFromScored(frame) {
    return Boolean(this.scored(frame)) && this.answer(frame) !== this.scored(frame);
  }

  order(frame) {
    return this.given(frame).at(-1)?.[0] ?? 0;
  }

  lastAnswered() {
    const given = frames.filter((frame) => this.order(frame));
    return given.sort((a, b) => this.order(a) - this.order(b)).at(-1);
  }

  give(frame, choice) {
    const order = 1 + Math.max(...frames.map((other) => this.order(other)));
    write(this.key(frame.id), [...this.given(frame), [order, choice.code]]);
  }

  takeBack(frame) {
    write(this.key(frame.id), this.given(frame).slice(0, -1));
  }

  unsaved() {
    const saved = read(this.key("saved")) ?? {};
    return frames.filter((frame) => this.answer(frame)?.code !== (saved[frame.id] ?? this.scored(frame)?.code));
  }

  markSaved() {
    const codes = frames.map((frame) => [frame.id, this.answer(frame)?.code]);
    write(this.key("saved"), Object.fromEntries(codes));
  }

  csv() {
    const cells = new Map(frames.map((frame) => [frame.row, this.own(frame)?.cell]));
    const lines = rows.map(([item, scored], row) => `${item},${cells.get(row) ?? (this.number ? "" : scored)}\r\n`);
    return ["\ufeffitem,label\r\n", ...lines].join("");
  }
}
