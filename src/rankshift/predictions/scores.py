"""One model's file as probabilities per named class."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax

from rankshift.errors import InputError, option
from rankshift.predictions.vocabulary import Vocabulary, without_affix
from rankshift.readers.spelling import name_key
from rankshift.readers.tables import Table
from rankshift.readers.tables.names import LABEL_COLUMNS, column_key, is_item_name

SCORE_KINDS = ("probabilities", "percentages", "logits")
PREDICTED = (
    *("predicted_class", "predicted_label", "prediction", "predicted", "pred", "y_pred"),
    *("pred_label", "pred_class", "predictions", "preds", "label_pred", "y_hat", "argmax"),
)
# These name the prediction only in a file that has none of the above.
PLAIN_LABELS = ("label", "class", "class_label", "class_name", "labels", "category", "finding")
NO_CLASSES = frozenset(
    map(
        column_key,
        (
            *PREDICTED,
            *LABEL_COLUMNS,
            *("confidence", "conf", "score", "probability", "prob", "max_prob", "max_score"),
            *("entropy", "uncertainty", "loss", "correct", "sum", "total", "index", "fold", "seed"),
            *("epoch", "frame", "patient", "patient_id", "video", "video_id", "group", "dataset"),
        ),
    )
)
SLACK = 0.001  # beyond 0 and 1, before a score is taken for a logit
SUM_SLACK = 0.01

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Submission:
    classes: tuple[str, ...]
    scores: Floats  # (rows of the file, classes)
    labels_only: bool
    notes: tuple[str, ...]  # what had to be interpreted


def read_submission(
    table: Table, vocabulary: Vocabulary, kind: str | None = None, metadata: Sequence[str] = ()
) -> Submission:
    """`kind` is one of KINDS, or None to tell it from the scores. `metadata` are no classes."""
    item = table.item_column()
    columns = [column for column in table.columns if column != item]
    notes: list[str] = []
    named, affixed = _class_columns(table, columns, vocabulary)
    if not named:
        return _read_labels(table, columns, vocabulary)
    if affixed:
        notes.append("columns such as '{}' were read as the class '{}'".format(*min(named.items())))
    skipped = NO_CLASSES | set(map(column_key, metadata))
    others = [
        column
        for column in columns
        if column not in named
        and column_key(column) not in skipped
        and not is_item_name(column)
        and _is_numeric(table, column)
    ]
    extra = _further_classes(table, list(named), others)
    classes = named | {column: without_affix(column) if affixed else column for column in extra}
    _check_classes(table, classes, others, vocabulary)
    if absent := [f"'{classes[column]}'" for column in extra]:
        notes.append(
            f"no truth has the class {', '.join(absent)}, so predicting it counts as wrong"
        )
    if ignored := [f"'{column}'" for column in others if column not in extra]:
        notes.append(f"the numbers in {', '.join(ignored)} are no class's scores, and are ignored")

    ordered = sorted(classes, key=classes.__getitem__)
    names = tuple(classes[column] for column in ordered)
    scores = _as_probabilities(table, table.numbers(ordered), kind, notes)
    if (stated := table.find(*PREDICTED)) and stated not in classes:
        notes += _contradictions(table.text(stated), names, scores, vocabulary)
    return Submission(names, scores, False, tuple(notes))


def _class_columns(
    table: Table, columns: Sequence[str], vocabulary: Vocabulary
) -> tuple[dict[str, str], bool]:
    """The columns that name a known class, and whether they do so with a word such as `prob_`."""
    plain = {column: name for column in columns if (name := vocabulary.find(column))}
    affixed = {
        column: name
        for column in columns
        if column not in plain and (name := vocabulary.find(without_affix(column)))
    }
    if len(plain) > 1 and len(affixed) > 1:
        raise InputError(
            f"{table.path} has two sets of class columns, such as '{min(plain)}' and "
            f"'{min(affixed)}'\n  Keep only the scores."
        )
    return (affixed, True) if len(affixed) > len(plain) else (plain, False)


def _is_numeric(table: Table, column: str) -> bool:
    cells = table.text(column).head(200).str.replace(",", ".")
    return bool(pd.to_numeric(cells, errors="coerce").notna().mean() > 0.5)


def _sums_to(scores: Floats, total: float) -> bool:
    """Whether nearly all rows with any mass do, allowing for rounded scores."""
    sums = scores.sum(axis=1)[scores.any(axis=1)]
    slack = total * np.clip(0.005 * scores.shape[1], SUM_SLACK, 0.05)
    return len(sums) > 0 and bool(np.mean(np.abs(sums - total) <= slack) >= 0.9)


def _further_classes(table: Table, named: list[str], others: list[str]) -> list[str]:
    """Which other numeric columns score a class that no truth has, as opposed to, say, a time."""
    if not others:
        return []
    known = table.numbers(named)
    top = next((top for top in (1, 100) if known.min() >= -SLACK and known.max() <= top + SLACK), 0)
    complete = bool(top) and _sums_to(known, top)
    fitting = []
    for column in others:
        try:
            values = table.numbers([column])[:, 0]
        except InputError:
            if complete:
                continue
            raise
        fits_the_rest = values.min() >= -SLACK and (known.sum(axis=1) + values).max() <= 1.05 * top
        counts = values.any() and not (values % 1).any() and (known % 1).any()
        beyond = top == 1 and (values.min() < -SLACK or values.max() > 1 + SLACK)
        if ((top == 1 or complete) and fits_the_rest) or not (complete or counts or beyond):
            fitting.append(column)
    return fitting


def _check_classes(
    table: Table, classes: dict[str, str], others: Sequence[str], vocabulary: Vocabulary
) -> None:
    faults = []
    first: dict[str, str] = {}
    for column, name in classes.items():
        if (earlier := first.setdefault(name_key(name), column)) != column:
            faults.append(
                f"{table.path}: both '{earlier}' and '{column}' are the class '{name}'\n"
                "  Remove one of the two columns."
            )
        elif vocabulary.is_unmapped(name):
            faults.append(
                f"{table.path}, header: unknown class '{name}'\n  {vocabulary.advice(name)}"
            )
    missing = [name for name in vocabulary.true_classes if name_key(name) not in first]
    if missing and vocabulary.space is None:
        fault = f"{table.path}, header: no column scores {', '.join(map(repr, missing[:8]))}"
        if others:
            fault += f", and '{others[0]}' is an unknown class\n  {vocabulary.advice(others[0])}"
        else:
            fault += (
                f"\n  Give a column for every true class, or map them with {option('--labels')}."
            )
        faults.append(fault)
    elif len(classes) < 2:
        faults.append(f"{table.path}, header: only one class has scores\n  Give a column for each.")
    if faults:
        raise InputError(*faults)


def _as_probabilities(table: Table, scores: Floats, kind: str | None, notes: list[str]) -> Floats:
    outside = ((scores < -SLACK) | (scores > 1 + SLACK)).any(axis=1)
    if kind is None and scores.min() >= -100 * SLACK and _sums_to(scores, 100):
        kind = "percentages"
        notes.append("rows sum to 100, so the scores were read as percentages")
    elif kind is None and outside.any():
        kind = "logits"
        notes.append("scores lie outside 0 to 1, so they were read as logits and given a softmax")
        if outside.mean() < 0.5:
            notes.append(
                f"only {outside.sum():,} of {len(scores):,} rows look like logits (first: row "
                f"{table.items().index[outside][0]}). If those are totals or markers, remove "
                "them: the softmax changes every row's scores"
            )
    elif kind == "probabilities" and outside.any():
        notes.append("scores lie outside 0 to 1, but are used as probabilities, as declared")
    if kind == "logits":
        return softmax(scores, axis=1)
    if kind == "percentages":
        scores = scores / 100
    if off := int((np.abs(scores.sum(axis=1) - 1) > SUM_SLACK).sum()):
        empty = int((~scores.any(axis=1)).sum())
        zeros = f" ({empty:,} all zero)" if empty else ""
        notes.append(f"{off:,} row(s) don't sum to 1{zeros}, and are used as given")
    return scores


def _contradictions(
    stated: pd.Series, classes: tuple[str, ...], scores: Floats, vocabulary: Vocabulary
) -> list[str]:
    codes, labels = pd.factorize(stated)
    names = [vocabulary.find(label) or label for label in labels]
    column = np.array([classes.index(name) if name in classes else -1 for name in names])[codes]
    wrong = (column >= 0) & (scores[np.arange(len(scores)), column] < scores.max(axis=1))
    if not wrong.any():
        return []
    return [f"'{stated.name}' contradicts the scores in {wrong.sum():,} row(s); the scores count"]


def _read_labels(table: Table, columns: Sequence[str], vocabulary: Vocabulary) -> Submission:
    column = table.find(*PREDICTED, *PLAIN_LABELS) or (columns[0] if len(columns) == 1 else None)
    unread = [
        name
        for name in columns
        if name != column and column_key(name) not in NO_CLASSES and _is_numeric(table, name)
    ]
    # Beside scores under unknown names, a column called `label` may well hold the truth.
    if column is None or (len(unread) > 1 and not table.find(*PREDICTED)):
        found = ", ".join(f"'{name[:40]}'" for name in columns[:8]) or "only items"
        raise InputError(
            f"{table.path}, header: no column names a known class or holds predicted labels; it "
            f"has {found}\n  Name each score column after its class "
            f"({', '.join(vocabulary.true_classes[:4])}, ...), or call the column "
            "of labels 'prediction'."
        )
    stated = table.text(column)
    codes, labels = pd.factorize(stated)
    names = [vocabulary.find(label) or "" for label in labels]
    faults: list[str] = []
    for code, (label, name) in enumerate(zip(labels, names, strict=True)):
        if (not name or vocabulary.is_unmapped(name)) and len(faults) < 5:
            cause = f"unknown class '{label[:60]}'" if label else f"column '{column}' is empty"
            fix = vocabulary.advice(label) if label else "Give every item a prediction."
            faults.append(f"{table.path}, row {stated.index[codes == code][0]}: {cause}\n  {fix}")
    if faults:
        raise InputError(*faults)
    # A class that was never predicted is still the model's, unless it speaks other names.
    silent = () if vocabulary.renames(names) else vocabulary.true_classes
    classes = tuple(sorted({name_key(name): name for name in (*names, *silent)}.values()))
    keys = [name_key(name) for name in classes]
    scores = np.eye(len(classes))[np.array([keys.index(name_key(n)) for n in names])[codes]]
    notes = [f"'{column}' was read as predicted labels, which have no mAUROC or calibration"]
    if unread:
        notes.append(f"the numbers in '{unread[0]}' and any like it name no class, and are ignored")
    return Submission(classes, scores, True, tuple(notes))
