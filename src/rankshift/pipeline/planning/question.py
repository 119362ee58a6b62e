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
from rankshift.analysis.tasks.events.task import EventTask
from rankshift.analysis.tasks.events.timelines import with_frame_numbers
from rankshift.analysis.tasks.findings.task import FindingsTask, check_options
from rankshift.analysis.tasks.yes_no.question import is_requested, needs_sides
from rankshift.analysis.tasks.yes_no.task import yes_no_views
from rankshift.config.analysis import Options
from rankshift.config.events import OF_VIDEOS
from rankshift.errors import naming_options
from rankshift.pipeline.cell import Cell
from rankshift.pipeline.items import TargetPart
from rankshift.pipeline.scoring import TRUTH_COLUMNS
from rankshift.pipeline.study import PlannedStudy
from rankshift.pipeline.timelines import with_positions


def analysis_options(study: PlannedStudy) -> Options:
    settings = study.settings.analysis
    is_clips = all(dataset.media == "clip" for dataset in study.settings.datasets.values())
    item_name = settings.item_name or ("clip" if is_clips else None)
    return settings.part(Options, group_name=study.settings.group_noun, item_name=item_name)


def check_question(study: PlannedStudy) -> None:
    """Tries the question and any grades on made-up predictions, so that the analysis objects."""
    options = replace(analysis_options(study), subgroups=(), class_mix=None)
    with naming_options("dataset keys"):
        options.check()
        _check_events(study, options)
        if study.settings.has_findings:
            check_options(analysis_options(study))
            evidence = _placeholder_evidence(study)
            check_against_evidence(options, evidence)
            FindingsTask().views(TableBuilder(), evidence, (), options)
        elif is_requested(options) or asks_for_grades(options) or options.pair or options.trust:
            evidence = with_frame_numbers(_placeholder_evidence(study), options.frame_column)
            check_against_evidence(options, evidence)
            views = with_grades(build_views(evidence), options)
            yes_no_views(TableBuilder(), evidence, views, options)


def has_videos(study: PlannedStudy, part: TargetPart) -> bool:
    return bool(part.segments) or study.settings.analysis.frame_column in part.items.frame


def asks_yes_or_no(study: PlannedStudy) -> bool:
    """Where every target is of videos, naming a side only says what is background."""
    options = analysis_options(study)
    if all(has_videos(study, part) for part in study.parts if not part.unlabelled):
        options = replace(options, positive=(), negative=())
    return needs_sides(options)


def _check_events(study: PlannedStudy, options: Options) -> None:
    """Tries the settings for videos on one made-up model, for the analysis to object."""
    is_asked = options.frame_column or options.shapes_events
    if not (is_asked or OF_VIDEOS.intersection(options.asked_metrics)):
        return
    evidence = _placeholder_evidence(study)
    cells = {(cell.target, cell.part): cell for cell in evidence.predictions}
    evidence = replace(evidence, predictions=list(cells.values()))
    evidence = with_frame_numbers(evidence, options.frame_column)
    options = replace(options, sensitivity=None, specificity=None)
    EventTask().views(TableBuilder(), evidence, build_views(evidence), options)


def _placeholder_evidence(study: PlannedStudy) -> Evidence:
    tables: dict[str, dict[str, pd.DataFrame]] = defaultdict(dict)
    for part in (part for part in study.parts if not part.unlabelled):
        table = _labelled(part, study.settings.analysis.frame_column)
        tables[part.target][part.name] = with_positions(table) if part.segments else table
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


def _labelled(part: TargetPart, frame_column: str | None = None) -> pd.DataFrame:
    numbers = [frame_column] if frame_column in part.items.frame else []
    table = part.items.frame[
        list(dict.fromkeys([*TRUTH_COLUMNS, *part.items.mark_columns, *numbers]))
    ]
    return table[table["label"] != ""].reset_index(drop=True)


def _uniform(cell: Cell, part: TargetPart, table: pd.DataFrame) -> Predictions:
    """A model that is only files of predictions is taken to have the target's classes."""
    of_findings = bool(part.items.findings)
    classes = cell.findings_on(part) if of_findings else cell.classes or part.items.labels
    scores = np.full((len(table), len(classes)), 1 / len(classes))
    key = cell.model, part.target, part.name, classes, scores, cell.fold
    return Predictions(*key, dataset=cell.vocabulary_on(part), of_findings=of_findings)
