"""The metrics and plots that `dvc exp show`, `dvc metrics` and `dvc plots` display."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from rankshift.analysis.acceptance import by_model, overall
from rankshift.analysis.results import Results
from rankshift.analysis.tasks.yes_no.promises import eligible_winners
from rankshift.files import write_json, write_text
from rankshift.pipeline.stages.aliases import alias_table
from rankshift.pipeline.stages.decisions import asked_metrics
from rankshift.pipeline.stages.gate import GOOD_ENOUGH, GOOD_ENOUGH_AT
from rankshift.pipeline.store import CellStore
from rankshift.pipeline.study import PlannedStudy
from rankshift.pipeline.workspace import Workspace
from rankshift.readers.tables import write_table


def write_dvc_outputs(
    study: PlannedStudy,
    workspace: Workspace,
    results: Results,
    reports: Path,
    unlabelled: Mapping[str, Any],
    gains: Mapping[str, float],
) -> None:
    """`unlabelled` has the outcome at each unlabelled target, and `gains` each adapted model's."""

    def headline(table: pd.DataFrame) -> pd.DataFrame:
        return table[(table["space"] == results.space) & (table["metric"] == results.metric)]

    scores, agreement = headline(results.scores), headline(results.agreement)
    agreement = agreement.assign(targets=agreement["target_a"] + "_vs_" + agreement["target_b"])
    regret = headline(results.selection)
    regret = regret[
        (regret["selected_on"] == results.selected_on)
        & (regret["evaluated_metric"] == results.metric)
        & (regret["evaluated_on"] != results.selected_on)
    ]
    best = headline(eligible_winners(results)).groupby("target", sort=False)
    metrics: dict[str, Any] = {
        "winner": {target: ", ".join(rows["model"]) for target, rows in best},
        results.metric: _rounded(best["value"].first()),
        "rho": _rounded(agreement.set_index("targets")["spearman"]),
        "regret": _rounded(regret.set_index("evaluated_on")["regret"]),
    }
    for choice, rows in results.verdict.groupby("choice", sort=False):
        statuses = dict(zip(rows["target"], rows["status"], strict=True))
        metrics.setdefault("choice", {})[choice] = rows["model"].iloc[0]
        metrics.setdefault("verdict", {})[choice] = statuses
    if unlabelled:
        metrics["unlabelled"] = unlabelled
    if gains:
        metrics["gain"] = gains
    if results.synthetic:
        metrics["frames"] = "synthetic"  # not "data", a column that DVC has already
    if results.left_out:
        metrics["partial"] = "without " + ", ".join(results.left_out)
    by_model = scores.set_index("target").groupby("model", sort=False)["value"]
    metrics["scores"] = {results.metric: {model: _rounded(values) for model, values in by_model}}
    # Not sorted: `dvc exp show` keeps this order, and has room for the first columns only.
    opening = _good_enough(results, unlabelled) | _recommendation(results)
    text = json.dumps(opening | metrics, indent=1, ensure_ascii=False)
    write_text(workspace.root / "metrics.json", text + "\n")

    folder = reports / "plots"
    write_table(scores[["target", "model", "value", "rank"]], folder / "scores.csv")
    write_table(agreement[["targets", "spearman"]].dropna(), folder / "agreement.csv")
    write_table(regret[["evaluated_on", "regret"]], folder / "regret.csv")
    write_table(_curves(study, CellStore(workspace)), folder / "curves.csv")
    aliases = alias_table(study, results)
    write_table(aliases, reports / "aliases.csv")
    by_cell = {cell.title: asked_metrics(results, cell) for cell in study.cells}
    write_json(reports / "winners.json", _winners(aliases, results) | {"cells": by_cell})


def _good_enough(results: Results, unlabelled: Mapping[str, Any]) -> dict[str, Any]:
    """The recommended model's status at each target and at all, if the study has requirements."""
    if (rows := results.acceptance).empty:
        return {}
    sites = {}
    for target, of_site in rows.groupby("target", sort=False):
        statuses = by_model(of_site)
        missed_by_all = "missed" if set(statuses.values()) == {"missed"} else "unknown"
        sites[target] = statuses.get(results.recommended or "", missed_by_all)
    sites |= {target: found["good_enough"] for target, found in unlabelled.items()}
    return {GOOD_ENOUGH: overall(sites.values()), GOOD_ENOUGH_AT: sites}


def _recommendation(results: Results) -> dict[str, Any]:
    """The recommended model, with its worst verdict on any target."""
    rows = results.verdict[results.verdict["choice"] == "recommended"]
    if rows.empty:
        return {}
    verdict = min(rows["status"], key=("fails", "unknown", "holds").index)
    return {"recommended": {"model": rows["model"].iloc[0], "verdict": verdict}}


def _rounded(values: pd.Series) -> dict[str, float]:
    return {str(key): round(value, 4) for key, value in values.items() if math.isfinite(value)}


def _curves(study: PlannedStudy, store: CellStore) -> pd.DataFrame:
    rows = [
        (cell.model, epoch["number"], epoch["metrics"]["train_loss"])
        for cell in study.cells
        if (record := store.record(cell.fingerprint))
        for epoch in record["outcome"]["history"]
    ]
    curves = pd.DataFrame(rows, columns=["model", "epoch", "train_loss"])
    return curves.groupby(["model", "epoch"], sort=False).mean().reset_index()


def _winners(aliases: pd.DataFrame, results: Results) -> dict[str, Any]:
    winners = {f"{row.target}-{row.metric}": row.model for row in aliases.itertuples()}
    rows = aliases.astype(object).where(aliases.notna(), None).to_dict("records")
    content = {"format": 1, "winners": winners, "aliases": rows, "metric": results.metric}
    content |= {"of_findings": True} if results.options.has_findings else {}
    return content | {"partial": bool(results.left_out)}
