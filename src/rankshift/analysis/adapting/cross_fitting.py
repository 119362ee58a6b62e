"""Fits that never saw the patient whom they decide for, by any way of fitting."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from rankshift.columns.marks import Marks
from rankshift.stats.tallies import Floats, Ints, Mask

FOLDS = 10
UNSCORED = -1
Fitted = TypeVar("Fitted")


def as_labels(marks: Marks) -> Ints:
    """As `Answers` holds them."""
    return np.nan_to_num(marks, nan=UNSCORED).astype(np.intp)


def is_usable(labels: Ints) -> Mask:
    """Whether each has a class, or says something of any finding."""
    return np.asarray((labels if labels.ndim == 1 else labels.max(axis=1)) != UNSCORED)


def as_marks(labels: Ints) -> Marks:
    return np.where(labels == UNSCORED, np.nan, labels).astype(np.float32)


@dataclass(frozen=True)
class Answers:
    """The labelled items of a site. Arrays have a row per answer."""

    rows: Ints  # among the site's items
    labels: Ints  # which index the classes. Or a column per finding, of 1, 0 or UNSCORED.
    weights: Floats  # 1 over the chance of being labelled; only their proportions count

    @classmethod
    def random(cls, rows: Ints, labels: Ints) -> Self:
        """Of items that all had the same chance."""
        return cls(rows, labels, np.ones(len(rows)))

    def at(self, kept: Mask | Ints) -> Self:
        return type(self)(self.rows[kept], self.labels[kept], self.weights[kept])

    def of_finding(self, finding: int) -> Self:
        """Those that say whether it is present, as answers to a yes-or-no question."""
        marks = self.labels[:, finding]
        return type(self)(self.rows, marks, self.weights).at(marks != UNSCORED)

    @property
    def are_alike(self) -> bool:
        """Whether no two differ in their class, or in any finding that both score."""
        if self.labels.ndim == 1:
            return len(np.unique(self.labels)) < 2
        return not ((self.labels == 0).any(axis=0) & (self.labels == 1).any(axis=0)).any()

    @property
    def strata(self) -> Ints:
        """Each answer's class. Or its rarest finding, and one past the last for none."""
        if self.labels.ndim == 1:
            return self.labels
        present = self.labels == 1
        rarest = np.where(present, present.sum(axis=0), np.inf).argmin(axis=1)
        return np.where(present.any(axis=1), rarest, present.shape[1])

    def soft_labels(self, expected: Floats, sizes: Floats | None = None) -> Floats:
        """The `expected` labels (items, classes), corrected by the answers so that their sums have
        no bias. Each item stands for `sizes` items. For `Goal.of_calls`."""
        labels = expected.copy() if sizes is None else expected * sizes[:, None]
        residuals = np.eye(expected.shape[1])[self.labels] - expected[self.rows]
        labels[self.rows] += residuals * (self.weights * labels.sum() / self.weights.sum())[:, None]
        return labels


@dataclass(frozen=True)
class CrossFit(Generic[Fitted]):
    """A fit per fold, made without the answers of that fold's patients."""

    folds: Ints  # (items,): of every item, labelled or not
    fits: list[Fitted]

    def predict(self, predict: Callable[[Fitted, Ints], NDArray[Any]]) -> NDArray[Any]:
        """A row per item, from the fit that left it out. `predict` takes a fit and items' rows."""
        rows = [np.flatnonzero(self.folds == fold) for fold in range(len(self.fits))]
        parts = [predict(fit, its) for fit, its in zip(self.fits, rows, strict=True)]
        return np.concatenate(parts)[np.argsort(np.concatenate(rows))]


def cross_fit(
    fit: Callable[[Answers], Fitted],
    answers: Answers,
    groups: Ints,
    folds: int = FOLDS,
    seed: int = 0,
) -> CrossFit[Fitted]:
    """`groups` (items,) number the patients from 0, of whom two or more must have answers.

    Every choice that rests on labels, also that of the method, belongs inside `fit`.
    """
    of_item = patient_folds(answers, groups, folds, seed)
    of_answer = of_item[answers.rows]
    return CrossFit(of_item, [fit(answers.at(of_answer != fold)) for fold in np.unique(of_answer)])


def patient_folds(answers: Answers, groups: Ints, folds: int, seed: int) -> Ints:
    """Each item's fold. The patients with a rare class are spread over the folds."""
    random = np.random.default_rng(seed)
    answered, of_answer = np.unique(groups[answers.rows], return_inverse=True)
    folds, counts = min(folds, len(answered)), np.bincount(strata := answers.strata)
    rarity = np.argsort(np.argsort(counts, kind="stable"))
    rarest = np.full(len(answered), len(counts))
    np.minimum.at(rarest, of_answer, rarity[strata])
    of_group = random.integers(folds, size=groups.max() + 1)
    order = np.lexsort((random.random(len(answered)), rarest))
    of_group[answered[order]] = np.arange(len(answered)) % folds
    return of_group[groups]
