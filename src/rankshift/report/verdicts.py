"""A choice's verdict at each site, in words and as a table."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from rankshift.analysis.facts import Reason
from rankshift.analysis.results import TIE
from rankshift.report.blocks import ReportTable, SortableCell
from rankshift.report.guessing import is_at_chance
from rankshift.report.view import ReportView
from rankshift.report.words import (
    MAX_SITES,
    clauses,
    count,
    estimates,
    gap,
    listing,
    plural,
    rounded,
)

STATUS_WORDS = {"holds": "holds", "unknown": "is unproven", "fails": "fails"}
AT_CHANCE = "not shown to beat guessing"


def statuses(rows: pd.DataFrame, words: Mapping[str, str] = STATUS_WORDS) -> str:
    """Such as "holds at a and b, and fails at c"."""
    return clauses(
        f"{text} at {listing(rows['target'][rows['status'] == status], MAX_SITES)}"
        for status, text in words.items()
        if (rows["status"] == status).any()
    )


def tie(rows: pd.DataFrame) -> str:
    tied = rows["tied_with"].iloc[0]
    return f" (tied with {listing(tied.split(TIE))})" if tied else ""


def without(classes: str) -> str:
    """Such as " without Ulcer", from a column `without`."""
    return f" without {listing(classes.split(TIE))}" if classes else ""


def site_table(view: ReportView) -> ReportTable | None:
    """The recommended model, or failing that the winner at home, at each site."""
    rows = view.verdicts("recommended")
    if (rows := rows if len(rows) else view.verdicts("home")).empty:
        return None
    model = rows["model"].iloc[0]
    scores = view.rows("scores", model=model).set_index("target").reindex(rows["target"])
    columns = {
        "Site": [f"{target} ({_role(view, target)})" for target in rows["target"]],
        "Size": [view.size(target) for target in rows["target"]],
        f"{view.axis_title} (95% CI)": estimates(scores, "value"),
    }
    caption = f"{model} at each site{view.within}."
    if len(view.models) > 1:
        columns |= {
            "Behind the best": list(rows["behind"]),
            "At most": list(rows["behind_high"].mask(rows["unreliable"].astype(bool))),
            "Verdict": [SortableCell(_verdict(view, r), float("nan")) for r in rows.itertuples()],
        }
        caption += (
            " “At most” is how far it may be behind that site's best model, with 95% confidence. "
            f"It holds if that is {view.results.options.margin:g} or less, and fails if it is "
            "surely behind, by more. Neither says whether it is fit for use."
        )
        if (rows["without"] != "").any():
            left_out = plural(view.class_noun)
            caption += f" Where a verdict leaves {left_out} out, so do the two figures before it."
    return view.table("verdict", columns, caption)


def _role(view: ReportView, target: str) -> str:
    if target == view.results.selected_on:
        return "home"
    external = "external" * bool(view.results.targets.set_index("target").at[target, "external"])
    if target in view.final or len(view.models) == 1:
        return " ".join(filter(None, ["final" * (target in view.final), external, "test set"]))
    return ", ".join(filter(None, [external, "used to choose"]))


def _verdict(view: ReportView, row: Any) -> str:
    guesses = row.status != "holds" and row.reason not in (Reason.GUESSING, Reason.ITSELF_GUESSING)
    chance = f"; {AT_CHANCE}" if guesses and is_at_chance(view, row.target, row.model) else ""
    scope = without(row.without)
    if row.status == "holds":
        return f"Holds{scope}: close to the best"
    if row.status == "unknown":
        return f"Unproven{scope}: {_why_unknown(view, row)}{chance}"
    lead = ""
    if gap(row.rival_lead) != gap(row.behind):
        lead = f", by {gap(row.rival_lead)}; the best model's lead is unproven"
    return f"Fails{scope}: {row.rival} is clearly better{lead}{chance}"


def _why_unknown(view: ReportView, row: Any) -> str:
    if row.reason == Reason.TOO_FEW_GROUPS:
        more = count(rounded(row.more_groups), f"more {view.unit(row.target)}")
        return f"about {more} would settle it"
    if row.reason == Reason.TOO_FEW_SEEDS and view.has_seeds(row.target):
        return "it would take more seeds to settle it"
    return view.say(row.note)
