"""The train and predict stages: a model's cells go from the store into DVC's outputs.

A cell that the store lacks is computed first. Otherwise nothing heavy is imported, since DVC
starts these stages once per model.
"""

from collections.abc import Collection

from rankshift.files import link, read_json
from rankshift.pipeline.store import CellStore, prune
from rankshift.pipeline.workspace import Workspace


def train_stage(workspace: Workspace, model: str) -> None:
    store = CellStore(workspace)
    cells = read_json(workspace.root / "plan" / "train" / f"{model}.json")["cells"]
    _compute(workspace, model, [name for name in cells if not store.record(cells[name])])
    folder, backbones = workspace.root / "checkpoints" / model, {}
    for name, fingerprint in cells.items():
        store.link_checkpoint(fingerprint, folder / name)
        backbones.update(store.backbones(store.finished(fingerprint)))
    for name, file in backbones.items():  # once for all of the model's cells
        link(file, folder / name)
    prune(folder, {*cells, *backbones})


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
        checkpoint = store.finished(fingerprint)["checkpoint"]
        store.link_predictions(checkpoint, files[name], workspace.predictions(model, name))
    prune(workspace.root / "predictions" / model, cells)


def _compute(workspace: Workspace, model: str, names: Collection[str]) -> None:
    if not names:
        return
    from rankshift.pipeline.execution.cell_task import compute_cells, failure_of, pending_cells
    from rankshift.pipeline.execution.executors import LocalExecutor
    from rankshift.pipeline.study_plan import planned_study

    study = planned_study(workspace)
    # With the cells that they need: dvc.yaml can't say that an ensemble follows its members.
    # Predicting straight away saves the next stage an import of torch.
    cells = [cell for cell in study.cells if cell.model == model and cell.name in names]
    pending = pending_cells(cells, CellStore(workspace))
    if failures := compute_cells(study, pending, LocalExecutor(), workspace):
        raise failure_of(failures)
