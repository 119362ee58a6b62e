"""Each cell's threshold: given, or set on its validation items or on a target."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rankshift.analysis import facts
from rankshift.analysis.description import FEW_GROUPS
from rankshift.analysis.evidence import (
    WEIGHT,
    CarriedThresholds,
    CellKey,
    Evidence,
    Predictions,
    cell_name,
)
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.tasks.yes_no.views import Promise, YesNoView
from rankshift.analysis.views import AnyView, home_view
from rankshift.config.analysis import Options
from rankshift.errors import InputError, option
from rankshift.stats.intervals import LEVEL
from rankshift.stats.thresholds import for_sensitivity, for_specificity
from rankshift.stats.yes_no import NEGATIVE, POSITIVE

DEFAULT_THRESHOLD = 0.5
# Where a threshold is from, in brackets to differ from users' targets.
GIVEN, VALIDATION, CARRIED, SCANNED = "(given)", "(validation)", "(study)", "(scan)"
PROMISED_CLASS = {"sensitivity": POSITIVE, "specificity": NEGATIVE}


class Overlap:
    """Compares tables of items, such as targets' parts. It knows them by their `id`."""

    def __init__(self, evidence: Evidence) -> None:
        self._identify = evidence.identify
        self._final = [p for t in evidence.targets if t.final for p in t.parts.values()]
        self._known: dict[int, tuple[pd.DataFrame, pd.DataFrame]] = {}
        self._shared: dict[tuple[int, int], bool] = {}

    def may_steer(self, table: pd.DataFrame) -> NDArray[np.bool_]:
        """For each row, whether it lies outside every final target."""
        outside = np.ones(len(table), bool)
        for final in self._final:
            outside &= ~self._keys(table)["item"].isin(self._keys(final)["item"]).to_numpy()
        return outside

    def shared(self, set_on: Iterable[pd.DataFrame], scored: pd.DataFrame) -> bool:
        """Whether `scored` has an item or a group of the rows of `set_on` that may steer."""
        return any(self._shares(table, scored) for table in set_on)

    def _shares(self, table: pd.DataFrame, scored: pd.DataFrame) -> bool:
        if (pair := (id(table), id(scored))) not in self._shared:
            keys, others = self._keys(table)[self.may_steer(table)], self._keys(scored)
            self._shared[pair] = any(keys[c].dropna().isin(others[c]).any() for c in keys)
        return self._shared[pair]

    def _keys(self, table: pd.DataFrame) -> pd.DataFrame:
        if id(table) not in self._known:
            (items, cohorts), names = self._identify(table), table["group"].astype(str)
            groups = (cohorts + "/" + names).where(names != "")
            keys = pd.DataFrame({"item": items, "group": groups}, dtype=object)
            self._known[id(table)] = table, keys  # the table is kept, so that its id stays its own
        return self._known[id(table)][1]


@dataclass(frozen=True)
class _Threshold:
    value: float
    set_on: str
    groups: float = np.nan  # that have items of the class which it was set for
    items: Sequence[pd.DataFrame] = ()  # the tables that it was set on


def promise_of(options: Options) -> Promise | None:
    wanted = {"sensitivity": options.sensitivity, "specificity": options.specificity}
    return next((Promise(name, level) for name, level in wanted.items() if level is not None), None)


def set_thresholds(
    tables: TableBuilder,
    views: Sequence[YesNoView],
    steering: Sequence[YesNoView],
    validation: Sequence[YesNoView],
    options: Options,
    overlap: Overlap,
    carried: CarriedThresholds | None = None,
) -> list[YesNoView]:
    """`views` are all the targets of one space. Returns them with their cells' thresholds.

    These are set on `validation`, or on `steering`: the targets without final targets' items.
    """
    keys = list(dict.fromkeys(cell.key for view in views for cell in view.cells))
    if (promise := promise_of(options)) is None:
        given = DEFAULT_THRESHOLD if options.threshold is None else options.threshold
        found = dict.fromkeys(keys, _Threshold(given, GIVEN))
        found |= _of_scans(views) if options.threshold is None else {}
    elif carried and options.threshold_from not in [view.target.name for view in views]:
        value = carried.by_space[views[0].finding or views[0].name]
        found = dict.fromkeys(keys, _Threshold(value, CARRIED, items=carried.set_on))
    else:
        found = {}
        for view in () if options.threshold_from else validation:
            found |= _set_on(view, keys, promise)
        if lacking := [key for key in keys if key not in found]:
            source = threshold_target(steering, options.threshold_from, views[0].name)
            found |= _set_on(source, lacking, promise)
            _note_target(tables, source.target.name, keys, found)
        _note_few_groups(tables, found, promise)
    for key in (key for key in keys if key in found):
        cell = dict(zip(("model", "fold", "seed"), key, strict=True))
        row = {"set_on": found[key].set_on, "threshold": found[key].value}
        row["finding"] = views[0].finding
        tables.add("thresholds", space=views[0].name, **cell, **row, groups=found[key].groups)
    thresholds = {key: one.value for key, one in found.items()}
    return [
        replace(
            view,
            thresholds=thresholds,
            promise=promise,
            tuned_here=_tuned_on(tables, view, found, overlap),
        )
        for view in views
    ]


