"""Finds each truth item's row in a prediction file, by the longest path suffix that they share."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rankshift.errors import InputError
from rankshift.readers.spelling import without_zero_fraction
from rankshift.readers.tables.names import MEDIA_ENDINGS

Steps = tuple[str, ...]  # a path's folders, then its base name
REPEATED_NAMES = "some names are repeated, but with equal scores"
NOT_LISTED = "name items that are not listed, and are not scored"
_EXTENSION = re.compile(rf"\.({MEDIA_ENDINGS}|np[yz]|h5|pt)$")  # The last hold an image's features.


@lru_cache(maxsize=2**16)  # every model's file names the same items
def _steps(item: str) -> Steps:
    steps = unicodedata.normalize("NFC", item).replace("\\", "/").split("/")
    return tuple(step for step in steps if step not in ("", ".")) or (item,)


def _any_case(steps: Steps) -> Steps:
    return tuple(step.casefold() for step in steps)


def _bare(steps: Steps) -> Steps:
    *folders, name = _any_case(steps)
    return (*folders, without_zero_fraction(_EXTENSION.sub("", name)))


def loose_path(item: str) -> Steps:
    """An item's folders and base name, without letter case and file extension."""
    return _bare(_steps(item))


# Each spelling is tried only where the stricter ones leave items missing.
_SPELLINGS: tuple[tuple[Callable[[Steps], Steps], str], ...] = (
    (tuple, ""),
    (_any_case, "items were matched ignoring letter case"),
    (_bare, "items were matched ignoring letter case and file extensions"),
)


def match_items(
    truth: pd.Series,
    truth_path: Path,
    items: pd.Series,
    path: Path,
    scores: NDArray[np.float64],
    or_else: str = "",
) -> tuple[NDArray[np.intp], list[str]]:
    """For each truth item its position among `items`, and notes on what had to be interpreted.

    Both series are indexed by row number. Several rows may match if their scores are equal.
    `or_else` is further advice, where only some items are missing.
    """
    if items.is_unique and ((rows := pd.Index(items).get_indexer(truth)) >= 0).all():
        return rows, _unused(len(items) - len(np.unique(rows)))
    attempt, note = _best_attempt(truth, items, scores)
    if attempt.missing or attempt.clashes:
        or_else = or_else if len(attempt.missing) < len(truth) else ""
        raise InputError(*_faults(attempt, truth, truth_path, items, path, or_else))
    return attempt.rows, [*filter(None, [note]), *attempt.notes, *_unused(len(attempt.free))]


def missing_items(truth: pd.Series, items: pd.Series) -> pd.Index:
    """The rows of the truth that nothing among `items` may stand for."""
    attempt, _ = _best_attempt(truth, items, np.zeros((len(items), 1)))
    return truth.index[sorted(attempt.missing)]


def _best_attempt(
    truth: pd.Series, items: pd.Series, scores: NDArray[np.float64]
) -> tuple["_Attempt", str]:
    wanted, given = list(map(_steps, truth.tolist())), list(map(_steps, items.tolist()))
    attempts = []
    for spell, note in _SPELLINGS:
        spelt = [spell(steps) for steps in wanted]
        if note and len(set(spelt)) < len(set(wanted)):
            break  # the truth itself tells items apart by what this spelling ignores
        attempts.append((_Attempt(spelt, [spell(steps) for steps in given], scores), note))
        if not attempts[-1][0].missing:
            break
    return min(attempts, key=lambda pair: len(pair[0].missing))


def _unused(count: int) -> list[str]:
    return [f"{count:,} row(s) {NOT_LISTED}"] if count else []


