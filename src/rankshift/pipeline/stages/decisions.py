"""`reports/decisions.json`: each cell's threshold, for MLflow, `predict` and `finalize`."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd

from rankshift.analysis.decision_rule import DecisionRule, FindingsRule, Rule, ScoreRule
from rankshift.analysis.results import Results
from rankshift.analysis.tasks.findings.views import FINDINGS
from rankshift.analysis.tasks.yes_no.question import needs_sides
from rankshift.analysis.tasks.yes_no.thresholds import DEFAULT_THRESHOLD, GIVEN, promise_of
from rankshift.analysis.tasks.yes_no.views import PER_GROUP, PER_ITEM
from rankshift.config.events import OF_VIDEOS
from rankshift.datasets.finding_spaces import columns_by_finding
from rankshift.files import check_format, read_json, write_json
from rankshift.pipeline.cell import Cell
from rankshift.pipeline.items import short_hash
from rankshift.pipeline.planning.question import analysis_options
from rankshift.pipeline.scoring import describe_scoring
from rankshift.pipeline.stages.run_metrics import threshold_name
from rankshift.pipeline.store import CellStore
from rankshift.pipeline.study import PlannedStudy
from rankshift.readers.spelling import name_key
from rankshift.stats.metrics import KAPPA
from rankshift.stats.thresholds import ROUNDING
from rankshift.tracking.placeholder import is_placeholder
from rankshift.training.checkpoints.checkpoint import read_card

DECISIONS = "decisions.json"
DECISIONS_FORMAT = 1
FINDINGS_FORMAT = 2
QUESTION_KEYS = ("positive", "negative", "sensitivity", "specificity", "threshold")


def write_decisions(study: PlannedStudy, store: CellStore, results: Results, folder: Path) -> None:
    """Only a study that asks the question gets them, or `predict` would gain columns unasked."""
    if study.settings.has_findings:
        write_json(folder / DECISIONS, _of_findings(study, store, results))
        return
    if not needs_sides(results.options) or results.question.empty:
        return
    question = results.question
    named_in, positive = question["named_in"].iloc[0], list(question["label"][question["positive"]])
    cells = {}
    for cell in (cell for cell in study.cells if cell.classes):
        rows = _cell_rows(results.thresholds, cell).set_index("space")
        if PER_ITEM in rows.index:
            score = score_rule(study, store, cell, named_in, positive)
            rule = decision_rule(study, score, rows["threshold"], rows.at[PER_ITEM, "set_on"])
            cells[cell.title] = _entry(study, store, cell, rule)
    content = {"format": DECISIONS_FORMAT, "named_in": named_in, "positive": positive}
    write_json(folder / DECISIONS, content | {"cells": cells})


def _of_findings(study: PlannedStudy, store: CellStore, results: Results) -> dict[str, Any]:
    cells = {}
    for cell in (c for c in study.cells if c.classes and c.model not in results.left_out):
        if is_placeholder(store.checkpoint(cell.fingerprint)):
            continue
        rows = set_for_findings(results, cell)
        thresholds = dict(zip(rows["finding"], rows["threshold"], strict=True))
        places = sorted(set(rows["set_on"]))
        rule = findings_rule(study, store, cell, thresholds, ", ".join(places) or GIVEN)
        cells[cell.title] = _entry(study, store, cell, rule) | {"set": thresholds, "set_on": places}
    return {"format": FINDINGS_FORMAT, "cells": cells}


def _entry(study: PlannedStudy, store: CellStore, cell: Cell, rule: Rule) -> dict[str, Any]:
    checkpoint = store.finished(cell.fingerprint)["checkpoint"]
    return {"checkpoint": checkpoint, "basis": basis(study, cell), "rule": rule.to_json()}


def read_decisions(reports: Path) -> dict[str, Any]:
    """With no cells, if the study asks no question or has not run."""
    if not (path := reports / DECISIONS).is_file():
        return {"cells": {}}
    content = read_json(path)
    check_format(content["format"], FINDINGS_FORMAT, path)
    return content


def asked_metrics(results: Results, cell: Cell) -> dict[str, float]:
    """The metrics of a cell's MLflow run that depend on what the study asks, by name."""
    spaces = results.label_spaces["space"][results.label_spaces["yes_no"]]
    rows = _cell_rows(results.cells, cell)
    if not results.options.has_findings:
        rows = rows[rows["space"].isin(spaces) | rows["metric"].isin([KAPPA, *OF_VIDEOS])]
    means = rows.groupby(["target", "space", "metric"], as_index=False)["value"].mean()
    thresholds = _cell_rows(results.thresholds, cell)
    metrics = {f"{r.target}/{r.space}/{r.metric}": r.value for r in means.itertuples()}
    names = (threshold_name(row.space, row.finding) for row in thresholds.itertuples())
    return metrics | dict(zip(names, thresholds["threshold"], strict=True))


def _cell_rows(table: pd.DataFrame, cell: Cell) -> pd.DataFrame:
    """The cell's rows of a result table."""
    seed = "" if cell.seed is None else str(cell.seed)
    return table[(table[["model", "fold", "seed"]] == [cell.model, cell.fold, seed]).all(axis=1)]


def basis(study: PlannedStudy, cell: Cell) -> str:
    """A hash of the settings and the truth that the cell's threshold rests on."""
    options = asdict(analysis_options(study))
    asked = [options[key] for key in (*QUESTION_KEYS, "threshold_from", "per_group")]
    asked += options["finding"]
    return short_hash([describe_scoring(study, cell), asked, study.settings.leaks.action])


def score_rule(
    study: PlannedStudy, store: CellStore, cell: Cell, named_in: str, positive: Collection[str]
) -> ScoreRule:
    card = read_card(store.checkpoint(cell.fingerprint))
    space = next((space for space in study.spaces if space.name == named_in), None)
    support = card.support if space and card.support else [1] * len(card.classes)
    learnt = [name for name, items in zip(card.classes, support, strict=True) if items]
    return ScoreRule.of(learnt, positive, space, cell.vocabulary)


def set_for_findings(results: Results, cell: Cell) -> pd.DataFrame:
    """The rows of the cell's thresholds that were set, and not given, in the first space."""
    rows = _cell_rows(results.thresholds, cell)
    return rows[(rows["space"] == FINDINGS) & (rows["set_on"] != GIVEN)]


def findings_rule(
    study: PlannedStudy, store: CellStore, cell: Cell, found: Mapping[str, float], set_on: str
) -> FindingsRule:
    """`found` has the thresholds that were set, under the names of the first space."""
    options = analysis_options(study)
    outputs = read_card(store.checkpoint(cell.fingerprint)).classes
    columns = columns_by_finding(outputs, next(iter(study.spaces), None), cell.vocabulary)
    own = {outputs[c]: float(v) for n, v in found.items() for c in columns.get(name_key(n), ())}
    default = DEFAULT_THRESHOLD if options.threshold is None else options.threshold
    unset = tuple(name for name in outputs if name not in own) if promise_of(options) else ()
    return FindingsRule(outputs, tuple(own.get(name, default) for name in outputs), set_on, unset)


def decision_rule(
    study: PlannedStudy, score: ScoreRule, thresholds: Mapping[str, float] | pd.Series, set_on: str
) -> DecisionRule:
    """`thresholds` are by space."""
    rule = DecisionRule(score, float(thresholds[PER_ITEM]), set_on, rounding=ROUNDING)
    if PER_GROUP not in thresholds:
        return rule
    pooling, of_groups = study.settings.analysis.per_group, float(thresholds[PER_GROUP])
    return replace(rule, per_group=pooling, group_threshold=of_groups)
