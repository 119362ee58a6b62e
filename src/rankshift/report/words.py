"""Formats names, numbers and lists for the report."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from math import isnan, nan
from typing import Self

import pandas as pd

from rankshift.config.analysis import Options
from rankshift.report.blocks import UNRELIABLE, SortableCell
from rankshift.report.tables import EMPTY

ACRONYMS = {"mcc": "MCC", "mauroc": "mAUROC", "auroc": "AUROC", "ppv": "PPV", "npv": "NPV"}
ACRONYMS["frame_mcc"] = "frame MCC"
MAX_SITES = 4  # that a sentence names
INTERVAL_NAMES = {"gastrohun": "GastroHUN"}
RULE_NAMES = {
    "source_best": "best on the source's held-out data",
    "mean_score": "best mean score elsewhere",
    "mean_rank": "best mean rank elsewhere",
    "worst_regret": "smallest worst-case loss elsewhere",
    "oracle": "best in hindsight",
    "random": "random choice",
}


@dataclass(frozen=True)
class Nouns:
    """What the reader calls a group and an item, such as a patient and a frame."""

    group: str = "group"
    item: str = "frame"

    @classmethod
    def of(cls, options: Options) -> Self:
        return cls(options.group_name or cls.group, options.item_name or cls.item)

    @property
    def groups(self) -> str:
        return plural(self.group)

    @property
    def items(self) -> str:
        return plural(self.item)

    def fill(self, template: str, **more: str) -> str:
        """Fills in {group}, {groups}, {item}, {items} and any `more`."""
        return template.format(**vars(self), groups=self.groups, items=self.items, **more)


PLAIN = Nouns("group", "item")  # as in the result tables


def plural(noun: str) -> str:
    return re.sub(r"(?<=ss)$", "e", re.sub(r"(?<=[^aeiou])y$", "ie", noun)) + "s"


def metric_name(metric: str) -> str:
    """Such as "macro F1"."""
    return ACRONYMS.get(metric, metric.replace("_", " ").replace("f1", "F1"))


def capital(text: str) -> str:
    """Capitalises the first letter, but leaves a name such as mAUROC alone."""
    return text if text[1:2].isupper() else text[:1].upper() + text[1:]


def count(number: float, noun: str) -> str:
    """Such as "1 model" or "1,200 items"."""
    return f"{number:,.0f} {noun if number == 1 else plural(noun)}"


def rounded(number: float) -> int:
    """To two digits, for a forecast."""
    return int(float(f"{number:.2g}"))


def listing(names: Iterable[str], most: int = 5) -> str:
    """Such as "a, b and c". Beyond `most` names, it ends in "and 3 others"."""
    words = list(names)
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1} others"]
    comma = "; " if any(", " in word for word in words) else ", "
    return " and ".join(filter(None, [comma.join(words[:-1]), *words[-1:]]))


def clauses(texts: Iterable[str]) -> str:
    """Such as "holds at a and b, and fails at c". There is at least one."""
    *first, last = texts
    return ", and ".join(filter(None, [", ".join(first), last]))


def class_name(label: str) -> str:
    """A bare number would read as a count."""
    return f"class {label}" if label.isdigit() else label


def ordinal(rank: int) -> str:
    endings = {} if 11 <= rank % 100 <= 13 else {1: "st", 2: "nd", 3: "rd"}
    return f"{rank}{endings.get(rank % 10, 'th')}"


def gap(value: float) -> str:
    """A difference, which must not read as zero unless it is."""
    return "less than 0.001" if 0 < value < 0.0005 else f"{value:z.3f}"


def estimate(
    value: float, low: float = nan, high: float = nan, form: str = "z.3f", bold: bool = False
) -> SortableCell:
    """A table cell such as "0.812 (0.790 to 0.834)", with numbers in the format `form`."""
    if isnan(value):
        return SortableCell(EMPTY, nan)
    interval = "" if isnan(low + high) else f" ({low:{form}} to {high:{form}})"
    return SortableCell(f"{value:{form}}{interval}", value, bold)


def estimates(
    rows: pd.DataFrame, value: str, prefix: str = "", form: str = "z.3f"
) -> list[SortableCell]:
    """An `estimate` per row, from `value`, and the columns `prefix` + low, high and unreliable.

    The last may be absent.
    """
    cells = map(
        partial(estimate, form=form), rows[value], rows[f"{prefix}low"], rows[f"{prefix}high"]
    )
    return marked(cells, rows.get(f"{prefix}unreliable", [False] * len(rows)))


def marked(cells: Iterable[SortableCell], unreliable: Iterable[object]) -> list[SortableCell]:
    """The cells, with UNRELIABLE after those that show an unreliable interval."""
    return [
        replace(cell, text=cell.text + UNRELIABLE) if mark is True and " to " in cell.text else cell
        for cell, mark in zip(cells, unreliable, strict=True)
    ]


def span(low: float, high: float) -> SortableCell:
    if isnan(low + high):
        return SortableCell(EMPTY, nan)
    return SortableCell(f"{low:z.2f} to {high:z.2f}", low)


def p_value(value: float) -> SortableCell:
    if isnan(value):
        return SortableCell(EMPTY, nan)
    return SortableCell("< 0.0001" if value < 1e-4 else f"{value:.4f}", value)
