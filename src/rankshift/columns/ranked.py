"""Numbered columns of classes beside their scores, as in `index_0, index_1, prob_0, prob_1`."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rankshift.columns import names
from rankshift.readers.tables import Table

_NUMBERED = re.compile(r"(\D+)(\d+)(\D*)")
_RANK_WORDS = frozenset(("index", "indices"))  # timm's, which never mean anything else
_INDEX_WORDS = _RANK_WORDS | {"idx", "id", "ids"}
_CLASS_WORDS = _INDEX_WORDS | {"label", "labels", "class", "classes", "top", "topk"}


@dataclass(frozen=True)
class Ranking:
    classes: tuple[str, ...]  # in each row, the first of these columns names the first score's
    scores: tuple[str, ...]  # none, if only the classes are given
    others: tuple[str, ...] = ()  # that name the same classes in another way


def rankings(table: Table, columns: Sequence[str]) -> Iterator[Ranking]:
    """Those that name their classes come before those that number them."""
    numbered: dict[str, dict[int, str]] = defaultdict(dict)
    for match in filter(None, map(_NUMBERED.fullmatch, columns)):
        numbered[f"{match[1]} {match[3]}"][int(match[2])] = match[0]
    series = {
        name: tuple(map(ranks.__getitem__, sorted(ranks))) for name, ranks in numbered.items()
    }
    fractional = {name for name in series if any(map(table.has_fractions, series[name][:3]))}
    labels = [name for name in series if name not in fractional and not names.is_truth_name(name)]
    labels = [name for name in labels if _holds_classes(table, name, series[name])]
    for name in sorted(labels, key=lambda name: table.is_numeric(series[name][0])):
        alike = [other for other in series if numbered[other].keys() == numbered[name].keys()]
        scores = [
            series[other]
            for other in alike
            if other not in labels and (other in fractional or names.is_prediction_name(other))
        ]
        ordered = [each for each in scores if is_sorted(table, each)]
        others = tuple(c for other in alike if other in labels for c in series[other])
        is_index = bool(names.words(name) & {*_INDEX_WORDS, "classes"})
        # Otherwise `label_0` and `label_1` may be a one-hot truth.
        is_sure = is_index or not set(series[name]) <= set(table.flag_columns)
        for each in ordered or (scores if is_sure else []):
            yield Ranking(series[name], each, others)
        if not scores and names.words(name) & _RANK_WORDS:
            yield Ranking(series[name], ())


def is_sorted(table: Table, columns: Sequence[str]) -> bool:
    """Whether every row's numbers fall, or every row's rise."""
    steps = np.diff(np.column_stack([table.parse_numbers(column) for column in columns]))
    return bool(steps.any() and ((steps <= 0).all() or (steps >= 0).all()))


def _holds_classes(table: Table, name: str, columns: Sequence[str]) -> bool:
    used = names.words(name)
    if used & _RANK_WORDS:
        return True
    if table.is_numeric(columns[0]) and (not used & _CLASS_WORDS or names.is_score_name(name)):
        return False
    heads = np.column_stack([table.head(column) for column in columns])
    return len(columns) > 1 and all(len(set(row)) == len(row) for row in heads)
