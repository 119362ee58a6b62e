"""How far a column that could be the prediction merely repeats the truth."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rankshift.columns.candidates import Candidate, Form
from rankshift.columns.scores import positive_class
from rankshift.columns.vocabulary import Vocabulary
from rankshift.readers.tables import Table

Coded = tuple[NDArray[np.intp], Sequence[str]]  # each row's place among some labels, and those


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
    (codes, names), shares = given, [0.0]
    for labels in truth.labels():
        own = codes[pd.Index(table.rows).get_indexer(labels.index)]
        true_codes, true_names = _coded(labels)
        counts: Counter[tuple[str, str]] = Counter()
        pairs = np.unique(own * len(true_names) + true_codes, return_counts=True)
        for pair, count in zip(*pairs, strict=True):
            a, b = names[pair // len(true_names)], true_names[pair % len(true_names)]
            if a and b:
                counts[a, b] += int(count)
        equal = (
            n for (a, b), n in counts.items() if vocabulary.identity(a) == vocabulary.identity(b)
        )
        share = sum(equal) / counts.total() if counts else 0.0
        # A column of 0 and 1 may number the truth's classes either way round.
        is_inverted = candidate.form == Form.ONE_SCORE and len(counts) > 1 and share == 0
        shares.append(1.0 if is_inverted else share)
    return max(shares)


def _coded(labels: pd.Series) -> Coded:
    codes, distinct = pd.factorize(labels)
    return np.where(codes < 0, len(distinct), codes), [*distinct.tolist(), ""]


def _hard_labels(table: Table, candidate: Candidate, vocabulary: Vocabulary) -> Coded | None:
    if candidate.form == Form.LABELS:
        codes, texts = _coded(table.text(candidate.name))
        return codes, [vocabulary.find(text) or text for text in texts]
    if candidate.form == Form.RANKED or not set(candidate.columns) <= set(table.flag_columns):
        return None
    flags = table.flags(candidate.columns)
    if candidate.form == Form.ONE_SCORE:
        pair = vocabulary.two_classes(positive_class(candidate, vocabulary))
        return (flags[:, 0].astype(np.intp), pair) if pair else None
    by_column = [*(candidate.classes[name] for name in candidate.columns), ""]
    return np.where(flags.any(axis=1), flags.argmax(axis=1), len(candidate.columns)), by_column
