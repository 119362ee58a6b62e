"""A target with several findings per item, as a whole and one finding at a time."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from rankshift.analysis.evidence import CellKey, Predictions
from rankshift.analysis.facts import Reason
from rankshift.analysis.tasks.yes_no.views import CellRisks, Promise, YesNoView
from rankshift.analysis.views import ClassMix, PartItems, TargetView, by_model, distinct
from rankshift.columns.marks import Marks
from rankshift.stats.findings import FINDING_FORMULAS, FindingsTallier, OneFindingTallier
from rankshift.stats.metrics import Formula
from rankshift.stats.tallies import Floats, Ints, Mask, Tally
from rankshift.stats.thresholds import lowest_positive
from rankshift.stats.yes_no import CLASSES, F1, POSITIVE, YES_NO_FORMULAS

FINDINGS = "findings"
RARE = 10  # with fewer groups on either side, a finding's intervals are too narrow
MOST_COMPARED = 20
ONE_FINDING_FORMULAS = YES_NO_FORMULAS | {"f1": F1}


@dataclass(frozen=True)
class CellFindings:
    """One cell's scores in a view. Arrays have shape (items, findings), and `units` (items,)."""

    classes: tuple[str, ...]
    marks: Marks
    called: Mask
    order: Floats
    units: Ints

    @property
    def predicted(self) -> Ints:
        raise TypeError("an item may have several findings")

    def tallier(self, size: int, mix: ClassMix | None = None) -> FindingsTallier:
        return FindingsTallier(self.marks, self.called, self.order, self.units, size)

    def at_mixes(self, tallier: Any, mixes: list[ClassMix]) -> Tally:
        raise TypeError("findings have no class mix")


class _CellOfOneFinding(CellRisks):
    def tallier(self, size: int, mix: ClassMix | None = None) -> Any:
        return OneFindingTallier(self.positive, self.called, self.order, self.units, size)


@dataclass(frozen=True)
class OneFindingView(YesNoView):
    """The items for which its `finding` is scored."""

    @property
    def formulas(self) -> Mapping[str, Formula]:
        return ONE_FINDING_FORMULAS

    def blind_spot(self, formula: Formula) -> Reason | None:
        fewest = min(groups for _, groups in self.class_sizes.values())
        return Reason.RARE_FINDING if fewest < RARE else None

    def scored_cell(self, predictions: Predictions) -> CellRisks:
        return _CellOfOneFinding(**vars(super().scored_cell(predictions)))

    def failure_weight(self, formula: Formula) -> float:
        """As for one class's AUROC, the low end allows for two more failing positive groups."""
        return 8 if formula is ONE_FINDING_FORMULAS["auroc"] else 1


