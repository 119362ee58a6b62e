"""One reading of a prediction file, as probabilities per named class."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, softmax

from rankshift.columns.candidates import Candidate, Form
from rankshift.columns.class_columns import RANGE_SLACK, SUM_SLACK, sums_to
from rankshift.columns.names import quoted
from rankshift.columns.options import ColumnOptions
from rankshift.columns.vocabulary import Vocabulary
from rankshift.errors import InputError, option, suggest
from rankshift.readers.spelling import name_key
from rankshift.readers.tables import Table

LOG_OF_ZERO = -800.0  # below the logarithm of any positive float64
_OTHER_KINDS = ("percentages", "logits")


@dataclass(frozen=True)
class ClassScores:
    classes: tuple[str, ...]  # sorted
    scores: NDArray[np.float64]  # (rows, classes); one-hot for predicted labels
    role: str  # what the columns were taken for, as in "logits"
    notes: tuple[str, ...] = ()  # what had to be interpreted
    labels_only: bool = False
    logits: NDArray[np.float64] | None = None  # of which `scores` is the softmax
    is_in_range: bool = False  # the numbers in the file lie between 0 and 1

    def top_classes(self) -> NDArray[np.object_]:
        """A tie goes to the name that sorts first."""
        return np.array(self.classes, dtype=object)[self.scores.argmax(axis=1)]

    def known_classes(self) -> list[str]:
        """Those that the model shows that it knows."""
        return sorted(set(self.top_classes())) if self.labels_only else list(self.classes)

    def take(self, rows: NDArray[np.intp]) -> "ClassScores":
        logits = None if self.logits is None else self.logits[rows]
        return replace(self, scores=self.scores[rows], logits=logits)


def read_scores(
    table: Table, candidate: Candidate, vocabulary: Vocabulary, options: ColumnOptions
) -> ClassScores:
    """A row of scores for each row of the table. Raises InputError for any faulty cell."""
    if candidate.form == Form.LABELS:
        return _read_labels(table, candidate.name, vocabulary)
    if candidate.form == Form.ONE_SCORE:
        return _read_one_score(table, candidate, vocabulary, options)
    if candidate.form == Form.RANKED:
        return _read_ranked(table, candidate, vocabulary, options.scores)
    return _read_class_scores(table, candidate, vocabulary, options.scores)


def _read_class_scores(
    table: Table, candidate: Candidate, vocabulary: Vocabulary, kind: str | None
) -> ClassScores:
    _check_classes(table, candidate, vocabulary)
    classes, notes = candidate.classes, []
    column, name = min(classes.items())
    if candidate.name != "*" or (vocabulary.class_order and column.isdecimal()):
        notes.append(f"columns such as '{column}' were read as the class '{name}'")
    absent = [name for name in classes.values() if not vocabulary.find(name)]
    if absent and vocabulary.has_truth:
        notes.append(f"no truth has the class {quoted(absent)}, so predicting it counts as wrong")
    # `predict` and `scan` write it beside their decisions, as a sum of the classes' scores.
    own = ["positive_score"] if "decision" in table.columns else []
    if ignored := [column for column in candidate.ignored if column not in own]:
        notes.append(f"the numbers in {quoted(ignored)} are no class's scores, and are ignored")
    ordered = sorted(classes, key=classes.__getitem__)
    names = tuple(classes[column] for column in ordered)
    return _as_probabilities(table, names, table.numbers(ordered), kind, notes)


def _check_classes(table: Table, candidate: Candidate, vocabulary: Vocabulary) -> None:
    faults = []
    first: dict[str, str] = {}
    for column, name in candidate.classes.items():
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
        unknown = [name for name in candidate.classes.values() if not vocabulary.find(name)]
        unknown += candidate.ignored
        fault = f"{table.path}, header: no column scores {quoted(missing)}"
        if unknown and unknown[0].isdecimal():
            fault += f"\n  {class_order_advice(vocabulary)}"
        elif unknown:
            fault += f", and '{unknown[0]}' is an unknown class\n  {vocabulary.advice(unknown[0])}"
        else:
            fault += f"\n  Give a column for every true class, or map them: {option('--labels')}."
        if vocabulary.two_classes():
            fault += f" If one column is the score, name it with {option('--prediction-column')}."
        faults.append(fault + vocabulary.missing_hint(missing))
    if faults:
        raise InputError(*faults)


def class_order_advice(vocabulary: Vocabulary) -> str:
    return (
        f"If the file numbers its classes, name them from 0 on with {option('--class-order')}. "
        f"The truth has {quoted(vocabulary.true_classes)}."
    )


def _as_probabilities(
    table: Table,
    classes: tuple[str, ...],
    scores: NDArray[np.float64],
    kind: str | None,
    notes: list[str],
) -> ClassScores:
    outside = _is_outside_0_to_1(scores)
    if kind == "log-probabilities":
        _check_logarithms(table, scores)
        scores = np.exp(scores)
    elif kind is None and scores.min() >= -100 * RANGE_SLACK and sums_to(scores, 100):
        kind = "percentages"
        notes.append("rows sum to 100, so the scores were read as percentages")
    elif kind is None and outside.any():
        kind = "logits"
        notes.append("scores lie outside 0 to 1, so they were read as logits and given a softmax")
        if outside.mean() < 0.5:
            notes.append(
                f"only {outside.sum():,} of {len(scores):,} rows look like logits (first: row "
                f"{table.rows[outside][0]}). If those are totals or markers, remove "
                "them: the softmax changes every row's scores"
            )
    elif kind == "probabilities" and outside.any():
        notes.append("scores lie outside 0 to 1, but are used as probabilities, as declared")
    if kind == "logits":
        return ClassScores(classes, softmax(scores, axis=1), kind, tuple(notes), logits=scores)
    if kind == "percentages":
        scores = scores / 100
    if off := int((np.abs(scores.sum(axis=1) - 1) > SUM_SLACK).sum()):
        empty = int((~scores.any(axis=1)).sum())
        zeros = f" ({empty:,} all zero)" if empty else ""
        notes.append(f"{off:,} row(s) don't sum to 1{zeros}, and are used as given")
    role, is_in_range = kind or "probabilities", not outside.any()
    return ClassScores(classes, scores, role, tuple(notes), is_in_range=is_in_range)


def _check_logarithms(table: Table, values: NDArray[np.float64]) -> None:
    if (positive := np.asarray((values > RANGE_SLACK).any(axis=1))).any():
        fix = f"Correct it, or give another {option('--scores')}."
        raise table.fault(positive, "a score above 0 is no logarithm of a probability", fix)


def _is_outside_0_to_1(scores: NDArray[np.float64]) -> NDArray[np.bool_]:
    return np.asarray(((scores < -RANGE_SLACK) | (scores > 1 + RANGE_SLACK)).any(axis=1))


def _read_ranked(
    table: Table, candidate: Candidate, vocabulary: Vocabulary, kind: str | None
) -> ClassScores:
    class_columns = list(candidate.classes.values())
    by_rank = [_class_names(table, column, vocabulary) for column in class_columns]
    ranked = np.column_stack(by_rank)
    classes = tuple(sorted(set(ranked.ravel())))
    covered = set(map(vocabulary.identity, classes))
    lacks_a_class = not covered >= set(map(vocabulary.identity, vocabulary.true_classes))
    unknown = [name for name in classes if not vocabulary.find(name)]
    if lacks_a_class and unknown and len(classes) in (len(class_columns), len(unknown)):
        raise InputError(
            f"{table.path}: {quoted(class_columns, 2)} name the unknown class '{unknown[0]}', and "
            f"not every true one\n  {vocabulary.advice(unknown[0])}"
        )
    if len(classes) > len(class_columns) or lacks_a_class:
        means = [np.nanmean(table.parse_numbers(column)) for column in candidate.classes]
        labels = _read_labels(table, class_columns[int(np.argmax(means))], vocabulary)
        note = f"only the best {len(class_columns)} of the classes have scores, so none is used"
        return replace(labels, role="ranked labels", notes=(note, *labels.notes))
    indices = np.searchsorted(classes, ranked.astype(str))
    if (repeats := (np.diff(np.sort(indices)) == 0).any(axis=1)).any():
        cause = f"a class has two ranks in {quoted(class_columns)}"
        raise table.fault(np.asarray(repeats), cause, "Write the file again.")
    scores = np.take_along_axis(table.numbers(list(candidate.classes)), indices.argsort(), axis=1)
    read = _as_probabilities(table, classes, scores, kind, [])
    return replace(read, role=f"ranked classes and their {read.role}")


def positive_class(
    candidate: Candidate, vocabulary: Vocabulary, options: ColumnOptions | None = None
) -> str | None:
    """Whose score a single column is: the class in its name, or in `options`, or 1 or true."""
    if candidate.classes:
        return candidate.classes[candidate.name]
    if options is None or not (named := options.named_classes):
        return vocabulary.default_positive()
    known = [
        name for name in (vocabulary.spelled(n) for n in named) if vocabulary.two_classes(name)
    ]
    pair = vocabulary.two_classes(known[0]) if len(set(known)) == 1 else None
    return pair and pair[0 if options.negative else 1]


def check_named_classes(options: ColumnOptions, classes: Sequence[str]) -> None:
    flag = option("--positive" if options.positive else "--negative")
    for name in options.named_classes:
        if not Vocabulary(classes).find(name):
            advice = suggest(name, dict.fromkeys(classes))
            raise InputError(f"{flag}: there is no class '{name}'\n  {advice}")


def _read_one_score(
    table: Table, candidate: Candidate, vocabulary: Vocabulary, options: ColumnOptions
) -> ClassScores:
    column = candidate.name
    positive = positive_class(candidate, vocabulary, options)
    pair = vocabulary.two_classes(positive)
    if positive is None or pair is None:
        first, second = vocabulary.two_classes() or ("", "")
        check_named_classes(options, [first, second])
        raise InputError(
            f"{table.path}: column '{column}' could be the score of '{first}' or of '{second}'\n"
            f"  Give {option('--positive', first)} or {option('--positive', second)}."
        )
    if unmapped := [name for name in pair if vocabulary.is_unmapped(name)]:
        raise InputError(
            f"{table.path}: unknown class '{unmapped[0]}'\n  {vocabulary.advice(unmapped[0])}"
        )
    values = table.numbers([column])
    kind, notes = _kind_of_one_score(table, column, values, options.scores)
    is_in_range = not _is_outside_0_to_1(values).any()
    if kind == "logits":
        logits = np.hstack([np.zeros_like(values), values])
        scores = expit(np.hstack([-values, values]))
    else:
        given = np.exp(values) if kind == "log-probabilities" else values
        given = given / 100 if kind == "percentages" else given
        values = np.clip(given, 0, 1)
        scores = np.hstack([1 - values, values])
        # 1 - p rounds small probabilities alike; the logarithms keep their order, also beyond 1.
        with np.errstate(divide="ignore"):
            ordered = given.clip(0) if given.max() > 1 + RANGE_SLACK else values
            logits = np.hstack([np.log1p(-values), np.log(ordered)]).clip(LOG_OF_ZERO)
    # Exactly one half is positive, whichever class's name sorts first.
    tied = (scores[:, 0] == scores[:, 1]) & (values[:, 0] >= 0)
    scores[tied, 0] = np.nextafter(0.5, 0)
    logits[tied, 0] = logits[tied, 1] - np.finfo(float).eps
    order = np.argsort(pair)
    singular = kind.replace("ities", "ity").removesuffix("s")
    is_hard = kind != "logits" and bool(np.isin(given, (0, 1)).all())
    if is_hard:
        notes.append(f"'{column}' holds only 0 and 1, so it has no mAUROC or calibration")
    return ClassScores(
        classes=tuple(pair[index] for index in order),
        scores=scores[:, order],
        role=f"{singular} of '{pair[1]}'",
        notes=tuple(notes),
        labels_only=is_hard,
        logits=None if is_hard else logits[:, order],
        is_in_range=is_in_range,
    )


def _kind_of_one_score(
    table: Table, column: str, values: NDArray[np.float64], declared: str | None
) -> tuple[str, list[str]]:
    is_named_logit = "logit" in column.casefold()
    is_named_log = re.search(r"(?i)(^|[^a-z])(log|ln)[^a-z0-9]*(p|softmax|sigmoid|score)", column)
    are_logs = values.min() < -RANGE_SLACK and values.max() <= RANGE_SLACK
    if declared == "log-probabilities" or (not declared and is_named_log and are_logs):
        _check_logarithms(table, values)
        return "log-probabilities", []
    outside = _is_outside_0_to_1(values / 100 if declared == "percentages" else values)
    if declared == "logits" or not outside.any():
        # Small logits can all lie between 0 and 1, if the model is a poor one.
        return ("logits" if not declared and is_named_logit else declared or "probabilities"), []
    if declared == "probabilities" and values.min() >= -RANGE_SLACK:
        beyond = f"'{column}' passes 1 in {outside.sum():,} row(s)"
        return declared, [f"{beyond}; those keep their order, and otherwise count as 1"]
    if declared:
        cause = f"column '{column}' is out of range for {declared}"
        raise table.fault(outside, cause, "Correct it, or leave out " + option("--scores") + ".")
    # A stray marker such as -1 would otherwise move the threshold from 0.5 to 0.
    if not is_named_logit and (values.min() >= 0 or not (values[outside] % 1).any()):
        ways = [
            f"If the scores are {kind}, give {option('--scores', kind)}." for kind in _OTHER_KINDS
        ]
        if values.min() >= 0:
            as_given = (
                f"To use them as given, cut at 0.5, give {option('--scores', 'probabilities')}."
            )
            ways.insert(0 if values.max() < 10 else 1, as_given)
        cause = f"column '{column}' holds {values[outside][0, 0]:g}, which is no probability"
        raise table.fault(
            outside, f"{cause}, and the others don't look like logits", "\n  ".join(ways)
        )
    if are_logs and not is_named_logit:
        raise InputError(
            f"{table.path}: column '{column}' is never above 0, so it may hold logarithms of "
            f"probabilities, or logits\n  Give {option('--scores', 'log-probabilities')} or "
            f"{option('--scores', 'logits')}."
        )
    return "logits", [f"'{column}' lies outside 0 to 1, so it was read as a logit, and cut at 0"]


def _class_names(table: Table, column: str, vocabulary: Vocabulary) -> NDArray[np.object_]:
    """Each row's class, in its usual spelling."""
    codes, names = _class_codes(table, column, vocabulary)
    return np.array(names, dtype=object)[codes]


