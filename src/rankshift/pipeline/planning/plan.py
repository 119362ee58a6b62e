"""Reading a study's settings and datasets, and checking its models."""

from collections.abc import Iterable

from rankshift.config.params import Params, load_params
from rankshift.datasets.manifest import Manifest, build_manifest
from rankshift.errors import Faults
from rankshift.pipeline.planning.planner import Planner
from rankshift.pipeline.planning.question import check_question
from rankshift.pipeline.store import CellStore
from rankshift.pipeline.study import PlannedStudy
from rankshift.pipeline.workspace import Workspace


def plan_study(workspace: Workspace) -> PlannedStudy:
    """Resolves params.yaml and the datasets to cells. One InputError lists all that is wrong."""
    return checked_planner(workspace).study()


def checked_planner(workspace: Workspace) -> Planner:
    faults = Faults()
    params = load_params(workspace.root, faults)
    CellStore(workspace).import_dvc_outputs()
    settings = params.settings
    datasets = {name for source in settings.sources.values() for name in source.dataset}
    datasets |= {target.dataset for target in settings.targets.values() if target.dataset}
    datasets |= {name for model in settings.models.values() for name in model.trained_on}
    manifests = build_manifests(workspace, params, datasets, faults)
    planner = Planner(workspace, params, manifests, faults)
    planner.resolve()
    if not faults.found:
        with faults.collect(), planner.at("analysis"):
            check_question(planner.study())
    planner.check_models()
    faults.raise_any()
    return planner


def build_manifests(
    workspace: Workspace,
    params: Params,
    names: Iterable[str],
    faults: Faults,
    read_media: bool = True,
) -> dict[str, Manifest]:
    manifests = {}
    for name in sorted(names):
        dataset = params.settings.datasets[name]
        with faults.collect():
            base, cache = workspace.base_of(dataset.path), workspace.cache
            manifests[name] = build_manifest(
                name, dataset, base, cache, read_media, name in params.settings.unlabelled_datasets
            )
    return manifests
