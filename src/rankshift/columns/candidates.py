"""Every way in which a prediction file's columns could be read."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, IntEnum

import numpy as np
import pandas as pd

from rankshift.columns import names
from rankshift.columns.class_columns import affixed, further_classes, splits, sums_to
from rankshift.columns.options import ColumnOptions
from rankshift.columns.ranked import Ranking, rankings
from rankshift.columns.vocabulary import Vocabulary
from rankshift.errors import InputError
from rankshift.readers.tables import Table
from rankshift.readers.tables.names import column_key


class Form(Enum):
    CLASS_SCORES = "a score per class"
    RANKED = "ranked classes and their scores"
    ONE_SCORE = "the score of one class in two"
    LABELS = "predicted labels"


class NameStrength(IntEnum):
    """How clearly the columns' names say that they are the prediction."""

    NONE = 0  # only the values fit
    EITHER = 1  # `label` or `target`, which may as well be the truth
    CLEAR = 2


@dataclass(frozen=True)
class Candidate:
    form: Form
    name: str  # for --prediction-column: the column, or a pattern such as prob_*
    columns: tuple[str, ...]  # if ranked, those of the classes and then those of the scores
    strength: NameStrength
    # By column: its class, or the column with that.
    classes: Mapping[str, str] = field(default_factory=dict, hash=False)
    ignored: tuple[str, ...] = ()  # numbers beside class scores that are no class's


def find_candidates(
    table: Table,
    columns: Sequence[str],
    vocabulary: Vocabulary,
    options: ColumnOptions,
    label_columns: Collection[str] = (),
    metadata: Collection[str] = (),
) -> list[Candidate]:
    """The readings of `columns`. A file may repeat the truth's `label_columns` and `metadata`."""
    repeated = set(map(column_key, metadata))
    candidates = list(_ranked(table, columns, vocabulary))
    free = [c for c in columns if not any(c in candidate.columns for candidate in candidates)]
    candidates += _class_scores(table, free, vocabulary, repeated)
    named = {column for candidate in candidates for column in candidate.columns}
    for column in columns:
        strength = _strength(table, column, label_columns)
        is_metadata = names.is_metadata_name(column) or column_key(column) in repeated
        if column in named or (strength == NameStrength.NONE and is_metadata):
            continue
        if names.is_truth_name(column) and len(columns) > 1:
            continue
        candidate = one_column(table, column, vocabulary, options, strength)
        if candidate and not _is_one_of_a_pair(table, candidate):
            candidates.append(candidate)
    has_labels = any(
        candidate.form == Form.LABELS and table.text(candidate.name).nunique() > 1
        for candidate in candidates
    )
    return [c for c in candidates if not _is_top_score(table, c, has_labels)]


def one_column(
    table: Table,
    column: str,
    vocabulary: Vocabulary,
    options: ColumnOptions,
    strength: NameStrength,
) -> Candidate | None:
    """The column as predicted labels or as one class's score, if its values allow either."""
    counts = table.text(column).value_counts().drop("", errors="ignore")
    is_numeric = table.is_numeric(column)
    # Scores have as many values as rows, and the first few tell as much as all.
    counts = counts.iloc[: 50 if is_numeric and table.has_fractions(column) else 1000]
    unknown = [value for value in counts.index if not vocabulary.find(value)]
    plain = pd.Series(unknown, dtype=str).str.replace(",", ".").str.replace("\N{MINUS SIGN}", "-")
    numbers = pd.to_numeric(plain, errors="coerce")
    is_score = names.is_score_name(column)
    if not (is_numeric and (numbers % 1 > 0).any()):
        known_rows = counts.drop(unknown).sum()
        if known_rows > (0 if strength else len(table) / 2) and not (is_score and unknown):
            return Candidate(Form.LABELS, column, (column,), strength)
        has_digits = table.head_matches(column, "^[0-9]").mean() > 0.5
        if not (has_digits and strength and (is_score or options.named_classes or options.scores)):
            return None
    if not vocabulary.two_classes():
        return None
    return Candidate(Form.ONE_SCORE, column, (column,), strength)


def _strength(table: Table, column: str, label_columns: Collection[str]) -> NameStrength:
    # timm calls its top class `index`.
    is_top_class = column == "index" and table.find("prob") and not table.text(column).is_unique
    if names.is_prediction_name(column) or is_top_class:
        return NameStrength.CLEAR
    is_label = names.is_label_name(column) or column_key(column) in map(column_key, label_columns)
    return NameStrength.EITHER if is_label else NameStrength.NONE


def _is_one_of_a_pair(table: Table, candidate: Candidate) -> bool:
    """`prob_0` beside `prob_1` is a class's score, even where the classes aren't numbered."""
    other = candidate.name.translate(str.maketrans("01", "10"))
    if candidate.form != Form.ONE_SCORE or other == candidate.name or other not in table.columns:
        return False
    pair = np.column_stack([table.parse_numbers(candidate.name), table.parse_numbers(other)])
    return names.is_score_name(other) or sums_to(pair, 1)


