"""Finds each truth item's row in a prediction file, by the longest path suffix that they share."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rankshift.errors import InputError
from rankshift.readers.spelling import without_zero_fraction
from rankshift.readers.tables.names import MEDIA_ENDINGS

Steps = tuple[str, ...]  # a path's folders, then its base name
REPEATED_NAMES = "some names are repeated, but with equal scores"
NOT_LISTED = "name items that are not listed, and are not scored"
_BY_SUFFIX = "items were matched by the end of their paths"
_EXTENSION = re.compile(rf"\.({MEDIA_ENDINGS}|np[yz]|h5|pt)$")  # The last hold an image's features.


def _tidy(item: str) -> str:
    steps = unicodedata.normalize("NFC", item).replace("\\", "/").split("/")
    return "/".join(step for step in steps if step not in ("", ".")) or item


def _bare(path: str) -> str:
    folders, slash, name = path.casefold().rpartition("/")
    return folders + slash + without_zero_fraction(_EXTENSION.sub("", name))


def loose_path(item: str) -> Steps:
    """An item's folders and base name, without letter case and file extension."""
    return tuple(_bare(_tidy(item)).split("/"))


# Each spelling is tried only where the stricter ones leave items missing.
_LOOSER_SPELLINGS: tuple[tuple[Callable[[str], str], str], ...] = (
    (str.casefold, "items were matched ignoring letter case"),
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
    wanted, given = _as_array(truth), _as_array(items)
    if (found := pc.index_in(wanted, given)).null_count == 0 and _count(given) == len(given):
        rows = found.to_numpy().astype(np.intp)
        return rows, _unused(len(given) - int(np.count_nonzero(np.bincount(rows))))
    attempt, note = _best_attempt(wanted, given, scores)
    if attempt.missing or attempt.clashes:
        or_else = or_else if len(attempt.missing) < len(truth) else ""
        raise InputError(*_faults(attempt, truth, truth_path, items, path, or_else))
    return attempt.rows, [*filter(None, [note]), *attempt.notes, *_unused(len(attempt.free))]


def missing_items(truth: pd.Series, items: pd.Series) -> pd.Index:
    """The rows of the truth that nothing among `items` may stand for."""
    attempt, _ = _best_attempt(_as_array(truth), _as_array(items), np.zeros((len(items), 1)))
    return truth.index[sorted(attempt.missing)]


def _as_array(items: pd.Series) -> pa.Array:
    paths = pa.array(items, pa.large_string())
    return paths.combine_chunks() if isinstance(paths, pa.ChunkedArray) else paths


def _count(values: pa.Array) -> int:
    return len(values.unique())


def _spelt(paths: pa.Array, spell: Callable[[str], str]) -> pa.Array:
    return pa.array(map(spell, paths.to_pylist()), paths.type)


def _all_tidy(items: pa.Array) -> pa.Array:
    """As `_tidy`, which few items need but for their backslashes."""
    paths = pc.utf8_ltrim(pc.replace_substring(items, "\\", "/"), "/")
    is_odd = pc.match_substring_regex(paths, r"(^|/)\.?(/|$)|[^\x00-\x7f]")
    return pc.replace_with_mask(paths, is_odd, _spelt(items.filter(is_odd), _tidy))


def _best_attempt(
    truth: pa.Array, items: pa.Array, scores: NDArray[np.float64]
) -> tuple["_Attempt", str]:
    wanted, given = _all_tidy(truth), _all_tidy(items)
    attempts = [(_Attempt(wanted, given, scores), "")]
    for spell, note in _LOOSER_SPELLINGS:
        if not attempts[-1][0].missing:
            break
        if _count(spelt := _spelt(wanted, spell)) < _count(wanted):
            break  # the truth itself tells items apart by what this spelling ignores
        attempts.append((_Attempt(spelt, _spelt(given, spell), scores), note))
    return min(attempts, key=lambda pair: len(pair[0].missing))


def _unused(count: int) -> list[str]:
    return [f"{count:,} row(s) {NOT_LISTED}"] if count else []


class _Attempt:
    """Pairs the longest suffixes first, so that a row goes to the item that it fits best."""

    def __init__(self, wanted: pa.Array, given: pa.Array, scores: NDArray[np.float64]) -> None:
        self.scores = scores
        self.clashes: list[tuple[list[int], list[int]]] = []  # of truth items and rows
        self.notes: dict[str, None] = {}
        # A base name that each side has once needs no look at folders.
        self.rows = _rows_by_base_name(wanted, given)
        is_paired, is_free = self.rows >= 0, np.ones(len(given), bool)
        is_free[self.rows[is_paired]] = False
        if not wanted.filter(is_paired).equals(given.take(self.rows[is_paired])):
            self.notes[_BY_SUFFIX] = None
        self.wanted, self.given = _steps(wanted, ~is_paired), _steps(given, is_free)
        self.missing, self.free = set(self.wanted), set(self.given)
        deepest = (max(map(len, side.values()), default=0) for side in (self.wanted, self.given))
        for depth in range(min(deepest), 0, -1):
            self._pair(depth)

    def _pair(self, depth: int) -> None:
        asking = _by_suffix(self.wanted, self.missing, depth)
        offered = _by_suffix(self.given, self.free, depth)
        if not (shared := [suffix for suffix in asking if suffix in offered]):
            return
        suffix_counts = [
            Counter(s[-depth:] for s in set(side.values())) for side in (self.wanted, self.given)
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
                self.notes[_BY_SUFFIX] = None

    def _equal(self, rows: list[int]) -> bool:
        return len(rows) == 1 or bool((self.scores[rows] == self.scores[rows[0]]).all())


def _rows_by_base_name(wanted: pa.Array, given: pa.Array) -> NDArray[np.intp]:
    """-1 for an item whose base name either side lacks or repeats."""
    parts = pc.split_pattern(pa.concat_arrays([wanted, given]), "/", max_splits=1, reverse=True)
    names = parts.values.take(parts.offsets.to_numpy()[1:] - 1).dictionary_encode()
    asked, offered = np.split(names.indices.to_numpy(), [len(wanted)])
    rows = np.full(len(names.dictionary), -1, np.intp)
    rows[offered] = np.arange(len(given))
    for side in (asked, offered):
        rows[np.bincount(side, minlength=len(rows)) > 1] = -1
    return rows[asked]


def _steps(paths: pa.Array, keep: NDArray[np.bool_]) -> dict[int, Steps]:
    kept = zip(np.flatnonzero(keep).tolist(), paths.filter(keep).to_pylist(), strict=True)
    return {position: tuple(path.split("/")) for position, path in kept}


def _by_suffix(
    paths: Mapping[int, Steps], positions: Iterable[int], depth: int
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