def _of_scans(views: Sequence[YesNoView]) -> dict[CellKey, _Threshold]:
    found = {}
    for view in (view for view in views if not view.is_pooled):
        for cell in view.cells:
            if cell.scan and (own := cell.scan.threshold(view.finding, view.space)) is not None:
                found[cell.key] = _Threshold(own, SCANNED)
    return found


def _tuned_on(
    tables: TableBuilder, view: YesNoView, found: Mapping[CellKey, _Threshold], overlap: Overlap
) -> frozenset[str]:
    """The models with a threshold that was set on items or groups that it is scored on here."""
    target = view.target
    tuned = [
        (cell.model, one.set_on)
        for cell in view.cells
        if not cell.repeat
        and (one := found.get(cell.key))
        and (one.set_on == target.name or overlap.shared(one.items, target.parts[cell.part]))
    ]
    if models := dict.fromkeys(model for model, set_on in tuned if set_on != target.name):
        tables.caveat(facts.ThresholdOverlaps(list(models), target=target.name))
    return frozenset(model for model, _ in tuned)


def threshold_target(views: Sequence[AnyView], name: str | None, space: str) -> AnyView:
    views = [view for view in views if view.predictions]
    view = next((v for v in views if v.target.name == name), None) if name else home_view(views)
    if view is None:
        cause = "only final targets are scored"
        if name:
            cause = f"{name}, apart from the items of final targets, isn't scored"
        raise InputError(
            f"no threshold can be set in the {space} space, as {cause} there\n  Name "
            f"another target with {option('--threshold-from')}, or give {option('--threshold')}."
        )
    return view


def _set_on(
    view: YesNoView, keys: Sequence[CellKey], promise: Promise
) -> dict[CellKey, _Threshold]:
    """For those of the cells that the view has. One that is scored on several parts gets one
    threshold from them all."""
    by_key = {key: [cell for cell in view.cells if cell.key == key] for key in keys}
    return {key: _reaching(promise, view, cells) for key, cells in by_key.items() if cells}


def _reaching(promise: Promise, view: YesNoView, cells: Sequence[Predictions]) -> _Threshold:
    parts = list(map(view.scored_cell, cells))
    positive, risks, units = (
        np.concatenate([getattr(part, name) for part in parts])
        for name in ("positive", "risks", "units")
    )
    side, set_on = PROMISED_CLASS[promise.metric], view.target.name
    counted = positive == (side == POSITIVE)
    if not counted.any():
        cell, unit = cell_name(cells[0].key), "group" if view.is_pooled else "item"
        place = f"{set_on}, as scored by {cell},"
        place = f"the validation set of {cell}" if set_on == VALIDATION else place
        raise InputError(
            f"{place} has no {side} {unit}, so no threshold there has a "
            f"{promise.metric}\n  Name another target with {option('--threshold-from')}, or give "
            f"{option('--threshold')}."
        )
    find = for_sensitivity if side == POSITIVE else for_specificity
    items = [view.target.parts[cell.part] for cell in cells]
    weights = view.column(WEIGHT, cells[0].part).to_numpy() if WEIGHT in items[0] else None
    value = find(positive, risks, promise.level, weights)
    return _Threshold(value, set_on, len(np.unique(units[counted])), items)


def _note_target(
    tables: TableBuilder, name: str, keys: Sequence[CellKey], found: Mapping[CellKey, _Threshold]
) -> None:
    if tuned := dict.fromkeys(key[0] for key, one in found.items() if one.set_on == name):
        is_all = all(one.set_on == name for one in found.values())
        tables.caveat(facts.ThresholdSetHere(None if is_all else list(tuned), target=name))
    if lacking := [key for key in keys if key not in found]:
        tables.caveat(facts.NoThreshold(lacking, name))


def _note_few_groups(
    tables: TableBuilder, found: Mapping[CellKey, _Threshold], promise: Promise
) -> None:
    """With fewer groups than `needed`, even no error at all wouldn't show the promised level."""
    needed = max(FEW_GROUPS, math.ceil(math.log(1 - LEVEL, min(promise.level, 0.99))))
    fewest = min(found.values(), key=lambda one: one.groups, default=None)
    if fewest and fewest.groups < needed:
        tables.caveat(facts.FewPositives(*promise, fewest.set_on, fewest.groups, needed))
