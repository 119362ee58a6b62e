"""Which spellings name the same class, group or split."""

import re
import unicodedata
from collections import Counter

import pandas as pd

from rankshift.errors import InputError, option


def without_zero_fraction(name: str) -> str:
    """`1` for `1.0`, which is how pandas writes whole numbers in a column with gaps."""
    # NumPy writes 1.000e+00.
    if re.fullmatch(r"-?[0-9](\.[0-9]+)?[eE]\+0[0-2]", name) and float(name).is_integer():
        return str(int(float(name)))
    return re.sub(r"^(-?[0-9]+)[.,]00?$", r"\1", name)


def name_key(name: str) -> str:
    """Class names match whatever their letter case, spaces count as underscores, and 1.0 is 1."""
    return without_zero_fraction(re.sub(r"[\s_]+", " ", name).strip().casefold())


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
        key = name_key(unicodedata.normalize("NFKC", spelling)).removesuffix(".") or spelling
        classes.setdefault(key, []).append(spelling)
    renamed = {other: usual for usual, *others in classes.values() for other in others}
    warnings = [
        f"{where}: read {', '.join(map(repr, others))} as the {kind} '{usual}'"
        for usual, *others in classes.values()
        if others
    ]
    return (labels.map(lambda label: renamed.get(label, label)) if renamed else labels), warnings


def groups_within(groups: pd.Series, sites: pd.Series, where: object) -> pd.Series:
    """`site/group`, for groups whose names recur at several sites. Both are by row number."""
    if len(rows := groups.index[(groups != "") & (sites == "")]):
        count = f"{len(rows):,} rows" if len(rows) > 1 else "1 row"
        raise InputError(
            f"{where}: '{sites.name}' is empty in {count} with a group (first: row {rows[0]})\n"
            f"  Fill it in, or leave out {option('--group-within')}."
        )
    return (sites + "/" + groups).where(groups != "", "")
