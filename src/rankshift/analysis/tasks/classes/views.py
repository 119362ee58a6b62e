"""A target in each label space, with each cell's probabilities mapped into it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.special import softmax

from rankshift.analysis.evidence import Evidence, Predictions, Target
from rankshift.analysis.units import ResamplingUnits, find_units
from rankshift.analysis.views import (
    COMMON,
    NATIVE,
    ClassMix,
    PartItems,
    TargetView,
    by_model,
    cells_by_target,
    identity_space,
    may_select,
)
from rankshift.datasets.spaces import LabelSpace
from rankshift.errors import InputError
from rankshift.readers.spelling import name_key
from rankshift.stats.class_mix import MixTallier, tally_at_mixes
from rankshift.stats.metrics import FORMULAS, GRADED_FORMULAS, KAPPA, Formula, log_odds
from rankshift.stats.tallies import Floats, Ints, Tallier, Tally

OUTSIDE = "(outside)"
MIN_MASS = 1e-100  # with less probability in a space, a row's classes may have underflowed


@dataclass(frozen=True)
class CellScores:
    """One cell's scores (items, classes) in a view. Columns are sorted by name, to settle ties."""

    classes: tuple[str, ...]
    truth: Ints
    scores: Floats
    units: Ints
    has_scores: bool  # False for bare labels
    logits: Floats | None = None  # of `scores`, where the predictions have them
    grades: Floats | None = None  # (classes,), where they are ordered

    @cached_property
    def ranking_scores(self) -> Floats:
        """What AUROC and average precision order the items by: shape (items, classes)."""
        return self.scores if self.logits is None else log_odds(self.logits)

    @cached_property
    def predicted(self) -> Ints:
        return self.scores.argmax(axis=1)

    def shares(self, mix: ClassMix) -> Floats:
        """The mix as one share per column."""
        wanted = dict(mix)
        return np.array([wanted.get(name_key(name), 0.0) for name in self.classes])

    def tallier(self, size: int, mix: ClassMix | None = None) -> Tallier:
        items = self.truth, self.scores, self.units, size, self.has_scores, self.ranking_scores
        if mix is None:
            return Tallier(*items, self.grades)
        return MixTallier(self.shares(mix), *items, self.grades)

    def at_mixes(self, tallier: Tallier, mixes: list[ClassMix]) -> Tally:
        return tally_at_mixes(tallier, np.stack([self.shares(mix) for mix in mixes], axis=1))


@dataclass(frozen=True)
class ClassView(TargetView):
    task: ClassVar[str] = "classes"
    grades: Mapping[str, int] | None = None  # by `name_key`, where the classes are ordered
    ungraded: frozenset[str] = frozenset()  # models with a bare label outside them, so no kappa

    @property
    def formulas(self) -> Mapping[str, Formula]:
        return GRADED_FORMULAS if self.grades else FORMULAS

    def is_defined(self, formula: Formula, predictions: Predictions) -> bool:
        if formula is GRADED_FORMULAS[KAPPA] and predictions.model in self.ungraded:
            return False
        return super().is_defined(formula, predictions)

    def scored_cell(self, predictions: Predictions) -> CellScores:
        """One cell's scores for the items that count, mapped into the label space."""
        cell = self._mapped(predictions)
        if self.grades is None:
            return cell
        grades = [self.grades.get(name_key(name), 0) for name in cell.classes]  # 0 for OUTSIDE
        return replace(cell, grades=np.array(grades, np.float64))

    def _mapped(self, predictions: Predictions) -> CellScores:
        part = self.parts[predictions.part]
        scores = predictions.scores
        if len(part.rows) < len(scores) or (np.diff(part.rows) < 0).any():
            scores = scores[part.rows]
        has_scores = not predictions.labels_only
        logits: Floats | None = None
        if predictions.logits is not None:
            logits = predictions.logits[part.rows]
        if self.space is None:
            spelling = {name_key(label): label for label in self.classes}
            names = [spelling.get(name_key(name), name) for name in predictions.classes]
            order = sorted(range(len(names)), key=names.__getitem__)
            classes = tuple(names[column] for column in order)
            index = np.array([classes.index(c) if c in classes else -1 for c in self.classes])
            truth, logits = index[part.truth], None if logits is None else logits[:, order]
            return CellScores(classes, truth, scores[:, order], part.units, has_scores, logits)
        mapped = mapped_columns(predictions, self.space)
        class_of = {column: self.classes.index(label) for column, label in mapped}
        summed = np.zeros((len(scores), len(self.classes)), order="F")
        for column, label in class_of.items():
            summed[:, label] += scores[:, column]
        mass = summed.sum(axis=1, keepdims=True)
        empty = mass[:, 0] <= 0
        if not has_scores:
            with_outside = np.column_stack([summed, empty])
            return CellScores((*self.classes, OUTSIDE), part.truth, with_outside, part.units, False)
        summed[empty], mass[empty] = 1, len(self.classes)
        if logits is not None:
            logits = _merge_logits(logits, class_of, len(self.classes))
            underflowed = empty | (mass[:, 0] < MIN_MASS)
            summed[underflowed], mass[underflowed] = softmax(logits[underflowed], axis=1), 1
        return CellScores(self.classes, part.truth, summed / mass, part.units, True, logits)


