"""What a run would do, why, and what that would take; and what its augmentation looks like."""

import shutil
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rankshift.errors import InputError, suggest
from rankshift.files import read_json
from rankshift.pipeline.execution.cell_work import job_of
from rankshift.pipeline.planning.plan import plan_study
from rankshift.pipeline.store import RECORD, Store
from rankshift.pipeline.study import Cell, Study
from rankshift.pipeline.workspace import Workspace
from rankshift.training.job import Backbone

INFERENCE_SHARE = 1 / 3  # of a training step, which also goes backward
COPIES = 2  # of a checkpoint: the store's, which the others link to, and DVC's


@dataclass(frozen=True)
class Preview:
    study: Study
    actions: dict[str, Counter[str]]  # by model, the number of cells for each action and reason
    seconds: dict[str, float]
    checkpoint_bytes: int
    cache_bytes: int
    free_bytes: int


def preview(workspace: Workspace, estimate: bool) -> Preview:
    study, store = plan_study(workspace), Store(workspace)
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
            action = f"train: {_why(cell, workspace, store)}"
        else:
            action = "predict: " + ", ".join(dict.fromkeys(part.target for part in unscored))
        actions[cell.model][action if unscored or not record else "up to date"] += 1
        if not estimate or (record and not unscored):
            continue

        from rankshift.training.backbones import size_of
        from rankshift.training.speed import seconds_per_item

        if (key := (cell.model, cell.recipe.model_dump_json())) not in speeds:
            speeds[key] = seconds_per_item(job_of(study, cell, store))
        per_item, size = speeds[key]
        steps = INFERENCE_SHARE * sum(len(part.items) for part in unscored)
        if record is None and cell.fingerprint not in checkpoints:
            per_epoch = len(cell.side.train) + INFERENCE_SHARE * len(cell.side.validation)
            steps += cell.recipe.epochs * per_epoch
            checkpoints[cell.fingerprint] = size
        seconds[cell.model] += steps * per_item
        if isinstance(cell.basis, Backbone):
            for items in (
                cell.side.train,
                cell.side.validation,
                *(part.items for part in unscored),
            ):
                frames[size_of(cell.basis)].update(items.media.hashes)
    return Preview(
        study,
        actions,
        seconds,
        checkpoint_bytes=COPIES * sum(checkpoints.values()),
        cache_bytes=sum(3 * size**2 * len(hashes) for size, hashes in frames.items()),
        free_bytes=shutil.disk_usage(workspace.home).free,
    )


def _why(cell: Cell, workspace: Workspace, store: Store) -> str:
    if (store.unfinished / cell.fingerprint).exists():
        return "resumes"
    try:
        before = read_json(workspace.checkpoints(cell.model, cell.name) / RECORD)["ingredients"]
    except (OSError, ValueError, KeyError):
        return "new"
    changed = []
    for name, now in cell.ingredients.items():
        then: Any = before.get(name)
        if isinstance(now, dict) and isinstance(then, dict):
            changed += [key for key in sorted(now | then) if now.get(key) != then.get(key)]
        elif now != then:
            changed.append(name)
    return f"{', '.join(changed)} changed" if changed else "its checkpoint is damaged"


def save_augmented(workspace: Workspace, model: str, out: Path) -> None:
    from rankshift.training.backbones import size_of
    from rankshift.training.sheet import save_sheet

    study = plan_study(workspace)
    for cell in study.cells:
        if cell.model == model and isinstance(cell.basis, Backbone):
            save_sheet(cell.side.train.media, cell.recipe, size_of(cell.basis), cell.seed, out)
            return
    hint = suggest(model, study.settings.models)
    raise InputError(f"params.yaml has no image model '{model}'\n  {hint}")
