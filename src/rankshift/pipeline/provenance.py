"""What is recorded about where a cell came from."""

import platform
import re
import subprocess
from functools import cache
from importlib import metadata
from pathlib import Path

from rankshift.config.study import HeadSettings
from rankshift.pipeline.study import Cell, Study, short_hash
from rankshift.pipeline.workspace import Workspace
from rankshift.tracking.description import DatasetDescription, RunDescription

LIBRARIES = (
    "rankshift",
    "torch",
    "torchvision",
    "timm",
    "numpy",
    "pillow",
    "scipy",
    "scikit-learn",
    "mlflow",
    "dvc",
)


@cache
def version_tags(home: Path) -> dict[str, str]:
    """The git commit and the library versions, as tags."""
    tags = {f"version.{name}": metadata.version(name) for name in LIBRARIES}
    tags["version.python"] = platform.python_version()
    git = ["git", "-C", str(home), "rev-parse", "--verify", "--quiet", "HEAD"]
    try:
        commit = subprocess.run(git, capture_output=True, text=True, check=False).stdout.strip()
    except FileNotFoundError:  # a compute node without git
        commit = ""
    return tags | ({"mlflow.source.git.commit": commit} if commit else {})


def common_tags(study_is_synthetic: bool, workspace: Workspace) -> dict[str, str]:
    tags = {"rankshift.origin": workspace.identity(), "mlflow.source.name": "rankshift"}
    if study_is_synthetic:
        tags["synthetic"] = "true"
    if workspace.experiment:
        tags["dvc.experiment"] = workspace.experiment
    return tags


def variant_tag(experiment: str) -> str:
    """Marks every cell that a variant used, also those that it shares with others."""
    return "variant." + re.sub(r"[^\w-]", "_", experiment)[:200]


def cell_key(cell: Cell) -> str:
    return short_hash([cell.model, cell.name, cell.fingerprint])


def describe_run(study: Study, cell: Cell, workspace: Workspace) -> RunDescription:
    settings, data = study.settings, cell.data
    model = settings.ranked[cell.model]
    params: dict[str, object] = {
        "model": cell.model,
        "recipe": settings.recipe_of(cell.model) or "minimal",
        "source": data.source,
        "labels": model.labels or "default",
        "fold": cell.fold,
        "seed": cell.seed,
        **cell.recipe.model_dump(),
    }
    if isinstance(model, HeadSettings):
        params |= model.model_dump(include={"encoder", "window", "width", "layers"})
        params["backbone"] = model.kind
    else:
        params |= {"backbone": model.backbone, "size": model.size or "default"}
        params["pretrained"] = Path(model.weights).name if model.weights else model.pretrained

    inputs = [(f"{data.source}.{data.fold}.train", data.train, "training")]
    if len(data.validation):
        inputs.append((f"{data.source}.{data.fold}.validation", data.validation, "validation"))
    inputs += [(part.title, part.items, "evaluation") for part in cell.parts]
    datasets = tuple(
        DatasetDescription(name, items.labelled_key, context, len(items))
        for name, items, context in inputs
    )
    tags = common_tags(settings.study.synthetic, workspace) | {
        "kind": "cell",
        "title": model.title or cell.model,
        "fingerprint": cell.fingerprint,
        "rankshift.lock": cell.fingerprint,
        **{f"dataset.{d}": study.manifests[d].hash for d in settings.sources[data.source].dataset},
    }
    return RunDescription(settings.study.name, cell_key(cell), cell.title, params, tags, datasets)
