"""The flow from listed to analysed, as a table and as a diagram."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import isnan, nan
from typing import Any

import pandas as pd

from rankshift.analysis.cohorts.cohort import Role
from rankshift.analysis.views import COMMON
from rankshift.datasets.dropped import Step
from rankshift.report.blocks import Block, Figure, Folded, ReportTable, SortableCell
from rankshift.report.view import ReportView
from rankshift.report.words import Nouns, capital, count, listing

UNKNOWN = "unknown"
STEPS: dict[str, str] = {
    Step.LISTED: "Listed",
    Step.SELECTED: "Selected",
    Step.UNLISTED: "Not in the dataset's label files",
    Step.REPEATED: "Repeated rows",
    Step.UNSAMPLED: "Not sampled (1 in {detail} was)",
    Step.DAMAGED: "Could not be decoded",
    Step.CONTRADICTED: "Conflicting labels",
    Step.SEVERAL_FINDINGS: "Several findings",
    Step.OTHER_FINDING: "Only another abnormality",
    Step.OTHER_SECTION: "No finding, outside the stomach and bowel",
    Step.FILTER: "Filtered out by “{detail}”",
    Step.NO_SPLIT: "In no split that was used",
    Step.HELD_OUT: "Held out for testing",
    Step.VALIDATION: "Set aside for validation",
    Step.TRAINING: "In the training split",
    Step.NOT_HELD_OUT: "Not held out for testing",
    Step.NO_LABEL: "No label",
    Step.NO_AGREEMENT: "Too few raters agreed",
    Step.NO_ANSWER: "Not asked for, or no usable answer",
    Step.CAP: "Over the cap of {detail} per {label}",
    Step.LEAKED: "Leaked from the models' data",
    Step.UNPREDICTED: "Not scored by every model",
    Step.IN_FINAL: "{Item} or {group} in a final test set",
    Step.OUTSIDE_SPACE: "Label outside the classes in use",
    Step.NO_MARK: "No mark for any finding in use",
    Step.NO_STAGE: "No stage, or several",
    Step.MAYBE_POSITIVE: "{Group} may have an unscored positive",
}
# These say which items serve a role at all, and the others why one of those is excluded.
OF_SELECTION = (
    *(Step.FILTER, Step.NO_SPLIT, Step.HELD_OUT),
    *(Step.VALIDATION, Step.TRAINING, Step.NOT_HELD_OUT),
)
ROLES: dict[str, tuple[str, str]] = {  # a title, and what became of those that remain
    Role.TRAINING: ("Training", "Trained on"),
    Role.VALIDATION: ("Validation", "Kept for validation"),
    Role.TARGET: ("Test", "Analysed"),
    Role.VIDEOS: ("Test on whole videos", "Analysed"),
    Role.PER_GROUP: ("Test per {group}", "Analysed"),
    Role.UNLABELLED: ("Unlabelled", "Predicted"),
    Role.ADAPTING: ("Adapting", "Adapted to"),
}


@dataclass(frozen=True)
class _Chain:
    """One cohort's rows of `Results.flow`."""

    title: str
    rows: Sequence[Any]
    folds: int  # that it stands for, if several


def cohort_title(lead: ReportView, role: str, name: str, title: str) -> str:
    """Such as "Training: site-a"."""
    if role in (Role.TRAINING, Role.VALIDATION, Role.UNLABELLED, Role.ADAPTING):
        return f"{ROLES[role][0]}: {title}"
    title = next((shown for shown, own in lead.names.items() if own == name), title)
    kind = lead.nouns.fill(ROLES[role][0])
    return f"{f'Final {kind.lower()}' if title in lead.final else kind}: {title}"


def flow(lead: ReportView, prints_diagram: bool) -> Iterator[Block]:
    if lead.results.flow.empty:
        yield "These results were stored without their flow. To get it, run the analysis again."
        return
    chains = _chains(lead)
    whole = [chain for chain in chains if not chain.rows[0].fold]
    caption = lead.nouns.fill("The flow of {groups} and {items}, from listed to analysed.")
    notes = " ".join(_notes(lead, whole))
    if lead.figures:
        from rankshift.report.figures.flowchart import flowchart

        draw = partial(flowchart, [(chain.title, _boxes(lead, chain)) for chain in whole])
        figure = Figure.drawn("flow", draw, f"{caption} {notes}")
        yield Figure(figure.name, figure.drawing, figure.caption, prints_diagram, figure.narrow)
    table = _table(lead, whole, f"{caption} {notes}", "flow")
    yield Folded("The flow as a table", [table]) if lead.figures else table
    if by_fold := [chain for chain in chains if chain.rows[0].fold]:
        table = _table(lead, by_fold, "The same for each fold.", "flow-by-fold")
        yield Folded("The flow in each fold", [table])


def rows_of_target(lead: ReportView, target: str) -> list[Any]:
    """The flow of its items. `target` is its name as shown."""
    rows = lead.results.flow
    own = (rows["role"] == Role.TARGET) & (rows["name"] == lead.names[target])
    return list(rows[own].itertuples(index=False))


def recounted(lead: ReportView) -> dict[str, int]:
    """The distinct items of each target whose folds share some, which `counts` has once a fold."""
    return {
        scored.target: int(used.items)
        for scored in lead.rows("counts").itertuples()
        for used in rows_of_target(lead, scored.target)[-1:]
        if used.detail == lead.space and used.items < scored.items
    }


