"""`rankshift run`: computes the cells in one go, then runs `dvc repro`, which finds them stored."""

from collections.abc import Mapping, Sequence
from importlib import resources

import yaml

from rankshift.errors import InputError, RankshiftError
from rankshift.files import read_json
from rankshift.pipeline.cell import Cell
from rankshift.pipeline.commands.repro import check_is_study, repro
from rankshift.pipeline.execution.cell_task import compute_cells, failure_of, pending_cells
from rankshift.pipeline.execution.executors import open_executor
from rankshift.pipeline.stages.answer_file import print_stored_answer
from rankshift.pipeline.stages.dispatch import run_stage
from rankshift.pipeline.stages.gate import check_gate
from rankshift.pipeline.stages.plan import plan_stage
from rankshift.pipeline.stages.snapshot import check_inputs
from rankshift.pipeline.store import CellStore
from rankshift.pipeline.study import PlannedStudy
from rankshift.pipeline.workspace import Workspace
from rankshift.process_settings import temporary_environment
from rankshift.progress import say


def run_study(
    workspace: Workspace,
    executor: str,
    scheduler: str | None,
    verbose: bool = False,
    exit_code: bool = False,
) -> None:
    """Brings the study up to date. `executor` is "local" or "dask", with an optional scheduler.

    If cells fail, it writes a partial report and raises StageError. `verbose` shows DVC's messages.
    With `exit_code`, it raises NotGoodEnough unless the recommended model is shown to be.
    """
    if (workspace.root / "params.yaml").exists():
        check_is_study(workspace.root)
    with workspace.run_lock(), temporary_environment({}):
        study = plan_stage(workspace)
        if exit_code and not study.settings.analysis.good_enough:
            raise InputError(
                "params.yaml: --exit-code needs a requirement to judge by\n"
                "  Add one under `analysis`, such as `good_enough: {macro_f1: 0.8}`."
            )
        failures = compute(study, study.cells, workspace, executor, scheduler)
        check_inputs(workspace)  # before DVC records the data
        if failures:
            _write_partial_report(study, workspace, failures)
        repro(study, workspace, verbose)
        print_stored_answer(workspace.reports, "The study is up to date. ")
        if exit_code:
            check_gate(read_json(workspace.root / "metrics.json"))


def compute(
    study: PlannedStudy,
    cells: Sequence[Cell],
    workspace: Workspace,
    kind: str,
    scheduler: str | None,
) -> dict[str, str]:
    """Computes what the store lacks of `cells`. Gives each failure's reason, by title."""
    if not (pending := pending_cells(cells, CellStore(workspace))):
        return {}
    say(f"{len(pending)} of {len({*cells, *pending})} cells need work")
    with open_executor(kind, scheduler, study.settings.cluster, workspace) as executor:
        return compute_cells(study, pending, executor, workspace)


def _write_partial_report(
    study: PlannedStudy, workspace: Workspace, failures: dict[str, str]
) -> None:
    """DVC would stop before the analysis, so the stages run here, without the failed models."""

    left_out: dict[str, str] = {}
    for cell in study.cells:
        if cell.title in failures:
            reason = f"the cell {cell.title} failed: {failures[cell.title].splitlines()[0]}"
            left_out[cell.model] = "; ".join(filter(None, [left_out.get(cell.model), reason]))
    if left_out.keys() == study.settings.ranked.keys():
        raise failure_of(failures, "every model has a failed cell, so no new report was written")
    try:
        run_stages(study, workspace, left_out)
    except (RankshiftError, OSError) as error:
        raise failure_of(failures, f"the partial report failed too: {error}") from None
    print_stored_answer(workspace.reports)
    raise failure_of(failures)


def run_stages(study: PlannedStudy, workspace: Workspace, failed: Mapping[str, str]) -> None:
    """Runs all stages after `plan`, which gave `study`, without DVC.

    `failed` has the reason for each model that is left out.
    """
    template = resources.files("rankshift.pipeline") / "templates" / "stages.yaml"
    for entry in yaml.safe_load(template.read_text(encoding="utf-8"))["stages"].values():
        name = entry.get("do", entry)["cmd"].split()[2]  # rankshift stage NAME
        models = getattr(study.settings, entry["foreach"].strip("${}")) if "do" in entry else [""]
        for model in models:
            if model not in failed:
                run_stage(name, workspace, model, study, failed)
