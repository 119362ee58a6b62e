"""Each cell's threshold: given, or set on its validation items or on a target."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rankshift.analysis.description import listing
from rankshift.analysis.evidence import CarriedThresholds, Options
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.views import home_view
from rankshift.analysis.yes_no.views import CellKey, Decisions, Promise, YesNoView, cell_key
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


def promise_of(options: Options) -> Promise | None:
    wanted = {"sensitivity": options.sensitivity, "specificity": options.specificity}
    return next((Promise(name, level) for name, level in wanted.items() if level is not None), None)


def set_thresholds(
    tables: TableBuilder,
    views: Sequence[YesNoView],
    validation: Mapping[CellKey, Decisions],
    options: Options,
    carried: CarriedThresholds | None = None,
) -> list[YesNoView]:
    """`views` are all the targets of one space. Returns them with their cells' thresholds."""
    keys = list(dict.fromkeys(cell_key(cell) for view in views for cell in view.cells))
    promise, source = promise_of(options), None
    if promise is None:
        given = DEFAULT_THRESHOLD if options.threshold is None else options.threshold
        found = dict.fromkeys(keys, _Threshold(given, GIVEN))
    elif carried and options.threshold_from not in [view.target.name for view in views]:
        found = dict.fromkeys(keys, _Threshold(carried.by_space[views[0].name], CARRIED))
    else:
        usable = {} if options.threshold_from else validation
        found = {k: _on_validation(k, usable[k], promise) for k in keys if k in usable}
        if len(found) < len(keys):
            source = _threshold_target(views, options.threshold_from)
            found |= _on_target(source, [key for key in keys if key not in found], promise)
            _note_target(tables, source, keys, found)
        _note_few_groups(tables, found, promise)
    for key in (key for key in keys if key in found):
        cell = dict(zip(("model", "fold", "seed"), key, strict=True))
        row = {"set_on": found[key].set_on, "threshold": found[key].value}
        tables.add("thresholds", space=views[0].name, **cell, **row, groups=found[key].groups)
    tuned = frozenset(
        key[0] for key, one in found.items() if source and one.set_on == source.target.name
    )
    return [
        replace(
            view,
            thresholds={key: one.value for key, one in found.items()},
            promise=promise,
            tuned_here=tuned if source and source.units.overlap(view.units) else frozenset(),
        )
        for view in views
    ]


def _threshold_target(views: Sequence[YesNoView], name: str | None) -> YesNoView:
    view = next((v for v in views if v.target.name == name), None) if name else home_view(views)
    if view is None:
        cause = f"{name} isn't scored" if name else "only final targets are scored"
        raise InputError(
            f"no threshold can be set in the {views[0].name} space, as {cause} there\n  Name "
            f"another target with {option('--threshold-from')}, or give {option('--threshold')}."
        )
    return view


def _on_validation(key: CellKey, items: Decisions, promise: Promise) -> _Threshold:
    return _reaching(promise, [items], VALIDATION, f"the validation set of {_cell_name(key)}")


def _on_target(
    view: YesNoView, keys: Sequence[CellKey], promise: Promise
) -> dict[CellKey, _Threshold]:
    """A cell that is scored on several parts gets one threshold from them all."""
    parts = defaultdict(list)
    for cell in view.cells:
        parts[cell_key(cell)].append(view.scored_cell(cell))
    name = view.target.name
    return {
        key: _reaching(promise, parts[key], name, f"{name}, as scored by {_cell_name(key)},")
        for key in keys
        if key in parts
    }


def _cell_name(key: CellKey) -> str:
    model, fold, seed = key
    details = ", ".join(filter(None, [fold and f"fold {fold}", seed and f"seed {seed}"]))
    return f"{model} ({details})" if details else model


def _side(promise: Promise) -> str:
    return POSITIVE if promise.metric == "sensitivity" else NEGATIVE


def _reaching(promise: Promise, parts: Sequence[Decisions], set_on: str, place: str) -> _Threshold:
    positive, risks, units = (
        np.concatenate([getattr(part, name) for part in parts])
        for name in ("positive", "risks", "units")
    )
    counted = positive == (_side(promise) == POSITIVE)
    if not counted.any():
        raise InputError(
            f"{place} has no {_side(promise)} {parts[0].unit}, so no threshold there has a "
            f"{promise.metric}\n  Name another target with {option('--threshold-from')}, or give "
            f"{option('--threshold')}."
        )
    find = for_sensitivity if _side(promise) == POSITIVE else for_specificity
    return _Threshold(find(positive, risks, promise.level), set_on, len(np.unique(units[counted])))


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
