"""`reports/event_rules.json`: how each cell's scores become events, for `finalize` to carry."""

from collections import defaultdict
from dataclasses import asdict, replace
from pathlib import Path
from statistics import median_low
from typing import Any

import pandas as pd

from rankshift.analysis.event_rule import EventRule
from rankshift.analysis.results import TIE, Results
from rankshift.config.events import EventOptions
from rankshift.errors import InputError
from rankshift.files import check_format, read_json, write_json
from rankshift.pipeline.cell import Cell
from rankshift.pipeline.items import short_hash
from rankshift.pipeline.planning.question import has_videos
from rankshift.pipeline.stages.decisions import basis
from rankshift.pipeline.store import CellStore
from rankshift.pipeline.study import PlannedStudy
from rankshift.readers.spelling import name_key

EVENT_RULES = "event_rules.json"
EVENT_RULES_FORMAT = 1


def write_event_rules(
    study: PlannedStudy, store: CellStore, results: Results, folder: Path
) -> None:
    if results.event_rules.empty:
        return
    rules = results.event_rules.merge(results.label_spaces[["space", "task"]])
    cells = {}
    for cell in (cell for cell in study.cells if cell.classes):
        key = [cell.model, cell.fold, "" if cell.seed is None else str(cell.seed)]
        rows = rules[(rules[["model", "fold", "seed"]] == key).all(axis=1)]
        by_task = {row["task"]: _rule(study, cell, row).to_json() for _, row in rows.iterrows()}
        cells[cell.title] = _rests_on(study, store, cell) | {"rules": by_task}
    write_json(folder / EVENT_RULES, {"format": EVENT_RULES_FORMAT, "cells": cells})


def final_event_rules(study: PlannedStudy, store: CellStore, model: str) -> dict[str, EventRule]:
    """By task, the median of the rules of a model's cells. Empty for a study without videos."""
    cells = [cell for cell in study.cells if cell.model == model and not cell.repeat]
    if not any(has_videos(study, part) for cell in cells for part in cell.labelled_parts):
        return {}
    stored: dict[str, Any] = {}
    if (path := store.workspace.reports / EVENT_RULES).is_file():
        content = read_json(path)
        check_format(content["format"], EVENT_RULES_FORMAT, path)
        stored = content["cells"]
    by_task = defaultdict(list)
    for cell in cells:
        if not _rests_on(study, store, cell).items() <= stored.get(cell.title, {}).items():
            raise InputError(
                f"reports/ has no rule for the events of {cell.title} under these settings, and "
                "the final model takes its own from that\n  Run the study first: rankshift run"
            )
        for task, rule in stored[cell.title]["rules"].items():
            by_task[task].append(EventRule.from_json(rule, path))
    return {
        task: replace(
            rules[0],
            smoothing=median_low(rule.smoothing for rule in rules),
            min_duration=median_low(rule.min_duration for rule in rules),
        )
        for task, rules in by_task.items()
    }


def _rests_on(study: PlannedStudy, store: CellStore, cell: Cell) -> dict[str, Any]:
    analysis, record = study.settings.analysis, store.record(cell.fingerprint)
    asked = [asdict(analysis.part(EventOptions)), analysis.good_enough.get("event_sensitivity")]
    return {
        "checkpoint": record and record["checkpoint"],
        "basis": short_hash([basis(study, cell), asked]),
    }


def _rule(study: PlannedStudy, cell: Cell, row: pd.Series) -> EventRule:
    """With the background in the model's own classes, which a label space may rename or ignore."""
    space = next((space for space in study.spaces if space.name == row["named_in"]), None)
    background = {*map(name_key, row["background"].split(TIE)), ""}
    counts_as = (space.translate(name, cell.vocabulary) if space else name for name in cell.classes)
    pairs = zip(cell.classes, counts_as, strict=True)
    negative = tuple(name for name, label in pairs if name_key(label or "") in background)
    gap, smoothing, duration = (int(row[name]) for name in ("gap", "smoothing", "min_duration"))
    return EventRule(negative, gap, smoothing, duration, row["set_on"])
