"""Choosing one reading of a prediction file, or refusing to where two give different results."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd

from rankshift.columns import names
from rankshift.columns.candidates import Candidate, Form, NameStrength, find_candidates, one_column
from rankshift.columns.class_columns import sums_to
from rankshift.columns.layout import describe_layout
from rankshift.columns.options import ColumnOptions
from rankshift.columns.own_truth import check_own_truth
from rankshift.columns.ranked import is_sorted
from rankshift.columns.scores import ClassScores, class_order_advice, positive_class, read_scores
from rankshift.columns.vocabulary import Vocabulary
from rankshift.errors import InputError, has_flags, option, repeated_option
from rankshift.readers.tables import Table
from rankshift.readers.tables.names import column_key

SAME_PROBABILITY = 0.01  # as when one set of scores is the other, rounded
NEARLY_THE_TRUTH = 0.9  # a `label` column that agrees so often may be an older truth
_MOST_INFORMATIVE = (Form.CLASS_SCORES, Form.RANKED, Form.ONE_SCORE, Form.LABELS)


@dataclass(frozen=True)
class KnownTruth:
    """What a prediction file may repeat of its truth."""

    # Each series has true labels by the prediction file's row numbers. Raters give several.
    labels: Callable[[], Sequence[pd.Series]] = tuple
    label_columns: Collection[str] = ()
    other_columns: Collection[str] = ()
    one_hot_columns: Collection[str] = ()
    is_this_file: bool = False


@dataclass(frozen=True)
class Decision:
    scores: ClassScores
    layout: str  # what each column was taken for
    used_options: frozenset[str]  # of `prediction_column` and `positive`
    truth_doubt: str | None = None  # the name of a reading that may be an older truth


def decide_columns(
    table: Table,
    roles: Mapping[str, Sequence[str]],
    vocabulary: Vocabulary,
    options: ColumnOptions,
    truth: KnownTruth,
) -> Decision:
    """Reads a prediction file's scores, with shape (rows of the file, classes).

    `roles` has the columns that are known already, such as the item's.
    """
    columns = [c for c in table.columns if not any(c in known for known in roles.values())]
    file = _File(table, columns, vocabulary, options, truth)
    candidates = find_candidates(
        table, columns, vocabulary, options, truth.label_columns, truth.other_columns
    )
    named = file.named_by_user(candidates)
    chosen = named or file.choose(candidates)
    scores = file.read(chosen)
    others = [c for c in candidates if not set(c.columns) & set(chosen.columns)]
    copies = [candidate for candidate in others if file.truth_share(candidate) == 1]
    notes = list(scores.notes)
    if not named:
        notes += file.doubts(chosen, scores, [c for c in others if c not in copies], copies)
    is_doubtful = not named and file.holds_only_a_truth(chosen)
    share = file.truth_share(chosen) if scores.labels_only or is_doubtful else 0
    if is_doubtful or share == 1:
        rows = "every row" if share == 1 else f"{share:.0%} of the rows"
        notes.append(f"'{chosen.name}' equals the truth in {rows}. Is it a prediction?")
    notes += file.check_own_truth(chosen, scores)
    roles = {
        **roles,
        scores.role: chosen.columns,
        "copy of the truth, unused": [column for copy in copies for column in copy.columns],
    }
    used = {"prediction_column"} if named else set()
    if chosen.form == Form.ONE_SCORE:
        used.add("positive")
    layout = describe_layout(table, roles)
    doubt = chosen.name if is_doubtful else None
    return Decision(replace(scores, notes=tuple(notes)), layout, frozenset(used), doubt)


@dataclass(frozen=True)
class _File:
    table: Table
    columns: Sequence[str]  # all that have no role yet
    vocabulary: Vocabulary
    options: ColumnOptions
    truth: KnownTruth

    def read(self, candidate: Candidate) -> ClassScores:
        return read_scores(self.table, candidate, self.vocabulary, self.options)

    def truth_share(self, candidate: Candidate) -> float:
        return _share_equal_to_truth(self.table, candidate, self.vocabulary, self.truth)

    def named_by_user(self, candidates: Sequence[Candidate]) -> Candidate | None:
        """None also where the file lacks that column, as another model's file may have it."""
        if (name := self.options.prediction_column) is None:
            return None
        for candidate in candidates:
            if column_key(candidate.name) in (column_key(name), column_key(f"{name}[*]")):
                # One file's `label` may be its prediction, and another's its copy of the truth.
                has_clearer = any(
                    c.strength == NameStrength.CLEAR > candidate.strength for c in candidates
                )
                return None if has_clearer and self.truth_share(candidate) == 1 else candidate
        if (column := self.table.find(name)) is None:
            return None
        reading = self.vocabulary, self.options
        if alone := find_candidates(self.table, [column], *reading):
            return alone[0]
        if forced := one_column(self.table, column, *reading, NameStrength.CLEAR):
            return forced
        raise _no_reading(self.table, [column], self.vocabulary)

    def choose(self, candidates: Sequence[Candidate]) -> Candidate:
        if not candidates:
            raise _no_reading(self.table, self.columns, self.vocabulary)
        candidates = sorted(self._with_positive_classes(candidates), key=_preference)
        copies = [candidate for candidate in candidates if self.truth_share(candidate) == 1]
        originals = [candidate for candidate in candidates if candidate not in copies]
        contenders = self._contenders(originals or copies)
        rest = [c for c in contenders if (c.form, c.strength) != (Form.LABELS, NameStrength.EITHER)]
        if 0 < len(rest) < len(contenders) and self.check_own_truth(rest[0], self.read(rest[0])):
            contenders = rest  # The labels beside them are a truth that was corrected.
        chosen = contenders[0]
        if originals:
            # A perfect model's `prediction` must not lose to some column that merely could be one.
            contenders += [c for c in copies if chosen.strength < c.strength == NameStrength.CLEAR]
        for first, second in combinations(contenders, 2):
            self._check_alike(first, second, [c for c in contenders if c.form == first.form])
        if all(map(names.is_truth_name, chosen.columns)) and chosen.form == Form.LABELS:
            raise InputError(
                f"{self.table.path} holds only '{chosen.name}', which is named like a truth\n"
                f"  If it is a prediction, give {option('--prediction-column', chosen.name)}."
            )
        if chosen.strength < NameStrength.CLEAR or (not originals and chosen.form != Form.LABELS):
            self._check_nothing_likelier_is_unread(chosen, candidates)
        if chosen.form == Form.CLASS_SCORES:
            self._check_scores_are_opposed(chosen)
            self._check_scores_are_unsorted(chosen)
            self._check_columns_are_no_models(chosen)
        return chosen

    def holds_only_a_truth(self, chosen: Candidate) -> bool:
        """Labels that are named like the truth's and nearly equal them, with no confidence."""
        is_one_hot = set(chosen.columns) == set(self.truth.one_hot_columns)
        has_scores = any(map(names.is_prediction_name, self.columns))
        is_named = chosen.strength == NameStrength.EITHER or "label" in chosen.name.casefold()
        return (
            not has_scores
            and (is_named or is_one_hot)
            and self.truth_share(chosen) >= NEARLY_THE_TRUTH
        )

    def check_own_truth(self, chosen: Candidate, scores: ClassScores) -> list[str]:
        unused = [column for column in self.columns if column not in chosen.columns]
        if self.truth.is_this_file or not unused or len(truths := self.truth.labels()) != 1:
            return []
        known = self.truth.label_columns, self.vocabulary, self.options.corrected_labels
        return check_own_truth(self.table, unused, scores, truths[0], *known)

    def doubts(
        self,
        chosen: Candidate,
        scores: ClassScores,
        others: Sequence[Candidate],
        copies: Sequence[Candidate],
    ) -> list[str]:
        """Notes on the columns that look like predictions, but weren't used."""
        notes, unused = [], []
        for other in others:
            if other.strength == NameStrength.NONE and other.form == Form.ONE_SCORE:
                continue  # They are named with the other numbers.
            differing = -1
            with suppress(InputError):
                differing = _count_other_top_classes(scores, self.read(other))
            if differing > 0 and other.form == Form.LABELS and not scores.labels_only:
                notes.append(
                    f"'{other.name}' contradicts the scores in {differing:,} row(s); the scores "
                    "count"
                )
            elif differing and not set(other.columns) <= set(chosen.ignored):
                unused.append(other.name)
        if unused:
            notes.append(
                f"{names.quoted(unused)} could be a prediction, but is unused. To score that, give "
                f"{option('--prediction-column')}"
            )
        named = [c for c in others if c.strength or c.form != Form.ONE_SCORE]
        numbers = list(filter(self.table.is_numeric, self._unread([chosen, *named, *copies])))
        if numbers and chosen.form != Form.CLASS_SCORES:
            notes.append(f"the numbers in {names.quoted(numbers)} name no class, and are ignored")
        if chosen.strength == NameStrength.NONE and len(self.columns) > len(chosen.columns):
            notes.append(f"'{chosen.name}' was read as the {scores.role}, as no other column fits")
        return notes

    def _with_positive_classes(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """Predicted labels can tell whose score a single column is, or else make it needless."""
        labels = [c for c in candidates if c.form == Form.LABELS]
        unsettled = [
            candidate
            for candidate in candidates
            if candidate.form == Form.ONE_SCORE
            and not self.options.named_classes
            and not positive_class(candidate, self.vocabulary)
        ]
        settled = [candidate for candidate in candidates if candidate not in unsettled]
        for score in unsettled:
            pair = self.vocabulary.two_classes() or ()
            guesses = [replace(score, classes={score.name: name}) for name in pair]
            if fitting := [g for g in guesses if any(self._is_alike(g, c) for c in labels)]:
                settled += fitting
            elif not any(candidate.strength == NameStrength.CLEAR for candidate in labels):
                settled.append(score)
        return settled

    def _contenders(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """Of candidates in order of preference, those that must agree for the first to be taken."""
        best = candidates[0]
        per_class = [c for c in candidates if c.form in (Form.CLASS_SCORES, Form.RANKED)]
        if best.strength == NameStrength.NONE or self._may_be_an_older_truth(best):
            return sorted(candidates, key=lambda c: _MOST_INFORMATIVE.index(c.form))
        if best in per_class:
            return [candidate for candidate in per_class if candidate.strength == best.strength]
        # One score may be a confidence, or cut elsewhere than at 0.5: labels beside it would show.
        weakest = NameStrength.EITHER if best.form == Form.ONE_SCORE else best.strength
        return [c for c in candidates if c.strength >= weakest or c in per_class]

    def _may_be_an_older_truth(self, candidate: Candidate) -> bool:
        if candidate.strength == NameStrength.CLEAR or candidate.form != Form.LABELS:
            return False
        return not self.truth.labels() or self.truth_share(candidate) >= NEARLY_THE_TRUTH

    def _is_alike(self, first: Candidate, second: Candidate) -> bool:
        with suppress(InputError):
            self._check_alike(first, second)
            return True
        return False

    def _check_alike(
        self, first: Candidate, second: Candidate, models: Sequence[Candidate] = ()
    ) -> None:
        a, b = self.read(first), self.read(second)
        if a.labels_only or b.labels_only:
            differing = _count_other_top_classes(a, b)
        elif a.classes != b.classes:
            differing = len(self.table)
        else:
            differing = int((np.abs(a.scores - b.scores) > SAME_PROBABILITY).any(axis=1).sum())
        if differing:
            roles = {
                candidate.name: f"{names.quoted(candidate.columns, 3)} as {scores.role}"
                for candidate, scores in ((first, a), (second, b))
            }
            raise _two_readings(self.table, differing, roles, models if second in models else ())

    def _check_columns_are_no_models(self, chosen: Candidate) -> None:
        """Without a truth, `p_resnet` and `p_swin` look like two classes, but rise together."""
        if self.vocabulary.has_truth or not has_flags():
            return
        values = self.table.numbers(chosen.columns)
        if values.min() < 0 or values.max() > 1 or sums_to(values, 1):
            return
        pairs = pd.DataFrame(values).corr().to_numpy()[np.triu_indices(values.shape[1], 1)]
        if np.nan_to_num(pairs).mean() > 0.2:
            raise InputError(
                f"{self.table.path} can be read in two ways, as {names.quoted(chosen.columns, 3)} "
                "rise together\n  each as a model of its own: give "
                f"{repeated_option('--model-column', chosen.columns)}\n"
                f"  as one model's classes: give {option('--prediction-column', chosen.name)}"
            )

    def _check_scores_are_unsorted(self, chosen: Candidate) -> None:
        """Scores that are sorted within each row don't show their class by their place."""
        columns, count = chosen.columns, len(chosen.columns)
        is_numbered = all(column.rstrip("]")[-1].isdecimal() for column in columns)
        has_other_list = sum(column.endswith(f"[{count - 1}]") for column in self.columns) > 1
        is_telling = len(self.table) >= 20 and (count > 2 or has_other_list)
        if is_numbered and is_telling and is_sorted(self.table, columns):
            raise InputError(
                f"{self.table.path}: {names.quoted(columns, 3)} are sorted in every row, and no "
                "column names the truth's classes in that order\n  Add one. If they are the "
                f"classes 0, 1 and so on, give {option('--prediction-column', chosen.name)}."
            )

    def _check_scores_are_opposed(self, chosen: Candidate) -> None:
        """`pred_0` and `pred_1` that rise together are two folds' scores, not two classes'."""
        columns = [column for column, name in chosen.classes.items() if name in ("0", "1")]
        if len(columns) != 2 or len(self.vocabulary.true_classes) > 2:
            return
        pair = self.table.numbers(columns)
        if pair.min() < 0 or pair.max() > 1 or sums_to(self.table.numbers(chosen.columns), 1):
            return
        if pd.DataFrame(pair).corr().iloc[0, 1] > 0.5:
            roles = {
                chosen.name: f"{names.quoted(columns)} as two classes, though they rise together",
                columns[1]: f"'{columns[1]}' alone as the probability of '1'",
            }
            differing = (pair.argmax(axis=1) != (pair[:, 1] >= 0.5)).sum()
            raise _two_readings(self.table, int(differing), roles)

    def _unread(self, candidates: Sequence[Candidate]) -> list[str]:
        """Columns that no reading uses, and that aren't known to be something else."""
        read = {column for candidate in candidates for column in candidate.columns}
        repeated = set(map(column_key, self.truth.other_columns))
        return [
            column
            for column in self.columns
            if column not in read
            and not (names.is_metadata_name(column) or names.is_truth_name(column))
            and (names.is_prediction_name(column) or column_key(column) not in repeated)
        ]

    def _check_nothing_likelier_is_unread(
        self, chosen: Candidate, candidates: Sequence[Candidate]
    ) -> None:
        """Beside predictions that can't be read, a column called `label` may well be the truth."""
        unread = self._unread(candidates)
        is_copy = self.truth_share(chosen) == 1
        likelier = unread
        if not is_copy:
            numbers = [c for c in unread if self.table.is_numeric(c) and names.may_name_a_class(c)]
            if not self._may_be_an_older_truth(chosen):
                numbers = [column for column in numbers if not column.endswith("]")]
            likelier = numbers if len(numbers) > 1 and chosen.form == Form.LABELS else []
            likelier += [column for column in unread if names.is_predicted_label_name(column)]
        if likelier:
            role = "equals the truth" if is_copy else "may be a copy of the truth"
            raise InputError(
                f"{_no_reading(self.table, likelier, self.vocabulary)}\n  '{chosen.name}' {role}. "
                f"If it is the prediction, give {option('--prediction-column', chosen.name)}."
            )


def _preference(candidate: Candidate) -> tuple[int, int, bool, int]:
    """Clear names first, then the form that tells most. Logits aren't rounded to 0 or 1."""
    usual = [*map(column_key, names.PREDICTED_COLUMNS), column_key(candidate.name)]
    return (
        -candidate.strength,
        _MOST_INFORMATIVE.index(candidate.form),
        "logit" not in candidate.name.casefold(),
        usual.index(usual[-1]),
    )


def _count_other_top_classes(scores: ClassScores, other: ClassScores) -> int:
    """The rows in which `other` predicts a class that has not the top score in `scores`."""
    codes, labels = pd.factorize(other.top_classes())
    index = pd.Index(scores.classes).get_indexer(labels)[codes]
    lower = scores.scores[np.arange(len(index)), index] < scores.scores.max(axis=1) - 1e-15
    return int((lower | (index < 0)).sum())


def _share_equal_to_truth(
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


def _two_readings(
    table: Table, differing: int, roles: dict[str, str], models: Sequence[Candidate] = ()
) -> InputError:
    """`roles` says what each of two names for --prediction-column would be read as."""
    lines = [
        f"  {role}: give {option('--prediction-column', name)}" for name, role in roles.items()
    ]
    if models and has_flags():
        given = repeated_option("--model-column", [model.name for model in models])
        lines.append(f"  each as a model of its own: give {given}")
    return InputError(
        f"{table.path} can be read in two ways, which differ in {differing:,} of "
        f"{len(table):,} rows\n" + "\n".join(lines)
    )


def _no_reading(table: Table, columns: Sequence[str], vocabulary: Vocabulary) -> InputError:
    """None of `columns` holds scores or labels of the truth's classes."""
    true_classes = vocabulary.true_classes
    likely = [c for c in columns if names.is_prediction_name(c) or names.is_label_name(c)]
    likely = [column for column in likely if not names.is_truth_name(column)] or list(columns)
    if len(likely) == 1 and table.has_fractions(likely[0]) and len(true_classes) > 2:
        return InputError(
            f"{table.path}: '{likely[0]}' is one score, but the truth has {len(true_classes)} "
            f"classes ({names.quoted(true_classes, 4)})\n  Give a score per class, name a "
            f"truth column of two classes with {option('--label-column')}, or merge the classes "
            f"into two with a label space ({option('--labels')})."
            + vocabulary.missing_hint(true_classes)
        )
    if len(likely) == 1 and not table.has_fractions(likely[0]):
        cells = table.text(likely[0])
        label = cells.iloc[0]
        advice = class_order_advice(vocabulary) if label.isdecimal() else vocabulary.advice(label)
        return InputError(
            f"{table.path}, row {cells.index[0]}: unknown class '{label[:60]}' in column "
            f"'{likely[0]}'\n  {advice}"
        )
    if sum(any(map(str.isdecimal, column)) for column in columns) > 1:
        advice = class_order_advice(vocabulary)
    else:
        advice = (
            f"Name each score column after its class ({names.quoted(true_classes, 4)}), or "
            f"name the one column of predictions with {option('--prediction-column')}."
        )
    return InputError(
        f"{table.path}, header: no column names a known class or holds predicted labels; it has "
        f"{names.quoted(columns) or 'only items'}\n  {advice}"
    )
