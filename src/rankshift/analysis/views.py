"""A target seen in one label space: which items count, and each cell's scores for them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rankshift.analysis.evidence import Evidence, Predictions, Target
from rankshift.analysis.units import Units, find_units
from rankshift.datasets.spaces import LabelSpace
from rankshift.errors import InputError
from rankshift.readers.spelling import name_key
from rankshift.stats.tallies import Floats, Ints, Tallier

NATIVE = "native"
COMMON = "-common"
OUTSIDE = "(outside)"


@dataclass(frozen=True)
class Part:
    rows: Ints  # of the target's part
    truth: Ints  # in the view's classes
    units: Ints

    def where(self, keep: NDArray[np.bool_]) -> "Part":
        return Part(self.rows[keep], self.truth[keep], self.units[keep])


@dataclass(frozen=True)
class Cell:
    """Scores ready to count. Columns are sorted by name, which settles ties."""

    classes: tuple[str, ...]
    truth: Ints
    scores: Floats
    units: Ints
    ranked: bool  # False for bare labels

    def tallier(self, size: int) -> Tallier:
        return Tallier(self.truth, self.scores, self.units, size, self.ranked)


@dataclass(frozen=True)
class View:
    target: Target
    space: LabelSpace | None  # None for native
    classes: tuple[str, ...]  # sorted
    parts: Mapping[str, Part]  # those with any item
    predictions: Mapping[str, Sequence[Predictions]]  # by model
    units: Units

    @property
    def name(self) -> str:
        return self.space.name if self.space else NATIVE

    @property
    def key(self) -> dict[str, str]:
        """The leading columns of a table's rows."""
        return {"target": self.target.name, "space": self.name}

    @cached_property
    def whole(self) -> Part:
        parts = self.parts.values()
        return Part(
            np.concatenate([part.rows for part in parts]),
            np.concatenate([part.truth for part in parts]),
            np.concatenate([part.units for part in parts]),
        )

    @cached_property
    def present(self) -> Ints:
        """The units with any item."""
        return np.unique(self.whole.units)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """The classes with truth."""
        return tuple(self.classes[label] for label in np.unique(self.whole.truth))

    @cached_property
    def class_sizes(self) -> dict[str, tuple[int, int]]:
        """Each true class's items and groups."""
        units = {
            label: self.whole.units[self.whole.truth == self.classes.index(label)]
            for label in self.labels
        }
        return {label: (len(own), len(np.unique(own))) for label, own in units.items()}

    def column(self, name: str, part: str) -> pd.Series:
        """A column of the target, for the rows of a part that count here."""
        return self.target.parts[part][name].iloc[self.parts[part].rows]

    def where(self, keep: Mapping[str, NDArray[np.bool_]]) -> "View":
        """Some of each part's items. It may have no model left."""
        parts = {name: self.parts[name].where(own) for name, own in keep.items() if own.any()}
        cells = (cell for own in self.predictions.values() for cell in own)
        return replace(self, parts=parts, predictions=_by_model(cells, parts))

    def cell(self, predictions: Predictions) -> Cell:
        part = self.parts[predictions.part]
        scores = predictions.scores
        if len(part.rows) < len(scores):
            scores = scores[part.rows]
        ranked = not predictions.labels_only
        if self.space is None:
            spelling = {name_key(label): label for label in self.classes}
            names = [spelling.get(name_key(own), own) for own in predictions.classes]
            order = sorted(range(len(names)), key=names.__getitem__)
            classes = tuple(names[column] for column in order)
            place = np.array([classes.index(own) if own in classes else -1 for own in self.classes])
            return Cell(classes, place[part.truth], scores[:, order], part.units, ranked)
        summed = np.zeros((len(scores), len(self.classes)), order="F")
        for column, label in mapped_columns(predictions, self.space):
            summed[:, self.classes.index(label)] += scores[:, column]
        mass = summed.sum(axis=1, keepdims=True)
        empty = mass[:, 0] <= 0
        if not ranked:
            with_outside = np.column_stack([summed, empty])
            return Cell((*self.classes, OUTSIDE), part.truth, with_outside, part.units, False)
        summed[empty], mass[empty] = 1, len(self.classes)
        return Cell(self.classes, part.truth, summed / mass, part.units, True)


def mapped_columns(predictions: Predictions, space: LabelSpace) -> list[tuple[int, str]]:
    """The columns that were trained and map into the space, by name, each with its class."""
    return [
        (column, label)
        for name, column in sorted((name, n) for n, name in enumerate(predictions.classes))
        if (predictions.support is None or predictions.support[column] > 0)
        and (label := space.translate(name, predictions.dataset)) is not None
    ]


