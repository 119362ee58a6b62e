"""What a run would do, why, and what that would take; and what its augmentation looks like."""

import shutil
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rankshift.errors import InputError, suggest
from rankshift.files import read_json
from rankshift.output import output_file
from rankshift.pipeline.cell import Cell, Remaining
from rankshift.pipeline.kinds.fine_tuned import FineTunedCell
from rankshift.pipeline.store import RECORD, CellStore
from rankshift.pipeline.study import PlannedStudy
from rankshift.pipeline.study_plan import plan_study
from rankshift.pipeline.workspace import Workspace

COPIES = 2  # of a checkpoint: the store's, which the others link to, and DVC's


@dataclass(frozen=True)
class Preview:
    """What a run would do. The estimates are for the remaining work, and `seconds` is by model."""

    study: PlannedStudy
    actions: dict[str, Counter[str]]  # by model, the number of cells for each action and reason
    seconds: dict[str, float]
    checkpoint_bytes: int
    cache_bytes: int
    free_bytes: int


def preview(workspace: Workspace, estimate: bool) -> Preview:
    """Plans the study. With `estimate`, also times a few steps of each model that has work."""
    study, store = plan_study(workspace), CellStore(workspace)
    actions: dict[str, Counter[str]] = defaultdict(Counter)
    work: dict[str, list[Remaining]] = defaultdict(list)
    fitted: set[str] = set()  # cells may share a fingerprint
    for cell in study.cells:
        record = None if cell.is_outdated(store) else store.record(cell.fingerprint)
        unscored = [
            part
            for part in cell.predicted_parts
            if not record or not store.predictions(record["checkpoint"], cell.prediction_key(part))
        ]
        if record is None:
            action = f"{cell.verbs[0]}: {_reason_to_fit(cell, workspace, store)}"
        elif unscored:
            action = "predict: " + ", ".join(dict.fromkeys(part.target for part in unscored))
        else:
            action = "up to date"
        actions[cell.model][action] += 1
        if estimate and action != "up to date":
            fit = record is None and cell.fingerprint not in fitted
            work[cell.model].append(Remaining(cell, fit, unscored))
            fitted.add(cell.fingerprint)
    estimates = {model: cells[0].cell.estimate(cells, store) for model, cells in work.items()}
    frames: dict[int, set[str]] = defaultdict(set)
    for size, hashes in (pair for each in estimates.values() for pair in each.frames.items()):
        frames[size] |= hashes
    return Preview(
        study,
        actions,
        {model: each.seconds for model, each in estimates.items()},
        checkpoint_bytes=COPIES * sum(each.checkpoint_bytes for each in estimates.values()),
        cache_bytes=sum(3 * size**2 * len(hashes) for size, hashes in frames.items()),
        free_bytes=shutil.disk_usage(workspace.home).free,
    )


def _reason_to_fit(cell: Cell, workspace: Workspace, store: CellStore) -> str:
    if (store.unfinished_dir / cell.fingerprint).exists():
        return "resumes"
    if cell.is_outdated(store):
        return "a member was trained again"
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
    from rankshift.training.backbones.building import size_of
    from rankshift.training.images.sheet import save_sheet

    output = output_file(out, "augment")
    study = plan_study(workspace)
    cells = {cell.model: cell for cell in study.cells[::-1] if isinstance(cell, FineTunedCell)}
    if (cell := cells.get(model)) is None:
        hint = suggest(model, reversed(cells))
        raise InputError(f"params.yaml has no image model '{model}' with a recipe\n  {hint}")
    with output.writing() as staging:
        media, size = cell.data.train.media, size_of(cell.network)
        save_sheet(media, cell.recipe, size, cell.seed, staging / out.name, cell.code)
