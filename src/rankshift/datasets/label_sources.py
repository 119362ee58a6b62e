"""One label per item, from the ratings of several raters."""

import numpy as np
import pandas as pd

from rankshift.config.data import LabelSource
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
    votes = np.stack(
        [(codes == rater_codes[:, None]).sum(axis=1) for rater_codes in codes.T], axis=1
    )
    votes[given == ""] = 0
    most = votes.max(axis=1)
    # Exactly `most` raters are in the lead when a single label is.
    agreed = (most >= needed) & ((votes == most[:, None]).sum(axis=1) == most)
    labels = np.where(agreed, given[np.arange(len(given)), votes.argmax(axis=1)], "")
    return pd.Series(labels, index=ratings.index, dtype=str, name="label")
