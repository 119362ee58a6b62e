"""Which version each `best-` alias serves, and what that very version scored."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from rankshift.analysis.results import Results
from rankshift.analysis.tasks.yes_no.promises import eligible_winners
from rankshift.pipeline.study import PlannedStudy
from rankshift.report.blocks import ReportTable, Section

ALIAS_PREFIX = "best-"
COLUMNS = "alias model cell target space metric value report_value cells note"


def alias_table(study: PlannedStudy, results: Results) -> pd.DataFrame:
    """A row per alias. `value` is its version's score, and `report_value` the mean over `cells`.

    The winner is that of the target's leading space, and of tied models the one declared first.
    The version is its first fold and seed that was scored there, whatever that scored.
    Where an ensemble was scored by some of its members, `value` is NaN and `note` says so.
    """
    keys = ["target", "space", "model", "metric"]
    by_name = {(c.model, c.fold, "" if c.seed is None else str(c.seed)): c for c in study.cells}
    ranked = results.cells[~results.cells["repeat"].astype(bool)].groupby(keys)
    best = eligible_winners(results)
    rows: dict[str, tuple[Any, ...]] = {}
    for space in results.spaces:
        for winner in best[best["space"] == space].itertuples():
            if (alias := f"{ALIAS_PREFIX}{winner.target}-{winner.metric}") in rows:
                continue
            scores = ranked.get_group(tuple(getattr(winner, key) for key in keys))
            by_cell = scores.groupby(["fold", "seed"], sort=False)["value"].mean()
            cell = by_name[winner.model, *by_cell.index[0]]
            where = (winner.target, space, winner.metric)
            note = cell.remark_on(winner.target)
            figures = (math.nan if note else by_cell.iloc[0], winner.value, len(by_cell))
            rows[alias] = (alias, cell.model, cell.name, *where, *figures, note)
    return pd.DataFrame(list(rows.values()), columns=COLUMNS.split())


def describe_aliases(rows: Sequence[Mapping[str, Any]]) -> str:
    """A version's description, from the rows of `alias_table` that name it."""
    lines = [f"This version is {rows[0]['model']}/{rows[0]['cell']}.", ""]
    for row in rows:
        if row["note"]:
            score = f"no score. The report has {row['report_value']:.3f} in {row['space']}"
        else:
            score = f"{row['value']:.3f} in {row['space']}"
        if row["cells"] > 1:
            score += f". The report's {row['report_value']:.3f} is the mean of {row['cells']} cells"
        lines.append(f"- `{row['alias']}`: {score}.")
    return "\n".join(
        [*lines, "", *dict.fromkeys(row["note"] for row in rows if row["note"])]
    ).strip()


def aliases_section(study: PlannedStudy, results: Results) -> Section:
    """The report's section, for the leading metric."""
    rows = alias_table(study, results)
    rows = rows[rows["metric"] == results.metric]
    table = {
        "Alias": rows["alias"],
        "Version": rows["model"] + "/" + rows["cell"],
        "Space": rows["space"],
        "That version": rows["value"],
        "In this report": rows["report_value"],
        "Cells averaged": rows["cells"],
    }
    introduction = (
        "A score in this report is a mean over a model's folds and seeds, while an alias in the "
        "registry serves one of them. To ship a model, run rankshift finalize."
    )
    shown = ReportTable(pd.DataFrame(table), "aliases.csv has every metric.")
    return Section("Aliases", [introduction, shown, *filter(None, rows["note"].unique())])