@dataclass(frozen=True)
class FindingsView(TargetView):
    """Its `classes` are findings, and each cell's scores have a column for each, in that order.
    The `truth` of its parts is not used."""

    task: ClassVar[str] = "findings"
    exclusive: ClassVar[bool] = False
    marks: Mapping[str, Marks] = field(default_factory=dict)  # by part, for all its table's rows
    thresholds: Mapping[CellKey, Floats] = field(default_factory=dict)  # NaN for none
    promise: Promise | None = None
    tuned_here: frozenset[str] = frozenset()  # the models with a threshold set on these groups

    @property
    def formulas(self) -> Mapping[str, Formula]:
        return FINDING_FORMULAS

    @property
    def exclusions(self) -> Mapping[str, int]:
        (count,) = super().exclusions.values()
        return {"no finding is scored": count}

    @cached_property
    def class_sizes(self) -> dict[str, tuple[int, int]]:
        """The positives of each finding that has negatives too, and their groups."""
        return {name: positives for name, (_, positives) in self.sides().items()}

    @cached_property
    def class_sizes_by_part(self) -> dict[str, dict[str, tuple[int, int]]]:
        if len(self.parts) == 1:
            return dict.fromkeys(self.parts, self.class_sizes)
        return {
            part: {name: positives for name, (_, positives) in self.sides([part]).items()}
            for part in self.parts
        }

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(self.class_sizes)

    @cached_property
    def thin_classes(self) -> dict[str, int]:
        fewest: dict[str, int] = {}
        for part in self.parts:
            for name, sides in self.sides([part]).items():
                fewest[name] = min(fewest.get(name, RARE), *(groups for _, groups in sides))
        return {name: groups for name, groups in sorted(fewest.items()) if groups < RARE}

    @cached_property
    def compared_classes(self) -> list[str]:
        """The commonest, as the number of pairs grows with the square."""
        usable = [name for name in self.labels if name not in self.thin_classes]
        return sorted(sorted(usable, key=lambda name: -self.class_sizes[name][1])[:MOST_COMPARED])

    @property
    def is_two_sided(self) -> bool:
        return True

    def sides(self, parts: Collection[str] = ()) -> dict[str, list[tuple[int, int]]]:
        """The items and groups of the negatives and of the positives, for findings with both."""
        chosen = {name: self.parts[name] for name in parts or self.parts}
        if not chosen:
            return {}
        marks = np.concatenate([self.marks[name][part.rows] for name, part in chosen.items()])
        units = np.concatenate([part.units for part in chosen.values()])
        sides = {}
        for name, column in zip(self.classes, marks.T, strict=True):
            of_side = [units[column == mark] for mark in (0, 1)]
            if all(map(len, of_side)):
                sides[name] = [(len(u), len(distinct(u))) for u in of_side]
        return sides

    def where(self, keep: Mapping[str, Mask]) -> Self:
        """Without the parts in which no finding has both sides."""
        view = super().where(keep)
        parts = {name: part for name, part in view.parts.items() if view.sides([name])}
        counted = parts or view.parts  # A subgroup without scores still has a size.
        return replace(view, parts=counted, predictions=by_model(view.cells, parts))

    def without_classes(self, labels: Mapping[str, Collection[str]]) -> Self:
        marks = {
            part: np.where(np.isin(self.classes, list(labels.get(part, ()))), np.nan, marks)
            for part, marks in self.marks.items()
        }
        everything = {name: np.full(len(part.rows), True) for name, part in self.parts.items()}
        return replace(self, marks=marks).where(everything)

    def is_defined(self, formula: Formula, predictions: Predictions) -> bool:
        cells = self.predictions[predictions.model]
        return formula.of_scores or not any(np.isnan(self._thresholds(c)).any() for c in cells)

    def is_optimistic(self, model: str, metric: str) -> bool:
        return model in self.tuned_here and not self.formulas[metric].of_scores

    def blind_spot(self, formula: Formula) -> Reason | None:
        return Reason.RARE_FINDING if self.thin_classes else None

    def scored_cell(self, predictions: Predictions) -> CellFindings:
        part = self.parts[predictions.part]
        scores = predictions.scores[part.rows]
        order = scores if predictions.logits is None else predictions.logits[part.rows]
        called = scores >= lowest_positive(self._thresholds(predictions))
        marks = self.marks[predictions.part][part.rows]
        return CellFindings(self.classes, marks, called, order, part.units)

    def of_finding(self, finding: str) -> OneFindingView:
        """As a yes-or-no question."""
        index, parts = self.classes.index(finding), {}
        for name, part in self.parts.items():
            marks = self.marks[name][part.rows, index]
            if (is_scored := ~np.isnan(marks)).any():
                positive = (marks == 1).astype(np.intp)
                parts[name] = PartItems(part.rows, positive, part.units).where(is_scored)

        def one_column(cell: Predictions) -> Predictions:
            column = slice(index, index + 1)
            logits = None if cell.logits is None else cell.logits[:, column]
            return replace(cell, classes=(POSITIVE,), scores=cell.scores[:, column], logits=logits)

        thresholds = {cell.key: self._thresholds(cell)[index] for cell in self.cells}
        return OneFindingView(
            self.target,
            self.space,
            CLASSES,
            parts,
            by_model(map(one_column, self.cells), parts),
            self.units,
            sites=self.sites,
            finding=finding,
            thresholds={key: value for key, value in thresholds.items() if not np.isnan(value)},
            promise=self.promise,
            tuned_here=self.tuned_here,
        )

    def _thresholds(self, cell: Predictions) -> Floats:
        return self.thresholds.get(cell.key, np.full(len(self.classes), 0.5))
