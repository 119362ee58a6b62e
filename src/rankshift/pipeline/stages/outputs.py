"""The train and predict stages: a model's cells go from the store into DVC's outputs.

A cell that the store lacks is computed first. Otherwise nothing heavy is imported, since DVC
starts these stages once per model.
"""

from collections.abc import Collection

from rankshift.files import read_json
from rankshift.pipeline.store import CellStore, prune
from rankshift.pipeline.workspace import Workspace
from rankshift.tracking.address import tracking_uri


def train_stage(workspace: Workspace, model: str) -> None:
    store = CellStore(workspace)
    cells = read_json(workspace.root / "plan" / "train" / f"{model}.json")["cells"]
    _compute(workspace, model, [name for name in cells if not store.record(cells[name])])
    for name, fingerprint in cells.items():
        store.link_checkpoint(fingerprint, workspace.checkpoints(model, name))
    prune(workspace.root / "checkpoints" / model, cells)


def predict_stage(workspace: Workspace, model: str) -> None:
    store = CellStore(workspace)
    cells = read_json(workspace.root / "plan" / "train" / f"{model}.json")["cells"]
    files = read_json(workspace.root / "plan" / "predict" / f"{model}.json")["cells"]

    def missing() -> list[str]:
        return [name for name in cells if not store.is_complete(cells[name], files[name].values())]

    if missing():
        store.import_dvc_outputs()  # DVC may have restored outputs since the plan stage looked.
        _compute(workspace, model, missing())
    for name, fingerprint in cells.items():
        record = store.record(fingerprint)
        assert record is not None
        folder = workspace.predictions(model, name)
        store.link_predictions(record["checkpoint"], files[name], folder)
    prune(workspace.root / "predictions" / model, cells)


def _compute(workspace: Workspace, model: str, names: Collection[str]) -> None:
    if not names:
        return
    from rankshift.pipeline.execution.cell_task import cell_task
    from rankshift.pipeline.planning.plan_files import planned_study

    study = planned_study(workspace)
    for cell in study.cells:
        if cell.model == model and cell.name in names:
            # Predicting straight away saves the next stage an import of torch.
            cell_task(study, cell, workspace, tracking_uri(workspace.home))()
