"""The train and predict stages: a model's cells go from the store into DVC's outputs.

A cell that the store lacks is computed first. Otherwise nothing heavy is imported, since DVC
starts these stages once per model.
"""

from collections.abc import Collection

from rankshift.files import read_json
from rankshift.pipeline.store import Store, prune
from rankshift.pipeline.workspace import Workspace


def train_stage(workspace: Workspace, model: str) -> None:
    store = Store(workspace)
    cells = read_json(workspace.root / "plan" / "train" / f"{model}.json")["cells"]
    _compute(workspace, model, [name for name in cells if not store.record(cells[name])])
    for name, fingerprint in cells.items():
        store.place_checkpoint(fingerprint, workspace.checkpoints(model, name))
    prune(workspace.root / "checkpoints" / model, cells)


def predict_stage(workspace: Workspace, model: str) -> None:
    store = Store(workspace)
    cells = read_json(workspace.root / "plan" / "train" / f"{model}.json")["cells"]
    files = read_json(workspace.root / "plan" / "predict" / f"{model}.json")["cells"]

    def missing() -> list[str]:
        return [name for name in cells if not store.is_complete(cells[name], files[name].values())]

    if missing():
        store.harvest()  # DVC may have restored outputs since the plan stage looked.
        _compute(workspace, model, missing())
    for name, fingerprint in cells.items():
        record = store.record(fingerprint)
        assert record is not None
        store.place_predictions(
            record["checkpoint"], files[name], workspace.predictions(model, name)
        )
    prune(workspace.root / "predictions" / model, cells)


def _compute(workspace: Workspace, model: str, names: Collection[str]) -> None:
    if not names:
        return
    from rankshift.pipeline.execution.cell_work import work_for
    from rankshift.pipeline.planning.plan_files import planned_study

    study = planned_study(workspace)
    for cell in study.cells:
        if cell.model == model and cell.name in names:
            # Predicting straight away spares the next stage an import of torch.
            work_for(study, cell, workspace)()
