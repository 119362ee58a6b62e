"""Reads the labels that were given for a request."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd

from rankshift.columns.class_columns import splits
from rankshift.columns.items import read_items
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
MOST_FAULTS = 10


class AnswerClasses(Protocol):
    """What answers may say: all that reading them needs of a `Pool`."""

    @property
    def classes(self) -> tuple[str, ...]: ...
    @property
    def space(self) -> LabelSpace | None: ...
    @property
    def dataset(self) -> str: ...


@dataclass(frozen=True)
class Labelled:
    """The items with a usable answer."""

    rows: Ints
    classes: Ints  # of the pool, or one past its last for a finding outside them
    chances: Floats  # (all items,): of having been asked for and answered


def read_answers(
    tables: Sequence[Table],
    request: Request,
    pool: AnswerClasses,
    missing: Sequence[str] = (),
    rows_of: Callable[[Table], list[tuple[int, str, str]]] | None = None,
) -> dict[str, str]:
    """By item: a class of the pool, OTHER or CANT_TELL. Items without an answer are absent.

    `rows_of` reads a table in place of `answer_rows`.
    """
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
            elif (answer := class_of(label, pool, missing)) is None:
                faults.add(
                    f"{where}: unknown class '{label[:60]}'\n  {suggest(label, pool.classes)} "
                    f"Write {OTHER} for another finding, or {CANT_TELL}. If the predictions don't "
                    f"name all classes, list them with {option('--class-order')}."
                )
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


def _in_classes(earlier: Mapping[str, str], pool: AnswerClasses) -> dict[str, str]:
    mapped = {item: class_of(label, pool, ()) for item, label in earlier.items()}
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
    if key in named or key.strip("()") in map(name_key, _UNSURE):
        return named.get(key, CANT_TELL)
    # As the predictions' columns spell it: `class1` for 1, or `low-grade` for R's `low.grade`.
    numbers = [name for affix, name in splits(label) if name.isdecimal() and is_score_affix(affix)]
    alike = [
        name
        for name in pool.classes
        if name in numbers or ("." in name and dotted_key(name) == dotted_key(label))
    ]
    return alike[0] if len(alike) == 1 else None


def labelled_items(answers: Mapping[str, str], request: Request, pool: AnswerClasses) -> Labelled:
    """Within a round, the items that have no answer are taken to be missing at random."""
    index = {name: number for number, name in enumerate((*pool.classes, OTHER))}
    classes = np.array([index.get(answers.get(item, ""), -1) for item in request.asked_items], int)
    answered = classes >= 0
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
