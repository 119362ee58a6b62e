"""A target in one label space: which items count, and which cells are scored on them."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Protocol, Self, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rankshift.analysis.evidence import Evidence, Predictions, Target
from rankshift.analysis.facts import Reason
from rankshift.analysis.units import ResamplingUnits
from rankshift.datasets.spaces import LabelSpace
from rankshift.readers.spelling import name_key
from rankshift.stats.estimates import Trials
from rankshift.stats.metrics import Formula
from rankshift.stats.tallies import AnyTallier, Floats, Ints, Tally

NATIVE = "native"
COMMON = "-common"
FEW = 2  # so many groups may all give a class one recall by chance

# The share of each class, by its `name_key`, in sorted order.
ClassMix = tuple[tuple[str, float], ...]


def distinct(numbers: Ints) -> Ints:
    """As `np.unique`, and many times faster, of numbers that count from 0."""
    return np.flatnonzero(np.bincount(numbers))


@dataclass(frozen=True)
class PartItems:
    """The items of a target's part that count in a view. Arrays have shape (items,)."""

    rows: Ints  # indices into the part's table
    truth: Ints  # indices into the view's classes
    units: Ints  # resampling units

    def where(self, keep: NDArray[np.bool_]) -> "PartItems":
        return PartItems(self.rows[keep], self.truth[keep], self.units[keep])

    def class_sizes(self, classes: Sequence[str]) -> dict[str, tuple[int, int]]:
        """Each true class's number of items and of groups."""
        by_class = {classes[c]: self.units[self.truth == c] for c in distinct(self.truth)}
        return {label: (len(units), len(distinct(units))) for label, units in by_class.items()}


@dataclass(frozen=True)
class Variation:
    """What the intervals of one metric rest on, besides the jackknife. See `Estimates`."""

    units: Ints  # those that say how it varies
    varies: bool  # False if each part is one group, within which weights cancel
    trials: Trials | None
    group_effect: float
    skewed: bool
    reasons: Sequence[Reason | None]  # by model, why its interval is unreliable
    either_way: bool = False


class ScoredCell(Protocol):
    """What the metrics of one cell are computed from."""

    @property
    def classes(self) -> tuple[str, ...]:
        """Those of its tallies' rows."""

    @property
    def predicted(self) -> Ints:
        """Each item's class."""

    def tallier(self, size: int, mix: ClassMix | None = None) -> AnyTallier:
        """For `size` resampling units."""

    def at_mixes(self, tallier: Any, mixes: list[ClassMix]) -> Tally:
        """The observed counts of its `tallier` at each mix."""


