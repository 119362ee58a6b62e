"""The study's analysis settings as options, and their check before any training."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

from rankshift.analysis.evidence import Evidence, Predictions, Target, Validation
from rankshift.analysis.option_checks import check_against_evidence
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.tasks.classes.grades import asks_for_grades, with_grades
from rankshift.analysis.tasks.classes.views import build_views
from rankshift.analysis.tasks.findings.task import FindingsTask, check_options
from rankshift.analysis.tasks.yes_no.question import is_requested
from rankshift.analysis.tasks.yes_no.task import yes_no_views
from rankshift.config.analysis import Options
from rankshift.errors import naming_options
from rankshift.pipeline.cell import Cell
from rankshift.pipeline.items import TargetPart
from rankshift.pipeline.scoring import TRUTH_COLUMNS
from rankshift.pipeline.study import PlannedStudy


def analysis_options(study: PlannedStudy) -> Options:
    settings = study.settings.analysis
    is_clips = all(dataset.media == "clip" for dataset in study.settings.datasets.values())
    item_name = settings.item_name or ("clip" if is_clips else None)
    return settings.part(Options, group_name=study.settings.group_noun, item_name=item_name)


def check_question(study: PlannedStudy) -> None:
    """Tries the question, grades or findings on made-up predictions, for the analysis to object."""
    options = replace(analysis_options(study), subgroups=(), class_mix=None)
    with naming_options("dataset keys"):
        options.check()
        if study.settings.has_findings:
            check_options(analysis_options(study))
            evidence = _placeholder_evidence(study)
            check_against_evidence(options, evidence)
            FindingsTask().views(TableBuilder(), evidence, (), options)
        elif is_requested(options) or asks_for_grades(options) or options.pair or options.trust:
            evidence = _placeholder_evidence(study)
            check_against_evidence(options, evidence)
            views = with_grades(build_views(evidence), options)
            yes_no_views(TableBuilder(), evidence, views, options)


def _placeholder_evidence(study: PlannedStudy) -> Evidence:
    tables: dict[str, dict[str, pd.DataFrame]] = defaultdict(dict)
    for part in (part for part in study.parts if not part.unlabelled):
        tables[part.target][part.name] = _labelled(part)
    settings = study.settings.targets
    targets = [
        Target(
            name, parts, None, settings[name].final, settings[name].native, settings[name].source
        )
        for name, parts in tables.items()
    ]
    cells = {(cell.model, cell.fold): cell for cell in reversed(study.cells)}.values()
    predictions = [
        _uniform(cell, part, tables[part.target][part.name])
        for cell in cells
        for part in cell.labelled_parts
    ]
    validation: list[Validation] = []
    for cell in cells:
        if cell.validation:
            table = _labelled(cell.validation)
            validation.append(Validation(_uniform(cell, cell.validation, table), table))
    return Evidence(
        targets, (), predictions, study.spaces, validation=validation, identify=study.identify
    )


def _labelled(part: TargetPart) -> pd.DataFrame:
    table = part.items.frame[[*TRUTH_COLUMNS, *part.items.mark_columns]]
    return table[table["label"] != ""].reset_index(drop=True)


def _uniform(cell: Cell, part: TargetPart, table: pd.DataFrame) -> Predictions:
    """A model that is only files of predictions is taken to have the target's classes."""
    classes = cell.classes or part.items.findings or part.items.labels
    scores = np.full((len(table), len(classes)), 1 / len(classes))
    key = cell.model, part.target, part.name, classes, scores, cell.fold
    of_findings = bool(part.items.findings)
    return Predictions(*key, dataset=cell.vocabulary_on(part), of_findings=of_findings)
