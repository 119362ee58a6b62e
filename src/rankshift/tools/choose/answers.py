"""Reads the labels that were given for a request."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import filterfalse
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from rankshift.analysis.adapting.cross_fitting import UNSCORED, is_usable
from rankshift.columns.class_columns import splits
from rankshift.columns.findings.lists import split_list
from rankshift.columns.items import read_items
from rankshift.columns.marks import JOINED_BY, NO_FINDING
from rankshift.columns.names import LABEL_COLUMNS, is_score_affix
from rankshift.columns.truth import usual_label_columns
from rankshift.datasets.spaces import LabelSpace
from rankshift.errors import Faults, InputError, option, suggest
from rankshift.predictions.matching import loose_path
from rankshift.readers.spelling import dotted_key, name_key
from rankshift.readers.tables import Table, read_table, write_table
from rankshift.readers.tables.labelling_exports import is_label_studio
from rankshift.readers.tables.names import CHOICE
from rankshift.stats.tallies import Floats, Ints
from rankshift.tools.choose.request import Request

TO_LABEL = "to_label.csv"
CANT_TELL, OTHER = "(can't tell)", "(other)"
_UNSURE = (
    "?",
    "can't tell",
    "can\N{RIGHT SINGLE QUOTATION MARK}t tell",
    "cannot tell",
    "cant tell",
)
_NO_FINDING = ("no finding", "no findings", "none")
UNSURE = "?"  # after a finding in a list
MOST_FAULTS = 10


class AnswerClasses(Protocol):
    """What answers may say: all that reading them needs of a `Pool`."""

    @property
    def classes(self) -> tuple[str, ...]: ...
    @property
    def space(self) -> LabelSpace | None: ...
    @property
    def dataset(self) -> str: ...
    @property
    def of_findings(self) -> bool: ...


@dataclass(frozen=True)
class Answerable:
    """`AnswerClasses` without a pool."""

    classes: tuple[str, ...]
    space: LabelSpace | None
    dataset: str
    of_findings: bool = False


def answerable(request: Request, pool: AnswerClasses) -> AnswerClasses:
    """Answers are about all the findings that were asked about, however few are scored now."""
    if not request.findings:
        return pool
    return Answerable(tuple(request.findings), pool.space, pool.dataset, of_findings=True)


@dataclass(frozen=True)
class Labelled:
    """The items with a usable answer."""

    rows: Ints
    # Of the pool, or one past its last for a finding outside them. Or a column per finding, of
    # 1, 0 or UNSCORED.
    classes: Ints
    chances: Floats  # (all items,): of having been asked for and answered

    def of_finding(self, finding: int) -> "Labelled":
        """The answers that leave it unscored are taken to be missing at random."""
        scored = self.classes[:, finding] != UNSCORED
        share = np.average(scored, weights=1 / self.chances[self.rows])
        return Labelled(self.rows[scored], self.classes[scored, finding], self.chances * share)


def read_answers(
    tables: Sequence[Table],
    request: Request,
    pool: AnswerClasses,
    missing: Sequence[str] = (),
    rows_of: Callable[[Table], list[tuple[int, str, str]]] | None = None,
) -> dict[str, str]:
    """By item: a class of the pool, OTHER, CANT_TELL, or the `findings_text`. Items without an
    answer are absent. `rows_of` reads a table in place of `answer_rows`."""
    pool = answerable(request, pool)
    rows = [rows_of(table) if rows_of else answer_rows(table, pool.classes) for table in tables]
    answers: dict[str, str] = {}
    places: dict[str, str] = {}
    faults, find_item = Faults(), ItemFinder(request.asked_items, request.items.tolist())
    for table, its_rows in zip(tables, rows, strict=True):
        for row, written, label in its_rows:
            where = f"{table.path}, row {row}"
            if not label:
                continue
            if (item := find_item(written)) is None and len(request.asked) == len(request.items):
                faults.add(
                    f"{where}: '{written}' has no predictions, or fits several items\n  Remove it, "
                    "or give its whole path."
                )
            elif item is None:
                faults.add(
                    f"{where}: '{written}' was not asked for, or fits several items\n  Remove it: "
                    "labels of other items would bias the scores. Or give its whole path, or the "
                    "folder of the request that it answers."
                )
            elif (answer := answer_of(label, pool, missing)) is None:
                faults.add(f"{where}: {_unknown(label, pool)}")
            elif answers.setdefault(item, answer) != answer:
                faults.add(
                    f"{where}: '{written}' is {answer} here, but {answers[item]} in "
                    f"{places[item]}\n  Keep one answer."
                )
            else:
                places.setdefault(item, where)
    if (more := len(faults.found) - MOST_FAULTS) > 0:
        faults.found[MOST_FAULTS:] = [f"{more:,} more answers have such faults"]
    faults.raise_any()
    listed = {find_item(written) for its_rows in rows for _, written, _ in its_rows}
    earlier = {item: label for item, label in request.answers.items() if item not in listed}
    return _in_classes(earlier, pool) | answers


def _unknown(label: str, pool: AnswerClasses) -> str:
    if not pool.of_findings:
        return (
            f"unknown class '{label[:60]}'\n  {suggest(label, pool.classes)} Write {OTHER} for "
            f"another finding, or {CANT_TELL}. If the predictions don't name all classes, list "
            f"them with {option('--class-order')}."
        )
    how = (
        f"List those that are present, as in a{JOINED_BY}b, with {UNSURE} after a doubtful one. Or "
        f"write {NO_FINDING}, or {CANT_TELL}."
    )
    if unknown := [entry.name for entry in entries_of(label, pool) if not entry.finding]:
        return f"unknown finding '{unknown[0][:60]}'\n  {suggest(unknown[0], pool.classes)} {how}"
    return f"'{label[:60]}' is empty, or contradicts itself\n  {how}"


def _in_classes(earlier: Mapping[str, str], pool: AnswerClasses) -> dict[str, str]:
    mapped = {item: answer_of(label, pool, ()) for item, label in earlier.items()}
    if unknown := [item for item, label in mapped.items() if label is None]:
        raise InputError(
            f"the earlier answer for '{unknown[0]}' is '{earlier[unknown[0]]}', which is no class "
            f"now\n  Use the classes of the request, or answer it again."
        )
    return {item: label for item, label in mapped.items() if label}


def answer_rows(table: Table, classes: Sequence[str] = ()) -> list[tuple[int, str, str]]:
    """Each row's number, item and label. A column of `classes` may go by any name."""
    columns = [*usual_label_columns(table)] if is_label_studio(table) else []
    columns = columns or [*filter(None, [table.find(*LABEL_COLUMNS, "answer", CHOICE)])]
    if not columns and is_label_studio(table):
        known, words = set(map(name_key, classes)), filterfalse(table.is_numeric, table.columns)
        columns = [c for c in words if known & set(map(name_key, table.text(c).unique()))]
    if len(columns) != 1:
        raise InputError(f"{table.path} has no column 'label'\n  Call the column of answers so.")
    items = read_items(table)
    return list(zip(items.index, items.tolist(), table.text(columns[0]).tolist(), strict=True))


