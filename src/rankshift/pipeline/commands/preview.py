"""What a run would do, why, and what that would take; and what its augmentation looks like."""

import shutil
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rankshift.errors import InputError, suggest
from rankshift.files import read_json
from rankshift.pipeline.execution.cell_task import training_job
from rankshift.pipeline.planning.plan import plan_study
from rankshift.pipeline.store import RECORD, CellStore
from rankshift.pipeline.study import Cell, Study
from rankshift.pipeline.workspace import Workspace
from rankshift.training.job import Backbone

INFERENCE_COST = 1 / 3  # relative to a training step, which also goes backward
COPIES = 2  # of a checkpoint: the store's, which the others link to, and DVC's


@dataclass(frozen=True)
class Preview:
    """What a run would do. The estimates are for the remaining work, and `seconds` is by model."""

    study: Study
    actions: dict[str, Counter[str]]  # by model, the number of cells for each action and reason
    seconds: dict[str, float]
    checkpoint_bytes: int
    cache_bytes: int
    free_bytes: int


def preview(workspace: Workspace, estimate: bool) -> Preview:
    """Plans the study. With `estimate`, also times a few steps of each model that has work."""
    study, store = plan_study(workspace), CellStore(workspace)
    actions: dict[str, Counter[str]] = defaultdict(Counter)
    seconds: dict[str, float] = defaultdict(float)
    speeds: dict[tuple[str, str], tuple[float, int]] = {}
    frames: dict[int, set[str]] = defaultdict(set)
    checkpoints: dict[str, int] = {}
    for cell in study.cells:
        record = store.record(cell.fingerprint)
        unscored = [
            part
            for part in cell.parts
            if not record or not store.predictions(record["checkpoint"], part.items.named_key)
        ]
        if record is None:
            action = f"train: {_reason_to_train(cell, workspace, store)}"
        elif unscored:
            action = "predict: " + ", ".join(dict.fromkeys(part.target for part in unscored))
        else:
            action = "up to date"
        actions[cell.model][action] += 1
        if not estimate or action == "up to date":
            continue

        from rankshift.training.backbones import size_of
        from rankshift.training.speed import seconds_per_item

        if (key := (cell.model, cell.recipe.model_dump_json())) not in speeds:
            speeds[key] = seconds_per_item(training_job(study, cell, store))
        per_item, size = speeds[key]
        steps = INFERENCE_COST * sum(len(part.items) for part in unscored)
        if record is None and cell.fingerprint not in checkpoints:
            per_epoch = len(cell.data.train) + INFERENCE_COST * len(cell.data.validation)
            steps += cell.recipe.epochs * per_epoch
            checkpoints[cell.fingerprint] = size
        seconds[cell.model] += steps * per_item
        if isinstance(cell.base, Backbone):
            for items in (cell.data.train, cell.data.validation, *(p.items for p in unscored)):
                frames[size_of(cell.base)].update(items.media.hashes)
    return Preview(
        study,
        actions,
        seconds,
        checkpoint_bytes=COPIES * sum(checkpoints.values()),
        cache_bytes=sum(3 * size**2 * len(hashes) for size, hashes in frames.items()),
        free_bytes=shutil.disk_usage(workspace.home).free,
    )


def _reason_to_train(cell: Cell, workspace: Workspace, store: CellStore) -> str:
    if (store.unfinished_dir / cell.fingerprint).exists():
        return "resumes"
    try:
        before = read_json(workspace.checkpoints(cell.model, cell.name) / RECORD)["ingredients"]
    except (OSError, ValueError, KeyError):
        return "new"
    changed = []
    for name, new in cell.fingerprint_inputs.items():
        old: Any = before.get(name)
        if isinstance(new, dict) and isinstance(old, dict):
            changed += [key for key in sorted(new | old) if new.get(key) != old.get(key)]
        elif new != old:
            changed.append(name)
    return f"{', '.join(changed)} changed" if changed else "its checkpoint is damaged"


def save_augmented(workspace: Workspace, model: str, out: Path) -> None:
    """Saves a grid of the model's augmented training images as the picture `out`."""
    from rankshift.training.backbones import size_of
    from rankshift.training.sheet import save_sheet

    study = plan_study(workspace)
    for cell in study.cells:
        if cell.model == model and isinstance(cell.base, Backbone):
            save_sheet(cell.data.train.media, cell.recipe, size_of(cell.base), cell.seed, out)
            return
    hint = suggest(model, study.settings.models)
    raise InputError(f"params.yaml has no image model '{model}'\n  {hint}")
