"""Choosing one reading of a prediction file, or refusing to where two give different results."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np
import pandas as pd

from rankshift.columns import names, refusals
from rankshift.columns.candidates import Candidate, Form, NameStrength, find_candidates, one_column
from rankshift.columns.layout import describe_layout
from rankshift.columns.options import ColumnOptions
from rankshift.columns.own_truth import check_own_truth
from rankshift.columns.scores import ClassScores, positive_class, read_scores
from rankshift.columns.truth_copies import KnownTruth, share_equal_to_truth
from rankshift.columns.vocabulary import Vocabulary
from rankshift.errors import InputError, option
from rankshift.readers.tables import Table
from rankshift.readers.tables.names import column_key

SAME_PROBABILITY = 0.01  # as when one set of scores is the other, rounded
NEARLY_THE_TRUTH = 0.9  # a `label` column that agrees so often may be an older truth
_MOST_INFORMATIVE = (Form.CLASS_SCORES, Form.RANKED, Form.ONE_SCORE, Form.LABELS)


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
    _shares: dict[Candidate, float] = field(default_factory=dict)

    def read(self, candidate: Candidate) -> ClassScores:
        return read_scores(self.table, candidate, self.vocabulary, self.options)

    def truth_share(self, candidate: Candidate) -> float:
        if candidate not in self._shares:
            known = self.vocabulary, self.truth
            self._shares[candidate] = share_equal_to_truth(self.table, candidate, *known)
        return self._shares[candidate]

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
        raise refusals.no_reading(self.table, [column], self.vocabulary)

    def choose(self, candidates: Sequence[Candidate]) -> Candidate:
        if not candidates:
            raise refusals.no_reading(self.table, self.columns, self.vocabulary)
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
            refusals.check_scores_are_opposed(self.table, chosen, self.vocabulary)
            refusals.check_scores_are_unsorted(self.table, chosen, self.columns)
            refusals.check_columns_are_no_models(self.table, chosen, self.vocabulary)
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
            raise refusals.two_readings(
                self.table, differing, roles, models if second in models else ()
            )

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
            cause = refusals.no_reading(self.table, likelier, self.vocabulary)
            raise InputError(
                f"{cause}\n  '{chosen.name}' {role}. "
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
    index = pd.Index(scores.classes).get_indexer(other.classes)[other.scores.argmax(axis=1)]
    lower = scores.scores[np.arange(len(index)), index] < scores.scores.max(axis=1) - 1e-15
    return int((lower | (index < 0)).sum())