class _Attempt:
    """Pairs the longest suffixes first, so that a row goes to the item that it fits best."""

    def __init__(
        self, wanted: Sequence[Steps], given: Sequence[Steps], scores: NDArray[np.float64]
    ) -> None:
        self.wanted, self.given, self.scores = wanted, given, scores
        self.rows = np.full(len(wanted), -1, dtype=np.intp)
        self.clashes: list[tuple[list[int], list[int]]] = []  # of truth items and rows
        self.notes: dict[str, None] = {}
        self.missing, self.free = set(range(len(wanted))), set(range(len(given)))
        for depth in range(min(max(map(len, wanted)), max(map(len, given))), 0, -1):
            self._pair(depth)

    def _pair(self, depth: int) -> None:
        asking = _by_suffix(self.wanted, self.missing, depth)
        offered = _by_suffix(self.given, self.free, depth)
        if not (shared := [suffix for suffix in asking if suffix in offered]):
            return
        suffix_counts = [
            Counter(s[-depth:] for s in set(side)) for side in (self.wanted, self.given)
        ]
        for suffix in shared:
            positions, rows = asking[suffix], offered[suffix]
            if all(len(self.wanted[position]) > depth for position in positions):
                # Where the folders before it differ, only a suffix that is unique identifies.
                if suffix_counts[0][suffix] > 1:
                    rows = [row for row in rows if len(self.given[row]) == depth]
                if not rows:
                    continue
            self.missing.difference_update(positions)
            self.free.difference_update(rows)
            paths = {self.wanted[position] for position in positions}
            if len(rows) < len(paths) or not self._equal(rows):
                self.clashes.append((positions, rows))
                continue
            self.rows[positions] = rows[0]
            if len(rows) > 1:
                self.notes[REPEATED_NAMES] = None
            if self.given[rows[0]] not in paths:
                self.notes["items were matched by the end of their paths"] = None

    def _equal(self, rows: list[int]) -> bool:
        return len(rows) == 1 or bool((self.scores[rows] == self.scores[rows[0]]).all())


def _by_suffix(
    paths: Sequence[Steps], positions: Iterable[int], depth: int
) -> dict[Steps, list[int]]:
    by_suffix = defaultdict(list)
    for position in sorted(positions):
        if len(paths[position]) >= depth:
            by_suffix[paths[position][-depth:]].append(position)
    return by_suffix


def _faults(
    attempt: _Attempt,
    truth: pd.Series,
    truth_path: Path,
    items: pd.Series,
    path: Path,
    or_else: str,
) -> list[str]:
    faults = []
    if attempt.missing:
        first = min(attempt.missing)
        spare = ""
        if attempt.free:
            row = min(attempt.free)
            spare = (
                f"\n  first row that matches nothing: {items.iloc[row]} (row {items.index[row]})"
            )
        faults.append(
            f"{path} has no scores for {len(attempt.missing):,} of the {len(truth):,} items in "
            f"{truth_path}\n  first missing: {truth.iloc[first]} ({truth_path.name}, row "
            f"{truth.index[first]}){spare}\n  Score these items, or remove them from the truth."
            + or_else
        )
    kinds: dict[bool, list[tuple[list[int], list[int]]]] = defaultdict(list)
    for positions, rows in sorted(attempt.clashes, key=lambda clash: clash[1]):
        sides = (
            {attempt.wanted[position] for position in positions},
            {attempt.given[row] for row in rows},
        )
        kinds[max(map(len, sides)) > 1].append((positions, rows))
    for ambiguous, ((positions, rows), *others) in kinds.items():
        where = f"{path}, {_row_numbers(items, rows)}: '{items.iloc[rows[0]]}'"
        more = f" ({len(others):,} more item(s) have such a fault)" if others else ""
        if ambiguous:
            names = " or ".join(f"'{name}'" for name in truth.iloc[positions].unique()[:3])
            faults.append(
                f"{where} is an ambiguous match for {names} ({truth_path.name}, "
                f"{_row_numbers(truth, positions)}){more}\n"
                "  Give enough of each path, in both files, to tell the items apart."
            )
        else:
            faults.append(
                f"{where} is repeated with different scores{more}\n"
                "  Keep one row per item. Folds and seeds each go in a file of their own."
            )
    return faults


def _row_numbers(items: pd.Series, positions: list[int]) -> str:
    numbers = ", ".join(map(str, items.index[positions[:4]])) + (
        ", ..." if len(positions) > 4 else ""
    )
    return f"rows {numbers}" if len(positions) > 1 else f"row {numbers}"
