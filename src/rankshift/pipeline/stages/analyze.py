"""The analyze stage: from the registry's versions to the tables and the report."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from functools import cache, partial
from pathlib import Path

from rankshift.analysis.evidence import Options
from rankshift.analysis.run import analyze
from rankshift.errors import StageError
from rankshift.files import atomic_folder, read_json
from rankshift.pipeline.planning.plan_files import planned_study
from rankshift.pipeline.scoring import ScoredCell, to_evidence
from rankshift.pipeline.stages.dvc_outputs import write_dvc_outputs
from rankshift.pipeline.stages.report_context import rater_results, study_context
from rankshift.pipeline.workspace import Workspace
from rankshift.progress import say
from rankshift.report.answer import answer
from rankshift.report.ranking import write_report
from rankshift.tracking.address import tracking_uri
from rankshift.tracking.connection import Connection, connect
from rankshift.tracking.registry import Version, study_versions


def analyze_stage(workspace: Workspace, failed: Mapping[str, str] | None = None) -> None:
    """`failed` has the reason for each model that is left out."""
    study = planned_study(workspace)
    settings = study.settings.analysis
    registered = read_json(workspace.root / "registry.json")
    uri = tracking_uri(workspace.home)
    with tempfile.TemporaryDirectory() as scratch, connect(uri, registered["study"]) as store:
        versions = study_versions(store)
        cells = []
        for cell in registered["cells"]:
            version = versions.get((cell["key"], cell["checkpoint"]))
            if version is None or f"rankshift.scoring.{cell['scoring']}" not in version.tags:
                raise StageError(
                    f"{cell['model']}/{cell['name']} is missing from the MLflow registry\n"
                    "  Run `dvc repro`, which registers it again."
                )
            cells.append(scored_cell(store, version, cell["scoring"], Path(scratch)))
        evidence = to_evidence(cells)
        raters = rater_results(study, cells)

    order = list(study.settings.targets)
    evidence = replace(
        evidence,
        targets=sorted(evidence.targets, key=lambda target: order.index(target.name)),
        left_out=failed or {},
        warnings=study.warnings,
    )
    options = Options(**{field.name: getattr(settings, field.name) for field in fields(Options)})
    results = analyze(evidence, options)
    context = study_context(study, workspace, results, raters)
    with atomic_folder(workspace.reports) as folder:
        results.write(folder)
        for dataset, rater_tables in raters.items():
            rater_tables.write(folder if len(raters) == 1 else folder / dataset)
        write_report(results, folder, context)
        write_dvc_outputs(study, workspace, results, folder)
    print_answer(answer(results, context), workspace.reports)


def scored_cell(store: Connection, version: Version, scoring: str, scratch: Path) -> ScoredCell:
    fetch = cache(partial(store.download, version.artifacts, scratch=scratch))
    return ScoredCell(read_json(fetch(f"scoring/{scoring}.json")), fetch, version.uri)


def print_answer(sentences: Sequence[str], folder: Path) -> None:
    print("", *sentences, sep="\n", flush=True)
    say(f"\nThe report is {folder / 'report.html'}")
