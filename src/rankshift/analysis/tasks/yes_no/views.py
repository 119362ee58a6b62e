"""A target as positives and negatives, item by item or group by group."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import logsumexp

from rankshift.analysis.decision_rule import ScoreRule
from rankshift.analysis.evidence import CellKey, Predictions
from rankshift.analysis.facts import Reason
from rankshift.analysis.tasks.classes.views import CellScores, ClassView
from rankshift.analysis.tasks.yes_no.question import Question
from rankshift.analysis.views import ClassMix, PartItems, TargetView, identity_space
from rankshift.datasets.spaces import LabelSpace
from rankshift.readers.spelling import name_key
from rankshift.stats.metrics import Formula
from rankshift.stats.tallies import Floats, Tally
from rankshift.stats.thresholds import lowest_positive
from rankshift.stats.yes_no import CLASSES, NEGATIVE, POSITIVE, YES_NO_FORMULAS, YesNoTallier

PER_ITEM = "positive-vs-rest"
PER_GROUP = "positive-vs-rest-group"
LARGEST_LOG_ODDS = 1e300  # in place of infinity, where a model has no column for one side
SATURATED_SHARE = 0.01


class Promise(NamedTuple):
    """The sensitivity or specificity that the thresholds were set for."""

    metric: str
    level: float


@dataclass(frozen=True)
class CellRisks:
    """One cell's risks and decisions in a view. Arrays have shape (items,)."""

    positive: NDArray[np.bool_]
    risks: Floats
    order: Floats  # what AUROC and average precision order the items by
    units: NDArray[np.integer]
    threshold: float  # NaN if the cell has none
    classes: ClassVar[tuple[str, ...]] = CLASSES

    @property
    def called(self) -> NDArray[np.bool_]:
        return self.risks >= lowest_positive(self.threshold)

    @property
    def predicted(self) -> NDArray[np.integer]:
        return self.called.astype(np.intp)

    def tallier(self, size: int, mix: ClassMix | None = None) -> YesNoTallier:
        prevalence = None if mix is None else dict(mix)[POSITIVE]
        return YesNoTallier(self.positive, self.called, self.order, self.units, size, prevalence)

    def at_mixes(self, tallier: YesNoTallier, mixes: list[ClassMix]) -> Tally:
        return tallier.at_mixes(np.array([[share for _, share in mix] for mix in mixes]).T)


@dataclass(frozen=True)
class YesNoView(TargetView):
    """Its predictions have one column: `scores` holds the risks, and `logits` their order."""

    task: ClassVar[str] = "yes_no"
    has_sides: bool = True
    finding: str = ""  # that the question is about, if items may have several
    excluded: Mapping[str, int] = field(default_factory=dict)
    thresholds: Mapping[CellKey, float] = field(default_factory=dict)
    promise: Promise | None = None
    tuned_here: frozenset[str] = frozenset()  # the models whose threshold was set on these groups
    unknown_groups: int = 0  # that are left out, as they are neither positive nor surely negative

    @property
    def formulas(self) -> Mapping[str, Formula]:
        return YES_NO_FORMULAS if self.has_sides else {"auroc": YES_NO_FORMULAS["auroc"]}

    @property
    def exclusions(self) -> Mapping[str, int]:
        return self.excluded

    def has_threshold(self, model: str) -> bool:
        return all(cell.key in self.thresholds for cell in self.predictions[model])

    def is_defined(self, formula: Formula, predictions: Predictions) -> bool:
        decided = formula.of_scores or self.has_threshold(predictions.model)
        return decided and super().is_defined(formula, predictions)

    def is_optimistic(self, model: str, metric: str) -> bool:
        return model in self.tuned_here and not self.formulas[metric].of_scores

    def blind_spot(self, formula: Formula) -> Reason | None:
        """Where each negative stands for several, the rare ones at the very top decide the AP."""
        is_decided = formula is YES_NO_FORMULAS["average_precision"] and self._negative_weight > 2
        return Reason.FEW_NEGATIVES if is_decided else None

    def failure_weight(self, formula: Formula) -> float:
        weights = {POSITIVE: self._negative_weight, NEGATIVE: 1 / self._negative_weight}
        return max(weights.get(formula.predicted_class or "", 1), 1)

    @property
    def _negative_weight(self) -> float:
        """How many times a negative item counts at the view's prevalence, beside a positive one."""
        if self.mix is None or len(self.labels) < 2:
            return 1
        wanted, sizes = dict(self.mix), self.class_sizes
        return wanted[NEGATIVE] / wanted[POSITIVE] * sizes[POSITIVE][0] / sizes[NEGATIVE][0]

    def scored_cell(self, predictions: Predictions) -> CellRisks:
        part = self.parts[predictions.part]
        risks = predictions.scores[part.rows, 0]
        order = risks if predictions.logits is None else predictions.logits[part.rows, 0]
        threshold = self.thresholds.get(predictions.key, np.nan)
        return CellRisks(part.truth == 1, risks, order, part.units, threshold)