def _is_top_score(table: Table, candidate: Candidate, has_labels: bool) -> bool:
    """Whether a column is the predicted class's probability, which is never below one half."""
    if candidate.form != Form.ONE_SCORE or candidate.classes:
        return False
    says_so = bool(names.words(candidate.name) & {"conf", "confidence", "max", "top"})
    values = table.parse_numbers(candidate.name)
    values = (
        np.exp(values)
        if "log" in names.words(candidate.name) and not (values > 0).any()
        else values
    )
    lowest = 50 if (values > 1).any() else 0.5
    return (
        (says_so or has_labels) and bool(np.isfinite(values).any()) and not (values < lowest).any()
    )


def _ranked(table: Table, columns: Sequence[str], vocabulary: Vocabulary) -> Iterator[Candidate]:
    """One for each set of scores, where `prob_0` belongs to the class in `index_0`."""
    read: set[tuple[str, ...]] = set()

    def is_known(ranking: Ranking) -> bool:
        return any(map(vocabulary.find, table.head(ranking.classes[0]).unique()))

    for ranking in sorted(rankings(table, columns), key=is_known, reverse=True):
        first, scores = ranking.classes[0], ranking.scores
        # A list of unknown names still says that the scores' places tell nothing.
        names_them = scores and first.endswith("]") and not table.is_numeric(first)
        if scores in read or not (is_known(ranking) or names_them):
            continue
        name = scores[0] if read and scores else first
        read.add(scores)
        used = tuple(dict.fromkeys([*ranking.classes, *scores, *ranking.others]))
        scored = dict(zip(scores, ranking.classes, strict=False))
        yield Candidate(
            Form.RANKED if scores else Form.LABELS, name, used, NameStrength.CLEAR, scored
        )


def _class_scores(
    table: Table, columns: Sequence[str], vocabulary: Vocabulary, repeated: Collection[str]
) -> Iterator[Candidate]:
    """Columns that name classes in the same way, such as all that are `prob_*`."""
    patterns: dict[str, dict[str, str]] = defaultdict(dict)
    for column in columns:
        # A column of whole numbers called `true` is the truth, not the class 1.
        may_be_scores = len(vocabulary.true_classes) <= 2 and table.has_fractions(column)
        for pattern, name in splits(column):
            if known := vocabulary.find(name, synonyms=may_be_scores):
                patterns[pattern][column] = known
                break
    clear = {pattern for pattern in patterns if names.is_score_affix(pattern)}
    in_sets = {column for p in clear if len(patterns[p]) > 1 for column in patterns[p]}
    numeric = [
        column
        for column in columns
        if column not in in_sets
        and names.may_name_a_class(column)
        and not names.is_truth_name(column)
        and column_key(column) not in repeated
        and table.is_numeric(column)
    ]
    for pattern, classes in patterns.items():
        if len(classes) == 1 and not table.is_numeric(next(iter(classes))):
            continue
        strength = NameStrength.CLEAR if pattern in clear else NameStrength.NONE
        candidate = Candidate(Form.CLASS_SCORES, pattern, tuple(classes), strength, classes)
        # Beside a whole set of scores, a lone column starts no second one.
        is_lone = len(classes) == 1 and in_sets
        others = [] if is_lone else [column for column in numeric if column not in classes]
        try:
            candidate = _with_further_classes(table, candidate, others)
        except InputError:  # A faulty cell is named if this reading is chosen.
            if pattern in clear:
                yield replace(candidate, ignored=tuple(others))
            continue
        if len(candidate.columns) == 1:
            yield from _named_after_a_class(table, candidate, vocabulary)
        elif pattern in clear or _is_complete(table, candidate, vocabulary):
            yield candidate


def _with_further_classes(table: Table, candidate: Candidate, others: list[str]) -> Candidate:
    further = further_classes(table, candidate.columns, others)
    alike = {column: name for column in further if (name := affixed(column, candidate.name))}
    if len(alike) < len(further) and sums_to(table.numbers([*candidate.columns, *further]), 1):
        alike = {column: column for column in further} | alike
    classes = {**candidate.classes, **alike}
    ignored = tuple(column for column in others if column not in classes)
    return replace(candidate, columns=tuple(classes), classes=classes, ignored=ignored)


def _named_after_a_class(
    table: Table, candidate: Candidate, vocabulary: Vocabulary
) -> Iterator[Candidate]:
    ((column, name),) = candidate.classes.items()
    is_truth = names.is_truth_name(column)
    if name.isdecimal() and not candidate.strength:  # In `fold_1`, the number is no class.
        return
    if vocabulary.two_classes(name) and (table.has_fractions(column) or not is_truth):
        is_clear = candidate.strength or names.is_prediction_name(column)
        strength = NameStrength.CLEAR if is_clear else NameStrength.NONE
        yield replace(candidate, form=Form.ONE_SCORE, name=column, strength=strength)


def _is_complete(table: Table, candidate: Candidate, vocabulary: Vocabulary) -> bool:
    """Whether columns such as `resnet_*` are scores, though their names don't say so."""
    covered = set(map(vocabulary.identity, candidate.classes.values()))
    if not covered >= set(map(vocabulary.identity, vocabulary.true_classes)):
        return False
    is_list = candidate.name.endswith("[*]")
    is_named = names.is_prediction_name(candidate.name)
    is_truth = names.is_truth_name(candidate.name)
    return not is_truth and (is_list or is_named or sums_to(table.numbers(candidate.columns), 1))