class ItemFinder:
    """Forgives what a spreadsheet or a labelling tool does to a name, where only one item fits."""

    def __init__(self, asked: Sequence[str], items: Sequence[str]) -> None:
        self.asked, self.items = set(asked), items

    @cached_property
    def _by_ending(self) -> dict[tuple[str, ...], list[str]]:
        by_ending = defaultdict(list)
        for item in self.items:
            for start in range(len(key := self._key(item))):
                by_ending[key[start:]].append(item)
        return by_ending

    @staticmethod
    def _key(item: str) -> tuple[str, ...]:
        *folders, name = loose_path(item)
        return (*folders, name.lstrip("0") if name.isdecimal() else name)

    def __call__(self, written: str) -> str | None:
        if written in self.asked:
            return written
        key = self._key(written)
        # One path must be the end of the other: a namesake in another folder is another item.
        endings = [key[start:] for start in range(len(key))]
        ways = [[i for i in self._by_ending.get(e, ()) if self._key(i) == e] for e in endings]
        ways.insert(1, self._by_ending.get(key, []))
        fitting = next(filter(None, ways), [])
        return fitting[0] if len(fitting) == 1 and fitting[0] in self.asked else None


def class_of(label: str, pool: AnswerClasses, missing: Sequence[str]) -> str | None:
    """A class, OTHER or CANT_TELL. None for a label that is unknown."""
    key, space, dataset = name_key(label), pool.space, pool.dataset
    if key in map(name_key, missing):
        return CANT_TELL
    if space is not None and not space.undeclared([label], dataset):
        return space.translate(label, dataset) or OTHER
    named = {name_key(name): name for name in (OTHER, CANT_TELL, *pool.classes)}
    if key in named or _is_unsure(label):
        return named.get(key, CANT_TELL)
    # As the predictions' columns spell it: `class1` for 1, or `low-grade` for R's `low.grade`.
    numbers = [name for affix, name in splits(label) if name.isdecimal() and is_score_affix(affix)]
    alike = [
        name
        for name in pool.classes
        if name in numbers or ("." in name and dotted_key(name) == dotted_key(label))
    ]
    return alike[0] if len(alike) == 1 else None


def _is_unsure(label: str) -> bool:
    return name_key(label).strip("()") in map(name_key, _UNSURE)