def per_item(view: ClassView, question: Question) -> YesNoView:
    """The view's items, with each cell's summed probability of the positive classes.

    Models that give bare labels are left out.
    """
    is_positive = np.array([question.is_positive(label) for label in view.classes], np.intp)
    labels = (view.space or identity_space("", (*view.classes, *question.classes))).mapping
    sides = {
        key: label and (POSITIVE if question.is_positive(label) else NEGATIVE)
        for key, label in labels.items()
    }
    predictions = {
        model: [_risks(view, cell, question) for cell in cells]
        for model, cells in view.predictions.items()
        if not any(cell.labels_only for cell in cells)
    }
    parts = {name: replace(p, truth=is_positive[p.truth]) for name, p in view.parts.items()}
    space = LabelSpace(PER_ITEM, CLASSES, sides)
    return YesNoView(
        view.target,
        space,
        CLASSES,
        parts,
        predictions,
        view.units,
        has_sides=question.has_sides,
        excluded=view.exclusions,
    )


def _risks(view: ClassView, predictions: Predictions, question: Question) -> Predictions:
    rows = view.parts[predictions.part].rows
    if scan := predictions.scan:  # Its threshold serves only the question that it was set for.
        asked = {name_key(label) for label in question.classes if question.is_positive(label)}
        if scan.positive(view.space) != asked:
            predictions = replace(predictions, scan=None)
    return _at_rows(predictions, rows, *risks_and_order(view.scored_cell(predictions), question))


def risks_and_order(cell: CellScores, question: Question) -> tuple[Floats, Floats | None]:
    """The summed probability of the positive classes, and anything better to order items by."""
    columns = np.array([question.is_positive(label) for label in cell.classes])
    risks = ScoreRule(tuple(compress(cell.classes, columns))).scores(cell.scores, cell.classes)
    return risks, _log_odds(cell, columns, risks)


def _log_odds(cell: CellScores, columns: NDArray[np.bool_], risks: Floats) -> Floats | None:
    """What to order the items by in place of `risks`, if anything.

    One positive class is ordered as in the table of classes. A sum is ordered as a threshold sees
    it, unless large logits round much of it to 0 or 1.
    """
    if cell.logits is None or columns.all() or not columns.any():
        return None
    if columns.sum() > 1 and np.mean((risks == 0) | (risks > 1 - 1e-15)) <= SATURATED_SHARE:
        return None
    positive, negative = (logsumexp(cell.logits[:, side], axis=1) for side in (columns, ~columns))
    return (positive - negative).clip(-LARGEST_LOG_ODDS, LARGEST_LOG_ODDS)


def _at_rows(
    cell: Predictions, rows: NDArray[np.integer], risks: Floats, order: Floats | None
) -> Predictions:
    def column(values: Floats) -> NDArray[np.float64]:
        filled = np.zeros((len(cell.scores), 1))
        filled[rows, 0] = values
        return filled

    logits = None if order is None else column(order)
    return replace(cell, classes=(POSITIVE,), scores=column(risks), logits=logits, support=None)


def per_group(view: YesNoView, pooling: str) -> YesNoView:
    """One row for each group of each part. It is positive if any of its items is, and its risk
    is the "max" or "mean" of theirs. A group whose positive items may be unscored is left out."""
    known = {name: ~_may_hide_a_positive(view, name) for name in view.parts}
    unknown = np.concatenate([part.units[~known[name]] for name, part in view.parts.items()])
    view = view.where(known)
    assert view.space is not None
    parts = {}
    for name, part in view.parts.items():
        units, first = np.unique(part.units, return_index=True)
        positive = np.isin(units, part.units[part.truth == 1])
        parts[name] = PartItems(part.rows[first], positive.astype(np.intp), units)

    def pooled(predictions: Predictions) -> Predictions:
        cell = view.scored_cell(predictions)
        by_group = pd.DataFrame({"risk": cell.risks, "order": cell.order}).groupby(cell.units)
        risks, order = by_group.agg(pooling).to_numpy().T
        rows = parts[predictions.part].rows
        return _at_rows(predictions, rows, risks, order if pooling == "max" else None)

    return replace(
        view,
        space=replace(view.space, name=PER_GROUP),
        parts=parts,
        is_pooled=True,
        predictions={name: list(map(pooled, cells)) for name, cells in view.predictions.items()},
        excluded={**view.excluded, "its group may be positive": len(unknown)},
        unknown_groups=len(np.unique(unknown)),
    )


def _may_hide_a_positive(view: YesNoView, name: str) -> NDArray[np.bool_]:
    """For each item of a part: its group has no positive item here, but has a label that is not
    negative, as it lies outside the label space or its items were dropped."""
    table, part = view.target.parts[name], view.parts[name]
    labelled = table[["label", "dataset", "group"]].drop_duplicates().itertuples(index=False)
    not_negative = [
        (dataset, group)
        for label, dataset, group in (*labelled, *view.target.dropped)
        if label and group and view.class_of(label, dataset) != NEGATIVE
    ]
    groups = pd.MultiIndex.from_frame(table[["dataset", "group"]].iloc[part.rows])
    return groups.isin(not_negative) & ~np.isin(part.units, part.units[part.truth == 1])
