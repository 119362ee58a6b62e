"""Each cell's threshold: given, or set on its validation items or on a target."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rankshift.analysis.description import listing
from rankshift.analysis.evidence import CarriedThresholds, Options, Predictions
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.views import home_view
from rankshift.analysis.yes_no.overlap import Overlap
from rankshift.analysis.yes_no.views import CellKey, Promise, YesNoView, cell_key
from rankshift.errors import InputError, option
from rankshift.stats.intervals import LEVEL
from rankshift.stats.thresholds import for_sensitivity, for_specificity
from rankshift.stats.yes_no import NEGATIVE, POSITIVE

DEFAULT_THRESHOLD = 0.5
# Where a threshold is from, in brackets to differ from users' targets.
GIVEN, VALIDATION, CARRIED = "(given)", "(validation)", "(study)"
FEW_GROUPS = 20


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
    keys = list(dict.fromkeys(cell_key(cell) for view in views for cell in view.cells))
    if (promise := promise_of(options)) is None:
        given = DEFAULT_THRESHOLD if options.threshold is None else options.threshold
        found = dict.fromkeys(keys, _Threshold(given, GIVEN))
    elif carried and options.threshold_from not in [view.target.name for view in views]:
        value = carried.by_space[views[0].name]
        found = dict.fromkeys(keys, _Threshold(value, CARRIED, items=carried.set_on))
    else:
        found = {}
        for view in () if options.threshold_from else validation:
            found |= _set_on(view, keys, promise)
        if lacking := [key for key in keys if key not in found]:
            source = _threshold_target(steering, options.threshold_from, views[0].name)
            found |= _set_on(source, lacking, promise)
            _note_target(tables, source, keys, found)
        _note_few_groups(tables, found, promise)
    for key in (key for key in keys if key in found):
        cell = dict(zip(("model", "fold", "seed"), key, strict=True))
        row = {"set_on": found[key].set_on, "threshold": found[key].value}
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


def _tuned_on(
    tables: TableBuilder, view: YesNoView, found: Mapping[CellKey, _Threshold], overlap: Overlap
) -> frozenset[str]:
    """The models with a threshold that was set on items or groups that it is scored on here."""
    target = view.target
    tuned = [
        (cell.model, one.set_on)
        for cell in view.cells
        if not cell.repeat
        and (one := found.get(cell_key(cell)))
        and (one.set_on == target.name or overlap.shared(one.items, target.parts[cell.part]))
    ]
    if models := dict.fromkeys(model for model, set_on in tuned if set_on != target.name):
        tables.caveat(
            "threshold",
            f"{target.shown} shares {tables.nouns.items} or {tables.nouns.groups} with those on "
            f"which the thresholds of {listing(tables.titled(models))} are set, so sensitivity, "
            "specificity, PPV and NPV are optimistic there.",
            target.name,
        )
    return frozenset(model for model, _ in tuned)


def _threshold_target(views: Sequence[YesNoView], name: str | None, space: str) -> YesNoView:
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
    by_key = {key: [cell for cell in view.cells if cell_key(cell) == key] for key in keys}
    return {key: _reaching(promise, view, cells) for key, cells in by_key.items() if cells}


def _cell_name(key: CellKey) -> str:
    model, fold, seed = key
    details = ", ".join(filter(None, [fold and f"fold {fold}", seed and f"seed {seed}"]))
    return f"{model} ({details})" if details else model


def _side(promise: Promise) -> str:
    return POSITIVE if promise.metric == "sensitivity" else NEGATIVE


def _reaching(promise: Promise, view: YesNoView, cells: Sequence[Predictions]) -> _Threshold:
    parts = list(map(view.scored_cell, cells))
    positive, risks, units = (
        np.concatenate([getattr(part, name) for part in parts])
        for name in ("positive", "risks", "units")
    )
    counted, set_on = positive == (_side(promise) == POSITIVE), view.target.name
    if not counted.any():
        cell = _cell_name(cell_key(cells[0]))
        place = f"{set_on}, as scored by {cell},"
        place = f"the validation set of {cell}" if set_on == VALIDATION else place
        raise InputError(
            f"{place} has no {_side(promise)} {parts[0].unit}, so no threshold there has a "
            f"{promise.metric}\n  Name another target with {option('--threshold-from')}, or give "
            f"{option('--threshold')}."
        )
    find = for_sensitivity if _side(promise) == POSITIVE else for_specificity
    items = [view.target.parts[cell.part] for cell in cells]
    value = find(positive, risks, promise.level)
    return _Threshold(value, set_on, len(np.unique(units[counted])), items)


def _note_target(
    tables: TableBuilder,
    source: YesNoView,
    keys: Sequence[CellKey],
    found: Mapping[CellKey, _Threshold],
) -> None:
    name = source.target.name
    tuned = dict.fromkeys(key[0] for key, one in found.items() if one.set_on == name)
    if tuned:
        is_all = all(one.set_on == name for one in found.values())
        whose = "" if is_all else f" of {listing(tuned)}, which have no validation items,"
        tables.caveat(
            "threshold",
            f"The thresholds{whose} are set on {name}, so sensitivity, specificity, PPV and NPV "
            "are optimistic there.",
            name,
        )
    if lacking := [_cell_name(key) for key in keys if key not in found]:
        tables.caveat(
            "not_scored",
            f"No threshold is set for {listing(lacking, 4)}, as {name} has no predictions of that "
            "model, fold and seed. Such a model gets only AUROC and average precision.",
        )


def _note_few_groups(
    tables: TableBuilder, found: Mapping[CellKey, _Threshold], promise: Promise
) -> None:
    """With fewer groups than `needed`, even no error at all wouldn't show the promised level."""
    needed = max(FEW_GROUPS, math.ceil(math.log(1 - LEVEL, min(promise.level, 0.99))))
    fewest = min(found.values(), key=lambda one: one.groups, default=None)
    if fewest and fewest.groups < needed:
        place = "some validation set" if fewest.set_on == VALIDATION else fewest.set_on
        tables.caveat(
            "few_positives",
            f"A threshold rests on few {_side(promise)} patients or videos: {fewest.groups:.0f} in "
            f"{place}. It takes about {needed} to pin down a {promise.metric} of "
            f"{promise.level:g}, so expect it to miss that elsewhere.",
        )
