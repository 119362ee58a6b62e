"""What is recorded about where a cell came from."""

import platform
import re
import subprocess
from functools import cache
from importlib import metadata
from pathlib import Path

from rankshift.files import shorten_paths
from rankshift.pipeline.cell import Cell
from rankshift.pipeline.items import short_hash
from rankshift.pipeline.study import PlannedStudy
from rankshift.pipeline.workspace import Workspace
from rankshift.tracking.description import DatasetDescription, RunDescription

FINAL = "final"  # the name of the cell that `finalize` makes, and its alias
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


def describe_run(study: PlannedStudy, cell: Cell, workspace: Workspace) -> RunDescription:
    settings, data = study.settings, cell.data
    model = settings.ranked[cell.model]
    params = {"source": cell.source, "fold": cell.fold or None, "seed": cell.seed}
    params = {key: value for key, value in params.items() if value is not None}
    params |= {"model": cell.model, "model_kind": settings.kind_of(cell.model)}

    inputs = []
    if data is not None:
        inputs.append((f"{data.source}.{data.fold}.train", data.train, "training"))
    if data is not None and len(data.validation):
        inputs.append((f"{data.source}.{data.fold}.validation", data.validation, "validation"))
    if (site := cell.adapted_to) and site.count:
        inputs.append((f"{site.target}.labels", site.labelled, "training"))
    inputs += [(part.title, part.items, "evaluation") for part in cell.parts]
    datasets = tuple(
        DatasetDescription(name, items.labelled_key, context, len(items))
        for name, items, context in inputs
    )
    tags = common_tags(settings.study.synthetic, workspace) | {
        "kind": "final" if cell.name == FINAL else "cell",
        "title": model.title or cell.model,
        "fingerprint": cell.fingerprint,
        "rankshift.lock": cell.fingerprint,
    }
    for dataset in settings.sources[cell.source].dataset if cell.source else ():
        tags[f"dataset.{dataset}"] = study.manifests[dataset].hash
    shown = {name: shorten_paths(str(value)) for name, value in {**params, **cell.params}.items()}
    return RunDescription(settings.study.name, cell_key(cell), cell.title, shown, tags, datasets)
