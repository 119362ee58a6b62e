"""Which findings are scored on each target: those that its truth and all its models share."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from rankshift.analysis import facts
from rankshift.analysis.evidence import Evidence, Predictions, Target
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.tasks.findings.views import FINDINGS, FindingsView
from rankshift.analysis.units import ResamplingUnits, find_units
from rankshift.analysis.views import (
    COMMON,
    PartItems,
    by_model,
    cells_by_target,
    identity_space,
    may_select,
)
from rankshift.datasets.finding_spaces import marks_in_space, scores_in_space
from rankshift.datasets.spaces import LabelSpace
from rankshift.errors import Faults, InputError, comma_list, option, suggest
from rankshift.readers.spelling import name_key

Spellings = dict[str, str]  # findings by their `name_key`


def build_views(
    tables: TableBuilder, evidence: Evidence, wanted: Sequence[str] = ()
) -> list[FindingsView]:
    """Every target of findings in each label space, the first of which is called FINDINGS.
    Without a space, the findings go by their own names. `wanted` restricts them."""
    cells = cells_by_target(evidence)
    targets = [target for target in evidence.targets if target.findings and cells[target.name]]
    if not targets:
        return []
    units, faults, views = find_units(targets), Faults(), []
    for position, space in enumerate(evidence.spaces or [None]):
        name = space.name + "-2" * (space.name == FINDINGS) if space and position else FINDINGS
        true = {target.name: _true_findings(target, space) for target in targets}
        # Each finding gets one spelling: that of the first target with it.
        spellings = {k: n for found in reversed(true.values()) for k, n in found.items()}
        named = replace(space or identity_space(name, tuple(spellings.values())), name=name)
        in_space = []
        for target in targets:
            with faults.collect():
                own = {key: spellings[key] for key in true[target.name]}
                shared = _shared(tables, target, own, cells[target.name], space, wanted)
                view = view_of(target, named, shared, cells[target.name], units[target.name])
                in_space.append(_with_both_sides(tables, view))
        if not position:
            if unknown := [name for name in wanted if name_key(name) not in spellings]:
                advice = suggest(unknown[0], spellings.values())
                raise InputError(f"{option('--finding')}: no truth has '{unknown[0]}'\n  {advice}")
            faults.raise_any()
        views += in_space + _common_views(tables, in_space)
    return views


def _spellings(names: Iterable[str], space: LabelSpace | None, dataset: str | None) -> Spellings:
    mapped = (space.translate(name, dataset) if space else name for name in names)
    return {name_key(name): name for name in mapped if name}


def _true_findings(target: Target, space: LabelSpace | None) -> Spellings:
    datasets = {name for part in target.parts.values() for name in part["dataset"].unique()}
    return {
        k: n for d in sorted(datasets) for k, n in _spellings(target.findings, space, d).items()
    }


def _shared(
    tables: TableBuilder,
    target: Target,
    true: Spellings,
    cells: Sequence[Predictions],
    space: LabelSpace | None,
    wanted: Sequence[str],
) -> tuple[str, ...]:
    """Names the findings that only some files have."""
    known: dict[str, Spellings] = {}  # by model, those of all its cells
    for cell in cells:
        own = _spellings(cell.classes, space, cell.dataset)
        known[cell.model] = {k: n for k, n in known.get(cell.model, own).items() if k in own}
    asked = {key: name for key, name in true.items() if not wanted or key in map(name_key, wanted)}
    lacking = {name: [m for m in known if key not in known[m]] for key, name in asked.items()}
    shared = tuple(sorted(name for name, models in lacking.items() if not models))
    predicted = {key: name for own in known.values() for key, name in own.items()}
    if wanted and (name := next(filter(lacking.get, lacking), None)):
        raise InputError(
            f"{option('--finding')}: {comma_list(lacking[name])} on {target.name} scores no "
            f"'{name}'\n  Leave out that finding, or such models."
        )
    if not shared:
        is_numbered = all(map(str.isdecimal, asked)) or all(map(str.isdecimal, predicted))
        raise InputError(
            f"the truth of {target.name} and its models share no finding\n  The truth has "
            f"{comma_list(asked.values()) or 'none'}; the models have "
            f"{comma_list(predicted.values()) or 'none'}.\n  Name them alike, or map them in a "
            f"label space ({option('--labels')})."
            + f" Name numbered ones with {option('--class-order')}."
            * is_numbered
        )
    fact = facts.FindingsNotShared(
        only_true=[name for name, models in lacking.items() if len(models) == len(known)],
        only_predicted=[] if wanted else [n for key, n in predicted.items() if key not in true],
        lacking={n: models for n, models in lacking.items() if 0 < len(models) < len(known)},
        target=target.name,
    )
    if fact.only_true or fact.only_predicted or fact.lacking:
        tables.caveat(fact)
    return shared


def view_of(
    target: Target,
    space: LabelSpace,
    findings: tuple[str, ...],
    cells: Sequence[Predictions],
    units: ResamplingUnits,
) -> FindingsView:
    """The items with any mark of these findings, which all `cells` must know."""

    def mapped(cell: Predictions) -> Predictions:
        scores, logits = (
            None if v is None else scores_in_space(v, cell.classes, findings, space, cell.dataset)
            for v in (cell.scores, cell.logits)
        )
        assert scores is not None
        return replace(cell, classes=findings, scores=scores, logits=logits, support=None)

    marks = {name: marks_in_space(table, findings, space) for name, table in target.parts.items()}
    return _view(target, space, findings, marks, map(mapped, cells), units)


def _view(
    target: Target,
    space: LabelSpace,
    findings: tuple[str, ...],
    marks: Mapping[str, np.ndarray],
    cells: Iterable[Predictions],
    units: ResamplingUnits,
) -> FindingsView:
    rows = {name: np.flatnonzero(~np.isnan(of_part).all(axis=1)) for name, of_part in marks.items()}
    predictions = by_model(cells, [name for name in rows if len(rows[name])])
    scored = {cell.part for of_model in predictions.values() for cell in of_model}
    parts = {
        name: PartItems(rows[name], np.zeros_like(rows[name]), units.of_part[name][rows[name]])
        for name in marks
        if name in scored
    }
    view = FindingsView(target, space, findings, parts, predictions, units, marks=marks)
    return view.without_classes({})


def _with_both_sides(tables: TableBuilder, view: FindingsView) -> FindingsView:
    if not view.predictions:
        raise InputError(
            f"on {view.target.name}, none of the findings {comma_list(view.classes)} is present in "
            "some items and absent in others, so none can be scored\n  Give more of its items."
        )
    if one_sided := [name for name in view.classes if name not in view.labels]:
        tables.caveat(facts.OneSidedFindings(one_sided, target=view.target.name))
    return view


def _common_views(tables: TableBuilder, views: Sequence[FindingsView]) -> list[FindingsView]:
    """If the targets differ in their findings, their views on those that all of them have.

    Final targets have no say in which those are, as the choice is made on them.
    """
    deciding = may_select(views) or views
    if len({view.labels for view in views}) < 2:
        return []
    shared = set.intersection(*(set(view.labels) for view in deciding))
    common = []
    for view in views if any(set(view.labels) != shared for view in deciding) else ():
        assert view.space is not None
        columns = [index for index, name in enumerate(view.classes) if name in shared]
        findings = tuple(view.classes[index] for index in columns)
        marks = {name: of_part[:, columns] for name, of_part in view.marks.items()}
        cells = (_with_columns(cell, columns) for cell in view.cells)
        space = replace(view.space, name=view.name + COMMON)
        common.append(_view(view.target, space, findings, marks, cells, view.units))
    common = [view for view in common if view.predictions]
    sizes = {view.target.name: len(view.labels) for view in views}
    tables.caveat(facts.FindingsDiffer(views[0].name, sizes, len(shared) if common else 0))
    return common


def _with_columns(cell: Predictions, columns: list[int]) -> Predictions:
    return replace(
        cell,
        classes=tuple(cell.classes[index] for index in columns),
        scores=cell.scores[:, columns],
        logits=None if cell.logits is None else cell.logits[:, columns],
    )
