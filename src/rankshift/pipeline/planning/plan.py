"""Reading a study's settings and datasets, and checking that its backbones can be loaded."""

from collections.abc import Iterable

from rankshift.config.params import Params, load_params
from rankshift.datasets.manifest import Manifest, build_manifest
from rankshift.errors import Faults, InputError
from rankshift.pipeline.planning.resolving import backbone_of, resolve
from rankshift.pipeline.store import CellStore
from rankshift.pipeline.study import Study
from rankshift.pipeline.workspace import Workspace
from rankshift.training.job import Backbone


def plan_study(workspace: Workspace) -> Study:
    """Resolves params.yaml and the datasets to a Study. One InputError lists all that is wrong."""
    faults = Faults()
    params = load_params(workspace.root, faults)
    store = CellStore(workspace)
    store.import_dvc_outputs()
    settings = params.settings
    datasets = {name for source in settings.sources.values() for name in source.dataset}
    datasets |= {target.dataset for target in settings.targets.values() if target.dataset}
    manifests = build_manifests(workspace, params, datasets, faults)
    study = resolve(workspace, params, manifests, faults)
    untrained = {cell.model for cell in study.cells if store.record(cell.fingerprint) is None}
    planned = {cell.model for cell in study.cells}
    check_backbones(workspace, params, untrained | (settings.models.keys() - planned), faults)
    faults.raise_any()
    return study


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
            manifests[name] = build_manifest(name, dataset, base, cache, read_media=read_media)
    return manifests


def check_backbones(
    workspace: Workspace, params: Params, models: Iterable[str], faults: Faults
) -> None:
    first_model: dict[Backbone, str] = {}
    for name, model in params.settings.models.items():
        if name in models:
            first_model.setdefault(backbone_of(model, workspace), name)
    for backbone, name in first_model.items():
        # Imported only here: torch costs seconds, and a finished study has no use for it.
        from rankshift.training.backbones import check_backbone

        try:
            check_backbone(backbone)
        except InputError as error:
            where = params.document.where("models", name, "backbone")
            faults.add(*(f"{where}: {fault}" for fault in error.faults))