def _merge_logits(logits: Floats, class_of: Mapping[int, int], classes: int) -> Floats:
    """The logsumexp of each class's columns: shape (items, classes), -inf if it has none."""
    top = logits[:, list(class_of)].max(axis=1)
    merged = np.full((len(logits), classes), -np.inf)
    for column, label in class_of.items():
        merged[:, label] = np.logaddexp(merged[:, label], logits[:, column] - top)
    return merged


def mapped_columns(predictions: Predictions, space: LabelSpace) -> list[tuple[int, str]]:
    """The columns that were trained and map into the space, by name, each with its class."""
    return [
        (column, label)
        for name, column in sorted((name, n) for n, name in enumerate(predictions.classes))
        if (predictions.support is None or predictions.support[column] > 0)
        and (label := space.translate(name, predictions.dataset)) is not None
    ]


def build_views(evidence: Evidence) -> list[ClassView]:
    """Every target that has predictions, in every space that it can be scored in."""
    _check_scores(evidence)
    cells = cells_by_target(evidence)
    targets = [target for target in evidence.targets if cells[target.name] and not target.findings]
    if not targets:
        return []
    units = find_units(targets)
    views: list[ClassView] = []
    for space in (None, *evidence.spaces):
        candidates = (view_in_space(t, space, cells[t.name], units[t.name]) for t in targets)
        in_space = [view for view in candidates if view]
        views += in_space + _common_class_views(in_space)
    return views


def check_usable(evidence: Evidence, views: Sequence[ClassView]) -> None:
    """Every target with predictions must be scored in some space."""
    cells = {c.target: c for c in evidence.predictions if c.model not in evidence.left_out}
    if faults := [
        _unusable_message(target, cells[target.name])
        for target in evidence.targets
        if target.name in cells and not (target.findings or target.timeline)
        if not any(view.target is target for view in views)
    ]:
        raise InputError(*faults)


def _check_scores(evidence: Evidence) -> None:
    parts = {(t.name, name): part for t in evidence.targets for name, part in t.parts.items()}
    for cell in evidence.predictions:
        shape = (len(parts[cell.target, cell.part]), len(cell.classes))
        arrays = [cell.scores] if cell.logits is None else [cell.scores, cell.logits]
        if not all(array.shape == shape and np.isfinite(array).all() for array in arrays):
            raise InputError(
                f"model '{cell.model}' lacks a finite score for some of the {shape[0]:,} items and "
                f"{shape[1]} classes of target '{cell.target}'\n  Make its predictions again."
            )


def view_in_space(
    target: Target, space: LabelSpace | None, cells: Sequence[Predictions], units: ResamplingUnits
) -> ClassView | None:
    """None if no model can be scored on the target in this space (None for native)."""
    if space is None:
        if not target.native:
            return None
        spelling = {name_key(label): label for label in sorted(_labels(target), reverse=True)}
        classes = tuple(sorted(spelling.values()))
        unusable = {c.model for c in cells if not spelling.keys() <= set(map(name_key, c.classes))}
        mapping = identity_space(NATIVE, classes)
    else:
        classes, mapping = tuple(sorted(space.classes)), space
        unusable = {c.model for c in cells if not c.labels_only and not mapped_columns(c, space)}
    parts = {}
    for name, table in target.parts.items():
        pairs = table.groupby(["label", "dataset"], observed=True)
        codes, labels = pairs.ngroup(), [mapping.translate(*pair) for pair in pairs.size().index]
        truth = np.array([-1 if c is None else classes.index(c) for c in labels], int)[codes]
        if len(rows := np.flatnonzero(truth >= 0)):
            parts[name] = PartItems(rows, truth[rows], units.of_part[name][rows])
    usable = [cell for cell in cells if cell.model not in unusable and cell.part in parts]
    parts = {name: part for name, part in parts.items() if any(c.part == name for c in usable)}
    predictions = by_model(usable, parts)
    return ClassView(target, space, classes, parts, predictions, units) if usable else None


def _labels(target: Target) -> set[str]:
    return {label for part in target.parts.values() for label in part["label"].unique()} - {""}


def _common_class_views(views: Sequence[ClassView]) -> list[ClassView]:
    """If the targets differ in their classes, their views on the classes that all of them have.

    Final targets have no say in which those are, as the choice is made on them.
    """
    deciding = may_select(views) or views
    keys = [set(map(name_key, view.labels)) for view in deciding]
    shared = set.intersection(*keys) if keys else set()
    if len(shared) < 2 or all(labels == shared for labels in keys):
        return []
    first = deciding[0]
    classes = tuple(label for label in first.labels if name_key(label) in shared)
    entries = (first.space or identity_space(NATIVE, classes)).mapping
    mapping = {key: label if label in classes else None for key, label in entries.items()}
    space = LabelSpace(first.name + COMMON, classes, mapping)
    restricted = (view_in_space(view.target, space, view.cells, view.units) for view in views)
    return [view for view in restricted if view]


def _unusable_message(target: Target, cell: Predictions) -> str:
    known = set(map(name_key, cell.classes))
    unknown = sorted(label for label in _labels(target) if name_key(label) not in known)
    cause = (
        f"model '{cell.model}' has no class {', '.join(map(repr, unknown[:8]))}"
        if unknown and target.native
        else "it is not scored in its own classes"
    )
    return (
        f"target '{target.name}' can't be scored: {cause}, and no label space joins its labels "
        "to the models' classes\n  Declare a label space that maps both."
    )