def _chains(lead: ReportView) -> list[_Chain]:
    by_key: dict[tuple[str, str, str], list[Any]] = {}
    for row in lead.results.flow.itertuples(index=False):
        by_key.setdefault((row.role, row.name, row.fold), []).append(row)
    chains = []
    for (role, name, fold), rows in by_key.items():
        if role == Role.VIDEOS and _end_alike(rows, by_key.get((Role.TARGET, name, ""), ())):
            continue  # No frame was left unsampled.
        title = cohort_title(lead, role, name, rows[0].title) + f", fold {fold}" * bool(fold)
        folds = 0 if fold else sum(key[:2] == (role, name) for key in by_key) - 1
        chains.append(_Chain(title, rows, folds))
    return chains


def _end_alike(rows: Sequence[Any], others: Sequence[Any]) -> bool:
    ends = {(own[-1].items_left, own[-1].groups_left) for own in (rows, others) if own}
    return bool(others) and len(ends) == 1


def _step(lead: ReportView, chain: _Chain, row: Any) -> str:
    if row.step == Step.USED:
        return ROLES[row.role][1] + f", in any of {chain.folds} folds" * (chain.folds > 1)
    if row.step == Step.OUTSIDE_SPACE and row.detail.endswith(COMMON):
        return "Label outside the classes that all sites have"
    nouns, label = lead.nouns, "finding" if len(lead.results.findings) else "class"
    capitals = {"Item": capital(nouns.item), "Group": capital(nouns.group)}
    return nouns.fill(STEPS[row.step], detail=row.detail, label=label, **capitals)


def _is_total(row: Any) -> bool:
    return row.step in (Step.LISTED, Step.SELECTED, Step.USED)


def number(value: float, at_least: bool = False) -> SortableCell:
    if isnan(value):
        return SortableCell(UNKNOWN, nan)
    return SortableCell(f"{value:,.0f}" + "+" * at_least, value)


def _table(lead: ReportView, chains: Sequence[_Chain], caption: str, name: str) -> ReportTable:
    rows = [
        [
            chain.title,
            _step(lead, chain, row),
            *([None] * 2 if _is_total(row) else map(_cell, (row.items, row.groups))),
            _cell(row.items_left),
            _cell(row.groups_left, row.partly_grouped),
        ]
        for chain in chains
        for row in chain.rows
    ]
    nouns = [capital(noun) for noun in (lead.nouns.items, lead.nouns.groups)]
    sizes = [f"{noun} {state}" for state in ("left out", "remaining") for noun in nouns]
    frame = pd.DataFrame(rows, columns=["Set", "Step", *sizes], dtype=object)
    return ReportTable(frame, caption, name, is_long=True)


def _cell(value: float, at_least: bool = False) -> object:
    """A plain number where it can be, which a spreadsheet then reads as one."""
    return number(value, at_least) if at_least or isnan(value) else int(value)


def _size(nouns: Nouns, items: float, groups: float, at_least: bool = False) -> str:
    known = [] if isnan(items) else [count(items, nouns.item)]
    if not isnan(groups):
        known.append(f"{groups:,.0f}+ {nouns.groups}" if at_least else count(groups, nouns.group))
    return ", ".join(known) or f"{nouns.items} {UNKNOWN}"


def _boxes(lead: ReportView, chain: _Chain) -> list[tuple[bool, list[str]]]:
    """Each with whether it is a side box. The first of its lines is its title."""

    def remaining(title: str, row: Any) -> tuple[bool, list[str]]:
        size = _size(lead.nouns, row.items_left, row.groups_left, row.partly_grouped)
        return False, [title, size]

    def leaving(title: str, rows: Sequence[Any]) -> tuple[bool, list[str]]:
        sizes = (_size(lead.nouns, row.items, row.groups) for row in rows)
        reasons = (f"{_step(lead, chain, r)}:\n{s}" for r, s in zip(rows, sizes, strict=True))
        return True, [title, *reasons]

    first, *losses, last = chain.rows
    selecting = max((n + 1 for n, row in enumerate(losses) if row.step in OF_SELECTION), default=0)
    boxes = [remaining(_step(lead, chain, first), first)]
    if selecting:
        boxes.append(leaving("Not in this set", losses[:selecting]))
    if excluded := losses[selecting:]:
        boxes += [remaining("Eligible", losses[selecting - 1])] if selecting else []
        boxes.append(leaving("Excluded", excluded))
    return [*boxes, remaining(_step(lead, chain, last), last)]


def _notes(lead: ReportView, chains: Sequence[_Chain]) -> Iterator[str]:
    fill, rows = lead.nouns.fill, [row for chain in chains for row in chain.rows]
    if any(not isnan(row.groups_left) for row in rows):
        yield capital(fill("{groups} are left out only when none of their {items} remains."))
    if any(row.role == Role.TRAINING for row in rows):
        yield "Each set is traced from its whole dataset, so several may start from the same."
    if any(row.partly_grouped for row in rows):
        yield fill("A + means that some {items} name no {group}, so there may be more.")
    if unknown := [chain.title for chain in chains if isnan(chain.rows[-1].groups_left)]:
        where = "" if len(unknown) == len(chains) else f" for {listing(unknown)}"
        yield fill("No {groups} are named{where}, so their number is unknown.", where=where)
    if any(row.step == Step.SELECTED and row.role != Role.VIDEOS for row in rows):
        yield fill(
            "“Selected” {items} are the first that this analysis has a record of: what was left "
            "out before is unknown here."
        )
    if any(row.role == Role.VIDEOS for row in rows):
        yield fill("Whole videos count every {item} with a known truth, sampled or not.")
    if recounted(lead):
        yield "What several folds hold out counts once."
    elif (lead.results.targets["parts"] > 1).any():
        yield "A test set adds up what its folds hold out."
