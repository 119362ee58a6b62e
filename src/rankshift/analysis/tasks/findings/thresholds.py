"""A threshold per finding and cell, set as that of a yes-or-no question is."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rankshift.analysis import facts
from rankshift.analysis.evidence import Evidence, Target
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.tasks.findings.building import view_of
from rankshift.analysis.tasks.findings.views import FindingsView
from rankshift.analysis.tasks.yes_no.task import check_has_scores, without_final_items
from rankshift.analysis.tasks.yes_no.thresholds import (
    DEFAULT_THRESHOLD,
    PROMISED_CLASS,
    VALIDATION,
    Overlap,
    promise_of,
    set_thresholds,
    threshold_target,
)
from rankshift.analysis.tasks.yes_no.views import YesNoView
from rankshift.analysis.units import find_units
from rankshift.analysis.views import may_select
from rankshift.config.analysis import Options
from rankshift.datasets.finding_spaces import columns_by_finding
from rankshift.readers.spelling import name_key


def with_thresholds(
    tables: TableBuilder, views: Sequence[FindingsView], evidence: Evidence, options: Options
) -> list[FindingsView]:
    """`views` are all the targets of one space."""
    promise, overlap, noted = promise_of(options), Overlap(evidence), TableBuilder()
    findings = sorted({name for view in views for name in view.labels})
    steering: list[FindingsView] = []
    validation: list[FindingsView] = []
    if promise:
        check_has_scores(views)
        steering = without_final_items(noted, may_select(views), overlap)
        validation = without_final_items(noted, _validation_views(evidence, views), overlap)
    unset: list[str] = []
    decided: dict[tuple[str, str], YesNoView] = {}
    for finding in findings:
        asked, may_set, validated = (
            [view.of_finding(finding) for view in chosen if finding in view.classes]
            for chosen in (views, steering, validation)
        )
        settings = options
        if promise:
            side = PROMISED_CLASS[promise.metric]
            validated = [view for view in validated if view.parts and side in view.labels]
            if not _can_be_set(asked, may_set, validated, steering, evidence, options):
                settings = replace(options, sensitivity=None, specificity=None)
                unset.append(finding)
        found = set_thresholds(
            noted, asked, may_set, validated, settings, overlap, evidence.carried
        )
        decided |= {(view.target.name, finding): view for view in found}
    tables.extend(noted)
    _note_once(tables, noted.caveats)
    if unset and promise:
        tables.caveat(facts.FindingsWithoutThreshold(unset, promise.metric))
    return [_decided(view, decided, options) for view in views]


def _can_be_set(
    asked: Sequence[YesNoView],
    may_set: Sequence[YesNoView],
    validated: Sequence[YesNoView],
    steering: Sequence[FindingsView],
    evidence: Evidence,
    options: Options,
) -> bool:
    """Whether each cell has items of the promised side to set this finding's threshold on."""
    promise, named = promise_of(options), options.threshold_from
    assert promise is not None
    if evidence.carried and named not in [view.target.name for view in asked]:
        return asked[0].finding in evidence.carried.by_space
    keys = {cell.key for view in asked for cell in view.cells}
    if not named and keys <= {cell.key for view in validated for cell in view.cells}:
        return True
    # One target sets all findings' thresholds, so that the others stay a test of them.
    home = threshold_target(steering, named, asked[0].name).target
    sizes = [
        s for view in may_set if view.target is home for s in view.class_sizes_by_part.values()
    ]
    return bool(sizes) and all(PROMISED_CLASS[promise.metric] in of_part for of_part in sizes)


def _validation_views(evidence: Evidence, views: Sequence[FindingsView]) -> list[FindingsView]:
    """Each cell's validation items as a target of their own."""
    space, found = views[0].space, []
    assert space is not None
    findings = sorted({name for view in views for name in view.classes})
    for one in evidence.validation:
        cell = replace(one.predictions, part="")
        # The marks are in the cell's words, whichever dataset the items are from.
        labels: dict = {(None, key): space.translate(key, cell.dataset) for _, key in space.mapping}
        known = columns_by_finding(cell.classes, space, cell.dataset)
        own = tuple(name for name in findings if name_key(name) in known)
        target = Target(VALIDATION, {"": one.truth})
        units = find_units([target])[VALIDATION]
        if own:
            found.append(view_of(target, replace(space, mapping=labels), own, [cell], units))
    return [view for view in found if view.predictions]


def _note_once(tables: TableBuilder, caveats: Sequence[facts.Caveat]) -> None:
    """Most are the same for every finding. Of those on few positives, the worst stands."""
    few = [caveat for caveat in caveats if isinstance(caveat, facts.FewPositives)]
    for caveat in [*(c for c in caveats if c not in few), *sorted(few, key=lambda c: c.groups)[:1]]:
        tables.caveat(caveat)


def _decided(
    view: FindingsView, decided: dict[tuple[str, str], YesNoView], options: Options
) -> FindingsView:
    by_finding = [decided.get((view.target.name, name)) for name in view.classes]
    thresholds = {
        cell.key: np.array(
            [
                one.thresholds.get(cell.key, np.nan)
                if one and name in view.labels and not cell.labels_only
                else DEFAULT_THRESHOLD
                for name, one in zip(view.classes, by_finding, strict=True)
            ]
        )
        for cell in view.cells
    }
    tuned = frozenset(model for one in by_finding if one for model in one.tuned_here)
    return replace(view, thresholds=thresholds, promise=promise_of(options), tuned_here=tuned)
