"""Which spellings name the same class, group or split."""

import re
import unicodedata
from collections import Counter

import pandas as pd


def without_zero_fraction(name: str) -> str:
    """`1` for `1.0`, which is how pandas writes whole numbers in a column with gaps."""
    # NumPy writes 1.000e+00.
    if re.fullmatch(r"-?[0-9](\.[0-9]+)?[eE]\+0[0-2]", name) and float(name).is_integer():
        return str(int(float(name)))
    return re.sub(r"^(-?[0-9]+)[.,]00?$", r"\1", name)


def name_key(name: str) -> str:
    """Class names match whatever their letter case, spaces count as underscores, and 1.0 is 1."""
    return without_zero_fraction(re.sub(r"[\s_]+", " ", name).strip().casefold())


def dotted_key(name: str) -> str:
    """As R writes a name in a header: `low.grade` for `low-grade`, and `X2a` for `2a`."""
    return re.sub(r"[\W_]", ".", re.sub(r"^X(?=[0-9]+[^0-9])", "", name)).casefold()


def unify_spellings(
    labels: pd.DataFrame, where: object, kind: str = "class"
) -> tuple[pd.DataFrame, list[str]]:
    """Gives each class its most frequent spelling in all columns, with a warning per class.

    Spellings of one class differ only in letter case, spaces, underscores, Unicode form or a
    final full stop, or in the `.0` that pandas adds to whole numbers in a column with gaps.
    """
    counts: Counter[str] = Counter()
    for _, column in labels.items():
        counts.update(column.value_counts().to_dict())
    classes: dict[str, list[str]] = {}
    for spelling in sorted(counts, key=lambda spelling: (-counts[spelling], spelling)):
        name = unicodedata.normalize("NFKC", spelling)
        parts = name.split("/") if kind == "group" else [name]  # as in `hospital/7.0`
        key = "/".join(map(name_key, parts)).removesuffix(".") or spelling
        classes.setdefault(key, []).append(spelling)
    renamed = {other: usual for usual, *others in classes.values() for other in others}
    warnings = [
        f"{where}: read {', '.join(map(repr, others))} as the {kind} '{usual}'"
        for usual, *others in classes.values()
        if others
    ]
    return (labels.map(lambda label: renamed.get(label, label)) if renamed else labels), warnings


def unified(column: pd.Series, where: object, kind: str, warnings: list[str]) -> pd.Series:
    """`unify_spellings` for one column. It adds to `warnings`."""
    frame, respelled = unify_spellings(column.to_frame(), where, kind)
    warnings += respelled
    return frame.iloc[:, 0]
