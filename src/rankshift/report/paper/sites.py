"""A paper's first table: each set's size, classes or findings, and subgroups."""

from collections.abc import Iterator, Mapping
from math import isnan
from typing import Any

import pandas as pd

from rankshift.analysis.cohorts.characteristics import Kind, in_order
from rankshift.analysis.cohorts.cohort import Role
from rankshift.report.blocks import Block, ReportTable, SortableCell
from rankshift.report.paper.flow import cohort_title, number
from rankshift.report.view import ReportView
from rankshift.report.words import capital

Key = tuple[str, str, str]  # a row's kind, column and value

TITLES: dict[str, str] = {
    Kind.UNGROUPED: "{Items} of no known {group}",
    Kind.LABEL: "{Label}: {value}",
    Kind.OTHER_LABEL: "{Label}: any other",
    Kind.POSITIVE: "Positive",
    Kind.NO_FINDING: "None of these findings",
    Kind.UNMARKED: "{Label}: {value}, missing",
    Kind.SUBGROUP: "{column}: {value}",
    Kind.NUMBER: "{column}, median (quartiles)",
    Kind.UNLISTED: "{column}: given (values not listed)",
    Kind.MISSING: "{column}: missing",
}
OF_LABELS = (Kind.LABEL, Kind.UNMARKED, Kind.OTHER_LABEL, Kind.NO_FINDING, Kind.POSITIVE)


def sites(lead: ReportView) -> Iterator[Block]:
    if not (cohorts := _cohorts(lead)):
        return
    nouns, total = lead.nouns, (Kind.TOTAL, "", "")
    sizes: list[list[object]] = [
        [number(rows[total].groups, (Kind.UNGROUPED, "", "") in rows) for rows in cohorts.values()],
        [int(rows[total].items) for rows in cohorts.values()],
    ]
    table = [[capital(nouns.groups), *sizes[0]], [capital(nouns.items), *sizes[1]]]
    keys = _keys(list(cohorts.values()), lead.has_groups)
    table += [[_title(lead, key), *(_cell(rows, key) for rows in cohorts.values())] for key in keys]
    caption = "The {items} that were used in each set. A cell has their number, and in brackets "
    caption += "their share of the set"
    if lead.has_groups:
        caption += " and the number of {groups} with any, so one may count in several rows"
    caption += ". A dash means that the set has no record of it."
    if (lead.results.flow["fold"] != "").any():
        caption += " A set holds what any of its folds used."
    if any(kind == Kind.NUMBER for kind, _, _ in keys):
        caption += " Quartiles count each value once per {group}."
    titles = ["Characteristic", *(cohort_title(lead, *cohort) for cohort in cohorts)]
    frame = pd.DataFrame(table, columns=titles, dtype=object)
    yield ReportTable(frame, nouns.fill(caption), "characteristics", is_long=True)


def _cohorts(lead: ReportView) -> dict[tuple[str, str, str], dict[Key, Any]]:
    """A target of videos is shown once: whole, if it is scored so in the leading space."""
    cohorts: dict[tuple[str, str, str], dict[Key, Any]] = {}
    for row in lead.results.characteristics.itertuples(index=False):
        rows = cohorts.setdefault((row.role, row.name, row.title), {})
        rows[row.kind, row.column, row.value] = row
    shown, other = (Role.VIDEOS, Role.TARGET) if lead.is_of_videos else (Role.TARGET, Role.VIDEOS)
    return {
        key: rows
        for key, rows in cohorts.items()
        if key[0] != other or (shown, *key[1:]) not in cohorts
    }


def _keys(cohorts: list[dict[Key, Any]], has_groups: bool) -> list[Key]:
    """The table's rows below the totals, in order."""
    found = dict.fromkeys(key for rows in cohorts for key in rows)
    labels = in_order({value for kind, _, value in found if kind in OF_LABELS[:2]})
    keys: list[Key] = [(Kind.UNGROUPED, "", "")] * has_groups
    keys += [(kind, "", label) for label in labels for kind in OF_LABELS[:2]]
    keys += [(kind, "", "") for kind in OF_LABELS[2:]]
    for column in dict.fromkeys(column for _, column, _ in found if column):
        values = in_order({value for _, own, value in found if own == column and value})
        keys += [(Kind.SUBGROUP, column, value) for value in values]
        keys += [(kind, column, "") for kind in (Kind.NUMBER, Kind.UNLISTED, Kind.MISSING)]
    return [key for key in keys if key in found]


def _title(lead: ReportView, key: Key) -> str:
    kind, column, value = key
    noun = "label" if lead.is_of_videos else "finding" if len(lead.results.findings) else "class"
    capitals = {"Items": capital(lead.nouns.items), "Label": capital(noun)}
    return lead.nouns.fill(TITLES[kind], column=capital(column), value=value, **capitals)


def _cell(rows: Mapping[Key, Any], key: Key) -> SortableCell | int | None:
    if (row := rows.get(key)) is None:
        return 0 if _is_none(rows, key) else None
    if row.kind == Kind.NUMBER:
        median, q1, q3 = (f"{float(f'{n:.4g}'):.12g}" for n in (row.median, row.q1, row.q3))
        return SortableCell(f"{median} ({q1} to {q3})", row.median)
    if not row.items:
        return 0
    share = row.items / rows[Kind.TOTAL, "", ""].items
    percent = "<0.1%" if share < 0.0005 else ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"
    groups = "" if isnan(row.groups) else f"; {row.groups:,.0f}"
    return SortableCell(f"{row.items:,} ({percent}{groups})", row.items)


def _is_none(rows: Mapping[Key, Any], key: Key) -> bool:
    """Whether a row that a cohort lacks counts 0 there. Otherwise it isn't recorded."""
    kind, column, value = key
    kinds = {own for own, _, _ in rows}
    if column:
        return kind != Kind.NUMBER and (Kind.MISSING, column, "") in rows
    if kind == Kind.UNMARKED:
        return (Kind.LABEL, "", value) in rows
    if kind in (Kind.LABEL, Kind.OTHER_LABEL):
        is_of_videos = rows[Kind.TOTAL, "", ""].role == Role.VIDEOS  # which omit the background
        return Kind.LABEL in kinds and Kind.NO_FINDING not in kinds and not is_of_videos
    return kind == Kind.UNGROUPED
