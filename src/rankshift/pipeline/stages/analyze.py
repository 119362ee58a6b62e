"""The analyze stage: from the registry's versions to the tables and the report."""

from collections.abc import Mapping
from dataclasses import replace

from rankshift.analysis.evidence import Evidence
from rankshift.analysis.results import Results
from rankshift.analysis.run import analyze
from rankshift.errors import naming_options
from rankshift.files import atomic_folder, read_json
from rankshift.output import record_contents
from rankshift.pipeline.planning.clinicians import read_readers
from rankshift.pipeline.planning.question import analysis_options
from rankshift.pipeline.scoring import to_evidence, unlabelled_evidence
from rankshift.pipeline.stages.answer_file import write_answer
from rankshift.pipeline.stages.cohorts import with_cohorts
from rankshift.pipeline.stages.decisions import write_decisions
from rankshift.pipeline.stages.dvc_outputs import write_dvc_outputs
from rankshift.pipeline.stages.event_rules import write_event_rules
from rankshift.pipeline.stages.gain_sections import with_gains, write_summaries
from rankshift.pipeline.stages.gains import find_gains, gain_metrics, write_gains
from rankshift.pipeline.stages.next_steps import study_steps
from rankshift.pipeline.stages.registered import registered_cells
from rankshift.pipeline.stages.report_context import rater_results, study_context
from rankshift.pipeline.stages.unlabelled import (
    choice_metrics,
    choose_for_unlabelled,
    with_choices,
    with_sections,
)
from rankshift.pipeline.store import CellStore
from rankshift.pipeline.study import PlannedStudy
from rankshift.pipeline.study_plan import planned_study
from rankshift.pipeline.workspace import Workspace
from rankshift.report.answer import answer
from rankshift.report.ranking import write_report
from rankshift.report.wording import in_words
from rankshift.stored_results import write_summary
from rankshift.tracking.address import tracking_uri


def analyze_evidence(
    study: PlannedStudy, evidence: Evidence, failed: Mapping[str, str] | None = None
) -> Results:
    """Analyses by the study's settings."""
    order = list(study.settings.targets)
    evidence = replace(
        evidence,
        targets=sorted(evidence.targets, key=lambda target: order.index(target.name)),
        left_out=failed or {},
        warnings=study.warnings,
        identify=study.identify,
    )
    with naming_options("dataset keys"):
        results = in_words(analyze(evidence, analysis_options(study)))
    if any(cell.recipe for cell in study.cells):
        return results
    # Probes and outside models draw no random number, so more seeds would change nothing.
    caveats = results.caveats[~results.caveats["kind"].isin(["one_seed", "unequal_seeds"])]
    return replace(results, caveats=caveats.reset_index(drop=True))


def analyze_stage(
    workspace: Workspace, failed: Mapping[str, str] | None = None, study: PlannedStudy | None = None
) -> None:
    """`failed` has the reason for each model that is left out."""
    study = study or planned_study(workspace)
    registered = read_json(workspace.root / "registry.json")
    with registered_cells(tracking_uri(workspace.home), registered) as cells:
        evidence = to_evidence(cells)
        unlabelled = unlabelled_evidence(cells)
        raters = rater_results(study, cells)
    readers, said = read_readers(study, workspace)
    study = replace(study, warnings=(*study.warnings, *said)) if said else study
    targets = [replace(t, readers=readers.get(t.name, {})) for t in evidence.targets]
    traced = with_cohorts(study, replace(evidence, targets=targets), unlabelled, failed or ())
    results = analyze_evidence(study, traced, failed)
    context = study_context(study, workspace, results, raters)
    with atomic_folder(workspace.reports) as folder:
        choices = choose_for_unlabelled(study, workspace, evidence, unlabelled, results, folder)
        results, context = with_choices(results, choices), with_sections(context, study, choices)
        gains = find_gains(study, CellStore(workspace), results, choices)
        context = with_gains(context, study, results, gains)
        results = replace(results, next_steps=study_steps(study, results, choices, gains))
        results.save_tables(folder)
        write_summary(results, folder)
        for dataset, rater_tables in raters.items():
            rater_tables.save_tables(folder if len(raters) == 1 else folder / dataset)
        write_report(results, folder, context)
        write_decisions(study, CellStore(workspace), results, folder)
        write_event_rules(study, CellStore(workspace), results, folder)
        write_gains(gains, folder)
        write_summaries(study, results, gains, folder)
        by_site, by_model = choice_metrics(choices), gain_metrics(gains)
        write_dvc_outputs(study, workspace, results, folder, by_site, by_model)
        write_answer(answer(results, context), folder)
        record_contents(folder)
