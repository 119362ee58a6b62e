"""The order of classes that are grades, for quadratic kappa."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from rankshift.analysis.tasks.classes.views import ClassView
from rankshift.analysis.views import COMMON, order_spaces
from rankshift.config.analysis import Options
from rankshift.errors import InputError, comma_list, option
from rankshift.readers.spelling import name_key
from rankshift.stats.metrics import KAPPA

WHOLE_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,2})")


def asks_for_grades(options: Options) -> bool:
    return KAPPA in options.asked_metrics or bool(options.order)


def with_grades(views: Sequence[ClassView], options: Options) -> list[ClassView]:
    """The views, with grades in every label space whose classes all have one, if that is asked.

    Shared classes get none: leaving a grade out would turn its predictions into other grades.
    """
    if not views or not asks_for_grades(options):
        return list(views)
    spaces = [space for space in order_spaces(views) if not space.endswith(COMMON)]
    classes = {space: _classes([v for v in views if v.name == space]) for space in spaces}
    grades = {space: grades_of(classes[space], options.order) for space in spaces}
    complete = {space: g for space, g in grades.items() if len(g) == len(classes[space])}
    if not complete:
        closest = max(spaces, key=lambda space: len(grades[space]))
        raise _no_order([n for key, n in classes[closest].items() if key not in grades[closest]])
    return [_graded(v, complete[v.name]) if v.name in complete else v for v in views]


def _graded(view: ClassView, grades: dict[str, int]) -> ClassView:
    bare = (cell for cell in view.cells if cell.labels_only and view.space)
    outside = {cell.model for cell in bare if view.scored_cell(cell).scores[:, -1].any()}
    return replace(view, grades=grades, ungraded=frozenset(outside))


def _classes(in_space: Sequence[ClassView]) -> dict[str, str]:
    """All that can be true or predicted, by `name_key`."""
    names = [name for view in in_space for name in view.classes]
    if in_space[0].space is None:
        names += [name for view in in_space for cell in view.cells for name in cell.classes]
    return {name_key(name): name for name in sorted(names)}


def grades_of(keys: Collection[str], order: Sequence[str]) -> dict[str, int]:
    """For those that have one. A grade that never occurs still lies between its neighbours."""
    if order:
        return {name_key(name): n for n, name in enumerate(order) if name_key(name) in keys}
    return {key: int(key) for key in keys if WHOLE_NUMBER.fullmatch(key)}


def _no_order(classes: Sequence[str]) -> InputError:
    return InputError(
        f"quadratic kappa needs the order of the grades, and has no place for "
        f"{comma_list(map(repr, classes))}\n  List every grade with {option('--order')}, lowest "
        "first. A label space can leave out a class that is no grade."
    )
