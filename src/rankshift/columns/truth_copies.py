"""How far a column that could be the prediction merely repeats the truth."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rankshift.columns.candidates import Candidate, Form
from rankshift.columns.scores import positive_class
from rankshift.columns.vocabulary import Vocabulary
from rankshift.readers.tables import Table


@dataclass(frozen=True)
class KnownTruth:
    """What a prediction file may repeat of its truth."""

    # Each series has true labels by the prediction file's row numbers. Raters give several.
    labels: Callable[[], Sequence[pd.Series]] = tuple
    label_columns: Collection[str] = ()
    other_columns: Collection[str] = ()
    one_hot_columns: Collection[str] = ()
    is_this_file: bool = False


def share_equal_to_truth(
    table: Table, candidate: Candidate, vocabulary: Vocabulary, truth: KnownTruth
) -> float:
    """Of the rows in which both have a label. Scores other than 0 and 1 give 0."""
    if (given := _hard_labels(table, candidate, vocabulary)) is None:
        return 0.0
    shares = [0.0]
    for labels in truth.labels():
        pairs = pd.DataFrame({"given": given.loc[labels.index].to_numpy(), "true": labels})
        counts = pairs[(pairs != "").all(axis=1)].value_counts()
        equal = [vocabulary.identity(a) == vocabulary.identity(b) for a, b in counts.index]
        share = counts[equal].sum() / counts.sum() if len(counts) else 0.0
        # A column of 0 and 1 may number the truth's classes either way round.
        is_inverted = candidate.form == Form.ONE_SCORE and len(counts) > 1 and share == 0
        shares.append(1.0 if is_inverted else share)
    return max(shares)


def _hard_labels(table: Table, candidate: Candidate, vocabulary: Vocabulary) -> pd.Series | None:
    if candidate.form == Form.LABELS:
        cells = table.text(candidate.name)
        return cells.map({text: vocabulary.find(text) or text for text in cells.unique()})
    if candidate.form == Form.RANKED or not set(candidate.columns) <= set(table.flag_columns):
        return None
    flags = table.flags(candidate.columns)
    if candidate.form == Form.ONE_SCORE:
        pair = vocabulary.two_classes(positive_class(candidate, vocabulary))
        classes = np.array(pair, dtype=object)[flags[:, 0].astype(int)]
    else:
        by_column = np.array([candidate.classes[name] for name in candidate.columns], object)
        classes = np.where(flags.any(axis=1), by_column[flags.argmax(axis=1)], "")
    return pd.Series(classes, index=table.rows)