def build_views(evidence: Evidence) -> list[View]:
    """Every target that has predictions, in every space that it can be scored in."""
    _check(evidence)
    order = {model.name: place for place, model in enumerate(evidence.models)}
    cells: dict[str, list[Predictions]] = defaultdict(list)
    for cell in sorted(evidence.predictions, key=lambda own: order.get(own.model, len(order))):
        if cell.model not in evidence.left_out:
            cells[cell.target].append(cell)
    targets = [target for target in evidence.targets if cells[target.name]]
    if not targets:
        return []
    units = find_units(targets)
    views: list[View] = []
    for space in (None, *evidence.spaces):
        found = [
            view
            for target in targets
            if (view := _view(target, space, cells[target.name], units[target.name]))
        ]
        views += found + _in_common(found)
    return views


def check_usable(evidence: Evidence, views: Sequence[View]) -> None:
    """Every target with predictions must be scored in some space."""
    cells = {c.target: c for c in evidence.predictions if c.model not in evidence.left_out}
    if faults := [
        _unusable(target, cells[target.name])
        for target in evidence.targets
        if target.name in cells and not any(view.target is target for view in views)
    ]:
        raise InputError(*faults)


def _check(evidence: Evidence) -> None:
    parts = {(t.name, name): part for t in evidence.targets for name, part in t.parts.items()}
    for cell in evidence.predictions:
        shape = (len(parts[cell.target, cell.part]), len(cell.classes))
        if cell.scores.shape != shape or not np.isfinite(cell.scores).all():
            raise InputError(
                f"model '{cell.model}' lacks a finite score for some of the {shape[0]:,} items and "
                f"{shape[1]} classes of target '{cell.target}'\n  Make its predictions again."
            )


def _view(
    target: Target, space: LabelSpace | None, cells: Sequence[Predictions], units: Units
) -> View | None:
    if space is None:
        spelling: dict[str, str] = {}
        for label in sorted(_labels(target)):
            spelling.setdefault(name_key(label), label)
        classes = tuple(sorted(spelling.values()))
        unfit = {c.model for c in cells if not spelling.keys() <= set(map(name_key, c.classes))}
        if not target.native:
            return None
        mapping = LabelSpace(NATIVE, classes, {(None, key): own for key, own in spelling.items()})
    else:
        classes, mapping = tuple(sorted(space.classes)), space
        unfit = {c.model for c in cells if not c.labels_only and not mapped_columns(c, space)}
    parts = {}
    for name, table in target.parts.items():
        pairs = table.groupby(["label", "dataset"], observed=True)
        codes, labels = pairs.ngroup(), [mapping.translate(*pair) for pair in pairs.size().index]
        truth = np.array([-1 if own is None else classes.index(own) for own in labels], int)[codes]
        if len(rows := np.flatnonzero(truth >= 0)):
            parts[name] = Part(rows, truth[rows], units.of_part[name][rows])
    predictions = _by_model((cell for cell in cells if cell.model not in unfit), parts)
    used = {cell.part for own in predictions.values() for cell in own}
    parts = {name: part for name, part in parts.items() if name in used}
    return View(target, space, classes, parts, predictions, units) if predictions else None


def _labels(target: Target) -> set[str]:
    return {label for part in target.parts.values() for label in part["label"].unique()} - {""}


def _by_model(
    cells: Iterable[Predictions], parts: Mapping[str, Part]
) -> dict[str, list[Predictions]]:
    found: dict[str, list[Predictions]] = defaultdict(list)
    for cell in cells:
        if cell.part in parts:
            found[cell.model].append(cell)
    return dict(found)


def _in_common(views: Sequence[View]) -> list[View]:
    """Where targets differ in their classes, all of them again on those that they share."""
    keys = [set(map(name_key, view.labels)) for view in views]
    shared = set.intersection(*keys) if keys else set()
    if len(shared) < 2 or all(own == shared for own in keys):
        return []
    first = views[0]
    classes = tuple(label for label in first.labels if name_key(label) in shared)
    entries = first.space.mapping if first.space else {(None, name_key(c)): c for c in classes}
    mapping = {key: label if label in classes else None for key, label in entries.items()}
    space = LabelSpace(first.name + COMMON, classes, mapping)
    return [
        found
        for view in views
        if (
            found := _view(
                view.target,
                space,
                [c for own in view.predictions.values() for c in own],
                view.units,
            )
        )
    ]


def _unusable(target: Target, cell: Predictions) -> str:
    known = set(map(name_key, cell.classes))
    foreign = sorted(label for label in _labels(target) if name_key(label) not in known)
    cause = (
        f"model '{cell.model}' has no class {', '.join(map(repr, foreign[:8]))}"
        if foreign and target.native
        else "it is not scored in its own classes"
    )
    return (
        f"target '{target.name}' can't be scored: {cause}, and no label space joins its labels "
        "to the models' classes\n  Declare a label space that maps both."
    )
