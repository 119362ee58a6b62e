"""The table `acceptance` in words, for every tool that takes `--good-enough`."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from rankshift.analysis.acceptance import by_model, overall
from rankshift.config.events import UPPER_LIMITS
from rankshift.errors import NotGoodEnough
from rankshift.report.blocks import Finding, ReportTable, SortableCell
from rankshift.report.words import MAX_SITES, capital, clauses, estimates, listing, metric_name

STATUS_WORDS = {"met": "Met", "missed": "Missed", "unknown": "Unknown"}
CLAUSES = {
    "met": "is good enough at {}",
    "unknown": "is not yet shown to be good enough at {}",
    "missed": "is not good enough at {}",
}
INTERVALS = (
    "A requirement is met if the whole interval meets it, and missed if none of it does. "
    "These intervals allow for the number of models, sites and requirements, so they may be "
    "wider than the 95% CIs elsewhere."
)


def requirements(acceptance: pd.DataFrame) -> str:
    """Such as "sensitivity 0.9 and specificity 0.8"."""
    rows = acceptance.drop_duplicates("metric").itertuples()
    texts = (
        f"{metric_name(r.metric)} {_at_most(r)}{r.required:g}{' per finding' * _is_of_each(r)}"
        for r in rows
    )
    return listing(texts, 99)


def _at_most(row: Any) -> str:
    return "of at most " * (row.metric in UPPER_LIMITS)


def _is_of_each(row: Any) -> bool:
    return bool(getattr(row, "finding", ""))


def none_is_good_enough(acceptance: pd.DataFrame) -> Finding | None:
    """The answer's opening, if every model misses a requirement."""
    if set(by_model(acceptance).values()) != {"missed"}:
        return None
    sites = [
        str(target)
        for target, rows in acceptance.groupby("target", sort=False)
        if set(by_model(rows).values()) == {"missed"}
    ]
    wanted, several = requirements(acceptance), acceptance["metric"].nunique() > 1
    missed = f"{'at least one of ' * several}the required {wanted}"
    if sites:
        bold = f"No model is good enough at {listing(sites, MAX_SITES)}"
        return Finding(bold, f". Each is shown to miss {missed} there.")
    return Finding(
        "No model is good enough at every site", f". Each is shown to miss {missed} somewhere."
    )


def sentence(acceptance: pd.DataFrame, model: str) -> str:
    """Where the model is good enough, and where not."""
    rows = acceptance[acceptance["model"] == model]
    statuses = rows.groupby("target", sort=False)["status"].agg(overall)
    joined = clauses(
        words.format(listing(statuses.index[statuses == status], MAX_SITES))
        for status, words in CLAUSES.items()
        if (statuses == status).any()
    )
    return f"For the required {requirements(acceptance)}, {model} {joined}."


def model_table(acceptance: pd.DataFrame, model: str, note: str = "") -> ReportTable:
    """One model's requirements at each site. `note` ends the caption."""
    frame = _frame(acceptance[acceptance["model"] == model]).drop(columns="Model")
    return ReportTable(frame, f"Is {model} good enough? {INTERVALS} {note}".strip())


def every_model_table(acceptance: pd.DataFrame, note: str = "") -> ReportTable:
    caption = f"Every model against the requirements. {INTERVALS} {note}".strip()
    return ReportTable(_frame(acceptance), caption, "acceptance")


def _frame(rows: pd.DataFrame) -> pd.DataFrame:
    columns = {
        "Site": list(rows["target"]),
        "Model": list(rows["model"]),
        "Requirement": [
            f"{capital(metric_name(row.metric))} {'≤' if _at_most(row) else '≥'} {row.required:g}"
            + (f" per finding (here {row.finding})" if _is_of_each(row) else "")
            for row in rows.itertuples()
        ],
        "Score (interval)": list(_scores(rows)),
        "Status": [
            STATUS_WORDS[row.status] + (f": {row.note}" if row.note else "")
            for row in rows.itertuples()
        ],
    }
    return pd.DataFrame(columns)


def _scores(rows: pd.DataFrame) -> Iterator[SortableCell]:
    for cell, low, high in zip(estimates(rows, "value"), rows["low"], rows["high"], strict=True):
        is_one_sided = pd.isna(low) and pd.notna(high)
        yield SortableCell(cell.text + f" (at most {high:z.3f})" * is_one_sided, cell.value)


def check_good_enough(acceptance: pd.DataFrame, model: str | None) -> None:
    """For `--exit-code`: raises NotGoodEnough unless `model` meets every requirement."""
    if model is None:
        raise NotGoodEnough("no model is recommended, so none is shown to be good enough")
    rows = acceptance[acceptance["model"] == model]
    if overall(rows["status"]) != "met":
        unmet = (
            f"{metric_name(row.metric)} {_at_most(row)}{row.required:g} is {row.status} "
            f"at {row.target}"
            for row in rows[rows["status"] != "met"].itertuples()
        )
        raise NotGoodEnough(f"{model} is not shown to be good enough\n  {capital(listing(unmet))}.")