def _class_codes(
    table: Table, column: str, vocabulary: Vocabulary
) -> tuple[NDArray[np.intp], list[str]]:
    """Each row's place among the column's distinct cells, and the class of each of those."""
    cells = table.text(column)
    if (empty := (cells == "").to_numpy()).any():
        raise table.fault(empty, f"column '{column}' is empty", "Give every item a prediction.")
    codes, labels = pd.factorize(cells)
    names = [vocabulary.find(label) or label for label in labels]
    vocabulary.check_mapped(pd.Series(names, cells.drop_duplicates().index), table.path)
    spellings = {name_key(name): name for name in names}
    return codes, [spellings[name_key(name)] for name in names]


def _read_labels(table: Table, column: str, vocabulary: Vocabulary) -> ClassScores:
    codes, predicted = _class_codes(table, column, vocabulary)
    names = list(dict.fromkeys(predicted))
    # A class that was never predicted is still the model's, unless it speaks other names.
    silent = () if vocabulary.renames(names) else vocabulary.true_classes
    spellings = {name_key(name): name for name in (*names, *silent)}
    classes = tuple(sorted(spellings.values()))
    index = np.array([classes.index(spellings[name_key(name)]) for name in predicted])
    scores = np.zeros((len(codes), len(classes)))
    scores[np.arange(len(codes)), index[codes]] = 1
    notes = [f"'{column}' was read as predicted labels, which have no mAUROC or calibration"]
    true_classes = set(map(vocabulary.identity, vocabulary.true_classes))
    if absent := sorted(name for name in names if vocabulary.identity(name) not in true_classes):
        nearest = suggest(absent[0], vocabulary.true_classes, or_list=False)
        if vocabulary.space is None and vocabulary.has_truth:
            notes.append(
                f"the truth has no class {quoted(absent)}, so predicting it counts as wrong"
                + (f". {nearest}" if nearest else "")
            )
    return ClassScores(classes, scores, "predicted label", tuple(notes), labels_only=True)
