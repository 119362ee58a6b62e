"""Text that stands for an empty cell. `NA` is a class in some protocols, so the user must say."""

from collections.abc import Collection, Sequence

import pandas as pd

from rankshift.errors import option
from rankshift.readers.spelling import name_key

_LOOKS_MISSING = frozenset(("na", "n/a", "#n/a", "<na>", "nan", "null", "-", "–", "?", ".", "-1"))
# These are often classes, but never patients.
_NO_GROUP = frozenset(("none", "unknown", "missing"))


def looks_missing(text: str) -> bool:
    return name_key(text) in _LOOKS_MISSING


def names_no_group(text: str) -> bool:
    """As do `NA` and `unknown`, also after a hospital's name, as in `north/unknown`."""
    keys = {name_key(text), name_key(text.partition("/")[2])}
    return not keys.isdisjoint(_LOOKS_MISSING | _NO_GROUP)


def blank_missing(cells: pd.Series, missing: Sequence[str]) -> pd.Series:
    """The cells, with "" for each that holds one of the texts in `missing`."""
    if not missing:
        return cells
    keys = set(map(name_key, missing))
    return cells.mask(cells.isin([text for text in cells.unique() if name_key(text) in keys]), "")


def missing_warnings(
    cells: pd.Series, where: object, kind: str, known: Collection[str] = ()
) -> list[str]:
    """A warning for each text that looks as if it meant no `kind`: label, rating or group.

    Texts in `known` are classes that a model predicts, and draw none.
    """
    known_keys = set(map(name_key, known))
    read_as = "one group" if kind == "group" else "a class"
    return [
        f"{where}: '{text}' ({count:,} {'ratings' if kind == 'rating' else 'rows'}) is read as "
        f"{read_as}. If it means that there is no {kind}, give {option('--missing', text)}."
        for text, count in cells.value_counts().sort_index().items()
        if (names_no_group(text) if kind == "group" else looks_missing(text))
        and name_key(text) not in known_keys
    ]
