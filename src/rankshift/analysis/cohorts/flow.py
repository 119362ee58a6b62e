"""The flow of a cohort's groups and items, from listed to used."""

from math import isnan, nan

from rankshift.analysis.cohorts.cohort import Cohort, groups_of
from rankshift.analysis.table_builder import TableBuilder
from rankshift.datasets.dropped import Step


def add_flow(tables: TableBuilder, cohort: Cohort, space: str = "") -> None:
    """Counts backwards from those that are used, so that a group leaves with its last item."""
    named, unnamed = set(groups_of(cohort.items)), 0.0
    items: float = cohort.size
    has_ungrouped = bool((cohort.items["group"] == "").any())

    def left() -> dict[str, float]:
        groups = _whole(len(named) + unnamed) or nan
        is_partial = has_ungrouped and not isnan(groups)
        return {"items_left": items, "groups_left": groups, "partly_grouped": is_partial}

    def total(step: Step, detail: str) -> dict[str, object]:
        counts = left()
        sizes = {"items": counts["items_left"], "groups": counts["groups_left"]}
        return {"step": step.value, "detail": detail, **sizes, **counts}

    rows = [total(Step.USED, space)]
    for loss in reversed([loss for loss in cohort.history.losses if loss.items != 0]):
        is_known = bool(loss.groups or loss.unnamed or (named and not loss.has_ungrouped))
        groups = _whole(len(loss.groups - named) + loss.unnamed) if is_known else nan
        step = {"step": str(loss.step), "detail": loss.detail}
        rows.append({**step, "items": loss.items, "groups": groups, **left()})
        named |= loss.groups
        items, unnamed = items + loss.items, unnamed + loss.unnamed
        has_ungrouped |= loss.has_ungrouped
    rows.append(total(Step.LISTED if cohort.history.is_whole else Step.SELECTED, ""))
    for row in reversed(rows):
        tables.add("flow", **cohort.key, fold=cohort.fold, **row)


def _whole(count: float) -> float:
    return count if isnan(count) else int(count)
