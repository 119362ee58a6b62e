"""One label per item, from the ratings of several raters."""

import re
import unicodedata
from collections import Counter

import numpy as np
import pandas as pd

from rankshift.config.data import LabelSource
from rankshift.data.spaces import name_key
from rankshift.errors import InputError, suggest


def agreed_labels(ratings: pd.DataFrame, source: LabelSource) -> pd.Series:
    """The label that enough of the source's raters gave, or "".

    `ratings` has one column per rater, with "" for a missing rating. A missing rating is no
    vote, and never lowers the number of votes needed. If two labels both have enough votes the
    one with more wins, and a tie gives no label.
    """
    raters = list(source.raters or ratings.columns)
    if not raters:
        raise InputError("a label source needs rater columns\n  List them under `raters`.")
    if unknown := [rater for rater in raters if rater not in ratings.columns]:
        raise InputError(
            *(f"no rater is named '{name}'\n  {suggest(name, ratings.columns)}" for name in unknown)
        )
    needed = source.at_least or len(raters)
    if needed > len(raters):
        raise InputError(
            f"a label source asks {needed} raters to agree, but has only {len(raters)} "
            f"({', '.join(raters)})\n  Lower `at_least`, or list more raters."
        )
    given = ratings[raters].fillna("").to_numpy(dtype=object)
    codes = pd.factorize(given.ravel())[0].reshape(given.shape)
    votes = np.stack([(codes == own[:, None]).sum(axis=1) for own in codes.T], axis=1)
    votes[given == ""] = 0
    most = votes.max(axis=1)
    # Exactly `most` raters are in the lead when a single label is.
    agreed = (most >= needed) & ((votes == most[:, None]).sum(axis=1) == most)
    labels = np.where(agreed, given[np.arange(len(given)), votes.argmax(axis=1)], "")
    return pd.Series(labels, index=ratings.index, dtype=str, name="label")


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
        key = re.sub(r"^(-?[0-9]+)\.0$", r"\1", key)
        classes.setdefault(key, []).append(spelling)
    renamed = {other: usual for usual, *others in classes.values() for other in others}
    warnings = [
        f"{where}: read {', '.join(map(repr, others))} as the {kind} '{usual}'"
        for usual, *others in classes.values()
        if others
    ]
    return (labels.map(lambda own: renamed.get(own, own)) if renamed else labels), warnings