@dataclass(frozen=True)
class TargetView(ABC):
    """A target in one label space, with the predictions that can be scored there. Each task
    has a subclass."""

    target: Target
    space: LabelSpace | None  # None for native
    classes: tuple[str, ...]  # sorted
    parts: Mapping[str, PartItems]  # those with any item
    predictions: Mapping[str, Sequence[Predictions]]  # by model
    units: ResamplingUnits
    mix: ClassMix | None = None  # the class shares that the items are weighted to
    mix_name: str = ""
    is_subgroup: bool = False
    is_pooled: bool = False  # each row stands for a group
    sites: int = 1  # the targets that are scored in this space
    task: ClassVar[str]  # its key in `TASKS`
    exclusive: ClassVar[bool] = True  # each item has one class, so the classes have a mix

    @property
    def space_name(self) -> str:
        return self.space.name if self.space else NATIVE

    @property
    def name(self) -> str:
        return f"{self.space_name}-at-{self.mix_name}" if self.mix_name else self.space_name

    @property
    @abstractmethod
    def formulas(self) -> Mapping[str, Formula]:
        """The metrics that are computed here."""

    @property
    def exclusions(self) -> Mapping[str, int]:
        """How many of the target's items don't count, by reason."""
        reason = f"label outside {self.space.name}" if self.space else "no label"
        return {reason: sum(map(len, self.target.parts.values())) - len(self.all_items.rows)}

    @property
    def key(self) -> dict[str, str]:
        """The leading columns of a table's rows."""
        return {"target": self.target.name, "space": self.name}

    @cached_property
    def all_items(self) -> PartItems:
        """The items of all parts together."""
        columns = zip(*((p.rows, p.truth, p.units) for p in self.parts.values()), strict=True)
        return PartItems(*map(np.concatenate, columns))

    @property
    def size(self) -> int:
        """The number of items that count."""
        return len(self.all_items.rows)

    @cached_property
    def present(self) -> Ints:
        """The units with any item."""
        return distinct(self.all_items.units)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """The classes with truth."""
        return tuple(self.classes[label] for label in distinct(self.all_items.truth))

    @cached_property
    def class_sizes(self) -> dict[str, tuple[int, int]]:
        """Each true class's number of items and of groups."""
        return self.all_items.class_sizes(self.classes)

    @cached_property
    def class_sizes_by_part(self) -> dict[str, dict[str, tuple[int, int]]]:
        return {name: part.class_sizes(self.classes) for name, part in self.parts.items()}

    @cached_property
    def thin_classes(self) -> dict[str, int]:
        """Those that lie in too few groups of some part to show how they vary, and that number."""
        sizes = [pair for of_part in self.class_sizes_by_part.values() for pair in of_part.items()]
        return {label: n for label, (_, n) in sorted(sizes, key=lambda p: -p[1][1]) if n <= FEW}

    @property
    def compared_classes(self) -> Sequence[str]:
        """Those between which the agreement of the models' ranks is measured."""
        return ()

    @property
    def is_two_sided(self) -> bool:
        """Whether its scores are of positives against negatives."""
        return len(self.classes) == 2

    @property
    def class_shares(self) -> Floats:
        """How common each of the `labels` is, at the view's class mix."""
        sizes = {name_key(label): float(items) for label, (items, _) in self.class_sizes.items()}
        weights = np.array([dict(self.mix or sizes).get(key, 0.0) for key in sizes])
        return weights / weights.sum()

    @property
    def cells(self) -> list[Predictions]:
        return [cell for cells in self.predictions.values() for cell in cells]

    @property
    def flattered(self) -> list[str]:
        """The models whose score here can't show that they are good enough."""
        return [model for model, cells in self.predictions.items() if cells[0].flattered]

    def class_of(self, label: str, dataset: str) -> str | None:
        """The class that a label of the target counts as here, or None if it is left out."""
        return (self.space or identity_space(NATIVE, self.classes)).translate(label, dataset)

    def column(self, name: str, part: str) -> pd.Series:
        """A column of the target, for the rows of a part that count here."""
        return self.target.parts[part][name].iloc[self.parts[part].rows]

    def where(self, keep: Mapping[str, NDArray[np.bool_]]) -> Self:
        """The view of the items in a mask per part. It may have no model left."""
        parts = {name: self.parts[name].where(mask) for name, mask in keep.items() if mask.any()}
        return replace(self, parts=parts, predictions=by_model(self.cells, parts))

    def without_classes(self, labels: Mapping[str, Collection[str]]) -> Self:
        """The view in which these classes, by part, are not scored."""
        is_kept = {name: ~np.isin(self.classes, list(labels.get(name, ()))) for name in self.parts}
        return self.where({name: is_kept[name][part.truth] for name, part in self.parts.items()})

    def of_class(self, label: str) -> Self:
        """The view of one class's items."""
        index = self.classes.index(label)
        return self.where({name: part.truth == index for name, part in self.parts.items()})

    def is_defined(self, formula: Formula, predictions: Predictions) -> bool:
        """A subgroup with one class has nothing but its recall."""
        one_class = self.is_subgroup and len(self.class_sizes_by_part[predictions.part]) < 2
        return formula.of_recall or not one_class

    def is_optimistic(self, model: str, metric: str) -> bool:
        """Whether the score rests on something that was fitted to these very groups."""
        return False

    def blind_spot(self, formula: Formula) -> Reason | None:
        """Why no model's interval for the metric is reliable here, if that is so."""
        return None

    def failure_weight(self, formula: Formula) -> float:
        """For how many right calls one wrong call may count in the metric."""
        return 1

    def variation(self, metric: str, models: Sequence[str]) -> Variation | None:
        """None where it follows from the items and their classes."""
        return None

    @abstractmethod
    def scored_cell(self, predictions: Predictions) -> ScoredCell:
        """One cell's predictions for the items that count."""


AnyView = TypeVar("AnyView", bound=TargetView)


def may_select(views: Sequence[AnyView]) -> list[AnyView]:
    """The views of the targets that aren't final."""
    return [view for view in views if not view.target.final]


def home_view(views: Sequence[AnyView]) -> AnyView | None:
    """Where the choice is made: held-out source data, or else the first target that isn't final."""
    selecting = [view for view in views if not view.target.final]
    return min(selecting, key=lambda view: view.target.held_out_of is None, default=None)


def order_spaces(views: Sequence[TargetView], metric: str = "") -> tuple[str, ...]:
    """The label spaces, by how many (model, target) pairs they score; among equals, named spaces
    before native, and common classes before all classes. Those at another class mix come last,
    and those of the task that has `metric` first, if they have it.
    """
    by_name = {view.name: view for view in views}
    leading = next((view for view in views if metric in view.formulas), views[0]).task
    scored: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for view in may_select(views) or views:
        scored[view.name] |= {(view.target.name, model) for model in view.predictions}
    bases = list(dict.fromkeys(space.removesuffix(COMMON) for space in [*scored, *by_name]))

    def priority(space: str) -> tuple[int, ...]:
        base, view = space.removesuffix(COMMON), by_name[space]
        kind = bool(view.mix), view.task != leading, metric not in view.formulas
        return *kind, -len(scored[space]), base == NATIVE, bases.index(base), space == base

    return tuple(sorted(by_name, key=priority))


def identity_space(name: str, classes: tuple[str, ...]) -> LabelSpace:
    return LabelSpace(name, classes, {(None, name_key(label)): label for label in classes})


def cells_by_target(evidence: Evidence) -> dict[str, list[Predictions]]:
    """Those of the ranked models, in the models' order."""
    order = {model.name: index for index, model in enumerate(evidence.models)}
    cells: dict[str, list[Predictions]] = defaultdict(list)
    for cell in sorted(evidence.predictions, key=lambda cell: order.get(cell.model, len(order))):
        if cell.model not in evidence.left_out:
            cells[cell.target].append(cell)
    return cells


def by_model(cells: Iterable[Predictions], parts: Container[str]) -> dict[str, list[Predictions]]:
    found: dict[str, list[Predictions]] = {}
    for cell in cells:
        if cell.part in parts:
            found.setdefault(cell.model, []).append(cell)
    return found