def answer_of(label: str, pool: AnswerClasses, missing: Sequence[str]) -> str | None:
    """As it is kept. None for a label that is unknown."""
    if not pool.of_findings:
        return class_of(label, pool, missing)
    if name_key(label) in map(name_key, missing) or _is_unsure(label):
        return CANT_TELL
    entries = entries_of(label, pool)
    named = {entry.finding for entry in entries}
    is_contradictory = NO_FINDING in named and named - {NO_FINDING, OTHER}
    if not named or named & {None, CANT_TELL} or is_contradictory:
        return None
    marks = {entry.finding: UNSCORED for entry in entries}
    marks |= {entry.finding: 1 for entry in entries if entry.is_sure}
    return findings_text([marks.get(name, 0) for name in pool.classes], pool.classes)


class Entry(NamedTuple):
    """One name in a list of findings."""

    name: str  # as it was written
    finding: str | None  # as `class_of` gives it, or NO_FINDING
    is_sure: bool


def entries_of(label: str, pool: AnswerClasses) -> list[Entry]:
    def entry(text: str) -> Entry:
        is_sure = text in pool.classes or not text.endswith(UNSURE) or text == UNSURE
        name = text if is_sure else text.removesuffix(UNSURE).strip()
        finding = class_of(name, pool, ())
        is_none = not finding and name_key(name).strip("()") in map(name_key, _NO_FINDING)
        return Entry(name, NO_FINDING if is_none else finding, is_sure)

    def is_known(text: str) -> bool:
        return entry(text).finding is not None

    return [entry(n) for part in label.split(JOINED_BY) for n in split_list(part, is_known) if n]


def findings_text(marks: Iterable[int], findings: Sequence[str]) -> str:
    """Such as "a | b?", where a is present, b is unscored, and the others are absent."""
    pairs = list(zip(findings, marks, strict=True))
    if all(mark == UNSCORED for _, mark in pairs):
        return CANT_TELL
    return JOINED_BY.join(name + UNSURE * (m == UNSCORED) for name, m in pairs if m) or NO_FINDING


def codes_of(answers: Iterable[str], request: Request, pool: AnswerClasses) -> Ints:
    """As in `Labelled.classes`, and UNSCORED for an answer that is empty or says nothing."""
    if not request.findings:
        index = {name: number for number, name in enumerate((*pool.classes, OTHER))}
        return np.array([index.get(answer, UNSCORED) for answer in answers], np.intp)
    known = answerable(request, pool)
    asked = {name_key(name): name for name in known.classes}

    @cache
    def marks(answer: str) -> list[int]:
        if answer in ("", CANT_TELL):
            return [UNSCORED] * len(pool.classes)
        found = {e.finding: 1 if e.is_sure else UNSCORED for e in entries_of(answer, known)}
        names = (asked.get(name_key(name)) for name in pool.classes)
        return [found.get(name, 0) if name else UNSCORED for name in names]

    return np.array([*map(marks, answers)], np.intp).reshape(-1, len(pool.classes))


def labelled_items(answers: Mapping[str, str], request: Request, pool: AnswerClasses) -> Labelled:
    """Within a round, the items that have no answer are taken to be missing at random."""
    classes = codes_of((answers.get(item, "") for item in request.asked_items), request, pool)
    answered = is_usable(classes)
    rates = np.bincount(request.rounds, answered) / np.bincount(request.rounds)
    chances = (request.chances @ rates).clip(max=1)
    order = np.argsort(request.asked[answered])
    return Labelled(request.asked[answered][order], classes[answered][order], chances.round(12))


def check_nothing_is_lost(
    path: Path, answers: Mapping[str, str], request: Request, pool: AnswerClasses
) -> None:
    """Before `path`, the form to fill in, is written again."""
    if not path.exists():
        return
    try:
        filled = read_answers([read_table(path)], request, pool)
    except InputError:
        filled = {"": ""}
    if filled.keys() - answers.keys():
        raise InputError(
            f"{path} holds labels that asking again would not use\n"
            f"  Give it as {option('--answers')} as well, or move it away."
        )


def write_form(path: Path, request: Request) -> None:
    """Every item asked for so far. A form that anyone has changed is kept under another name."""
    items = request.asked_items
    form = pd.DataFrame({"item": items, "label": [request.answers.get(item, "") for item in items]})
    if path.exists() and not _is_blank(path, items):
        names = (path.with_name(f"{path.stem}-before-{n}.csv") for n in range(1, 10_000))
        path.rename(next(name for name in names if not name.exists()))
    write_table(form, path)


def _is_blank(path: Path, asked: Sequence[str]) -> bool:
    """Whether it is the form of an earlier round, as that was written."""
    table = read_table(path)
    if table.columns != ("item", "label") or table.filled(["label"]).any():
        return False
    return table.text("item").tolist() == list(asked[: len(table)])
