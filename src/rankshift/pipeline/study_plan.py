"""A study's plan: made from its settings and datasets, written, and read back.

The other stages depend on `manifests/` and `plan/`, which is split so that few of them rerun.
"""

import json
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from rankshift import __version__
from rankshift.columns.tags import TagReader, tag_named
from rankshift.config.params import Params, load_params
from rankshift.config.study import Settings
from rankshift.datasets.manifest import Manifest, build_manifest, media_root, read_manifest
from rankshift.errors import Faults, StageError
from rankshift.files import read_json, write_json
from rankshift.pipeline.cell import Cell
from rankshift.pipeline.items import short_hash
from rankshift.pipeline.kinds import KINDS
from rankshift.pipeline.planning.clinicians import read_readers, reader_hashes
from rankshift.pipeline.planning.labelling_files import answer_hashes
from rankshift.pipeline.planning.planner import Planner
from rankshift.pipeline.planning.question import check_question
from rankshift.pipeline.provenance import cell_key
from rankshift.pipeline.scoring import describe_scoring
from rankshift.pipeline.store import CellStore, prune
from rankshift.pipeline.study import PlannedStudy
from rankshift.pipeline.workspace import Workspace

PLAN_FORMAT = 1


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
    planner = Planner(workspace, params, manifests, faults, KINDS)
    planner.resolve()
    if not (faults.found or settings.has_findings):
        with faults.collect(), planner.at("analysis"):
            check_question(planner.study())
    if not faults.found:
        with faults.collect(), planner.at("analysis"):
            read_readers(planner.study(), workspace)
    planner.check_models()
    if settings.has_findings and not faults.found:  # It needs those of any prediction files.
        with faults.collect(), planner.at("analysis"):
            check_question(planner.study())
    faults.raise_any()
    return planner


def build_manifests(
    workspace: Workspace,
    params: Params,
    names: Iterable[str],
    faults: Faults,
    read_media: bool = True,
) -> dict[str, Manifest]:
    settings, names, reader = params.settings, set(names), TagReader(workspace.cache)
    # A patient's pseudonym comes from the first dataset that has them. So sources go first, all
    # that may have such groups, and no target can move a split.
    trained_on = {name for source in settings.sources.values() for name in source.dataset}
    order = sorted(settings.datasets, key=lambda name: name not in trained_on)
    tags, manifests = _columns_named(settings), {}
    for name in order:
        dataset = settings.datasets[name]
        if name in names or (name in trained_on and dataset.group and tag_named(dataset.group)):
            with faults.collect():
                base, cache = workspace.base_of(dataset.path), workspace.cache
                unlabelled = name in settings.unlabelled_datasets
                manifests[name] = build_manifest(
                    name, dataset, base, cache, read_media, unlabelled, tags, reader
                )
    return {name: manifests[name] for name in sorted(names) if name in manifests}


def _columns_named(settings: Settings) -> list[str]:
    """By subgroups, filters and folds. Any of them may be a DICOM tag."""
    selections = [*settings.sources.values(), *settings.targets.values()]
    sites = (source.leave_one_out for source in settings.sources.values())
    named = [*settings.analysis.subgroups, *(name for s in selections for name in s.where)]
    return [*named, *(site for site in sites if isinstance(site, str))]


def write_plan(study: PlannedStudy, workspace: Workspace) -> None:
    for name, manifest in study.manifests.items():
        manifest.write(workspace.root / "manifests" / f"{name}.parquet")
    prune(workspace.root / "manifests", {f"{name}.parquet" for name in study.manifests})

    files = _plan_files(study, workspace)
    folder = workspace.root / "plan"
    for name, content in files.items():
        write_json(folder / name, {"format": PLAN_FORMAT} | content)
    for path in list(folder.rglob("*")):
        if path.is_file() and path.relative_to(folder).as_posix() not in files:
            path.unlink()


def planned_study(workspace: Workspace) -> PlannedStudy:
    """The study as the plan stage saw it, without going back to the datasets."""
    faults = Faults()
    params = load_params(workspace.root, faults)
    folder = workspace.root / "plan"
    changed = StageError(
        "params.yaml, or a file that it names, has changed since the plan was made\n"
        "  Run the study again."
    )
    if not (folder / "datasets.json").exists():
        raise changed
    manifests = {}
    for name in read_json(folder / "datasets.json")["hashes"]:
        if name not in params.settings.datasets:
            raise changed
        dataset = params.settings.datasets[name]
        root = media_root(dataset, workspace.base_of(dataset.path))
        manifests[name] = read_manifest(workspace.root / "manifests" / f"{name}.parquet", root)
    planner = Planner(workspace, params, manifests, faults, KINDS)
    planner.resolve()
    faults.raise_any()
    study = planner.study()
    if not matches_plan(study, workspace):
        raise changed
    return replace(study, warnings=tuple(read_json(folder / "analysis.json")["warnings"]))


def matches_plan(study: PlannedStudy, workspace: Workspace) -> bool:
    """Whether `plan/` is this study's, apart from the warnings, some of which need the checks."""
    for name, content in _plan_files(study, workspace).items():
        if not (path := workspace.root / "plan" / name).exists():
            return False
        ignored = {"format": None, "warnings": None}
        if json.loads(json.dumps(content | ignored)) != read_json(path) | ignored:
            return False
    return True


def cell_entry(study: PlannedStudy, cell: Cell) -> dict[str, Any]:
    """What `plan/cells.json` says of a cell."""
    return {
        "model": cell.model,
        "name": cell.name,
        "repeat": cell.repeat,
        "fingerprint": cell.fingerprint,
        "key": cell_key(cell),
        "scoring": short_hash(describe_scoring(study, cell)),
    }


def _plan_files(study: PlannedStudy, workspace: Workspace) -> dict[str, dict[str, Any]]:
    settings = study.settings
    files: dict[str, dict[str, Any]] = {}
    for model in settings.ranked:
        cells = [cell for cell in study.cells if cell.model == model]
        files[f"train/{model}.json"] = {"cells": {cell.name: cell.fingerprint for cell in cells}}
        files[f"predict/{model}.json"] = {"cells": {c.name: c.prediction_files for c in cells}}
    hashes = {name: manifest.hash for name, manifest in study.manifests.items()}
    data = settings.model_dump(include={"sources", "targets", "label_sources", "label_spaces"})
    pairs = {
        (name, items.named_key, items.labelled_key, part.title)
        for cell in study.cells
        for name, items in (*cell.seen, *(cell.adapted_to.seen if cell.adapted_to else ()))
        for part in cell.parts
    }
    entries = [cell_entry(study, cell) for cell in study.cells]
    return files | {
        "datasets.json": {"hashes": hashes},
        "cells.json": {"study": settings.study.name, "cells": entries},
        "audit.json": {
            "rankshift": __version__,
            "datasets": hashes,
            "pairs": short_hash([sorted(pairs), data, settings.space_names, study.unaudited]),
            **settings.leaks.model_dump(),
        },
        "analysis.json": {
            "rankshift": __version__,
            "datasets": hashes,
            # The flow counts these, and they are in no hash.
            "dropped": {name: manifest.dropped for name, manifest in study.manifests.items()},
            "settings": settings.model_dump(exclude={"tuning", "cluster"}),
            "warnings": study.warnings,
            "answers": answer_hashes(settings, workspace),
            "readers": reader_hashes(settings, workspace),
        },
    }
