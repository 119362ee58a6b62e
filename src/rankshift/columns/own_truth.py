"""A prediction file's own copy of the truth: the best check that its rows are the truth's."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pandas as pd

from rankshift.columns import names
from rankshift.columns.missing import looks_missing
from rankshift.columns.scores import ClassScores
from rankshift.columns.vocabulary import Vocabulary
from rankshift.errors import InputError, option, switch
from rankshift.readers.tables import Table


def check_own_truth(
    table: Table,
    columns: Sequence[str],
    scores: ClassScores,
    truth: pd.Series,
    label_columns: Collection[str],
    vocabulary: Vocabulary,
    is_corrected: bool,
) -> list[str]:
    """Refuses a file whose unused `columns` hold other labels than `truth`, or else notes it.

    `truth` is indexed by the file's row numbers.
    """
    if not (copies := list(_copies(table, columns, scores, label_columns, vocabulary))):
        return []
    true = truth.map({label: vocabulary.identity(label) for label in truth.unique()})
    true = true[truth != ""]
    found = []
    for name, own, is_coded in copies:
        pairs = pd.DataFrame({"own": own.loc[true.index].to_numpy(), "true": true})
        pairs = pairs[pairs["own"] != ""]
        if pairs["own"].nunique() > 1:  # Otherwise it is a placeholder.
            equal = _fits_a_code(pairs) if is_coded else pairs["own"] == pairs["true"]
            found.append((name, equal.groupby(level=0).any()))  # An item may have two labels.
    if not found or any(equal.all() for _, equal in found):
        return []
    name, equal = max(found, key=lambda pair: pair[1].mean())
    differs = f"'{name}' differs from the truth in {(~equal).sum():,} of {len(equal):,} rows"
    if is_corrected:
        return [f"its own {differs}; the truth counts"]
    flag = switch("--corrected-labels")
    or_else = f"\n  If it is the prediction, give {option('--prediction-column', name)}."
    raise InputError(
        f"{table.path}: its own {differs} (first: row {equal.idxmin()})\n"
        "  Check that both files are of the same items, under the same names or numbers.\n"
        f"  If the labels were corrected on purpose, give {flag}."
        + ("" if names.is_truth_name(name) else or_else)
    )


def _copies(
    table: Table,
    columns: Sequence[str],
    scores: ClassScores,
    label_columns: Collection[str],
    vocabulary: Vocabulary,
) -> Iterator[tuple[str, pd.Series, bool]]:
    """Each copy's name and labels, and whether those are in a code of its own."""
    for column in columns:
        is_label = names.is_label_name(column) or bool(names.words(column) & {"idx", "index", "id"})
        is_truth = names.is_truth_name(column) and is_label
        may_be_truth = is_truth or names.is_label_name(column) or column in label_columns
        if not may_be_truth or table.has_fractions(column):
            continue
        cells = table.text(column)
        known = {text: vocabulary.find(text) for text in cells.unique()}
        given = [text for text in known if known[text] or not (text == "" or looks_missing(text))]
        if all(known[text] for text in given):
            own = cells.map({text: vocabulary.identity(known[text] or "") for text in known})
            if is_truth or not _follows_scores(own, scores, vocabulary):
                yield column, own, False
        elif is_truth:
            yield column, cells.where(cells.isin(given), ""), True
    one_hot = [c for c in columns if names.is_truth_name(c) and c in table.flag_columns]
    if len(one_hot) > 1 and ((flags := table.flags(one_hot)).sum(axis=1) == 1).all():
        yield one_hot[0], pd.Series(np.array(one_hot)[flags.argmax(axis=1)], table.rows), True


def _follows_scores(own: pd.Series, scores: ClassScores, vocabulary: Vocabulary) -> bool:
    """Whether labels are the model's own decisions, perhaps at another threshold."""
    identities = np.array([vocabulary.identity(name) for name in scores.classes], dtype=object)
    marked = own.to_numpy(dtype=object)[:, None] == identities
    if ((scores.scores >= scores.scores.max(axis=1, keepdims=True)) & marked).any(axis=1).all():
        return True
    if len(identities) != 2 or scores.labels_only or not marked.any(axis=0).all():
        return False
    return bool(scores.scores[marked[:, 1], 1].min() >= scores.scores[marked[:, 0], 1].max())


def _fits_a_code(pairs: pd.DataFrame) -> pd.Series:
    """Under the likeliest code, where one side may merge classes of the other."""
    is_finer = pairs["own"].nunique() >= pairs["true"].nunique()
    fine, coarse = ("own", "true") if is_finer else ("true", "own")
    return pairs[coarse] == pairs.groupby(fine)[coarse].transform(lambda labels: labels.mode()[0])
